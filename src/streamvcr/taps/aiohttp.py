"""The tap for aiohttp: the innermost middleware, below redirects, cookies and the user's own."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import suppress
from functools import partial
from types import ModuleType
from typing import Any

import aiohttp
from aiohttp.client_proto import ResponseHandler
from aiohttp.connector import Connection
from aiohttp.http_exceptions import TransferEncodingError

from streamvcr.cassettes.deck import Deck
from streamvcr.errors import CassetteFailure
from streamvcr.streams.response import Ending
from streamvcr.taps import active, wire
from streamvcr.taps.exchange import AsyncReply, Client, aexchange, decodable
from streamvcr.taps.patching import Patch


class _Client(Client):
    def __init__(
        self, deck: Deck, request: Any, body: bytes, timeout: aiohttp.ClientTimeout
    ) -> None:
        headers = wire.text_headers(request.headers.items())
        if request.compress:  # That is still to come.
            headers.pop("content-encoding", None)
        self.request = wire.request(deck, request.method, str(request.url), headers, body)
        self.read_timeout = min(filter(None, (timeout.sock_read, timeout.total)), default=None)
        self._key, self._timeout = request.connection_key, timeout

    def error_for(self, ending: Ending, responded: bool) -> BaseException:
        if ending == "timeout":
            if self.read_timeout != self._timeout.sock_read:
                return TimeoutError()
            return aiohttp.SocketTimeoutError("Timeout on reading data from socket")
        if ending == "refused":
            return aiohttp.ClientConnectorError(self._key, wire.refusal())
        if not responded:
            return aiohttp.ServerDisconnectedError()
        cause = TransferEncodingError("Not enough data to satisfy transfer length header.")
        return aiohttp.ClientPayloadError(f"Response payload is not completed: {cause!r}")

    def ending_of(self, error: Exception) -> Ending:
        if isinstance(error, TimeoutError):
            return "timeout"
        return "refused" if isinstance(error, aiohttp.ClientConnectorError) else "dropped"


def patches(library: ModuleType) -> Iterator[Patch]:
    if not hasattr(library, "ClientMiddlewareType"):  # Before 3.12 it is left to the guard.
        return
    real_request = library.ClientSession._request

    async def request(session: Any, *args: Any, **options: Any) -> Any:
        __tracebackhide__ = True
        if not wire.is_unix(session.connector):
            theirs = options.get("middlewares")
            theirs = session._middlewares if theirs is None else theirs
            options["middlewares"] = (*(theirs or ()), partial(_tap, session, options))
        return await real_request(session, *args, **options)

    yield library.ClientSession, "_request", request


async def _tap(session: Any, options: dict[str, Any], request: Any, handler: Any) -> Any:
    __tracebackhide__ = True
    if not (deck := active.current()):
        return await handler(request)
    decompresses = options.get("auto_decompress")
    decompresses = session.auto_decompress if decompresses is None else decompresses

    async def send() -> AsyncReply:
        if accepted := request.headers.get("accept-encoding"):
            request.headers["accept-encoding"] = decodable(accepted)
        return _live_reply(await handler(request), decompresses)

    body = await request.body.as_bytes() if request.body else b""
    reply = await aexchange(deck, _Client(deck, request, body, _timeout(session, options)), send)
    if reply is None:
        with active.untapped():
            return await handler(request)
    response = reply.live or await _replayed(session.connector, request, reply)
    response.content = _Body(reply, response, request._timer)
    deck.handed_out.append(response)
    return response


def _timeout(session: Any, options: dict[str, Any]) -> aiohttp.ClientTimeout:
    given = options.get("timeout", session.timeout)
    if isinstance(given, int | float | None):
        return aiohttp.ClientTimeout(total=given)
    timeout: aiohttp.ClientTimeout = session.timeout
    return given if isinstance(given, aiohttp.ClientTimeout) else timeout


def _live_reply(live: Any, decompresses: bool) -> AsyncReply:
    content, headers = live.content, list(live.headers.items())
    if decompresses and "content-encoding" in live.headers:
        headers = [pair for pair in wire.unframed(headers) if pair[0].lower() != "content-encoding"]

    async def reads() -> AsyncIterator[bytes]:
        while data := await content.readany():
            yield data

    async def close() -> None:
        live.release()

    return AsyncReply(live.status, headers, reads(), close, live)


async def _replayed(connector: Any, request: Any, reply: AsyncReply) -> Any:
    """aiohttp makes the response itself, from a connection that leads nowhere."""
    protocol = ResponseHandler(request.loop)
    protocol.connection_made(transport := _Nowhere())
    protocol.set_response_params()
    protocol.force_close()
    connection = Connection(connector, request.connection_key, protocol, request.loop)
    request._continue = None  # No "100 Continue" is coming.
    response = await request.send(connection)
    await request.close()
    protocol.data_received(wire.head(reply))
    await response.start(connection)

    def lose() -> None:
        if not (response.content.is_eof() or response.content.exception()):
            response.content.set_exception(aiohttp.ClientConnectionError("Connection closed"))
        request.loop.call_soon(protocol.connection_lost, None)

    if response.connection:
        transport.on_close = lose
        connector._acquired.add(protocol)  # Closing the session closes it.
    return response


class _Nowhere(asyncio.Transport):
    on_close: Callable[[], object] = bool

    def close(self) -> None:
        self.on_close()

    def is_closing(self) -> bool:
        return False

    def _ignore(self, *_: object) -> None:
        pass

    abort = close
    write = writelines = _ignore  # type: ignore[assignment]


class _Body(aiohttp.StreamReader):
    """Takes a read only when the client waits for one, so it meets no fault ahead of time."""

    def __init__(self, reply: AsyncReply, response: Any, timer: Any) -> None:
        loop, self._arrived = asyncio.get_running_loop(), response.content
        protocol = ResponseHandler(loop)
        protocol.connection_made(_Nowhere())
        limit = getattr(self._arrived, "_low_water", wire.READ_BYTES)
        super().__init__(protocol, limit, timer=timer, loop=loop)
        self._reply, self._reads = reply, aiter(reply.reads)
        self._pulling: asyncio.Task[None] | None = None
        self.on_eof(response._response_eof)

    async def _wait(self, func_name: str) -> None:
        # In a task, since a client may cancel one read and go on with the next.
        self._pulling = self._pulling or self._loop.create_task(self._pull())
        await super()._wait(func_name)

    async def wait_eof(self) -> None:
        while not self.is_eof():
            await self._wait("wait_eof")

    def set_exception(self, exc: BaseException, *cause: Any, **more: Any) -> None:
        """This is also how a response tells its body that it is closed."""
        super().set_exception(exc, *cause, **more)
        if self._pulling:
            self._pulling.cancel()
        elif self._reply.live and self._arrived.is_eof():
            _at_once(self._drain())  # Another client may read what this one skips.
        _at_once(self._reply.close())

    async def _pull(self) -> None:
        try:
            data = await anext(self._reads, None)
        except (Exception, CassetteFailure) as error:
            self._pulling = None
            return self.set_exception(error)
        self._pulling = None
        if data is None:
            return self.feed_eof()
        self.begin_http_chunk_receiving()
        self.feed_data(data)
        return self.end_http_chunk_receiving()

    async def _drain(self) -> None:
        with suppress(Exception):
            async for _ in self._reads:
                pass


def _at_once(work: Awaitable[object]) -> None:
    """aiohttp closes without awaiting, and none of this work has anything to wait for."""
    with suppress(StopIteration):
        next(work.__await__())
