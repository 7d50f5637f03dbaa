"""An answer takes the form that its request asks for, and errors read like any response."""

import json
from dataclasses import replace

import pytest
from streams.wire import DIALECTS, calls, read

from streamvcr import Stream, UsageError, chunks, dialects
from streamvcr.framing import EVENTSTREAM, JSON_ARRAY, NDJSON, SSE, WHOLE
from streamvcr.streams.encoding import encode
from streamvcr.streams.response import Response

ANSWER = [
    chunks.ReasoningDelta(0, "Hm."),
    chunks.TextDelta(0, "High "),
    chunks.TextDelta(0, "tide"),
    chunks.ToolCallDelta(0, "c", "tide", '{"port":"Cork"}'),
    chunks.MessageStop("tool_calls"),
    chunks.Usage(7, 3, None, 5, None, 2),
]
STREAM, VERTEX = {"stream": True}, "/v1/projects/p/locations/l/publishers"
REQUESTS = [
    (
        "openai-chat",
        "/v1/chat/completions",
        STREAM | {"stream_options": {"include_usage": True}},
        SSE,
    ),
    ("openai-chat", "/v1/chat/completions", {}, WHOLE),
    ("openai-responses", "/v1/responses", STREAM, SSE),
    ("openai-responses", "/v1/responses", {}, WHOLE),
    ("anthropic", f"{VERTEX}/anthropic/models/m:streamRawPredict", STREAM, SSE),
    ("anthropic", "/v1/messages?beta=true", {}, WHOLE),
    ("gemini", f"{VERTEX}/google/models/m:streamGenerateContent?alt=sse", {}, SSE),
    ("gemini", "/v1beta/models/m:streamGenerateContent", {}, JSON_ARRAY),
    ("gemini", "/v1beta/models/m:generateContent", {}, WHOLE),
    ("bedrock-converse", "/model/a.b%3A0/converse-stream", {}, EVENTSTREAM),
    ("bedrock-converse", "/model/a.b%3A0/converse", {}, WHOLE),
    ("ollama", "/api/chat", {}, NDJSON),
    ("ollama", "/api/chat", {"stream": False}, WHOLE),
    ("ollama", "/api/generate", {}, NDJSON),
    ("ollama", "/api/generate", {"stream": False}, WHOLE),
    ("cohere", "/v2/chat", STREAM, SSE),
    ("cohere", "/v2/chat", {"stream": False}, WHOLE),
]
each_request = pytest.mark.parametrize(("dialect", "url", "body", "framing"), REQUESTS)


@each_request
def test_the_answer_follows_the_request(dialect, url, body, framing):
    assert dialects.detect(url).name == dialect
    response = replace(encode(ANSWER, dialects.named(dialect), (url, body)), named_dialect=None)
    assert (response.framing, response.dialect.name) == (framing, dialect)
    message = read(Stream(response))
    assert (message.reasoning, message.text) == ("Hm.", "High tide")
    assert calls(message) == [("tide", {"port": "Cork"})]
    assert (message.usage.input.total, message.usage.output.total) == (10, 5)


@each_request
@pytest.mark.parametrize("at", [0, 2])
def test_a_failure_follows_the_request(dialect, url, body, framing, at):
    source = [*ANSWER[:at], chunks.StreamError("oops")]
    response = encode(source, dialects.named(dialect), (url, body))
    assert response.status == (500 if framing is WHOLE else 200)
    assert read(Stream(response)).error.message == "oops"


def test_chat_streams_usage_only_on_request():
    response = encode(ANSWER, dialects.named("openai-chat"), ("/v1/chat/completions", STREAM))
    assert b"usage" not in response.body


@pytest.mark.parametrize("dialect", DIALECTS)
@pytest.mark.parametrize(("status", "retryable"), [(400, False), (429, True), (503, True)])
def test_an_http_error_is_one_error(dialect, status, retryable):
    body = json.dumps(dialects.named(dialect).error_body(status, "oops")).encode()
    stream = Stream(Response([body], status))
    assert stream.chunks() == [chunks.StreamError("oops")]
    assert (read(stream).error.status_code, read(stream).error.is_retryable) == (status, retryable)


@pytest.mark.parametrize("dialect", DIALECTS)
@pytest.mark.parametrize("body", [b"{}", b'{"error":{"message":"oops"}}', b'{"id":'])
def test_a_whole_body_without_an_answer_is_an_error(dialect, body):
    assert read(Stream.from_bytes(body, dialect)).error


@pytest.mark.parametrize("dialect", ["gemini", "ollama"])
def test_input_that_is_no_object_cannot_be_sent_as_one(dialect):
    with pytest.raises(UsageError, match="JSON object"):
        Stream.from_chunks([chunks.ToolCallDelta(0, "c", "f", "[1"), chunks.MessageStop()], dialect)


def test_ollamas_stop_after_calls_becomes_the_other_providers_word():
    recorded = Stream.from_chunks(ANSWER, "ollama")
    assert read(recorded).finish_reason.raw == "stop"
    assert read(Stream.from_bytes(recorded.to_bytes("anthropic"))).finish_reason.raw == "tool_use"
