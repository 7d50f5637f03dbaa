"""What is particular to aiohttp."""

import asyncio
import io

import aiohttp
import pytest
import requests
from support.provider import Reply, text_chunks
from taps.clients import BODY, reads_of

from streamvcr import Stream, faults

pytestmark = pytest.mark.asyncio
STREAM = Stream.from_chunks(text_chunks("one", "two"))
EVENTS = STREAM.response.frames()


async def test_redirects_cookies_and_middlewares(provider, cassette):
    moved = Reply([], 307, {"location": "/there", "set-cookie": "seen=yes"})
    provider.script = [moved, Reply.json({"at": "there"})]

    async def sign(request, handler):
        request.headers["anthropic-beta"] = "signed"
        return await handler(request)

    for mode in ("once", "none"):
        jar = aiohttp.CookieJar(unsafe=True)
        async with aiohttp.ClientSession(cookie_jar=jar, middlewares=[sign]) as session:
            with cassette(mode, keep_headers=["set-cookie"]) as deck:
                response = await session.post(f"{provider.url}/here", data=BODY)
                assert await response.json() == {"at": "there"}
                deck.assert_closed()
        assert [cookie.value for cookie in jar] == ["yes"]
        assert [r.headers["anthropic-beta"] for r in deck.requests] == ["signed"] * 2
    assert provider.seen[1].body == BODY


async def test_a_body_that_arrived_unread_is_recorded(provider, url, cassette):
    provider.default = Reply.json({"unread": True})
    with cassette("once"):
        async with aiohttp.request("GET", url) as response:
            while response.connection:
                await asyncio.sleep(0.001)
    with cassette():
        assert requests.get(url).json() == {"unread": True}


async def pieces(body):
    yield body[:9]
    yield body[9:]


@pytest.mark.parametrize("wrap", [io.BytesIO, pieces])
async def test_file_and_iterator_bodies(wrap, provider, url, cassette):
    for mode in ("once", "none"):
        with cassette(mode) as deck:
            assert b"said" in b"".join(
                await asyncio.to_thread(reads_of, "aiohttp", url, body=wrap(BODY))
            )
        assert deck.requests[0].body == provider.seen[0].body == BODY


async def test_a_request_that_expects_100_continue(url, cassette):
    with cassette() as deck:
        deck.enqueue(STREAM)
        async with (
            asyncio.timeout(10),
            aiohttp.request("POST", url, data=BODY, expect100=True) as response,
        ):
            assert [data async for data, _ in response.content.iter_chunks()] == EVENTS


async def test_a_cancelled_read_loses_nothing(url, cassette):
    with cassette() as deck:
        deck.enqueue(STREAM)
        deck.arm(faults.stall(0, seconds=0.1))
        async with aiohttp.request("POST", url, data=BODY) as response:
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(response.content.readany(), 0.01)
            assert Stream.from_bytes(await response.read()).message().text == "onetwo"


@pytest.mark.parametrize("seconds", [None, 30])
async def test_a_stall_meets_the_total_timeout(seconds, url, cassette):
    with cassette() as deck:
        deck.enqueue(STREAM)
        deck.arm(faults.stall(1, seconds))
        async with aiohttp.request("POST", url, data=BODY, timeout=aiohttp.ClientTimeout(0.2)) as r:
            with pytest.raises(TimeoutError) as raised:
                await r.read()
    assert raised.type is TimeoutError


async def test_a_response_is_open_until_its_session_closes(url, cassette):
    with cassette() as deck:
        deck.enqueue(STREAM)
        async with aiohttp.ClientSession() as session:
            await (await session.post(url, data=BODY)).content.readline()
            with pytest.raises(AssertionError, match="still open"):
                deck.assert_closed()
        deck.assert_closed()


async def test_a_proxy_is_no_part_of_a_recording(provider, refusing_url, cassette):
    for mode, proxy in (("once", provider.url), ("none", None), ("none", provider.url)):
        with cassette(mode):
            async with aiohttp.request("POST", refusing_url, data=BODY, proxy=proxy) as response:
                assert b"said" in await response.read()
    assert [seen.path for seen in provider.seen] == [refusing_url]
