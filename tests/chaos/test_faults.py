"""Each fault, in each dialect."""

import asyncio
import time
from concurrent.futures import ThreadPoolExecutor

import httpx2
import openai
import pytest
from support import chat
from support.provider import text_chunks

from streamvcr import Stream, UsageError, check_contract, chunks, faults
from streamvcr.dialects import BUILT_IN
from streamvcr.streams.encoding import encode

each_dialect = pytest.mark.parametrize("dialect", [dialect.name for dialect in BUILT_IN])


def said(dialect="openai-chat"):
    return Stream.from_chunks(text_chunks("é1", "潮2", "🌊3"), dialect)


@each_dialect
@pytest.mark.parametrize("kind", ["json", "shape", "utf8", "html", "checksum"])
def test_a_garbled_event_is_a_decode_error_and_chunks_go_on(dialect, kind):
    fault = faults.decode_error("text-delta", kind)
    if kind == "checksum" and dialect != "bedrock-converse":
        with pytest.raises(UsageError, match="only a binary event stream has checksums"):
            said(dialect).inject(fault)
        return
    damaged = said(dialect).inject(fault)

    seen = [
        getattr(c, "text", type(c)) for c in damaged if "Delta" in repr(c) or "Error" in repr(c)
    ]
    assert seen == ["é1", chunks.DecodeError, "🌊3"]
    assert (damaged.message().text, damaged.parts()[-1].kind_name()) == ("é1", "error")


@pytest.mark.parametrize(
    ("dialect", "shape"),
    [(d.name, shape) for d in BUILT_IN for shape in d.error_frames("", d.framing)],
)
def test_each_shape_of_in_band_error(dialect, shape):
    message = 'Boom "é"\n'
    damaged = said(dialect).inject(faults.stream_error(message, "text-delta", shape))
    assert (damaged.message().text, damaged.chunks()[-1]) == ("é1", chunks.StreamError(message))


@each_dialect
@pytest.mark.parametrize(
    ("fault", "ending"),
    [
        (faults.truncate("text-delta"), "complete"),
        (faults.truncate("text-delta", inside=True), "complete"),
        (faults.disconnect("text-delta"), "dropped"),
        (faults.disconnect("text-delta", inside=True), "dropped"),
        (faults.stall("text-delta"), "timeout"),
    ],
    ids=repr,
)
def test_an_early_end_is_a_stream_error(dialect, fault, ending):
    damaged = said(dialect).inject(fault)
    assert (damaged.message().text, damaged.ending) == ("é1", ending)
    assert [type(c) for c in damaged if "Error" in repr(c)] == [chunks.StreamError]
    assert said(dialect).to_bytes().startswith(damaged.to_bytes())


@each_dialect
def test_an_error_before_the_stream(dialect):
    error = said(dialect).inject(faults.http_error(429, message="Slow down")).message().error
    assert (error.message, error.status_code, error.is_retryable) == ("Slow down", 429, True)
    assert "refused" in said(dialect).inject(faults.connect_error()).message().error.message


@pytest.mark.parametrize("dialect", BUILT_IN, ids=lambda dialect: dialect.name)
def test_harmless_faults_change_the_wire_and_no_part(dialect):
    stream = said(dialect.name)
    possible = {
        faults.rechunk(1): True,
        faults.unknown_field(): True,
        faults.keepalive(): dialect.keepalive,
        faults.line_endings(): dialect.line_endings,
        faults.unknown_event(): dialect.unknown_event,
    }
    for fault, applies in possible.items():
        if applies:
            assert stream.inject(fault).response.reads != stream.response.reads
            assert stream.inject(fault).parts() == stream.parts()
        else:
            with pytest.raises(UsageError, match=fault.name):
                stream.inject(fault)
    assert stream.inject(*filter(possible.get, possible)).parts() == stream.parts()


@each_dialect
def test_any_fault_at_any_position_keeps_the_contract(dialect, llm_faker):
    stream = llm_faker.stream(dialect, text="a b", reasoning="c d", tool_calls=2)
    for at in range(len(list(stream.response.events()))):
        for make in (faults.decode_error, faults.stream_error, faults.truncate, faults.disconnect):
            assert check_contract(stream.inject(make(at=at), faults.rechunk(7)).parts()) == []


def test_positions_count_events_and_not_comments():
    stream = said().inject(faults.keepalive())
    texts = [stream.inject(faults.truncate(at)).message().text for at in (1, 2, -4)]
    assert texts == ["", "é1", "é1潮2"]


def test_a_fault_behind_another_is_refused():
    with pytest.raises(UsageError, match=r"stall\(at=3\) never fires"):
        said().inject(faults.truncate(2), faults.stall(3))


@pytest.mark.parametrize(
    "make",
    [
        lambda: faults.truncate(1.5),
        lambda: faults.stream_error(3),
        lambda: faults.decode_error(kind="bad"),
        lambda: faults.http_error(200),
        lambda: faults.rechunk(0),
        lambda: faults.connect_error(times=0),
        lambda: said().inject(faults.stream_error(shape="round")),
        lambda: said().inject(faults.stall(at="text_delta")),
    ],
)
def test_a_wrong_argument_is_refused(make):
    with pytest.raises(UsageError):
        make()


def test_the_sdk_and_the_stream_meet_the_same_damage(llm_cassette, llm_faults):
    llm_cassette.enqueue(said())
    llm_faults.disconnect(at=3)
    texts = []
    with pytest.raises(openai.APIConnectionError):
        texts.extend(event.choices[0].delta.content for event in chat.stream())
    assert "".join(texts) == llm_cassette.stream.message().text == "é1潮2"


def test_faults_wait_their_turn_over_retries_and_leave_the_answer(llm_cassette, llm_faults):
    llm_cassette.enqueue(said(), said())
    llm_faults.http_error(503, times=2, request=1)
    llm_faults.truncate(at=2, request=1)

    assert [chat.ask(), chat.ask("next"), chat.ask("next")] == ["é1潮2🌊3", "é1", "é1潮2🌊3"]
    assert [response.status for response in llm_cassette.responses] == [200, 503, 503, 200, 200]


def test_a_stall_that_was_sat_out_leaves_nothing_for_a_retry(llm_cassette, llm_faults):
    llm_cassette.enqueue(*(Stream.from_chunks(text_chunks(word)) for word in ("one", "two")))
    llm_faults.stall(seconds=0.01)
    assert [chat.ask(), chat.ask()] == ["one", "two"]


def test_a_streams_fault_is_not_spent_on_the_providers_own_error(llm_cassette, llm_faults):
    llm_cassette.enqueue(said().inject(faults.http_error(500)), said())
    llm_faults.truncate(at="text-delta")
    assert chat.ask() == "é1"


@pytest.mark.parametrize(("retry_after", "waits"), [(None, [0.001] * 2), (7, [7] * 2)])
def test_the_sdk_waits_only_as_long_as_it_is_told(llm_faults, monkeypatch, retry_after, waits):
    monkeypatch.setattr(time, "sleep", (slept := []).append)
    llm_faults.http_error(429, times=None, retry_after=retry_after)
    with pytest.raises(openai.RateLimitError):
        chat.ask()
    assert slept == waits


def test_a_stall_raises_the_read_timeout_without_waiting(llm_cassette, llm_faults, monkeypatch):
    monkeypatch.setattr(time, "sleep", pytest.fail)
    llm_cassette.enqueue(said())
    llm_faults.stall(at=2)
    with pytest.raises(openai.APITimeoutError):
        chat.ask()


@pytest.mark.parametrize(("timeout", "times_out"), [(0.01, True), (5, False)])
def test_a_timed_stall_ends_in_the_answer_or_the_timeout(
    llm_cassette, llm_faults, timeout, times_out
):
    llm_cassette.enqueue(said())
    llm_faults.stall(at=2, seconds=0.03)
    try:
        assert httpx2.get(chat.NOWHERE, timeout=timeout).content == said().to_bytes()
    except httpx2.ReadTimeout:
        assert times_out
    else:
        assert not times_out


async def collect(into):
    async with httpx2.AsyncClient() as client, client.stream("GET", chat.NOWHERE) as response:
        async for read in response.aiter_raw():
            into.append(read)


@pytest.mark.asyncio
async def test_a_timed_stall_lets_the_callers_deadline_fire(llm_cassette, llm_faults):
    llm_cassette.enqueue(said())
    llm_faults.stall(at=2, seconds=4)
    with pytest.raises(TimeoutError):
        async with asyncio.timeout(0.5):
            await collect([])
    llm_cassette.assert_closed()


@pytest.mark.asyncio
async def test_a_task_can_be_held_and_cancelled(llm_cassette, llm_faults):
    llm_cassette.enqueue(said())
    hold = llm_faults.hold(at="text-delta")
    task = asyncio.create_task(collect(reads := []))

    await hold.await_reached()
    assert (len(reads), hold.closed) == (2, False)
    with pytest.raises(AssertionError, match="still open"):
        llm_cassette.assert_closed()
    task.cancel()
    await asyncio.wait([task])
    assert hold.closed


def test_a_thread_can_be_stepped_from_hold_to_hold(llm_cassette, llm_faults):
    llm_cassette.enqueue(said())
    holds, texts = [llm_faults.hold(at) for at in (2, 3)], []
    with ThreadPoolExecutor() as pool:
        answer = pool.submit(chat.ask)
        for hold in holds:
            hold.wait()
            texts.append(llm_cassette.stream.message().text)
            hold.release()
    assert [*texts, answer.result()] == ["é1", "é1潮2", "é1潮2🌊3"]


def test_a_hold_that_is_never_released_fails_the_test(suite):
    suite.write("""
        def test_it(llm_cassette, llm_faults, llm_faker):
            llm_cassette.enqueue(llm_faker.stream())
            llm_faults.hold(timeout=0.01)
            ask()
    """)
    suite.run(failed=1).stdout.fnmatch_lines(["A hold was not released*"])


def test_an_event_that_was_cut_away_was_never_garbled():
    with pytest.raises(UsageError, match=r"decode_error\(at=2\) never fires"):
        said().inject(faults.decode_error(2), faults.truncate(2))


@pytest.mark.parametrize("other", [faults.keepalive(), faults.unknown_field()], ids=repr)
def test_reads_still_join_events_under_a_fault_at_every_event(other):
    reads = said().inject(other, faults.rechunk(10_000)).response.reads
    assert max(read.count(b"data:") for read in reads) >= 5


def test_an_error_after_the_last_element_stays_inside_the_array(llm_cassette, llm_faults):
    llm_cassette.enqueue(said())
    llm_faults.stream_error("Late", at="finish")
    elements = httpx2.post(f"{chat.NOWHERE}/m:streamGenerateContent", json={}).json()
    assert elements[-1]["error"]["message"] == "Late"


def not_streamed(dialect):
    return Stream(encode(text_chunks("a"), dialect, ("http://localhost/", {"stream": False})))


@pytest.mark.parametrize("dialect", BUILT_IN, ids=lambda dialect: dialect.name)
def test_faults_on_a_response_that_is_not_a_stream(dialect):
    whole = not_streamed(dialect)
    assert not whole.response.streamed
    assert whole.inject(faults.unknown_field()).parts() == whole.parts()
    assert type(whole.inject(faults.decode_error()).chunks()[0]) is chunks.DecodeError
    assert type(whole.inject(faults.truncate(inside=True)).chunks()[0]) is chunks.StreamError


def test_an_unknown_field_leaves_the_providers_own_error_alone():
    failed = said().inject(faults.stream_error(at=2))
    assert failed.inject(faults.unknown_field()).parts() == failed.parts()


def test_a_cut_stream_is_still_cut_in_another_dialect(llm_cassette):
    llm_cassette.enqueue(said().inject(faults.truncate(at=2)))
    assert chat.ask_anthropic() == "é1"  # An in-band error would make the SDK raise.
    assert "ended before" in llm_cassette.stream.message().error.message


@pytest.mark.parametrize("ask", [chat.ask, chat.ask_anthropic])
def test_an_enqueued_stream_keeps_its_harmless_faults_when_encoded_again(llm_cassette, ask):
    llm_cassette.enqueue(said().inject(faults.line_endings()).inject(faults.rechunk(1)))
    assert ask() == "é1潮2🌊3"
    assert b"\r\n" in llm_cassette.stream.to_bytes()
    assert {len(read) for read in llm_cassette.stream.response.reads} == {1}
