"""The tap for httpx and httpx2. In-memory transports are other classes, and so are left alone."""

import sys
from collections.abc import Iterator
from functools import cache
from types import ModuleType
from typing import Any

from streamvcr.cassettes.deck import Deck
from streamvcr.cassettes.recording import lower_headers
from streamvcr.errors import CassetteFailure
from streamvcr.streams.response import Ending
from streamvcr.taps import active, wire
from streamvcr.taps.exchange import AsyncReply, Client, Reply, aexchange, decodable, exchange
from streamvcr.taps.patching import Patch

_DROPPED = "peer closed connection without sending complete message body (incomplete chunked read)"
_ALL_REFUSED = "All connection attempts failed"
_NO_RESPONSE = "Server disconnected without sending a response."


class _Client(Client):
    def __init__(self, deck: Deck, httpx: ModuleType, request: Any, is_async: bool = False) -> None:
        __tracebackhide__ = True
        if "respx" in sys.modules:
            _refuse_respx(deck, httpx)
        self.httpx, self._is_async = httpx, is_async
        raw = request.headers.raw
        headers = lower_headers([(name.decode("latin-1"), v.decode("latin-1")) for name, v in raw])
        self.request = wire.request(
            deck, request.method, str(request.url), headers, request.content
        )
        self.read_timeout = request.extensions.get("timeout", {}).get("read")

    def error_for(self, ending: Ending, responded: bool) -> BaseException:
        name, message = {
            "timeout": ("ReadTimeout", "" if self._is_async else "timed out"),
            "refused": ("ConnectError", _ALL_REFUSED if self._is_async else str(wire.refusal())),
        }.get(ending, ("RemoteProtocolError", _DROPPED if responded else _NO_RESPONSE))
        error: BaseException = getattr(self.httpx, name)(message)
        return error

    def ending_of(self, error: Exception) -> Ending:
        if isinstance(error, self.httpx.TimeoutException):
            return "timeout"
        return "refused" if isinstance(error, self.httpx.ConnectError) else "dropped"


def patches(httpx: ModuleType) -> Iterator[Patch]:
    real_send = httpx.HTTPTransport.handle_request
    real_asend = httpx.AsyncHTTPTransport.handle_async_request

    def handle_request(transport: Any, request: Any) -> Any:
        __tracebackhide__ = True

        def send() -> Reply:
            live = real_send(transport, _decodable(request))
            stream = live.stream
            return Reply(live.status_code, live.headers.multi_items(), stream, stream.close, live)

        if (deck := active.current()) and not _is_unix(transport):
            request.read()
            if reply := exchange(deck, _Client(deck, httpx, request), send):
                return _response(httpx, reply)
        with active.untapped():
            return real_send(transport, request)

    async def handle_async_request(transport: Any, request: Any) -> Any:
        __tracebackhide__ = True

        async def send() -> AsyncReply:
            live = await real_asend(transport, _decodable(request))
            stream, headers = live.stream, live.headers.multi_items()
            return AsyncReply(live.status_code, headers, stream, stream.aclose, live)

        if (deck := active.current()) and not _is_unix(transport):
            await request.aread()
            if reply := await aexchange(deck, _Client(deck, httpx, request, is_async=True), send):
                return _response(httpx, reply)
        with active.untapped():
            return await real_asend(transport, request)

    yield httpx.HTTPTransport, "handle_request", handle_request
    yield httpx.AsyncHTTPTransport, "handle_async_request", handle_async_request


def _refuse_respx(deck: Deck, httpx: ModuleType) -> None:
    """It mocks beneath this tap, so a recording would keep its answers and a replay skip them."""
    __tracebackhide__ = True
    is_mocked = httpx.__name__ == "httpx" and sys.modules["respx"].mocks.HTTPCoreMocker.routers
    if is_mocked and not (deck.options.passthrough or deck.suspended):
        raise deck.fail(CassetteFailure(active.mock_conflict("respx")))


def _is_unix(transport: Any) -> bool:
    return getattr(transport._pool, "_uds", None) is not None


def _decodable(request: Any) -> Any:
    if accepted := request.headers.get("accept-encoding"):
        request.headers["accept-encoding"] = decodable(accepted)
    return request


def _response(httpx: ModuleType, reply: Reply | AsyncReply) -> Any:
    stream = _stream_class(httpx)(reply)
    if reply.live is None:
        extensions = {"http_version": b"HTTP/1.1"}
        return httpx.Response(
            reply.status, headers=reply.headers, stream=stream, extensions=extensions
        )
    reply.live.stream = stream
    return reply.live


class _Body:
    def __init__(self, reply: Any) -> None:
        self._reply = reply

    def __iter__(self) -> Any:
        return iter(self._reply.reads)

    def __aiter__(self) -> Any:
        return aiter(self._reply.reads)

    def close(self) -> None:
        self._reply.close()

    async def aclose(self) -> None:
        await self._reply.close()


@cache
def _stream_class(httpx: ModuleType) -> type:
    """Each library accepts only its own stream types."""
    return type("Stream", (_Body, httpx.SyncByteStream, httpx.AsyncByteStream), {})
