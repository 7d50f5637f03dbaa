"""Mistakes that stream readers are known to make, in each dialect that allows them."""

import json

import pytest
from streams.wire import (
    DIALECTS,
    FRAME,
    STOP,
    TEXT,
    bedrock,
    block,
    calls,
    chat,
    cohere,
    completed,
    gemini,
    kinds,
    message_delta,
    message_end,
    message_stop,
    ndjson,
    ollama,
    read,
    response,
    sse,
    stream,
)

from streamvcr import Stream, chunks, parts
from streamvcr.streams.response import Response

each_dialect = pytest.mark.parametrize("dialect", DIALECTS)
SSE_DIALECTS = [dialect for dialect in DIALECTS if FRAME[dialect] is sse]


@each_dialect
def test_a_clean_close_before_the_stop_reason_is_an_error(dialect):
    message = read(stream(dialect, TEXT[dialect]("Low "), TEXT[dialect]("ti")))
    assert message.text == "Low ti"
    assert "ended before" in message.error.message


@each_dialect
def test_a_stop_reason_needs_no_terminal_marker(dialect):
    assert read(stream(dialect, TEXT[dialect]("a"), STOP[dialect])).finish_reason.unified == "stop"


@pytest.mark.parametrize("dialect", SSE_DIALECTS)
def test_done_alone_invents_no_reason_and_ends_only_chat(dialect):
    reason = read(stream(dialect, TEXT[dialect]("a"), "[DONE]")).finish_reason
    assert reason == (parts.FinishReason("other") if dialect == "openai-chat" else None)


def test_bedrock_requires_message_stop():
    metadata = "metadata", {"usage": {"inputTokens": 1, "outputTokens": 1}}
    assert read(stream("bedrock-converse", bedrock("delta", text="a"), metadata)).error


OOPS = {"message": "oops", "code": "c"}
IN_BAND = [
    ("openai-chat", {"choices": [], "error": OOPS}, "oops"),
    ("openai-chat", chat("error") | {"error": OOPS}, "oops"),
    ("openai-responses", {"type": "error", **OOPS}, "oops"),
    ("openai-responses", {"type": "error", "error": OOPS}, "oops"),
    ("openai-responses", response("failed", response={"error": OOPS}), "oops"),
    ("openai-responses", response("failed", response={}), "the response failed"),
    ("anthropic", {"type": "error", "error": OOPS}, "oops"),
    ("gemini", {"error": OOPS}, "oops"),
    ("bedrock-converse", ("exception:throttlingException", OOPS), "oops"),
    ("bedrock-converse", ("error:InternalFailure", OOPS), "oops"),
    ("ollama", {"error": "oops"}, "oops"),
    ("cohere", message_end("ERROR", error="oops"), "oops"),
    ("cohere", message_end("TIMEOUT"), "the answer ended with TIMEOUT"),
]


@pytest.mark.parametrize(("dialect", "event", "words"), IN_BAND)
def test_an_in_band_error_is_not_undone_by_an_ending(dialect, event, words):
    broken = stream(dialect, TEXT[dialect]("a"), event, STOP[dialect])
    assert (read(broken).text, read(broken).error.message) == ("a", words)
    assert chunks.StreamError(words) in broken.chunks()


@pytest.mark.parametrize(
    ("kind", "retry"), [("overloaded_error", True), ("not_found_error", False)]
)
def test_anthropic_errors_are_classified_by_type(kind, retry):
    error = read(stream("anthropic", {"type": "error", "error": {"type": kind}})).error
    assert (error.type, error.is_retryable) == (kind, retry)


@pytest.mark.parametrize("dialect", SSE_DIALECTS)
def test_an_sse_error_field(dialect):
    body = sse(TEXT[dialect]("a")) + b'error: {"message":"no slot"}\n\n' + sse("[DONE]")
    assert read(Stream.from_bytes(body, dialect)).error.message == "no slot"


@pytest.mark.parametrize("after", [b"", b"\n\n" + sse(STOP["gemini"])])
def test_an_unframed_gemini_error(after):
    bare = json.dumps({"error": {"code": 503, "message": "busy"}}, indent=2).encode()
    error = read(Stream.from_bytes(sse(TEXT["gemini"]("a")) + bare + after)).error
    assert (error.message, error.code, error.is_retryable) == ("busy", 503, True)


@each_dialect
def test_a_proxys_page_is_shown(dialect):
    named = Stream.from_bytes(b"", dialect).response.dialect
    page = Response(
        [b"<html>Sign in</html>"], 200, {"content-type": "text/html"}, named_dialect=named
    )
    message = read(Stream(page)).error.message
    assert "text/html" in message
    assert "Sign in" in message


@pytest.mark.parametrize("dialect", SSE_DIALECTS)
def test_frames_without_data_say_nothing(dialect):
    text, stop = sse(TEXT[dialect]("a")), sse(STOP[dialect])
    noisy = text + b"retry: 10\n\nid: 4\n: hello\n\nevent: ping\n\ndata:\n\n" + stop
    assert Stream.from_bytes(noisy).chunks() == Stream.from_bytes(text + stop).chunks()


@each_dialect
def test_a_surrogate_pair_split_between_deltas(dialect):
    split = stream(dialect, TEXT[dialect]("a\ud83c"), TEXT[dialect]("\udf0a"), STOP[dialect])
    assert [c.text for c in split.chunks() if isinstance(c, chunks.TextDelta)] == ["a", "🌊"]


@each_dialect
def test_unicode_line_separators_read_byte_by_byte(dialect):
    text = "a\u2028b\u2029c\x85é潮🌊"
    source = [chunks.TextDelta(0, text), chunks.MessageStop("stop")]
    body = Stream.from_chunks(source, dialect).to_bytes()
    assert text.encode() in body
    assert read(Stream.from_bytes(bytes([byte]) for byte in body)).text == text


def call(index=None, id=None, name=None, arguments=None):
    return {"index": index, "id": id, "function": {"name": name, "arguments": arguments}}


ONE, TWO = [("f", {"a": 1})], [("f", {"a": 1}), ("f", {"a": 2})]
FIRST, SECOND = '{"a":1}', '{"a":2}'
CHAT_CALLS = {
    "no index": (
        [call(id="x", name="f"), call(arguments=FIRST), call(None, "y", "f", SECOND)],
        TWO,
    ),
    "one index for all": ([call(0, "x", "f", FIRST), call(0, "y", "f", SECOND)], TWO),
    "back to an id": ([call(0, "x", "f"), call(0, "y", "f", SECOND), call(0, "x", "", FIRST)], TWO),
    "repeated name": ([call(0, "x", "f", '{"a"'), call(0, "x", "f", ":1}")], ONE),
    "split name": ([call(0, "x", "ti"), call(0, None, "de", "{}")], [("tide", {})]),
    "arguments before the name": ([call(0, arguments='{"a"'), call(0, "x", "f", ":1}")], ONE),
    "no id": ([call(0, "", "f", FIRST), call(1, "", "f", SECOND)], TWO),
    "empty continuations": ([call(0, "x", "f", '{"a"'), call(0, "", "", ":1}")], ONE),
}


@pytest.mark.parametrize("case", CHAT_CALLS)
@pytest.mark.parametrize("in_one_event", [False, True])
def test_chat_tool_deltas(case, in_one_event):
    deltas, expected = CHAT_CALLS[case]
    groups = [deltas] if in_one_event else [[delta] for delta in deltas]
    events = [chat(tool_calls=group) for group in groups]
    message = read(stream("openai-chat", *events, chat("tool_calls")))
    assert calls(message) == expected
    assert len({call.tool_call_id for call in message.tool_calls} - {""}) == len(expected)


WHOLE_CALL = {
    "gemini": lambda args: gemini({"functionCall": {"name": "f", "args": args}}),
    "ollama": lambda args: ollama(tool_calls=[call(0, None, "f", args)]),
}


@pytest.mark.parametrize("dialect", WHOLE_CALL)
def test_whole_calls_to_one_tool_stay_apart(dialect):
    events = map(WHOLE_CALL[dialect], [{"a": 1}, {"a": 2}, None])
    message = read(stream(dialect, *events, STOP[dialect]))
    assert calls(message) == [*TWO, ("f", {})]
    assert [call.tool_call_id for call in message.tool_calls] == ["call_0", "call_1", "call_2"]


ITEM = {"type": "function_call", "call_id": "x", "name": "f", "arguments": ""}
OPEN_DELTA_CLOSE = {
    "openai-chat": (
        chat(tool_calls=[call(0, "x", "f")]),
        chat(tool_calls=[call(0, arguments=FIRST)]),
        chat(),
    ),
    "openai-responses": (
        response("output_item.added", item=ITEM),
        response("function_call_arguments.delta", delta=FIRST),
        response("output_item.done", item=ITEM),
    ),
    "anthropic": (
        block("start", type="tool_use", id="x", name="f", input={}),
        block("delta", type="input_json_delta", partial_json=FIRST),
        block("stop"),
    ),
    "gemini": (
        gemini({"functionCall": {"name": "f", "willContinue": True}}),
        gemini(
            {
                "functionCall": {
                    "partialArgs": [{"jsonPath": "$.a", "numberValue": 1}],
                    "willContinue": True,
                }
            }
        ),
        gemini({"functionCall": {}}),
    ),
    "bedrock-converse": (
        bedrock("start", toolUse={"toolUseId": "x", "name": "f"}),
        bedrock("delta", toolUse={"input": FIRST}),
        ("contentBlockStop", {"contentBlockIndex": 0}),
    ),
    "cohere": (
        cohere("tool-call-start", tool_calls=call(0, "x", "f")),
        cohere("tool-call-delta", tool_calls=call(0, "", "", FIRST)),
        cohere("tool-call-end"),
    ),
}


@pytest.mark.parametrize("dialect", OPEN_DELTA_CLOSE)
def test_a_call_counts_only_once_it_is_closed(dialect):
    opening, delta, closing = OPEN_DELTA_CLOSE[dialect]
    assert calls(read(stream(dialect, opening, delta, closing, STOP[dialect]))) == ONE
    assert calls(read(stream(dialect, opening, closing, STOP[dialect]))) == [("f", {})]
    assert kinds(stream(dialect, opening, delta).parts()).endswith("tool-input-end error")


@each_dialect
@pytest.mark.parametrize("arguments", ['{"a":', None])
def test_input_cut_off_by_the_token_limit_is_no_call(dialect, arguments):
    source = [chunks.ToolCallDelta(0, "x", "f", arguments), chunks.MessageStop("length")]
    message = read(Stream.from_chunks(source, dialect))
    assert (message.tool_calls, message.finish_reason.unified) == ([], "length")


def test_calls_that_end_out_of_order_or_reuse_an_index():
    def start(index, name):
        return cohere("tool-call-start", index, tool_calls=call(id=name, name=name))

    ends = cohere("tool-call-end", 1), cohere("tool-call-end", 0)
    events = start(0, "a"), start(1, "b"), *ends, start(0, "c"), STOP["cohere"]
    assert calls(read(stream("cohere", *events))) == [("b", {}), ("a", {}), ("c", {})]


def test_partial_args_cut_off_by_the_token_limit_are_no_call():
    events = *OPEN_DELTA_CLOSE["gemini"][:2], gemini(finishReason="MAX_TOKENS")
    assert read(stream("gemini", *events)).tool_calls == []


@pytest.mark.parametrize(
    ("dialect", "event"),
    [
        ("openai-chat", chat(content="b", reasoning_content="a")),
        (
            "openai-chat",
            chat(
                content=[
                    {"type": "thinking", "thinking": [{"text": "a"}]},
                    {"type": "text", "text": "b"},
                ]
            ),
        ),
        ("gemini", gemini({"text": "a", "thought": True}, {"text": "b"})),
        ("ollama", ollama(content="b", thinking="a")),
        ("cohere", cohere("content-delta", content={"text": "b", "thinking": "a"})),
    ],
)
def test_reasoning_and_text_in_one_event(dialect, event):
    found = [c for c in stream(dialect, event).chunks() if hasattr(c, "text")]
    assert found == [chunks.ReasoningDelta(0, "a"), chunks.TextDelta(0, "b")]


def test_events_without_choices_or_delta_and_usage_beside_choices():
    filtered = {"choices": [{"index": 0, "content_filter_results": {}}]}
    late = chat(content="") | {"usage": {"prompt_tokens": 3, "completion_tokens": 2}}
    message = read(
        stream("openai-chat", {"choices": []}, chat("length", content="a"), filtered, late)
    )
    assert (message.text, message.finish_reason.raw) == ("a", "length")
    assert (message.usage.input.total, message.usage.output.total) == (3, 2)


@pytest.mark.parametrize(
    ("dialect", "events"),
    [
        (
            "openai-chat",
            [
                chat("stop") | {"usage": {"prompt_tokens": 9, "completion_tokens": n}}
                for n in (1, 5)
            ],
        ),
        (
            "anthropic",
            [
                {
                    "type": "message_start",
                    "message": {"usage": {"input_tokens": 9, "output_tokens": 1}},
                },
                message_delta(input_tokens=None, output_tokens=5),
            ],
        ),
        (
            "gemini",
            [
                {"usageMetadata": {"promptTokenCount": 8, "candidatesTokenCount": 1}},
                {
                    "usageMetadata": {
                        "promptTokenCount": 9,
                        "candidatesTokenCount": 2,
                        "thoughtsTokenCount": 3,
                    }
                },
                STOP["gemini"] | {"usageMetadata": {"trafficType": "ON_DEMAND"}},
            ],
        ),
        (
            "bedrock-converse",
            [
                message_stop(),
                (
                    "metadata",
                    {"usage": {"inputTokens": 2, "cacheReadInputTokens": 7, "outputTokens": 5}},
                ),
            ],
        ),
        (
            "cohere",
            [
                message_end(
                    usage={
                        "billed_units": {"input_tokens": 1},
                        "tokens": {"input_tokens": 9.0, "output_tokens": 5},
                    }
                )
            ],
        ),
    ],
)
def test_the_last_counts_win(dialect, events):
    usage = read(stream(dialect, *events)).usage
    assert (usage.input.total, usage.output.total) == (9, 5)


def test_an_incomplete_response_finishes_with_its_reason_and_usage():
    ending = {"incomplete_details": {"reason": "content_filter"}, "usage": {"output_tokens": 4}}
    message = read(stream("openai-responses", response("incomplete", response=ending)))
    assert (message.finish_reason.unified, message.usage.output.total) == ("content-filter", 4)


def test_a_null_output_keeps_what_was_streamed():
    events = TEXT["openai-responses"]("a"), completed(output=None)
    assert read(stream("openai-responses", *events)).text == "a"


def test_gemini_as_a_json_array():
    body = json.dumps(
        [gemini({"text": "},{"}), gemini({"text": "]"}, finishReason="STOP")], indent=1
    )
    message = read(Stream.from_bytes(bytes([byte]) for byte in body.encode()))
    assert (message.text, message.error) == ("},{]", None)


def test_ollama_generate():
    lines = {"thinking": "a", "response": "", "done": False}, {"response": "b", "done": True}
    message = read(Stream.from_bytes(ndjson(*lines)))
    assert (message.reasoning, message.text, message.error) == ("a", "b", None)
