"""The tap for Tornado's HTTP clients. A live response is read whole before it is handed on."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterator
from copy import copy
from functools import partial
from io import BytesIO
from types import ModuleType
from typing import Any

from tornado.httpclient import HTTPResponse
from tornado.httputil import HTTPHeaders

from streamvcr.cassettes.deck import Deck
from streamvcr.errors import CassetteFailure
from streamvcr.streams.response import Ending
from streamvcr.taps import active, wire
from streamvcr.taps.exchange import AsyncReply, aexchange
from streamvcr.taps.patching import Patch

_Fetch = Callable[[Any, Callable[[HTTPResponse], object]], None]


class _Client(wire.SocketClient):
    def error_for(self, ending: Ending, responded: bool) -> BaseException:
        from tornado.simple_httpclient import HTTPStreamClosedError, HTTPTimeoutError

        if ending == "timeout":
            return HTTPTimeoutError("Timeout during request")
        if ending == "refused":
            return wire.refusal()
        return HTTPStreamClosedError("Connection closed" if responded else "Stream closed")

    def ending_of(self, error: Exception) -> Ending:
        return "timeout" if "Timeout" in type(error).__name__ else super().ending_of(error)


def patches(library: ModuleType) -> Iterator[Patch]:
    owner = getattr(library, "SimpleAsyncHTTPClient", None) or library.CurlAsyncHTTPClient
    real_fetch = owner.fetch_impl

    def fetch_impl(client: Any, request: Any, callback: Any) -> None:
        if deck := active.current():
            fetch = partial(real_fetch, client)
            client.io_loop.add_callback(_answer, deck, fetch, request, callback)
        else:
            real_fetch(client, request, callback)

    yield owner, "fetch_impl", fetch_impl


async def _answer(deck: Deck, fetch: _Fetch, request: Any, callback: Any) -> None:
    try:
        await _collect_body(request)
        headers = wire.text_headers(request.headers.get_all())
        sent = wire.request(deck, request.method, request.url, headers, request.body or b"")
        client = _Client(sent, request.request_timeout or None)
        if reply := await aexchange(deck, client, partial(_send, fetch, request)):
            response = await _response(request, reply)
        else:
            with active.untapped():
                fetch(request, callback)
            return
    except (Exception, CassetteFailure) as error:
        response = HTTPResponse(request, 599, error=error)
    callback(response)


async def _collect_body(request: Any) -> None:
    pieces: list[bytes] = []

    async def write(data: bytes) -> None:
        pieces.append(data)

    if request.body_producer:
        await request.body_producer(write)
        request.request = copy(request.request)
        request.request.body, request.request.body_producer = b"".join(pieces), None


async def _send(fetch: _Fetch, request: Any) -> AsyncReply:
    whole = copy(request.request)
    whole.streaming_callback = whole.header_callback = None
    arrival: asyncio.Future[HTTPResponse] = asyncio.Future()
    fetch(type(request)(whole, request.defaults), arrival.set_result)
    live = await arrival
    if live.code == 599:
        live.rethrow()

    async def reads() -> AsyncIterator[bytes]:
        yield live.body

    return AsyncReply(live.code, list(live.headers.get_all()), reads(), partial(asyncio.sleep, 0))


async def _response(request: Any, reply: AsyncReply) -> HTTPResponse:
    headers, body = HTTPHeaders(), BytesIO()
    for name, value in reply.headers:
        headers.add(name, value)
    try:
        for line in wire.head(reply).splitlines(keepends=True) if request.header_callback else ():
            request.header_callback(line.decode("latin-1"))
        async for data in reply.reads:
            (request.streaming_callback or body.write)(data)
    finally:
        await reply.close()
    body.seek(0)
    return HTTPResponse(request, reply.status, headers, body)
