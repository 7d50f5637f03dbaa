"""The sweep catches each planted bug, and cries wolf at no careful consumer."""

import asyncio
import contextlib
import functools
import itertools
import signal
import time

import httpx2
import openai
import pytest
from support import chat
from support.careful import CAREFUL
from support.planted import URL, Consumer
from support.provider import Reply, says, text_chunks

import streamvcr
from streamvcr import Stream, SweepFailure, UsageError, chunks, faults, use_cassette
from streamvcr.chaos.injector import Injector
from streamvcr.chaos.sweep import Chaos
from streamvcr.errors import CassetteFailure
from streamvcr.waiting import deadline

BUGS = {
    "ignores truncation": "swallowed",
    "skips bad JSON": "swallowed",
    "ignores an in-band error": "swallowed",
    "decodes each read alone": "changed",
    "splits on U+2028": "changed",
    "leaks the response": "leaked",
    "has no timeout": "hung",
    "repeats text after a retry": "swallowed",
    "runs a half-received tool call": "swallowed",
    "leaves a part open": "contract",
}


def agent_turn():
    call = [chunks.ToolCallDelta(0, "c", "weather", piece) for piece in ('{"city":', '"Nîmes"}')]
    first = Stream.from_chunks([*call, chunks.MessageStop("tool_calls")])
    second = Stream.from_chunks(text_chunks("Il fait ", "21 °C ", "à Nîmes"))
    return first, second


@pytest.fixture
def sweep(llm_cassette, llm_chaos):
    def sweep(fn, *streams, **settings):
        llm_cassette.enqueue(*streams or [Stream.from_chunks(text_chunks("a", "b", "c"))])
        return llm_chaos.sweep(fn, **settings)

    return sweep


def findings(sweep, *arguments, **settings):
    with pytest.raises(SweepFailure) as failure:
        sweep(*arguments, **settings)
    return failure.value.report.findings


def test_the_mended_consumer_passes(sweep):
    report = sweep(Consumer(), *agent_turn())
    assert report.findings == []
    assert {case.fault.request for case in report.cases if case.fired} == {0, 1}


@pytest.mark.parametrize(("bug", "kind"), BUGS.items())
def test_a_planted_bug_is_caught_and_its_line_reproduces_it(sweep, tmp_path, bug, kind):
    with pytest.raises(SweepFailure) as failure:
        sweep(Consumer(bug), *agent_turn(), patience=0.05)
    assert {finding.kind for finding in failure.value.report.findings} == {kind}
    line = str(failure.value).splitlines()[-1].strip()

    def observe(consumer, line):
        try:
            with use_cassette(tmp_path / "none.json") as cassette:
                cassette.patience = 0.05
                cassette.enqueue(*agent_turn())
                eval(line, {"llm_faults": Injector(cassette)})
                said = consumer()
                cassette.queue.clear()
                return (
                    said,
                    [r.body for r in cassette.requests],
                    all(c.closed for c in cassette.calls),
                )
        except CassetteFailure as hang:
            return str(hang)

    assert observe(Consumer(bug), line) != observe(Consumer(), line)


@pytest.mark.parametrize("dialect", CAREFUL)
def test_a_careful_consumer_on_the_official_sdk_passes(sweep, llm_faker, dialect):
    stream = llm_faker.stream(text=["é", "潮", "🌊", "!"], reasoning="Hm.")
    report = sweep(CAREFUL[dialect], stream)
    assert sum(case.fired for case in report.cases) > 20


def test_the_report_is_a_grid_and_a_line_for_each_kind(sweep):
    with pytest.raises(SweepFailure) as failure:
        sweep(
            chat.ask,
            faults=["truncate", "stream_error", faults.http_error],
            raises=KeyError,
            positions="all",
        )
    lines = [" ".join(line.split()) for line in str(failure.value).splitlines()]
    assert lines[2:4] == [
        "request 0: /v1/chat/completions, openai-chat, 6 events, 6 positions tried",
        "at 0-3 4-5",
    ]
    assert {"truncate S .", "stream_error W W", "http_error(status=429) ."} <= set(lines)
    assert "S swallowed (8): no error, but the result is 'a', not 'abc'" in lines
    assert "llm_faults.truncate(at=2)" in lines


def test_allowed_findings_are_reported_but_pass(sweep):
    report = sweep(chat.ask, faults=["truncate"], allow=["swallowed"])
    assert {finding.kind for finding in report.findings} == {"swallowed"}


def test_long_runs_are_sampled_unless_all_positions_are_asked_for(sweep):
    def count(deltas, **settings):
        stream = Stream.from_chunks(text_chunks(*"a" * deltas))
        return len(sweep(chat.ask, stream, faults=["stall"], **settings).cases)

    assert count(30) == count(300) < 15
    assert count(30, positions="all") == 33


def test_losing_only_the_usage_is_no_finding(sweep):
    def consume():
        with chat.stream(stream_options={"include_usage": True}) as stream:
            events = list(stream)
        if not any(choice.finish_reason for event in events for choice in event.choices):
            raise openai.OpenAIError("cut")
        return events

    assert sweep(consume, faults=["truncate"]).findings == []


@pytest.mark.parametrize("answer", ["3", "a"])
def test_a_short_answer_is_not_mistaken_for_the_usage(sweep, answer):
    def usage():
        whole_text(stream := received(url=chat.NOWHERE))  # With no dialect, usage stays.
        return [chunk for chunk in stream if isinstance(chunk, chunks.Usage)]

    stream = Stream.from_chunks(text_chunks(answer))
    assert sweep(usage, stream, faults=["truncate"]).findings == []


@pytest.mark.parametrize(
    "is_error", [lambda item: item.startswith("!"), lambda said: said[-1] == "!"]
)
def test_is_error_may_look_at_items_or_at_the_whole(sweep, is_error):
    def consume():
        try:
            yield from chat.deltas()
        except openai.APIError:
            yield "!"

    assert findings(sweep, consume, faults=["disconnect"])
    assert sweep(consume, faults=["disconnect"], is_error=is_error).findings == []


def test_a_list_that_is_filled_again_is_still_judged(sweep):
    shared = []

    def consume():
        shared[:] = chat.deltas()
        return shared

    assert findings(sweep, consume, faults=["truncate"])


def test_a_response_that_is_not_a_stream_is_swept(sweep):
    def consume():
        response = httpx2.post(URL, json={})
        return response.text if response.is_success else 1 / 0

    assert {f.fault.name for f in findings(sweep, consume)} == {
        "decode_error",
        "truncate",
        "unknown_field",
    }


def test_an_assertion_fails_the_sweep_and_names_the_fault(sweep):
    def consume():
        assert chat.ask() == "abc"
        return True

    with pytest.raises(AssertionError, match=r"injected: llm_faults.truncate\(at=0\)"):
        sweep(consume, faults=["truncate"])


@pytest.mark.parametrize(
    ("consume", "settings", "message"),
    [
        (lambda: chat.ask() and None, {}, "result is None"),
        (lambda n=itertools.count(): (chat.ask(), next(n)), {}, "two undisturbed runs differ"),  # noqa: B008
        (chat.ask, {"is_error": bool}, "counts as an error"),
        (chat.ask, {"faults": ["trunkate"]}, "Did you mean 'truncate'"),
        (chat.ask, {"faults": []}, "none of the chosen faults"),
        (chat.ask, {"faults": ["stall", faults.stall(request=1)]}, r"request=1\) fits none"),
        (chat.ask, {"positions": [1, "tool-call"]}, "Its positions are 0 to 5"),
        (lambda: chat.ask() is not None, {"faults": ["truncate"]}, "when no answer arrives"),
        (chat.ask, {"faults": ["truncate"], "key": type}, "when no answer arrives"),
        (functools.cache(chat.ask), {}, "turn its cache off"),
        (chat.ask, {"allow": ["leak"]}, "Did you mean 'leaked'"),
        (chat.ask, {"raise": KeyError}, "Did you mean 'raises'"),
        (lambda: "no request", {}, "made no request"),
        (lambda: asyncio.sleep(0), {}, "asweep"),
        ("text", {}, "takes a function"),
    ],
)
def test_a_sweep_that_could_not_fail_is_refused(sweep, llm_cassette, consume, settings, message):
    with pytest.raises(UsageError, match=message):
        sweep(consume, **settings)
    llm_cassette.queue.clear()


def test_an_assert_inside_the_sdk_counts_as_raising(sweep):
    def consume():
        client = openai.OpenAI(base_url=chat.NOWHERE, api_key="dummy")
        with client.chat.completions.stream(model="m", messages=[]) as stream:
            return stream.get_final_completion().choices[0].message.content

    assert sweep(consume, faults=[faults.truncate(at=0)]).findings == []


def test_key_picks_what_to_compare(sweep):
    runs = itertools.count()
    assert findings(
        sweep, lambda: (chat.ask(), next(runs)), key=lambda r: r[0], faults=["truncate"]
    )


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="interrupting a loop takes a signal")
def test_a_consumer_that_spins_cannot_hang_the_run(sweep):
    def consume():
        text = chat.ask()
        while text != "abc":
            pass
        return text

    found = findings(sweep, consume, faults=["truncate"], timeout=0.1, patience=0.05)
    assert [finding.kind for finding in found] == ["hung"] * 2


@pytest.mark.asyncio
@pytest.mark.parametrize(("own_deadline", "kinds", "waits"), [(None, ["hung"], 1), (0.3, [], 3)])
async def test_an_async_iterator_may_bring_its_own_deadline(
    llm_cassette, llm_chaos, own_deadline, kinds, waits
):
    async def lines():
        async with asyncio.timeout(own_deadline), httpx2.AsyncClient(timeout=None) as client:
            response = await client.post(URL, json={"stream": True})
        for line in response.text.splitlines():
            yield line

    llm_cassette.enqueue(Stream.from_chunks(text_chunks("a", "b")))
    report = await llm_chaos.asweep(lines, faults=["stall"], allow=["hung"], patience=0.6)
    assert [finding.kind for finding in report.findings] == kinds
    assert sum(case.fired for case in report.cases) == waits


@pytest.mark.asyncio
async def test_a_deadline_for_the_first_token_only_still_hangs(llm_cassette, llm_chaos):
    async def reads():
        async with (
            httpx2.AsyncClient(timeout=None) as client,
            client.stream("POST", URL, json={"stream": True}) as response,
            asyncio.timeout(0.2) as first_token,
        ):
            async for read in response.aiter_raw():
                first_token.reschedule(None)
                yield read

    llm_cassette.enqueue(Stream.from_chunks(text_chunks("a", "b", "c")))
    report = await llm_chaos.asweep(reads, faults=["stall"], allow=["hung"], patience=0.4)
    assert [(f.kind, f.line) for f in report.findings] == [("hung", "llm_faults.stall(at=2)")]


def test_only_the_undisturbed_run_goes_live(provider, tmp_path):
    provider.script = [Reply.json({}, 500), lambda seen: says(seen, "a", "b")]
    with use_cassette(tmp_path / "c.json", "once") as cassette:
        Chaos(cassette).sweep(chat.ask, faults=["disconnect", "http_error"])
    assert len(provider.seen) == 2
    assert streamvcr.load(tmp_path / "c.json").stream.message().text == "ab"


def received(prompt="Hi", url=URL):
    response = httpx2.post(url, json={"q": prompt, "stream": True})
    return Stream.from_bytes(response.raise_for_status().content, "openai-chat")


def whole_text(stream):
    if error := stream.message().error:
        raise ValueError(error.message)
    return stream.message().text


@pytest.mark.parametrize("follow_up", [False, True])
def test_an_answer_that_is_flushed_only_at_the_last_event_is_swallowed(sweep, follow_up):
    def consume():
        stream = received()
        text = whole_text(stream)
        flushed = text if b"[DONE]" in stream.to_bytes() else ""
        return whole_text(received(flushed)) if follow_up else flushed

    streams = [Stream.from_chunks(text_chunks("Hello", " there"))] * (1 + follow_up)
    found = findings(sweep, consume, *streams, faults=["truncate"])
    assert {finding.line for finding in found} == {
        "llm_faults.truncate(at=4)",
        "llm_faults.truncate(at=4, inside=True)",
    }


def test_a_choice_that_is_cut_after_the_first_has_stopped_is_swallowed(sweep):
    def event(index, text, reason="null"):
        choice = f'{{"index":{index},"delta":{{"content":"{text}"}},"finish_reason":{reason}}}'
        return f'data: {{"choices":[{choice}]}}\n\n'.encode()

    def consume():
        stream = received()
        return [whole_text(stream), *(stream.message(n).text for n in stream.choices[1:])]

    reads = [event(0, "Yes", '"stop"'), event(1, "Yes"), event(1, " indeed", '"stop"')]
    found = findings(sweep, consume, Stream.from_bytes(reads), faults=["truncate"])
    assert {finding.fault.arguments["at"] for finding in found} == {1, 2}


def test_a_tuple_of_parts_is_judged_like_a_list(sweep):
    assert sweep(lambda: tuple(received().parts()), faults=["truncate"]).findings == []

    def unclosed():
        said = received().parts()
        failed = said[-1].kind_name() == "error"
        return tuple(part for part in said if not (failed and part.kind_name() == "text-end"))

    assert {f.kind for f in findings(sweep, unclosed, faults=["truncate"])} == {"contract"}


def test_a_sentinel_in_the_result_is_the_same_each_time(sweep):
    done = object()
    assert sweep(lambda: [whole_text(received()), done], faults=["truncate"]).findings == []


def test_is_error_for_items_is_not_asked_about_the_whole(sweep):
    def consume():
        message = received().message()
        return [message.text, *([404] if message.error else [])]

    report = sweep(consume, faults=["truncate"], is_error=lambda item: not isinstance(item, str))
    assert report.findings == []


def test_a_position_need_only_be_in_one_request(sweep):
    report = sweep(Consumer(), *agent_turn(), faults=["stall"], positions=["tool-input-delta"])
    assert [repr(case.fault) for case in report.cases] == ["stall(at=3)"]


def test_a_named_fault_that_fits_no_request_says_so(sweep, llm_faker):
    with pytest.raises(UsageError, match="keepalive fits none"):
        sweep(CAREFUL["ollama"], llm_faker.stream(), faults=["truncate", "keepalive"])


def test_plain_text_gets_no_damage_that_nobody_could_tell(sweep):
    def consume():
        return httpx2.get(chat.NOWHERE).raise_for_status().text

    report = sweep(consume, Stream.from_bytes(b"All is well"))
    assert "disconnect" in {case.fault.name for case in report.cases if case.fired}


def test_requests_may_come_in_another_order_in_each_run(sweep):
    runs = itertools.count()

    def consume():
        prompts = ["long", "short"][:: -1 if next(runs) % 2 else 1]
        return {prompt: received(prompt).parts() for prompt in prompts}

    long, short = (Stream.from_chunks(text_chunks(*text)) for text in ("abcdefgh", "z"))

    def is_error(said):
        return any(parts[-1].kind_name() == "error" for parts in said.values())

    report = sweep(consume, long, short, faults=["decode_error"], is_error=is_error)
    assert {case.mark for case in report.cases} == {".", "-"}


def test_a_long_difference_is_shown_where_it_is(sweep):
    def consume():
        return {"padding": "x" * 200, "said": chat.ask(), "trailer": "x" * 200}

    [finding] = findings(sweep, consume, faults=[faults.truncate(at=2)])
    assert "'said': 'a'," in finding.detail
    assert "'said': 'abc'," in finding.detail


@pytest.mark.asyncio
async def test_an_assertion_in_a_task_group_fails_the_sweep(llm_cassette, llm_chaos):
    async def check():
        assert chat.ask() == "ab"

    async def consume():
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(check())
        return True

    llm_cassette.enqueue(Stream.from_chunks(text_chunks("a", "b")))
    with pytest.raises(ExceptionGroup, match=r"injected: llm_faults\.truncate"):
        await llm_chaos.asweep(consume, faults=["truncate"])


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="interrupting a wait takes a signal")
def test_a_hang_counts_though_the_consumer_catches_its_interruption(sweep):
    def consume():
        if (text := chat.ask()) != "abc":
            with contextlib.suppress(BaseException):
                time.sleep(30)
            raise ValueError("cut")
        return text

    found = findings(sweep, consume, faults=[faults.truncate(2)], timeout=0.1, patience=0.05)
    assert [finding.kind for finding in found] == ["hung"]


@pytest.mark.asyncio
async def test_a_hang_counts_though_the_consumer_catches_its_cancellation(llm_cassette, llm_chaos):
    async def consume():
        if (text := chat.ask()) != "ab":
            with contextlib.suppress(asyncio.CancelledError):
                await asyncio.sleep(30)
            return ValueError("cut")
        return text

    llm_cassette.enqueue(Stream.from_chunks(text_chunks("a", "b")))
    settings = {"faults": [faults.truncate(2)], "timeout": 0.1, "patience": 0.05}
    report = await llm_chaos.asweep(consume, allow=["hung"], **settings)
    assert [finding.kind for finding in report.findings] == ["hung"]


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="a timer takes a signal")
def test_an_earlier_timer_of_someone_else_still_fires():
    with pytest.raises(CassetteFailure, match=r"after 0\.05 s"), deadline(0.05), deadline(5):
        time.sleep(2)
