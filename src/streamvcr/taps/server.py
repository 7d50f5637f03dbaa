"""A deck on a real loopback socket, for subprocesses and other languages."""

import math
import posixpath
import socket
import socketserver
import ssl
import struct
import sys
import threading
from contextlib import closing, suppress
from dataclasses import replace
from http.client import HTTPConnection, HTTPException, HTTPSConnection, responses
from typing import Self
from urllib.parse import SplitResult, unquote, urlsplit

import h11

from streamvcr import jsonio
from streamvcr.cassettes.deck import Deck
from streamvcr.cassettes.model import Request
from streamvcr.cassettes.urls import split_upstream
from streamvcr.errors import CassetteFailure
from streamvcr.taps import active, guard, wire
from streamvcr.taps.exchange import Reply, exchange

_HOP_BY_HOP = {"connection", "expect", "host", "keep-alive", "te", "trailer", "upgrade"}
_UPSTREAM_SECONDS = 600
_NO_LINGER = struct.pack("HH" if sys.platform == "win32" else "ii", 1, 0)


class Server:
    """A context manager. `upstream` is where it records from, and the only place it connects to."""

    def __init__(self, deck: Deck, upstream: str | None = None, port: int = 0) -> None:
        upstream = upstream or deck.options.upstream
        self._deck, self._port = deck, port
        self._upstream = split_upstream(upstream) if upstream else None

    @property
    def url(self) -> str:
        """The base URL for a client. It has the upstream's path, so that paths stay the same."""
        return f"http://127.0.0.1:{self._port}{self._upstream.path if self._upstream else ''}"

    def __enter__(self) -> Self:
        self._listener = _Listener(self._port, self._deck, self._upstream)
        self._port = self._listener.server_address[1]
        guard.served_ports.add(self._port)
        threading.Thread(target=self._listener.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._listener.shutdown()
        self._listener.server_close()
        guard.served_ports.discard(self._port)
        for client, thread in list(self._listener.clients.items()):
            with suppress(OSError):
                client.shutdown(socket.SHUT_RDWR)
            thread.join(0.2)  # One that still waits for the upstream has nothing to add.


class _Listener(socketserver.ThreadingTCPServer):
    allow_reuse_address = sys.platform != "win32"
    daemon_threads = True
    request_queue_size = 512

    def __init__(self, port: int, deck: Deck, upstream: SplitResult | None) -> None:
        super().__init__(("127.0.0.1", port), _Visit)
        self.deck, self.upstream = deck, upstream
        self.clients: dict[socket.socket, threading.Thread] = {}

    def handle_error(self, request: object, client_address: object) -> None:
        self.deck.fail(CassetteFailure(f"The server failed: {sys.exception()!r}"))


class _Client(wire.SocketClient):
    def __init__(self, request: Request, sock: socket.socket, in_sweep: bool) -> None:
        # Its timeout is unknown. A stall lasts until it leaves, but a sweep has only its patience.
        super().__init__(request, None if in_sweep else math.inf)
        self._sock = sock

    def wait(self, seconds: float) -> None:
        self._sock.settimeout(seconds)
        with suppress(TimeoutError):
            if not self._sock.recv(1, socket.MSG_PEEK):
                raise ConnectionAbortedError("the client has left")
        self._sock.settimeout(None)


class _Visit(socketserver.BaseRequestHandler):
    """One connection. Returning from `handle` closes it."""

    server: _Listener
    request: socket.socket

    def setup(self) -> None:
        self.request.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        self.server.clients[self.request] = threading.current_thread()
        self._http = h11.Connection(h11.SERVER)

    def finish(self) -> None:
        del self.server.clients[self.request]

    def handle(self) -> None:
        with suppress(OSError, HTTPException, h11.RemoteProtocolError):
            try:
                while request := self._receive():
                    self._answer(request)
                    if self._http.our_state is not h11.DONE:
                        break
                    self._http.start_next_cycle()
            except TimeoutError:
                while self.request.recv(wire.READ_BYTES):
                    pass
            except ConnectionRefusedError:  # It is too late to refuse, and a reset comes nearest.
                self.request.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, _NO_LINGER)
                self.request.close()

    def _receive(self) -> Request | None:
        body = bytearray()
        while True:
            match event := self._http.next_event():
                case h11.Request():
                    head = event
                case h11.Data():
                    body += event.data
                case h11.EndOfMessage():
                    url, headers = self._url(head.target.decode()), wire.text_headers(head.headers)
                    headers = {n: v for n, v in headers.items() if n not in _HOP_BY_HOP}
                    return Request(head.method.decode(), url, headers, bytes(body))
                case h11.ConnectionClosed():
                    return None
                case _:
                    if self._http.they_are_waiting_for_100_continue:
                        self._send(h11.InformationalResponse(status_code=100, headers=[]))
                    self._http.receive_data(self.request.recv(wire.READ_BYTES))

    def _url(self, target: str) -> str:
        """Only the path and query are the client's to choose."""
        if not target.startswith("/"):
            target = "/" + target.partition("://")[2].partition("/")[2]
        return self._origin + target

    @property
    def _origin(self) -> str:
        upstream = self.server.upstream
        return f"{upstream.scheme}://{upstream.netloc}" if upstream else "http://localhost"

    def _answer(self, request: Request) -> None:
        deck = self.server.deck.stand_in or self.server.deck
        try:
            request = wire.request(deck, request.method, request.url, request.headers, request.body)
            request = replace(request, any_origin=True)
            client = _Client(request, self.request, in_sweep=deck is not self.server.deck)
            reply = exchange(deck, client, lambda: self._forward(deck, request))
            with closing(reply or self._forward(deck, request)) as reply:
                self._deliver(reply, request)
        except CassetteFailure as failure:
            if self._http.our_state is h11.SEND_RESPONSE:
                self._deliver(_explanation(failure), request)

    def _deliver(self, reply: Reply, request: Request) -> None:
        here = f"http://127.0.0.1:{self.server.server_address[1]}/"
        headers = [
            # What the upstream says of itself, such as a redirect, leads back here.
            (name.encode(), value.replace(f"{self._origin}/", here).encode("latin-1", "replace"))
            for name, value in wire.unframed(reply.headers)
            if name.lower() not in _HOP_BY_HOP
        ]
        reason = responses.get(reply.status, "")
        self._send(h11.Response(status_code=reply.status, headers=headers, reason=reason))
        for data in reply.reads:
            if data and request.method != "HEAD":
                self._send(h11.Data(data))
        self._send(h11.EndOfMessage())

    def _send(self, event: h11.Event) -> None:
        self.request.sendall(self._http.send(event) or b"")

    def _forward(self, deck: Deck, request: Request) -> Reply:
        upstream = self.server.upstream
        target = request.url.removeprefix(self._origin)
        path = posixpath.normpath(unquote(urlsplit(request.url).path))
        if not (upstream and f"{path}/".startswith(f"{unquote(upstream.path)}/")):
            why = (
                f"it is outside the upstream, {upstream.geturl()}"
                if upstream
                else "the server has no upstream. Set the option upstream, or llm_upstream"
            )
            raise deck.fail(CassetteFailure(f"Cannot send {request.method} {path} live: {why}."))
        connect = HTTPSConnection if upstream.scheme == "https" else HTTPConnection
        headers = dict(wire.unframed(request.headers.items())) | {"accept-encoding": "identity"}
        connection = connect(upstream.netloc, timeout=_UPSTREAM_SECONDS)
        with active.untapped(), closing(connection):
            try:
                connection.request(request.method, target, request.body or None, headers)
            except ssl.SSLCertVerificationError as problem:  # No retry overcomes it.
                raise deck.fail(CassetteFailure(f"Cannot trust the upstream: {problem}")) from None
            response = connection.response_class(connection.sock, method=request.method)
        response.begin()  # It keeps the socket open by itself.
        return wire.live_reply(response)


def _explanation(failure: CassetteFailure) -> Reply:
    """A status that no SDK retries, with a body from which each of them shows the message."""
    error = {"type": "streamvcr_error", "code": 400, "message": str(failure)}
    body = jsonio.dumps({"type": "error", "error": error, "message": str(failure)})
    headers = [("content-type", "application/json"), ("x-should-retry", "false")]
    return Reply(400, headers, [body], bool)
