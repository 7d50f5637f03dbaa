"""Loopback stands for the world here: the `cassette` fixture sets `allow_loopback=False`."""

import asyncio
import socket
import socketserver
import tempfile
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler

import aiohttp
import httpx
import pytest
import requests
import trio
from taps.clients import BODY, CLIENTS, reads_of

from streamvcr import CassetteFailure


@pytest.fixture
def listener():
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        yield server


@contextmanager
def blocked(cassette, listener, match="Blocked"):
    """The code under test swallows the failure, and the cassette fails all the same."""
    with pytest.raises(CassetteFailure, match=match), cassette as deck, suppress(BaseException):
        yield deck
    with pytest.raises(BlockingIOError):
        listener.accept()


def plainly(address):
    socket.create_connection(address).close()


def with_connect_ex(address):
    with socket.socket() as sock:
        assert sock.connect_ex(address) == 0


def with_a_datagram(address):
    with socket.socket(type=socket.SOCK_DGRAM) as sock:
        sock.sendto(b"hello", address)


def with_a_message(address):
    if not hasattr(socket.socket, "sendmsg"):
        return with_a_datagram(address)
    with socket.socket(type=socket.SOCK_DGRAM) as sock:
        return sock.sendmsg([b"hello"], [], 0, address)


def in_a_thread(address):
    def quietly():
        with suppress(BaseException):
            plainly(address)

    thread = threading.Thread(target=quietly)
    thread.start()
    thread.join()


def in_a_task(address):
    async def connect():
        _, writer = await asyncio.open_connection(*address)
        writer.close()

    asyncio.run(connect())


def under_trio(address):
    async def connect():
        await (await trio.open_tcp_stream(*address)).aclose()

    trio.run(connect)


WAYS = [
    plainly,
    with_connect_ex,
    with_a_datagram,
    with_a_message,
    in_a_thread,
    in_a_task,
    under_trio,
]


@pytest.mark.parametrize("connect", WAYS)
def test_a_connection_that_no_tap_caught_fails(connect, cassette, listener):
    address = listener.getsockname()
    with blocked(cassette(), listener, f"a connection to 127.0.0.1:{address[1]}"):
        connect(address)


@pytest.mark.parametrize("connect", WAYS)
@pytest.mark.parametrize(
    "options",
    [{"allow_loopback": True}, {"passthrough": ["127.0.0.1"]}, {"record": "once"}],
    ids=str,
)
def test_what_is_permitted_connects(connect, options, cassette, listener):
    with cassette(**options):
        connect(listener.getsockname())


@pytest.mark.parametrize("name", ["getaddrinfo", "gethostbyname", "gethostbyname_ex"])
def test_a_look_up_fails(name, cassette, listener):
    with blocked(cassette(), listener, "a look-up of localhost"):
        getattr(socket, name)("localhost", *[80] * (name == "getaddrinfo"))


@pytest.mark.parametrize("connect", [plainly, in_a_task, under_trio])
def test_a_named_host_covers_its_addresses(connect, cassette, listener):
    port = listener.getsockname()[1]
    with cassette(passthrough=[f"localhost:{port}"]):
        connect(("localhost", port))


@pytest.mark.parametrize("pattern", ["127.0.0.1:1", "127.0.0.1/telemetry", "localhost:1"])
def test_another_port_or_a_path_does_not_open_the_host(pattern, cassette, listener):
    with blocked(cassette(passthrough=[pattern]), listener):
        plainly(listener.getsockname())


@pytest.mark.parametrize("client", CLIENTS)
@pytest.mark.parametrize(
    "options", [{"passthrough": ["localhost/v1"]}, {"before_record_request": lambda _: None}]
)
def test_a_request_that_may_pass_is_neither_blocked_nor_kept(client, options, url, cassette):
    with cassette(**options) as deck:
        assert b"said" in b"".join(reads_of(client, url.replace("127.0.0.1", "localhost")))
    assert not deck.requests


def test_a_named_host_is_reached_through_its_proxy(provider, refusing_url, cassette):
    with cassette(passthrough=[refusing_url]):
        assert requests.post(refusing_url, BODY, proxies={"http": provider.url}).ok


def test_a_permitted_proxy_is_no_way_out(provider, refusing_url, cassette, listener):
    with blocked(cassette(passthrough=[provider.url]), listener, "No recording"):
        httpx.post(refusing_url, proxy=provider.url)
    with blocked(cassette(passthrough=[provider.url]), listener, "wider than one test") as deck:
        deck.suspended = True
        httpx.post(refusing_url, proxy=provider.url)
    assert not provider.seen


def test_a_websocket_is_guarded_and_not_recorded(provider, cassette, listener):
    async def upgrade():
        async with aiohttp.ClientSession() as session:
            await session.ws_connect(provider.url.replace("http", "ws"))

    with blocked(cassette(), listener):
        asyncio.run(upgrade())
    assert not provider.seen
    with cassette("once") as deck, pytest.raises(aiohttp.WSServerHandshakeError):
        asyncio.run(upgrade())
    assert (len(provider.seen), deck.requests) == (1, [])


@pytest.mark.skipif(not hasattr(socket, "AF_UNIX"), reason="no unix sockets")
def test_unix_sockets_are_left_alone(cassette):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\nlocal")

    async def with_aiohttp(path):
        async with aiohttp.ClientSession(connector=aiohttp.UnixConnector(path)) as session:
            return await (await session.get("http://localhost/")).text()

    with (
        tempfile.TemporaryDirectory() as folder,  # pytest's own is too long for a socket's name.
        socketserver.UnixStreamServer(path := f"{folder}/s", Handler) as server,
        cassette(),
        httpx.Client(transport=httpx.HTTPTransport(uds=path)) as client,
    ):
        threading.Thread(
            target=lambda: [server.handle_request() for _ in "12"], daemon=True
        ).start()
        assert client.get("http://localhost/").text == asyncio.run(with_aiohttp(path)) == "local"


def test_a_wider_fixture_is_guarded_and_xdist_is_not(suite, provider):
    suite.write("""
        import asyncio
        pytestmark = pytest.mark.llm_cassette(allow_loopback=False)

        @pytest.fixture(scope="module")
        def warmed_up():
            ask()

        def test_wide(warmed_up):
            pass

        def test_loop():
            asyncio.run(asyncio.to_thread(print))
    """)
    result = suite.run("-n1", subprocess=True, passed=1, errors=1)
    result.stdout.fnmatch_lines(["*Blocked a request to 127.0.0.1*wider than one test*"])
    assert not provider.seen
