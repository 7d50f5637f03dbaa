import asyncio

import pytest
from streams.wire import kinds

from streamvcr import UsageError, anormalize, chunks, normalize, parts
from streamvcr.chunks import MessageStop, ReasoningDelta, TextDelta, ToolCallDelta


def then_fail(*source):
    yield from source
    raise AssertionError("read too far")


def test_a_delta_comes_out_before_the_next_chunk_is_read():
    lazy = normalize(then_fail(TextDelta(0, "a")))
    assert kinds(next(lazy) for _ in range(3)) == "stream-start text-start text-delta"


def test_anormalize_is_lazy_and_agrees():
    source, taken = [TextDelta(0, "a"), TextDelta(0, "b"), MessageStop("stop")], []

    async def supply():
        for chunk in source:
            taken.append(chunk)
            yield chunk

    async def consume():
        return [(part, len(taken)) async for part in anormalize(supply())]

    seen = asyncio.run(consume())
    assert [part for part, _ in seen] == list(normalize(source))
    assert [count for _, count in seen] == [0, 1, 1, 2, 3, 3]


@pytest.mark.parametrize("error", [chunks.StreamError("x"), chunks.DecodeError("x")])
def test_the_first_error_closes_everything_and_makes_no_call(error):
    found = normalize(then_fail(ToolCallDelta(0, "c", "f", "{}"), TextDelta(0, "a"), error))
    assert kinds(found).endswith("text-delta tool-input-end text-end error")


def test_a_resumed_block_gets_a_new_id():
    found = normalize([TextDelta(0, "a"), ReasoningDelta(0, "b"), TextDelta(0, "c"), MessageStop()])
    assert [p.id for p in found if isinstance(p, parts.TextStart)] == ["text-0", "text-0.1"]


def test_finish_totals_include_cache_and_reasoning():
    *_, finish = normalize([MessageStop("end_turn"), chunks.Usage(7, 3, 2, 5, None, 1)])
    assert finish.usage == parts.Usage(parts.InputTokens(12, 7, 3, 2), parts.OutputTokens(5, 4, 1))


@pytest.mark.parametrize(("reason", "made"), [("length", False), ("tool_calls", True)])
def test_broken_input_is_a_call_unless_it_was_cut_off(reason, made):
    found = normalize([ToolCallDelta(0, "c", "f", '{"a":'), MessageStop(reason)])
    assert ("tool-call" in kinds(found)) == made


def test_other_values_are_refused():
    with pytest.raises(UsageError, match=r"streamvcr\.chunks"):
        list(normalize([parts.TextDelta("t", "a")]))
