"""A scripted provider on a real loopback socket."""

import json
import ssl
import threading
import time
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from streamvcr import Stream, chunks
from streamvcr.streams.answering import answer_to

DROP = object()
"""As a piece of a reply: close the socket in the middle of the body."""


@dataclass
class Reply:
    """Pieces are bytes to send, seconds to sleep, a `threading.Event` to wait for, or DROP."""

    pieces: list
    status: int = 200
    headers: dict = field(default_factory=lambda: {"content-type": "text/event-stream"})

    @classmethod
    def json(cls, value, status=200, **headers):
        headers = {"content-type": "application/json", "retry-after-ms": "1", **headers}
        return cls([json.dumps(value).encode()], status, headers)


@dataclass
class Seen:
    method: str
    path: str
    headers: dict
    body: bytes

    @property
    def json(self):
        return json.loads(self.body or "{}")


def text_chunks(*deltas):
    return [
        chunks.MessageStart("synthetic-1", "synthetic"),
        *(chunks.TextDelta(0, delta) for delta in deltas),
        chunks.Usage(input_tokens=3, output_tokens=len(deltas)),
        chunks.MessageStop("stop"),
    ]


def says(seen, *deltas):
    """A synthetic answer, in the dialect and form that the request asks for."""
    response = answer_to(Stream.from_chunks(text_chunks(*deltas)).response, seen.path, seen.json)
    return Reply(list(response.reads), response.status, response.headers)


def echo(seen):
    prompt = seen.json.get("messages", [{}])[-1].get("content", "")
    return says(seen, "You ", "said: ", prompt if isinstance(prompt, str) else json.dumps(prompt))


class Provider:
    """Answers with each of `script` in turn, then with `default`. Each is a Reply or makes one."""

    def __init__(self):
        self.seen = []
        self.script = []
        self.default = echo
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.provider = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def use_tls(self, authority):
        """With a certificate from a trustme authority."""
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        authority.issue_cert("127.0.0.1").configure_cert(context)

        def handle(sock, *rest):
            with context.wrap_socket(sock, server_side=True) as secure:
                _Handler(secure, *rest)

        self._server.RequestHandlerClass = handle
        self.url = self.url.replace("http:", "https:")

    def stop(self):
        self._server.shutdown()
        self._server.server_close()


class _Server(ThreadingHTTPServer):
    request_queue_size = 512

    def handle_error(self, request, address):
        """Clients leave early on purpose."""


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def answer(self):
        provider = self.server.provider
        headers = {name.lower(): value for name, value in self.headers.items()}
        seen = Seen(self.command, self.path, headers, self.body())
        provider.seen.append(seen)
        reply = provider.script.pop(0) if provider.script else provider.default
        reply = reply(seen) if callable(reply) else reply
        self.send_response(reply.status)
        for name, value in {**reply.headers, "transfer-encoding": "chunked"}.items():
            self.send_header(name, value)
        self.end_headers()
        for piece in reply.pieces:
            if piece is DROP:
                self.close_connection = True
                return
            if isinstance(piece, bytes):
                self.wfile.write(b"%x\r\n%b\r\n" % (len(piece), piece))
            elif isinstance(piece, threading.Event):
                piece.wait(10)
            else:
                time.sleep(piece)
        self.wfile.write(b"0\r\n\r\n")

    do_GET = do_POST = do_PUT = do_DELETE = answer

    def body(self):
        if self.headers.get("transfer-encoding") != "chunked":
            return self.rfile.read(int(self.headers.get("content-length", 0)))
        body = b""
        while size := int(self.rfile.readline(), 16):
            body += self.rfile.read(size + 2)[:-2]
        self.rfile.readline()
        return body

    def log_message(self, *args):
        pass
