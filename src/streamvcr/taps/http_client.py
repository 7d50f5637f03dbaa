"""The tap for `http.client`, and so for urllib and httplib2.

What a connection sends is held back until the request is whole.
"""

import socket
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from http.client import HTTPConnection, HTTPException, HTTPResponse
from io import BytesIO
from types import ModuleType, SimpleNamespace
from typing import Any

from streamvcr.cassettes.deck import Deck
from streamvcr.taps import active, guard, wire
from streamvcr.taps.exchange import Reply, exchange
from streamvcr.taps.patching import Patch

_DRAFT, _OUTCOME = "_streamvcr_draft", "_streamvcr_outcome"


@dataclass
class _Draft:
    deck: Deck
    method: str
    url: str
    data: bytearray = field(default_factory=bytearray)


def patches(library: ModuleType) -> Iterator[Patch]:
    is_httplib2 = library.__name__ == "httplib2"
    for name, owner in vars(library).items():
        if name.startswith(("HTTPConnection", "HTTPSConnection")):
            yield owner, "connect", _put_off(owner.connect, always=is_httplib2)
    if is_httplib2:
        return
    real_put, real_send = HTTPConnection.putrequest, HTTPConnection.send
    real_request, real_getresponse = HTTPConnection.request, HTTPConnection.getresponse

    def putrequest(connection: Any, method: str, url: str, *args: Any, **more: Any) -> None:
        real_put(connection, method, url, *args, **more)
        vars(connection).pop(_OUTCOME, None)
        deck = _deck_for(connection)
        vars(connection)[_DRAFT] = deck and _Draft(deck, method, _url(connection, url))

    def send(connection: Any, data: Any) -> None:
        if draft := vars(connection).get(_DRAFT):
            draft.data += wire.whole_body(data, "latin-1")
        else:
            real_send(connection, data)

    def request(connection: Any, *args: Any, **more: Any) -> None:
        """Callers such as urllib expect a failure to connect here, and any other later."""
        __tracebackhide__ = True
        real_request(connection, *args, **more)
        dispatch(connection)

    def dispatch(connection: Any) -> None:
        __tracebackhide__ = True
        if not (draft := vars(connection).pop(_DRAFT, None)):
            return

        def go_live() -> Reply:
            real_send(connection, draft.data)
            return wire.live_reply(real_getresponse(connection))

        sent = wire.request(draft.deck, draft.method, draft.url, *_headers_and_body(draft.data))
        try:
            reply = exchange(draft.deck, wire.SocketClient(sent, _timeout(connection)), go_live)
        except (HTTPException, TimeoutError, ConnectionResetError) as error:
            vars(connection)[_OUTCOME] = error
            return
        if reply is None:
            with active.untapped():
                real_send(connection, draft.data)
            return
        response = connection.response_class(wire.Socket(reply), method=draft.method)
        connection._HTTPConnection__response = response  # Closing the connection closes it.
        draft.deck.handed_out.append(response)
        vars(connection)[_OUTCOME] = response

    def getresponse(connection: Any) -> HTTPResponse:
        __tracebackhide__ = True
        dispatch(connection)
        outcome: HTTPResponse | Exception | None = vars(connection).pop(_OUTCOME, None)
        if outcome is None:
            return real_getresponse(connection)
        connection._HTTPConnection__state = "Idle"
        if isinstance(outcome, Exception):
            raise outcome
        outcome.begin()
        return outcome

    for replacement in (putrequest, send, request, getresponse):
        yield HTTPConnection, replacement.__name__, replacement


def _deck_for(connection: Any) -> Deck | None:
    is_urllib3s = hasattr(connection, "is_verified")
    return None if is_urllib3s or wire.is_unix(connection) else active.current()


def _put_off(real_connect: Callable[[Any], None], always: bool) -> Callable[[Any], None]:
    """For code that connects ahead of its request. Sending connects if there is need.

    Outside httplib2 a permitted one is real, since it may be asking whether a server is up.
    """

    def connect(connection: Any) -> None:
        deck = _deck_for(connection)
        if not deck or (not always and guard.permits(deck, connection.host, connection.port)):
            real_connect(connection)

    return connect


def _headers_and_body(data: bytearray) -> tuple[dict[str, str], bytes]:
    """But for its first line, a request is framed as a response is."""
    file = BytesIO(b"HTTP/1.1 200 OK\n" + data.partition(b"\n")[2])
    message = HTTPResponse(SimpleNamespace(makefile=lambda _: file))  # type: ignore[arg-type]
    message.begin()
    return wire.text_headers(message.getheaders()), message.read()


def _url(connection: Any, target: str) -> str:
    scheme = "https" if connection.default_port == 443 else "http"
    if connection._tunnel_host:
        return wire.url_of(scheme, connection._tunnel_host, connection._tunnel_port, target)
    return wire.url_of(scheme, connection.host, connection.port, target or "/")


def _timeout(connection: Any) -> float | None:
    timeout = connection.timeout
    return timeout if isinstance(timeout, int | float | None) else socket.getdefaulttimeout()
