"""What providers say that chunks cannot."""

import json

import pytest
from streams.wire import (
    DIALECTS,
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
    ollama,
    only,
    read,
    response,
    stream,
)

from streamvcr import chunks, parts
from streamvcr.streams.chunker import Chunker
from streamvcr.streams.decoding import decode

URL = "https://example.org/tides"
PAGE = {"url": URL, "title": "Tides"}
RESPONSES, BEDROCK = "openai-responses", "bedrock-converse"


def answer(dialect, *events):
    return stream(dialect, *events, STOP[dialect])


def item(index=0, **fields):
    return response("output_item.done", index, item=fields)


@pytest.mark.parametrize(
    ("dialect", "events"),
    [
        ("openai-chat", [chat(annotations=[{"url_citation": PAGE}])] * 2),
        (
            RESPONSES,
            [
                response("output_text.annotation.added", annotation=PAGE),
                item(type="message", content=[{"type": "output_text", "annotations": [PAGE]}]),
            ],
        ),
        ("anthropic", [block("delta", type="citations_delta", citation=PAGE)]),
        (
            "gemini",
            [
                gemini(
                    groundingMetadata={"groundingChunks": [{"web": {"uri": URL, "title": "Tides"}}]}
                )
            ]
            * 2,
        ),
        (
            BEDROCK,
            [bedrock("delta", citation={"title": "Tides", "location": {"web": {"url": URL}}})],
        ),
        ("cohere", [cohere("citation-start", citations={"sources": [{"document": PAGE}]})]),
    ],
)
def test_a_citation_is_one_source(dialect, events):
    [source] = only(parts.Source, answer(dialect, *events))
    assert (source.source_type, source.url, source.title) == ("url", URL, "Tides")


def test_a_cited_file_is_a_document():
    cited = response(
        "output_text.annotation.added", annotation={"file_id": "f", "filename": "a.pdf"}
    )
    metadata = {"openai": {"fileId": "f"}}
    assert only(parts.Source, answer(RESPONSES, cited)) == [
        parts.Source("document", "source-0", None, "application/pdf", "a.pdf", "a.pdf", metadata)
    ]


IMAGE = {"inlineData": {"mimeType": "image/png", "data": "aGk="}}


@pytest.mark.parametrize(
    ("dialect", "events", "variant"),
    [
        (
            "openai-chat",
            [chat(images=[{"image_url": {"url": "data:image/png;base64,aGk="}}])],
            parts.File,
        ),
        (RESPONSES, [item(type="image_generation_call", id="i", result="aGk=")], parts.File),
        ("gemini", [gemini(IMAGE)], parts.File),
        ("gemini", [gemini(IMAGE | {"thought": True})], parts.ReasoningFile),
        ("ollama", [ollama(images=["aGk="])], parts.File),
        (
            BEDROCK,
            [
                bedrock("start", image={"format": "png"}),
                *(bedrock("delta", image={"source": {"bytes": b}}) for b in ("aA==", "aQ==")),
            ],
            parts.File,
        ),
    ],
)
def test_an_image_is_a_file(dialect, events, variant):
    assert [file.data.data for file in only(variant, answer(dialect, *events))] == [b"hi"]


@pytest.mark.parametrize(
    ("dialect", "events"),
    [
        ("openai-chat", [chat(executed_tools=[{"type": "search", "output": "42"}])]),
        (RESPONSES, [item(type="mcp_call", id="m", name="f", arguments="{}", output="42")]),
        (
            RESPONSES,
            [
                item(type="tool_search_call", id="s", execution="server"),
                item(1, type="tool_search_output", id="o", tools=["42"]),
            ],
        ),
        (
            "anthropic",
            [
                block("start", type="server_tool_use", id="s", name="f"),
                block("stop"),
                block("start", 1, type="code_execution_tool_result", tool_use_id="s", content="42"),
            ],
        ),
        (
            "gemini",
            [
                gemini(
                    {"executableCode": {"code": "6*7"}}, {"codeExecutionResult": {"output": "42"}}
                )
            ],
        ),
        (
            "gemini",
            [
                gemini(
                    {"toolCall": {"toolType": "T"}},
                    {"toolResponse": {"toolType": "T", "response": "42"}},
                )
            ],
        ),
        (
            BEDROCK,
            [
                bedrock(
                    "start", toolUse={"toolUseId": "s", "name": "f", "type": "server_tool_use"}
                ),
                bedrock("start", 1, toolResult={"toolUseId": "s"}),
                bedrock("delta", 1, toolResult=[{"text": "42"}]),
            ],
        ),
    ],
)
def test_a_provider_run_tool_has_a_result_and_is_not_the_clients(dialect, events):
    found = answer(dialect, *events)
    [call], [result] = only(parts.ToolCall, found), only(parts.ToolResult, found)
    assert call.provider_executed
    assert (result.tool_call_id, result.tool_name) == (call.tool_call_id, call.tool_name)
    assert "42" in json.dumps(result.result)
    assert (read(found).tool_calls, read(found).finish_reason.unified) == ([], "stop")


def test_a_partial_image_is_a_preliminary_result_of_its_call():
    fields = {"type": "image_generation_call", "id": "i"}
    partial = response("image_generation_call.partial_image", partial_image_b64="aA==")
    found = answer(RESPONSES, response("output_item.added", item=fields), partial, item(**fields))
    assert kinds(found.parts()).endswith("tool-call tool-result tool-result finish")
    assert [result.preliminary for result in only(parts.ToolResult, found)] == [True, False]


def test_an_approval_request_follows_its_call():
    found = answer(RESPONSES, item(type="mcp_approval_request", id="a", name="f", arguments="{}"))
    call, request = found.parts()[-3:-1]
    assert (call.tool_call_id, call.dynamic, request) == (
        "a",
        True,
        parts.ToolApprovalRequest("a", "a"),
    )


def test_client_tools_that_are_not_functions():
    custom = item(type="custom_tool_call", call_id="c", name="sql", input="SELECT 1")
    shell = item(1, type="local_shell_call", call_id="s", action={"command": ["ls"]})
    message = read(answer(RESPONSES, custom, shell))
    assert calls(message) == [
        ("sql", {"input": "SELECT 1"}),
        ("local_shell", {"action": {"command": ["ls"]}}),
    ]
    assert message.finish_reason == parts.FinishReason("tool-calls", "completed")


@pytest.mark.parametrize(
    ("dialect", "events", "custom"),
    [
        (
            RESPONSES,
            [item(type="compaction", encrypted_content="x")],
            parts.Custom("openai.compaction", {"openai": {"encryptedContent": "x"}}),
        ),
        (
            "anthropic",
            [
                block("start", type="compaction"),
                block("delta", type="compaction_delta", content="x"),
                block("stop"),
            ],
            parts.Custom("anthropic.compaction", {"anthropic": {"content": "x"}}),
        ),
        (
            "gemini",
            [gemini({"scent": "x"})],
            parts.Custom("gemini.part", {"gemini": {"scent": "x"}}),
        ),
        (
            BEDROCK,
            [bedrock("delta", scent={"of": "x"})],
            parts.Custom("bedrock.scent", {"bedrock": {"of": "x"}}),
        ),
    ],
)
def test_other_content_is_custom(dialect, events, custom):
    assert only(parts.Custom, answer(dialect, *events)) == [custom]


@pytest.mark.parametrize(
    ("dialect", "event"),
    [
        ("openai-chat", chat(reasoning_details=[{"type": "reasoning.encrypted", "data": "c2ln"}])),
        (RESPONSES, item(type="reasoning", id="r", encrypted_content="c2ln")),
        ("anthropic", block("delta", type="signature_delta", signature="c2ln")),
        ("gemini", gemini({"functionCall": {"name": "f"}, "thoughtSignature": "c2ln"})),
        ("gemini", gemini({"text": "", "thoughtSignature": "c2ln"})),
        (BEDROCK, bedrock("delta", reasoningContent={"signature": "c2ln"})),
    ],
)
def test_a_signature_reaches_chunks_and_parts_and_is_encoded_again(dialect, event):
    signed = answer(dialect, event)
    for found in (signed, signed.from_chunks(signed.chunks(), dialect)):
        [details] = [c for c in found.chunks() if isinstance(c, chunks.ReasoningDetailsDelta)]
        assert "c2ln" in details.details[0].values()
        assert repr(found.parts()).count("c2ln") == 1


@pytest.mark.parametrize(
    ("dialect", "event"),
    [("openai-chat", chat(refusal="No.")), (RESPONSES, response("refusal.delta", delta="No."))],
)
def test_a_refusal_is_marked_text(dialect, event):
    assert read(answer(dialect, event)).text == "No."
    [end] = only(parts.TextEnd, answer(dialect, event))
    assert end.provider_metadata == {"openai": {"refusal": True}}


def test_responses_says_what_only_the_last_event_holds_and_says_it_once():
    message = {"type": "message", "content": [{"type": "output_text", "text": "ab"}]}
    call = {"type": "function_call", "call_id": "c", "name": "f", "arguments": "{}"}
    events = item(type="reasoning"), response("output_text.delta", 1, delta="a")
    found = read(stream(RESPONSES, *events, completed(output=[message, call])))
    assert (found.text, calls(found)) == ("ab", [("f", {})])


def test_a_final_text_that_contradicts_its_deltas_is_kept():
    found = answer(RESPONSES, TEXT[RESPONSES]("a"), response("output_text.done", text="b"))
    assert read(found).text == "a"
    assert only(parts.TextEnd, found)[0].provider_metadata == {"openai": {"final": "b"}}


def test_partial_args_build_nested_input():
    pieces = [
        {"jsonPath": "$.stops[0].name", "stringValue": "Co", "willContinue": True},
        {"jsonPath": "$.stops[0].name", "stringValue": "rk"},
        {"jsonPath": "$.stops[1]", "nullValue": None},
        {"jsonPath": "$['by sea']", "boolValue": False},
    ]
    found = answer("gemini", gemini({"functionCall": {"name": "f", "partialArgs": pieces}}))
    assert calls(read(found)) == [("f", {"stops": [{"name": "Cork"}, None], "by sea": False})]


def test_a_blocked_gemini_prompt_is_filtered_content():
    found = stream("gemini", {"promptFeedback": {"blockReason": "SAFETY"}})
    assert read(found).finish_reason == parts.FinishReason("content-filter", "SAFETY")


def test_gemini_ends_with_its_last_candidate():
    events = [gemini({"text": "b"}, index=1), gemini({"text": "a"}, finishReason="STOP")]
    decode(stream("gemini", *events).response, early := Chunker())
    both = stream("gemini", *events, gemini(index=1, finishReason="STOP"))
    decode(both.response, late := Chunker())
    assert (early.terminated, late.terminated) == (False, True)
    assert [both.message(choice).text for choice in both.choices] == ["a", "b"]


@pytest.mark.parametrize("dialect", DIALECTS)
def test_an_unknown_field_is_noted_and_raw_on_request(dialect):
    event = TEXT[dialect]("a")
    fields = event[1] if dialect == BEDROCK else event
    fields["novel"] = 1
    found = answer(dialect, event)
    decode(found.response, out := Chunker())
    assert (list(out.unknowns), read(found).error) == (["field novel"], None)
    assert only(parts.Raw, found) == []
    assert found.parts(include_raw_chunks=True)[1] == parts.Raw(json.loads(json.dumps(fields)))
