"""What holds for every client."""

import asyncio
import gzip
import http.client
import json
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import aiohttp
import httpx
import httpx2
import pytest
import requests
from support.foreign import fake_key
from support.provider import Reply, text_chunks
from taps.clients import CLIENTS, JSON, STREAMING, reads_of

import streamvcr
from streamvcr import CassetteMiss, Stream, faults

STREAM = Stream.from_chunks(text_chunks("one", "two", "three"))
EVENTS = STREAM.response.frames()
WHOLE = b"".join(EVENTS)


@pytest.mark.parametrize("recorder", CLIENTS)
def test_a_recording_replays_through_every_client(recorder, provider, url, cassette):
    provider.default = Reply(EVENTS)
    with cassette("once"):
        assert b"".join(reads_of(recorder, url)) == WHOLE
    for player in CLIENTS:
        with cassette() as deck:
            assert b"".join(reads_of(player, url)) == WHOLE
        assert deck.stream.response.ending == "complete"
    assert len(provider.seen) == 1


@pytest.mark.parametrize("client", STREAMING)
def test_the_first_event_arrives_while_the_provider_still_sends(client, provider, url, cassette):
    first_arrived, reads = threading.Event(), []
    provider.default = Reply([EVENTS[0], first_arrived, *EVENTS[1:]])
    with cassette("once"):
        CLIENTS[client](url, lambda data: (reads.append(data), first_arrived.set()))
    assert reads[0] == EVENTS[0]


@pytest.mark.parametrize("client", [*STREAMING, "tornado"])
def test_replay_keeps_read_boundaries(client, url, cassette):
    with cassette() as deck:
        deck.enqueue(STREAM)
        deck.arm(faults.rechunk(7))
        assert reads_of(client, url) == [WHOLE[at : at + 7] for at in range(0, len(WHOLE), 7)]


@pytest.mark.parametrize(
    "client", [name for name in CLIENTS if name not in ("urllib", "http.client")]
)
def test_gzip_is_stored_decoded(client, provider, url, cassette, path):
    packed = gzip.compress(WHOLE)
    headers = {"content-type": "text/event-stream", "content-encoding": "gzip"}
    provider.default = Reply([packed[:40], packed[40:]], headers=headers)
    for mode in ("once", "none"):
        with cassette(mode):
            assert b"".join(reads_of(client, url)) == WHOLE
    assert '"three"' in path.read_text()


@pytest.mark.parametrize("client", CLIENTS)
def test_a_fault_while_recording_leaves_the_recording_whole(client, provider, url, cassette, path):
    provider.default = Reply(EVENTS)
    with cassette("once") as deck:
        deck.arm(faults.truncate(2))
        assert b"".join(reads_of(client, url)) == b"".join(EVENTS[:2])
    assert streamvcr.load(path).stream.to_bytes() == WHOLE


@pytest.mark.parametrize("client", CLIENTS)
def test_a_miss_is_raised_and_nothing_is_sent(client, provider, url, cassette):
    with pytest.raises(CassetteMiss), cassette():
        reads_of(client, url)
    assert not provider.seen


@pytest.mark.parametrize("client", STREAMING)
def test_leaving_early_closes_and_meets_no_later_fault(client, url, cassette):
    with pytest.raises(streamvcr.CassetteFailure, match="never fired"), cassette() as deck:  # noqa: PT012
        deck.enqueue(STREAM)
        deck.arm(faults.disconnect(1))
        with pytest.raises(ZeroDivisionError):
            CLIENTS[client](url, lambda data: 1 / 0)
        deck.assert_closed()
    assert deck.stream.to_bytes() == EVENTS[0]


@pytest.mark.parametrize("client", ["requests", "aiohttp", "urllib"])
def test_a_careful_consumer_passes_the_sweep(client, url, llm_cassette, llm_chaos):
    llm_cassette.enqueue(STREAM)
    report = llm_chaos.sweep(lambda: Stream.from_bytes(reads_of(client, url)).parts())
    assert {"disconnect", "stall"} <= {case.fault.name for case in report.cases if case.fired}


@pytest.mark.parametrize("client", CLIENTS)
def test_a_compressed_request_is_redacted_and_matched_by_content(
    client, provider, url, cassette, path, monkeypatch
):
    provider.default = Reply(EVENTS)
    monkeypatch.setitem(JSON, "content-encoding", "gzip")
    body = json.dumps({"prompt": fake_key()}).encode()
    for time, mode in enumerate(("once", "none")):
        with cassette(mode):
            assert b"".join(reads_of(client, url, body=gzip.compress(body, mtime=time))) == WHOLE
    assert streamvcr.load(path).requests[0].json == {"prompt": "<redacted:secret>"}
    assert provider.seen[0].body == gzip.compress(body, mtime=0)


def test_a_request_that_cannot_be_decompressed_is_not_sent(provider, url, cassette):
    with pytest.raises(streamvcr.CassetteFailure, match="gzip data is damaged"), cassette("once"):
        httpx.post(url, content=gzip.compress(b"text")[:-9], headers={"content-encoding": "gzip"})
    assert not provider.seen


def test_one_http_client_connection_carries_several_requests(provider, cassette):
    for mode in ("once", "none"):
        connection = http.client.HTTPConnection(provider.url.removeprefix("http://"))
        with cassette(mode), closing(connection):
            for number in range(3):
                connection.request("POST", "/v1/chat/completions", prompt(number))
                assert b"number %d" % number in connection.getresponse().read()
    assert len(provider.seen) == 3


def test_a_permitted_connect_tells_whether_a_server_is_up(refusing_url, cassette):
    connection = http.client.HTTPConnection(refusing_url.split("/")[2])
    with cassette(allow_loopback=True), pytest.raises(ConnectionRefusedError):
        connection.connect()


def test_in_memory_transports_are_left_alone(url, cassette):
    def wsgi(environ, start_response):
        start_response("201 Created", [])
        return []

    with cassette() as deck:
        for library in (httpx, httpx2):
            mock = library.MockTransport(lambda _, library=library: library.Response(201))
            for transport in (mock, library.WSGITransport(wsgi)):
                assert library.Client(transport=transport).get(url).status_code == 201
    assert not deck.requests


def prompt(number):
    return json.dumps({"stream": True, "messages": [{"content": f"number {number}"}]}).encode()


def from_threads(post):
    with ThreadPoolExecutor(50) as pool:
        return list(pool.map(post, map(prompt, range(200))))


def httpx_threads(url):
    with httpx.Client(timeout=30, limits=httpx.Limits(max_keepalive_connections=0)) as client:
        return from_threads(lambda body: client.post(url, content=body).content)


def requests_threads(url):
    with requests.Session() as session:
        return from_threads(lambda body: session.post(url, body).content)


async def httpx_tasks(url):
    async with httpx2.AsyncClient(timeout=30) as client:
        posts = (client.post(url, content=prompt(number)) for number in range(200))
        return [response.content for response in await asyncio.gather(*posts)]


async def aiohttp_tasks(url):
    async with aiohttp.ClientSession() as session:

        async def post(body):
            return await (await session.post(url, data=body)).read()

        return await asyncio.gather(*map(post, map(prompt, range(200))))


@pytest.mark.parametrize("crowd", [httpx_threads, requests_threads, httpx_tasks, aiohttp_tasks])
def test_200_concurrent_requests_each_get_their_own_answer(crowd, provider, url, cassette):
    for mode in ("once", "none"):
        with cassette(mode):
            bodies = asyncio.run(crowd(url)) if "tasks" in crowd.__name__ else crowd(url)
        texts = [Stream.from_bytes(body).message().text for body in bodies]
        assert texts == [f"You said: number {number}" for number in range(200)]
    assert len(provider.seen) == 200


@pytest.mark.parametrize(
    ("library", "call"),
    [
        ("httpx", "httpx.get(url).read()"),
        ("requests", "requests.get(url).content"),
        ("urllib.request", "urllib.request.urlopen(url).read()"),
    ],
)
def test_a_replay_imports_only_the_client_it_uses(library, call, provider, url, cassette, path):
    provider.default = Reply(EVENTS)
    with cassette("once"):
        httpx.get(url)
    script = f"""
import sys, streamvcr
with streamvcr.use_cassette({str(path)!r}, allow_loopback=False):
    import {library}
    url = {url!r}
    assert b"three" in {call}
print(*sys.modules)
"""
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True, env=os.environ)
    others = {"vcr", "aiohttp", "httpx", "httpx2", "requests", "tornado", "httplib2"} - {library}
    assert not others & set(loaded.split())
