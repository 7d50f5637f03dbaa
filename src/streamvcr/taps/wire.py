"""HTTP/1.1 for the taps that let their library parse the response, and so raise its own errors."""

import errno
import io
import os
from collections.abc import Iterable, Iterator
from http.client import HTTPResponse, IncompleteRead, RemoteDisconnected, responses
from typing import Any

from streamvcr.cassettes import codings
from streamvcr.cassettes.deck import Deck
from streamvcr.cassettes.model import Request
from streamvcr.cassettes.recording import lower_headers
from streamvcr.errors import CassetteFailure
from streamvcr.streams.response import Ending
from streamvcr.taps.exchange import AsyncReply, Client, Reply

READ_BYTES = 1 << 16
_FRAMING = ("content-length", "transfer-encoding")


def refusal() -> OSError:
    return ConnectionRefusedError(errno.ECONNREFUSED, os.strerror(errno.ECONNREFUSED))


def is_unix(connection: object) -> bool:
    """Such classes have no common base, and they connect before anyone can ask for a family."""
    return any(word in type(connection).__name__.lower() for word in ("unix", "pipe"))


def url_of(scheme: str, host: str, port: int | None, target: str) -> str:
    if not target.startswith("/"):  # It is addressed to a proxy.
        return target
    host = f"[{host}]" if ":" in host and "[" not in host else host
    usual = port in (None, 443 if scheme == "https" else 80)
    return f"{scheme}://{host}{'' if usual else f':{port}'}{target}"


def text_headers(headers: Iterable[tuple[Any, Any]]) -> dict[str, str]:
    def text(value: object) -> str:
        return value.decode("latin-1") if isinstance(value, bytes) else str(value)

    return lower_headers((text(name), text(value)) for name, value in headers)


def request(deck: Deck, method: str, url: str, headers: dict[str, str], body: bytes) -> Request:
    """With its body decoded, since a compressed one would hide its secrets and never match."""
    __tracebackhide__ = True
    if "content-encoding" in headers:
        try:
            plain = codings.decoded(body, headers)
        except ValueError as problem:
            failure = CassetteFailure(f"Cannot read a request's body: {problem}.")
            raise deck.fail(failure) from None
        if plain != body:
            body, headers = plain, {n: v for n, v in headers.items() if n != "content-encoding"}
    return Request(method, url, headers, body)


def whole_body(body: Any, encoding: str) -> bytes:
    """From text, bytes, a file or an iterable."""
    body = body.read() if hasattr(body, "read") else body or b""
    pieces = [body] if isinstance(body, str | bytes | bytearray | memoryview) else body
    return b"".join(p.encode(encoding) if isinstance(p, str) else p for p in pieces)


def unframed(headers: Iterable[tuple[str, str]]) -> list[tuple[str, str]]:
    return [(name, value) for name, value in headers if name.lower() not in _FRAMING]


def head(reply: Reply | AsyncReply) -> bytes:
    """A replayed body is chunked, since that keeps its reads apart and lets a drop show."""
    headers = reply.headers
    if reply.live is None and reply.status not in (204, 304):
        headers = [*unframed(headers), ("transfer-encoding", "chunked")]
    reason = getattr(reply.live, "reason", responses.get(reply.status, ""))
    lines = [f"HTTP/1.1 {reply.status} {reason}", *map(": ".join, headers), "", ""]
    return "\r\n".join(lines).encode("latin-1", errors="replace")


def live_reply(response: HTTPResponse) -> Reply:
    def reads() -> Iterator[bytes]:
        while data := response.read1(READ_BYTES):
            yield data
        if response.length:
            raise IncompleteRead(b"", response.length)

    return Reply(response.status, response.getheaders(), reads(), response.close, response)


class SocketClient(Client):
    """A client that reads through `http.client`."""

    def __init__(self, request: Request, read_timeout: float | None) -> None:
        self.request, self.read_timeout = request, read_timeout

    def error_for(self, ending: Ending, responded: bool) -> BaseException:
        if ending == "timeout":
            return TimeoutError("timed out")
        if ending == "refused":
            return refusal()
        if responded:
            return IncompleteRead(b"")
        return RemoteDisconnected("Remote end closed connection without response")

    def ending_of(self, error: Exception) -> Ending:
        if isinstance(error, TimeoutError):
            return "timeout"
        return "refused" if isinstance(error, ConnectionRefusedError) else "dropped"


class Socket:
    """Discards what is sent, and receives `reply`, one read at a time and only when asked."""

    def __init__(self, reply: Reply) -> None:
        self._reply = reply

    def makefile(self, mode: str) -> io.BufferedReader:
        return io.BufferedReader(_Received(self._reply), READ_BYTES)

    def shutdown(self, how: int) -> None:
        self._reply.close()

    def _ignore(self, *_: object) -> None:
        """As with a real socket, the file outlives `close`."""

    sendall = settimeout = close = _ignore


class _Received(io.RawIOBase):
    def __init__(self, reply: Reply) -> None:
        self._reply = reply
        self._pieces = _framed(reply)
        self._rest = memoryview(head(reply))

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        __tracebackhide__ = True
        rest = self._rest or memoryview(next(self._pieces, b""))
        size = min(len(buffer), len(rest))
        buffer[:size], self._rest = rest[:size], rest[size:]
        return size

    def close(self) -> None:
        super().close()
        self._reply.close()


def _framed(reply: Reply) -> Iterator[bytes]:
    chunked = reply.live is None or reply.live.chunked
    try:
        for data in filter(None, reply.reads):
            yield b"%x\r\n%b\r\n" % (len(data), data) if chunked else data
    except IncompleteRead:
        return  # The library finds the socket closed, and says so in its own words.
    if chunked:
        yield b"0\r\n\r\n"
