"""The tap for `http.client`, and so for urllib and httplib2."""

import socket
from collections.abc import Callable, Iterator
from http.client import HTTPConnection, HTTPException, HTTPResponse
from types import ModuleType
from typing import Any

from streamvcr.cassettes.model import Request
from streamvcr.taps import active, wire
from streamvcr.taps.exchange import Reply, exchange
from streamvcr.taps.patching import Patch

_OUTCOME = "_streamvcr_outcome"


def patches(library: ModuleType) -> Iterator[Patch]:
    if library.__name__ == "httplib2":
        for owner in (library.HTTPConnectionWithTimeout, library.HTTPSConnectionWithTimeout):
            yield owner, "connect", _only_when_live(owner.connect)
        return
    real_request, real_getresponse = HTTPConnection.request, HTTPConnection.getresponse

    def request(
        connection: Any, method: str, url: str, body: Any = None, headers: Any = None, **more: Any
    ) -> None:
        __tracebackhide__ = True
        headers = headers or {}
        deck = active.current()
        if not deck or wire.is_unix(connection):
            return real_request(connection, method, url, body, headers, **more)
        body = None if body is None else wire.whole_body(body, "latin-1")

        def send() -> Reply:
            real_request(connection, method, url, body, headers, **more)
            return wire.live_reply(real_getresponse(connection))

        sent = Request(
            method, _url(connection, url), wire.text_headers(headers.items()), body or b""
        )
        try:
            reply = exchange(deck, wire.SocketClient(sent, _timeout(connection)), send)
        except (HTTPException, TimeoutError, ConnectionResetError) as error:
            # Callers such as urllib tell a failure to connect from a failure to get an answer.
            return setattr(connection, _OUTCOME, error)
        if reply is None:
            with active.untapped():
                return real_request(connection, method, url, body, headers, **more)
        response = connection.response_class(wire.Socket(reply), method=method)
        connection._HTTPConnection__response = response  # Closing the connection closes it.
        deck.handed_out.append(response)
        return setattr(connection, _OUTCOME, response)

    def getresponse(connection: Any) -> HTTPResponse:
        outcome: HTTPResponse | Exception | None = vars(connection).pop(_OUTCOME, None)
        if outcome is None:
            return real_getresponse(connection)
        if isinstance(outcome, Exception):
            raise outcome
        outcome.begin()
        return outcome

    yield HTTPConnection, "request", request
    yield HTTPConnection, "getresponse", getresponse


def _only_when_live(real_connect: Callable[[Any], None]) -> Callable[[Any], None]:
    """httplib2 connects ahead of its request. Sending connects again if there is need."""
    return lambda connection: None if active.current() else real_connect(connection)


def _url(connection: Any, target: str) -> str:
    scheme = "https" if connection.default_port == 443 else "http"
    if connection._tunnel_host:
        return wire.url_of(scheme, connection._tunnel_host, connection._tunnel_port, target)
    return wire.url_of(scheme, connection.host, connection.port, target or "/")


def _timeout(connection: Any) -> float | None:
    timeout = connection.timeout
    return timeout if isinstance(timeout, int | float | None) else socket.getdefaulttimeout()
