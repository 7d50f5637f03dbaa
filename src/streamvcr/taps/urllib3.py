"""The tap for urllib3 2, and so for requests and botocore.

It sits below retries and redirects, and above connecting.
"""

from collections.abc import Iterator
from types import ModuleType
from typing import Any
from weakref import WeakSet

from streamvcr.cassettes.model import Request
from streamvcr.streams.response import Ending
from streamvcr.taps import active, wire
from streamvcr.taps.exchange import Reply, decodable, exchange
from streamvcr.taps.patching import Patch

_awaiting_tunnel: WeakSet[Any] = WeakSet()


class _Client(wire.SocketClient):
    def __init__(
        self, urllib3: ModuleType, pool: Any, connection: Any, request: Request, timeout: Any
    ) -> None:
        timeout.start_connect()
        super().__init__(request, timeout.read_timeout)
        self._errors, self._pool, self._connection = urllib3.exceptions, pool, connection

    def error_for(self, ending: Ending, responded: bool) -> BaseException:
        error = cause = super().error_for(ending, responded)
        if ending == "refused":
            message = f"Failed to establish a new connection: {cause}"
            error = self._errors.NewConnectionError(self._connection, message)
            error.__cause__ = cause
        elif ending == "timeout" and not responded:
            message = f"Read timed out. (read timeout={self.read_timeout})"
            error = self._errors.ReadTimeoutError(self._pool, self.request.url, message)
        return error

    def ending_of(self, error: Exception) -> Ending:
        if isinstance(error, self._errors.NewConnectionError):
            return "refused"
        return (
            "timeout" if isinstance(error, self._errors.TimeoutError) else super().ending_of(error)
        )


def patches(urllib3: ModuleType) -> Iterator[Patch]:
    if not hasattr(urllib3, "BaseHTTPResponse"):  # Version 1 is left to the guard.
        return
    real_request = urllib3.HTTPConnectionPool._make_request
    real_tunnel = urllib3.HTTPSConnectionPool._prepare_proxy

    def prepare_proxy(pool: Any, connection: Any) -> None:
        """urllib3 opens a tunnel first, but only a request that goes live needs one."""
        if active.current():
            _awaiting_tunnel.add(connection)
        else:
            real_tunnel(pool, connection)

    def go_live(pool: Any, connection: Any, method: str, url: str, **options: Any) -> Any:
        if connection in _awaiting_tunnel:
            _awaiting_tunnel.discard(connection)
            real_tunnel(pool, connection)
        return real_request(pool, connection, method, url, **options)

    def make_request(pool: Any, connection: Any, method: str, url: str, **options: Any) -> Any:
        __tracebackhide__ = True
        deck = active.current()
        if not deck or wire.is_unix(connection):
            return go_live(pool, connection, method, url, **options)
        if options.get("body") is not None:
            options["body"] = wire.whole_body(options["body"], "utf-8")
        headers = options.get("headers") or {}

        def send() -> Reply:
            unread = {"preload_content": False, "response_conn": None}
            asked = {"headers": _decodable(headers)}
            live = go_live(pool, connection, method, url, **options | unread | asked)
            reply = wire.live_reply(live._original_response)
            reply.close = live.close
            return reply

        request = wire.request(
            deck,
            method,
            wire.url_of(pool.scheme, pool.host, pool.port, url),
            wire.text_headers(headers.items()),
            options.get("body") or b"",
        )
        timeout = pool._get_timeout(options.get("timeout", pool.timeout))
        reply = exchange(deck, _Client(urllib3, pool, connection, request, timeout), send)
        if reply is None:
            with active.untapped():
                return go_live(pool, connection, method, url, **options)
        stand_in = urllib3.connection.HTTPConnection(pool.host, pool.port)
        stand_in.sock, stand_in.is_verified = wire.Socket(reply), True
        response = real_request(pool, stand_in, method, url, **options | {"body": None})
        deck.handed_out.append(response)
        return response

    yield urllib3.HTTPConnectionPool, "_make_request", make_request
    yield urllib3.HTTPSConnectionPool, "_prepare_proxy", prepare_proxy


def _decodable(headers: Any) -> Any:
    for name, value in list(headers.items()):
        if name.lower() == "accept-encoding" and isinstance(value, str) and "zstd" in value:
            headers = headers.copy()
            headers[name] = decodable(value)
    return headers
