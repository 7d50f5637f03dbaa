import gzip
import shutil
import socket
import subprocess
import sys
import threading
from contextlib import contextmanager
from urllib.parse import urlsplit

import httpx
import openai
import pytest
from support.provider import DROP, Provider, Reply, text_chunks
from taps.clients import BODY, CLIENTS, PATH, reads_of

import streamvcr
from streamvcr import CassetteFailure, Stream, UsageError, faults
from streamvcr.taps.server import Server

STREAM = Stream.from_chunks(text_chunks("one", "two", "three"))
EVENTS = STREAM.response.frames()
WHOLE = b"".join(EVENTS)
needs_curl = pytest.mark.skipif(not shutil.which("curl"), reason="curl is not installed")


@pytest.fixture
def serving(cassette):
    @contextmanager
    def serve(mode="none", upstream=None):
        with cassette(mode) as deck, Server(deck, upstream) as server:
            yield deck, server.url

    return serve


def curl(url, *options):
    command = ["curl", "-q", "-sN", "-m10", "--data-binary", BODY, *options, url]
    done = subprocess.run(command, capture_output=True)
    return done.returncode, done.stdout


@needs_curl
def test_curl_records_and_any_client_replays(serving, provider, url, cassette, path):
    provider.default, key = Reply(EVENTS), "synthetic0key1of2some3length"
    options = "-H", f"authorization: Bearer {key}", "-H", "expect: 100-continue"
    for mode, upstream in (("once", f"{provider.url}/v1/"), ("none", f"{provider.url}/v1")):
        with serving(mode, upstream) as (_, base):
            assert curl(f"{base}/chat/completions", *options) == (0, WHOLE)
    with serving() as (_, base):
        assert curl(base + PATH, "--http1.0") == (0, WHOLE)
    with cassette():
        assert b"".join(reads_of("httpx", url)) == WHOLE
    (seen,) = provider.seen
    assert (seen.path, seen.body, seen.headers["authorization"]) == (PATH, BODY, f"Bearer {key}")
    assert key not in path.read_text()


@needs_curl
@pytest.mark.parametrize(
    ("fault", "exit_codes", "events"),
    [
        (faults.truncate(2), {0}, 2),
        (faults.disconnect(2), {18}, 2),
        (faults.stall(2), {28}, 2),
        (faults.stall(2, seconds=30), {28}, 2),
        (faults.connect_error(), {52, 56}, 0),
    ],
    ids=repr,
)
def test_curl_meets_real_faults(fault, exit_codes, events, serving):
    with serving() as (deck, base):
        deck.patience = 0.01  # It is the client that ends a stall.
        deck.enqueue(STREAM)
        deck.arm(fault)
        code, body = curl(base + PATH, *["-m0.4"] * (fault.name == "stall"))
    assert code in exit_codes
    assert body == b"".join(EVENTS[:events])


def test_each_read_is_passed_on_and_a_drop_is_recorded(serving, provider):
    arrived = threading.Event()
    provider.default = Reply([EVENTS[0], arrived, EVENTS[1], DROP])
    for mode in ("once", "none"):
        reads = []
        with serving(mode, provider.url) as (_, base), pytest.raises(httpx.RemoteProtocolError):
            CLIENTS["httpx"](base + PATH, lambda data, to=reads: (to.append(data), arrived.set()))
        assert b"".join(reads) == b"".join(EVENTS[:2])
        assert reads[0] == EVENTS[0] or mode == "none"


@pytest.mark.parametrize("client", CLIENTS)
def test_a_tapped_client_is_handled_once(client, serving, provider, path):
    for mode in ("once", "none"):
        with serving(mode, provider.url) as (deck, base):
            assert b"said" in b"".join(reads_of(client, base + PATH))
        assert len(deck.requests) == 1
    assert [request.url for request in streamvcr.load(path).requests] == [provider.url + PATH]


def test_one_connection_carries_several_requests(serving):
    with serving() as (deck, base), httpx.Client() as client:
        deck.enqueue(STREAM, STREAM)
        responses = [client.post(base + PATH, content=BODY) for _ in range(2)]
    assert [response.content for response in responses] == [WHOLE] * 2
    assert len({response.extensions["network_stream"] for response in responses}) == 1


@pytest.mark.parametrize(
    ("mode", "why"), [("none", "There is no cassette"), ("once", "no upstream")]
)
def test_a_miss_explains_itself_and_fails(mode, why, serving):
    with (
        pytest.raises(CassetteFailure, match=why),
        serving(mode) as (_, base),
        pytest.raises(openai.BadRequestError) as raised,
    ):
        openai.OpenAI(base_url=base, api_key="dummy").models.list()
    assert why in raised.value.message


def test_nothing_steers_it_from_its_upstream(serving, provider):
    elsewhere = Provider()
    other = elsewhere.url.removeprefix("http://")
    provider.default = Reply([], 307, {"location": f"{elsewhere.url}/moved"})
    with serving("once", provider.url) as (_, base):
        for target in (f"{elsewhere.url}/a", f"//{other}/a", f"@{other}/a"):
            with socket.create_connection(("127.0.0.1", urlsplit(base).port)) as sock:
                sock.sendall(f"GET {target} HTTP/1.0\r\nHost: {other}\r\n\r\n".encode())
                assert sock.makefile("rb").read().startswith(b"HTTP/1.1 307")
    elsewhere.stop()
    assert not elsewhere.seen
    assert [f"http://{seen.headers['host']}" for seen in provider.seen] == [provider.url] * 3


def test_a_redirect_within_the_upstream_leads_back(serving, provider):
    provider.script = [Reply([], 307, {"location": f"{provider.url}/there"}), Reply.json("there")]
    for mode in ("once", "none"):
        with serving(mode, provider.url) as (_, base):
            assert httpx.get(f"{base}/here", follow_redirects=True).url == f"{base}/there"


@pytest.mark.parametrize("target", ["2/models", "/%2e%2e/admin"])
def test_it_stays_under_the_upstreams_path(target, serving, provider):
    with (
        pytest.raises(CassetteFailure, match="outside the upstream"),
        serving("once", f"{provider.url}/v1") as (_, base),
    ):
        httpx.get(base + target)
    assert not provider.seen


@pytest.mark.parametrize("upstream", ["localhost:9", "ftp://localhost", "http://a:b@localhost"])
def test_a_wrong_upstream(upstream, cassette):
    with pytest.raises(UsageError, match="an upstream is like"):
        cassette(upstream=upstream)


def test_the_fixture_serves_a_subprocess_and_a_sweep(suite, provider):
    suite.pytester.makeini(f"[pytest]\nllm_upstream = {provider.url}/v1")
    child = (
        "import sys, urllib.request as r; "
        f"print(r.urlopen(sys.argv[1] + '/chat/completions', {BODY!r}).read().decode())"
    )
    suite.write(f"""
        import subprocess, httpx

        def test_child(llm_server, llm_cassette):
            command = [{sys.executable!r}, "-c", {child!r}, llm_server.url]
            assert b"said" in subprocess.check_output(command)
            assert llm_cassette.stream.message().text == "You said: Hi"

        def test_careless(llm_server, llm_chaos):
            url = llm_server.url + "/chat/completions"
            post = lambda: httpx.post(url, content={BODY!r}, timeout=None).text
            expected = ["changed", "hung", "swallowed"]
            report = llm_chaos.sweep(post, allow=expected, patience=0.2)
            assert sorted({{finding.kind for finding in report.findings}}) == expected
    """)
    suite.run("--llm-record=once", passed=2)
    suite.run("-k", "child", passed=1)
    assert len(provider.seen) == 2


def test_a_compressed_request_is_kept_decoded(serving, provider, path):
    with serving("once", provider.url) as (_, base):
        httpx.post(base + PATH, content=gzip.compress(BODY), headers={"content-encoding": "gzip"})
    assert streamvcr.load(path).requests[0].json == provider.seen[0].json
    assert provider.seen[0].body == BODY
    assert "content-encoding" not in provider.seen[0].headers
