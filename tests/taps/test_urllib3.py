"""What is particular to urllib3, requests and `http.client`."""

import gc
import http.client
import io
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
import requests
import urllib3
from support.provider import Reply, text_chunks
from taps.clients import BODY, PATH, reads_of

from streamvcr import Stream, faults

STREAM = Stream.from_chunks(text_chunks("one", "two"))


def test_each_retry_is_a_request(url, cassette):
    retries = urllib3.Retry(3, allowed_methods=None, status_forcelist=[503])
    with cassette() as deck:
        deck.enqueue(STREAM)
        deck.arm(faults.connect_error())
        deck.arm(faults.http_error(503))
        response = urllib3.request("POST", url, body=BODY, retries=retries)
        deck.assert_closed()
    assert [attempt.status for attempt in response.retries.history] == [None, 503]
    assert Stream.from_bytes(response.data).message().text == "onetwo"


def test_redirects_and_cookies(provider, cassette):
    moved = Reply([], 307, {"location": "/there", "set-cookie": "seen=yes"})
    provider.script = [moved, Reply.json({"at": "there"})]
    for mode in ("once", "none"):
        with cassette(mode, keep_headers=["set-cookie"]), requests.Session() as session:
            response = session.post(f"{provider.url}/here", BODY)
        assert (response.json(), response.url) == ({"at": "there"}, f"{provider.url}/there")
        assert session.cookies["seen"] == "yes"
    assert provider.seen[1].headers["cookie"] == "seen=yes"


@pytest.mark.parametrize("client", ["requests", "urllib3", "urllib"])
@pytest.mark.parametrize("wrap", [io.BytesIO, lambda body: iter([body[:9], body[9:]])])
def test_file_and_iterator_bodies(client, wrap, provider, url, cassette):
    with cassette("once"):
        live = reads_of(client, url, body=wrap(BODY))
    with cassette() as deck:
        assert b"".join(reads_of(client, url, body=wrap(BODY))) == b"".join(live)
    assert provider.seen[0].body == BODY
    assert deck.requests[0].body == BODY


def test_a_pooled_connection_from_before_the_cassette(provider, url, cassette):
    with urllib3.PoolManager(maxsize=1, block=True) as pool:

        def post():
            return pool.request(
                "POST", url, body=BODY, pool_timeout=1, preload_content=False
            ).read()

        first = post()
        for mode in ("once", "none"):
            with cassette(mode):
                assert post() == first
        assert post() == first
        assert pool.connection_from_url(url).num_connections == 1
    assert len(provider.seen) == 3


def test_a_dropped_reference_is_still_a_leak(url, cassette):
    with cassette() as deck:
        deck.enqueue(STREAM)
        requests.post(url, BODY, stream=True).raw.read1()
        gc.collect()
        with pytest.raises(AssertionError, match="still open"):
            deck.assert_closed()


@pytest.mark.parametrize(("method", "status"), [("DELETE", 204), ("GET", 304)])
def test_responses_without_a_body(method, status, provider, url, cassette):
    provider.default = Reply([], status, {})
    for mode in ("once", "none"):
        with cassette(mode) as deck:
            assert requests.request(method, url).status_code == status
            deck.assert_closed()
    assert deck.recorded.responses[0].response.ending == "complete"


@pytest.mark.parametrize("announced", [None, 5, 50])
def test_bodies_that_are_not_chunked(announced, cassette):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            length = f"content-length: {announced}\r\n" if announced else ""
            self.wfile.write(f"HTTP/1.0 200 OK\r\n{length}\r\nhello".encode())

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        for mode in ("once", "none"):
            with cassette(mode):
                try:
                    got = requests.get(f"http://127.0.0.1:{server.server_port}").text
                except requests.exceptions.ChunkedEncodingError:
                    got = "broken"
            assert got == ("broken" if announced == 50 else "hello")


def test_a_proxy_is_no_part_of_a_recording(provider, refusing_url, cassette):
    with cassette("once"):
        live = requests.post(refusing_url, BODY, proxies={"http": provider.url}).content
    with cassette() as deck:
        assert requests.post(refusing_url, BODY).content == live
    assert provider.seen[0].path == deck.requests[0].url == refusing_url


def test_a_bare_connection_is_used_twice(provider, cassette):
    for mode in ("once", "none"):
        connection = http.client.HTTPConnection(provider.url.removeprefix("http://"))
        with cassette(mode):
            for _ in range(2):
                connection.request("POST", PATH, BODY)
                assert b"said" in connection.getresponse().read()
        connection.close()
    assert len(provider.seen) == 2
