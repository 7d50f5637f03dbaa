from datetime import datetime, timedelta, timezone

import pytest

from streamvcr import UsageError, chunks, parts, to_json

CHUNKS = [
    (chunks.MessageStart("r"), {"id": "r", "model": None}),
    (chunks.TextDelta(0, "a"), {"index": 0, "text": "a"}),
    (chunks.ReasoningDelta(1, "b"), {"index": 1, "text": "b"}),
    (chunks.ReasoningDetailsDelta(0, [{"k": 1}]), {"index": 0, "details": [{"k": 1}], "text": ""}),
    (chunks.ToolCallDelta(2, "c"), {"index": 2, "id": "c", "name": None, "arguments_delta": None}),
    (
        chunks.Usage(7, output_tokens=5),
        {"input_tokens": 7, "output_tokens": 5, "total_tokens": None, "reasoning_tokens": None},
    ),
    (chunks.MessageStop(), {"reason": None}),
    (chunks.DecodeError("x"), {"message": "x"}),
    (chunks.StreamError("y"), {"message": "y"}),
]
NOON_IN_LAGOS = datetime(2026, 3, 4, 12, tzinfo=timezone(timedelta(hours=1)))
PARTS = {
    "stream-start": (parts.stream_start(), {"warnings": []}),
    "response-metadata": (
        parts.ResponseMetadata("r", NOON_IN_LAGOS),
        {"id": "r", "timestamp": "2026-03-04T11:00:00Z"},
    ),
    "text-start": (parts.TextStart("t"), {"id": "t"}),
    "text-delta": (parts.text_delta("t", "a"), {"id": "t", "delta": "a"}),
    "text-end": (
        parts.TextEnd("t", {"p": {"k": None}}),
        {"id": "t", "provider_metadata": {"p": {"k": None}}},
    ),
    "reasoning-start": (parts.ReasoningStart("r"), {"id": "r"}),
    "reasoning-delta": (parts.ReasoningDelta("r", ""), {"id": "r", "delta": ""}),
    "reasoning-end": (parts.ReasoningEnd("r"), {"id": "r"}),
    "tool-input-start": (
        parts.ToolInputStart("c", "f", dynamic=True),
        {"id": "c", "tool_name": "f", "dynamic": True},
    ),
    "tool-input-delta": (parts.ToolInputDelta("c", "{"), {"id": "c", "delta": "{"}),
    "tool-input-end": (parts.ToolInputEnd("c"), {"id": "c"}),
    "tool-call": (
        parts.ToolCall("c", "f", "{}"),
        {"tool_call_id": "c", "tool_name": "f", "input": "{}"},
    ),
    "tool-result": (
        parts.ToolResult("c", "f", None, is_error=True),
        {"tool_call_id": "c", "tool_name": "f", "result": None, "is_error": True},
    ),
    "tool-approval-request": (
        parts.ToolApprovalRequest("a", "c"),
        {"approval_id": "a", "tool_call_id": "c"},
    ),
    "file": (
        parts.File(parts.FileBytes(b"hi"), "image/png"),
        {"data": {"type": "data", "data": "aGk="}, "media_type": "image/png"},
    ),
    "reasoning-file": (
        parts.ReasoningFile(parts.FileUrl("u"), "image/png"),
        {"data": {"type": "url", "url": "u"}, "media_type": "image/png"},
    ),
    "source": (parts.Source("url", "s", "u"), {"source_type": "url", "id": "s", "url": "u"}),
    "custom": (parts.Custom("a.b.c"), {"kind": "a.b.c"}),
    "finish": (
        parts.finish(parts.FinishReason("stop"), parts.Usage()),
        {"finish_reason": {"unified": "stop"}, "usage": {"input": {}, "output": {}}},
    ),
    "raw": (parts.Raw([1]), {"raw_value": [1]}),
    "error": (parts.error(OSError("x")), {"error": {"message": "x", "is_retryable": False}}),
}


def test_the_examples_cover_every_variant():
    assert [type(chunk) for chunk, _ in CHUNKS] == list(chunks.VARIANTS.values())
    assert list(PARTS) == list(parts.VARIANTS)
    assert (len(CHUNKS), len(PARTS)) == (9, 21)


@pytest.mark.parametrize(("chunk", "fields"), CHUNKS)
def test_chunk_json(chunk, fields):
    form = {type(chunk).__name__: fields}
    assert to_json(chunk) == form
    assert chunks.from_json(form) == chunk


@pytest.mark.parametrize("kind", PARTS)
def test_part_json(kind):
    part, fields = PARTS[kind]
    assert parts.kind_name(part) == kind
    assert to_json(part) == {"type": kind, **fields}
    assert parts.from_json({"type": kind, **fields, "added_later": 1}) == part


def test_cache_counts_are_written_together():
    fields = to_json(chunks.Usage(cached_input_tokens=3))["Usage"]
    assert (fields["cached_input_tokens"], fields["cache_creation_input_tokens"]) == (3, None)


@pytest.mark.parametrize(
    "form",
    [
        {"type": "hologram", "depth": [3]},
        {"type": "stream-start", "warnings": [{"type": "unsupported", "feature": "seed"}]},
        {"type": "file", "data": {"type": "text", "text": "a"}, "media_type": "text/plain"},
    ],
)
def test_round_trip_from_json(form):
    assert to_json(parts.from_json(form)) == form


def test_base64_padding_is_optional():
    form = {"type": "file", "data": {"type": "data", "data": "aGk"}, "media_type": "a/b"}
    assert parts.from_json(form).data == parts.FileBytes(b"hi")


@pytest.mark.parametrize(
    ("module", "form"),
    [
        (chunks, {"Nope": {}}),
        (chunks, {"TextDelta": {"index": "0", "text": "a"}}),
        (parts, {"id": "t"}),
        (parts, {"type": "text-delta", "id": "t"}),
        (parts, {"type": "custom", "kind": "undotted"}),
        (parts, {"type": "source", "source_type": "document", "id": "s"}),
    ],
)
def test_bad_json_is_refused(module, form):
    with pytest.raises(UsageError):
        module.from_json(form)


def test_values_are_immutable_and_compare_by_variant():
    with pytest.raises(AttributeError):
        chunks.TextDelta(0, "a").text = "b"
    assert parts.TextDelta("t", "a") != parts.ReasoningDelta("t", "a")
