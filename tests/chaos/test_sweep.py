"""The sweep catches each planted bug, and cries wolf at no careful consumer."""

import asyncio
import itertools
import signal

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

    assert {
        f.fault.name for f in findings(sweep, consume, faults=["truncate", "stream_error"])
    } == {"truncate"}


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
@pytest.mark.parametrize(("own_deadline", "kinds"), [(None, ["hung"]), (0.3, [])])
async def test_an_async_iterator_may_bring_its_own_deadline(
    llm_cassette, llm_chaos, own_deadline, kinds
):
    async def lines():
        async with asyncio.timeout(own_deadline), httpx2.AsyncClient(timeout=None) as client:
            response = await client.post(URL, json={"stream": True})
        for line in response.text.splitlines():
            yield line

    llm_cassette.enqueue(Stream.from_chunks(text_chunks("a", "b")))
    report = await llm_chaos.asweep(lines, faults=["stall"], allow=["hung"], patience=0.6)
    assert [finding.kind for finding in report.findings] == kinds
    assert sum(case.fired for case in report.cases) == 1


def test_only_the_undisturbed_run_goes_live(provider, tmp_path):
    provider.script = [Reply.json({}, 500), lambda seen: says(seen, "a", "b")]
    with use_cassette(tmp_path / "c.json", "once") as cassette:
        Chaos(cassette).sweep(chat.ask, faults=["disconnect", "http_error"])
    assert len(provider.seen) == 2
    assert streamvcr.load(tmp_path / "c.json").stream.message().text == "ab"
