"""Cassettes without pytest's fixtures, and what a replay is like."""

import asyncio
import gzip
import time
from concurrent.futures import ThreadPoolExecutor

import httpx2
import openai
import pytest
from support import chat
from support.provider import Reply, text_chunks

from streamvcr import (
    CassetteFailure,
    Stream,
    UnknownDialectError,
    UsageError,
    limits,
    load,
    use_cassette,
)


def test_as_a_decorator_of_functions_and_coroutines(provider, tmp_path):
    path = tmp_path / "c.json"

    async def ask():
        return await asyncio.to_thread(chat.ask)

    assert use_cassette(path, record="once")(chat.ask)() == "You said: Hi"
    replay = use_cassette(path)(ask)
    assert [asyncio.run(replay()), asyncio.run(replay())] == ["You said: Hi"] * 2
    assert len(provider.seen) == 1


def test_a_caught_miss_is_raised_at_the_end(tmp_path):
    def catch():
        with use_cassette(tmp_path / "c.json"), pytest.raises(CassetteFailure):
            chat.ask()

    with pytest.raises(CassetteFailure, match='record="once"'):
        catch()


def test_threads_can_have_cassettes_of_their_own(provider, tmp_path):
    def record(name):
        with use_cassette(tmp_path / f"{name}.json", "once"):
            chat.ask(name)
        return load(tmp_path / f"{name}.json").stream.message().text

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(record, "abcd")) == [f"You said: {name}" for name in "abcd"]


def test_nothing_stays_patched(tmp_path):
    original = httpx2.HTTPTransport.handle_request
    with use_cassette(tmp_path / "c.json"):
        assert httpx2.HTTPTransport.handle_request is not original
    assert httpx2.HTTPTransport.handle_request is original


def test_timing_is_replayed_only_on_request(provider, tmp_path, monkeypatch):
    provider.default = Reply([b"data: 1\n\n", 0.1, b"data: 2\n\n"])
    with use_cassette(tmp_path / "c.json", "once"):
        httpx2.get(provider.url)
    started = time.monotonic()
    with use_cassette(tmp_path / "c.json", speed=1.0):
        httpx2.get(provider.url)
    assert time.monotonic() - started > 0.05

    monkeypatch.setattr(time, "sleep", pytest.fail)
    with use_cassette(tmp_path / "c.json"):
        httpx2.get(provider.url)


def test_an_unknown_dialect_records_and_replays_but_has_no_chunks(provider, tmp_path):
    provider.default = Reply([b'data: {"acme": 1}\n\n'])
    for mode in ("once", "none"):
        with use_cassette(tmp_path / "c.json", mode) as cassette:
            assert httpx2.get(provider.url).text == 'data: {"acme": 1}\n\n'
    with pytest.raises(UnknownDialectError, match="register_dialect"):
        cassette.stream.chunks()


def test_stream_is_the_only_stream(llm_cassette, llm_faker):
    with pytest.raises(UsageError, match="there is no stream"):
        _ = llm_cassette.stream
    llm_cassette.enqueue(llm_faker.stream(), llm_faker.stream())
    chat.ask(), chat.ask()
    with pytest.raises(UsageError, match="there are 2 streams"):
        _ = llm_cassette.stream


def test_an_enqueued_stream_follows_the_request(llm_cassette):
    llm_cassette.enqueue(*[Stream.from_chunks(text_chunks("a", "b"))] * 4)
    client = openai.OpenAI(base_url=chat.NOWHERE, api_key="dummy")

    assert chat.ask_anthropic() == "ab"
    assert client.chat.completions.create(model="m", messages=[]).choices[0].message.content == "ab"
    assert [event.usage for event in chat.stream() if event.usage] == []
    assert list(chat.stream(stream_options={"include_usage": True}))[-1].usage.total_tokens == 5
    assert [stream.message().text for stream in llm_cassette.responses] == ["ab"] * 4
    assert [stream.dialect for stream in llm_cassette.streams] == [
        "anthropic",
        *["openai-chat"] * 2,
    ]


@pytest.mark.parametrize(
    ("body", "cause"),
    [(gzip.compress(b"x" * 101), "over the limit"), (b"\x1f\x8bnot", "damaged")],
    ids=["large", "damaged"],
)
def test_a_compressed_body_that_is_too_large_or_damaged_is_not_recorded(
    provider, tmp_path, monkeypatch, body, cause
):
    monkeypatch.setattr(limits, "DECOMPRESSED_BYTES", 100)
    provider.default = Reply([body[:3], body[3:]], 200, {"content-encoding": "gzip"})

    def record():
        with use_cassette(tmp_path / "c.json", "once"), httpx2.stream("GET", provider.url) as got:
            list(got.iter_raw())

    with pytest.raises(CassetteFailure, match=cause):
        record()
    assert not (tmp_path / "c.json").exists()
