"""Recording over TLS, directly and through a tunnel, with a certificate made on the spot."""

import select
import socket
import socketserver
import threading
import urllib.request

import pytest
import requests
import trustme
from taps.clients import BODY, PATH

from streamvcr import CassetteFailure
from streamvcr.taps.server import Server


@pytest.fixture
def secure_url(provider, tmp_path, monkeypatch):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    for name in ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE"):
        monkeypatch.setenv(name, str(tmp_path / "ca.pem"))
    provider.use_tls(authority)
    return provider.url


@pytest.fixture
def tunnels(provider, monkeypatch):
    """The requests that an HTTPS proxy got. It leads only to the provider."""
    opened = []

    class Tunnel(socketserver.BaseRequestHandler):
        def handle(self):
            opened.append(self.request.recv(65536))
            with socket.create_connection(provider._server.server_address) as far:
                self.request.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
                other = {far: self.request, self.request: far}
                while data := (end := select.select(other, [], [])[0][0]).recv(65536):
                    other[end].sendall(data)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Tunnel) as proxy:
        proxy.daemon_threads = True
        monkeypatch.setenv("https_proxy", f"http://127.0.0.1:{proxy.server_address[1]}")
        threading.Thread(target=proxy.serve_forever, args=(0.01,), daemon=True).start()
        yield opened
        proxy.shutdown()


def with_urllib(url):
    with urllib.request.build_opener().open(url, BODY) as response:
        return response.read()


@pytest.mark.parametrize("post", [lambda url: requests.post(url, BODY).content, with_urllib])
def test_only_a_recording_opens_a_tunnel(post, secure_url, tunnels, cassette):
    for mode in ("once", "none"):
        with cassette(mode) as deck:
            assert b"said" in post(secure_url + PATH)
        assert deck.requests[0].url == secure_url + PATH
    assert len(tunnels) == 1


def test_the_server_records_from_a_secure_upstream(secure_url, cassette):
    with cassette("once") as deck, Server(deck, secure_url) as server:
        assert b"said" in with_urllib(server.url + PATH)
    assert deck.stream.response.ending == "complete"


def test_the_server_says_why_it_does_not_trust_its_upstream(provider, cassette):
    provider.use_tls(trustme.CA())
    with (
        pytest.raises(CassetteFailure, match="certificate verify failed"),
        cassette("once") as deck,
        Server(deck, provider.url) as server,
    ):
        requests.post(server.url + PATH, BODY)
