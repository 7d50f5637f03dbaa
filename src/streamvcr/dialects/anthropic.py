"""Anthropic's Messages API."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import groupby
from operator import attrgetter
from typing import Literal

import msgspec

from streamvcr import chunks, parts
from streamvcr.dialects.base import (
    Answer,
    Block,
    Decoder,
    Dialect,
    Index,
    Plain,
    json_text,
    read_error,
    typed_event,
    without,
)
from streamvcr.dialects.sink import BlockKind, Sink, camel_case, expect
from streamvcr.framing import Event, Framing
from streamvcr.jsonio import Json

_SIGNATURE, _REDACTED = "anthropic.signature_delta", "anthropic.redacted_thinking"
_COUNTS = "input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens", "output_tokens"
_MESSAGE_FIELDS = {"id", "type", "role", "model", "content", "usage", "stop_reason"}
_MESSAGE_EXTRAS = {"stop_sequence", "stop_details", "container", "context_management"}
_MESSAGE_EXTRAS |= {"diagnostics", "incomplete_content", "input_transformations"}
_EVENT_FIELDS = {"type", "index", "message", "content_block", "delta", "usage", "error"}
_ERROR_TYPES = {
    400: "invalid_request_error",
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    500: "api_error",
    504: "timeout_error",
    529: "overloaded_error",
}


class _PlainText(Plain, tag="text_delta"):
    text: str


class _PlainThinking(Plain, tag="thinking_delta"):
    text: str = msgspec.field(name="thinking")


class _PlainEvent(Plain):
    type: Literal["content_block_delta"]
    index: Index
    delta: _PlainText | _PlainThinking


@dataclass
class _OpenBlock:
    kind: BlockKind | None
    start: Json
    streamed: bool = False
    deltas: list[Json] = field(default_factory=list)


class _Decoder(Decoder):
    provider = "anthropic"
    plain = "content_block_delta", _PlainEvent

    def __init__(self, out: Sink, choice: int) -> None:
        super().__init__(out, choice)
        self.blocks: dict[int, _OpenBlock] = {}
        self.tool_names: dict[str, str] = {}
        self.usage: Json = {}

    def event(self, name: str, event: Json) -> None:
        match event.get("type") or name:
            case "content_block_delta":
                self.delta(event["index"], event["delta"])
            case "content_block_start":
                self.start_block(event["index"], event["content_block"])
            case "content_block_stop":
                self.stop_block(event["index"])
            case "message_start":
                self.message(event["message"])
            case "message_delta":
                self.update(event["delta"], event.get("usage"))
            case "message_stop":
                self.out.terminate()
            case kind if kind == "error" or event.get("error"):
                self.out.fail(_in_band_error(event))
            case "ping":
                pass
            case kind:
                self.out.unknown(f"event {kind}")
                return
        self.other_fields(event, _EVENT_FIELDS, {"context_management"})

    def plain_run(self, events: list[_PlainEvent]) -> None:
        for (index, shape), run in groupby(events, attrgetter("index", "delta.__class__")):
            texts = [event.delta.text for event in run]
            self.out.texts("text" if shape is _PlainText else "reasoning", index, texts)

    def whole(self, body: Json) -> None:
        if body.get("type") == "message":
            self.other_fields(body, _MESSAGE_FIELDS, _MESSAGE_EXTRAS)
            self.message({key: body[key] for key in body.keys() & _MESSAGE_FIELDS})
            self.out.terminate()
        else:
            self.event("", body)

    def message(self, message: Json) -> None:
        self.out.start(message.get("id"), message.get("model"))
        for index, block in enumerate(expect(message.get("content"), list) or ()):
            self.start_block(index, block)
            self.stop_block(index)
        if message.get("stop_reason"):
            self.update(message, message.get("usage"))
        else:
            self.usage.update(message.get("usage") or {})
            self.update(message, None)

    def update(self, fields: Json, usage: Json | None) -> None:
        extras = {k: v for k, v in fields.items() if k not in _MESSAGE_FIELDS and v is not None}
        self.out.metadata(**camel_case(extras))
        # The counts are running totals, and a later event may omit some.
        self.usage.update({k: v for k, v in (usage or {}).items() if v is not None})
        reason = fields.get("stop_reason")
        if self.usage and (usage or reason):
            self.out.usage(_read_usage(self.usage), dict(self.usage))
        if reason:
            self.out.stop(reason)

    def start_block(self, index: int, block: Json) -> None:
        kind: BlockKind | None = None
        match block["type"]:
            case "text":
                kind = "text"
                self.out.text(index, block.get("text"))
                for citation in block.get("citations") or ():
                    self.source(citation)
            case "thinking":
                kind = "reasoning"
                self.out.reasoning(index, block.get("thinking"))
                self.sign(index, block.get("signature"))
            case "redacted_thinking":
                kind = "reasoning"
                self.out.reasoning(index, "", [{"type": _REDACTED, "data": block["data"]}])
            case "tool_use" | "server_tool_use" | "mcp_tool_use" as use:
                kind = "tool-input"
                id, name = block["id"], block["name"]
                self.tool_names[id] = name
                remote, mcp = use != "tool_use", use == "mcp_tool_use"
                self.out.tool(index, id, name, provider_executed=remote, dynamic=mcp)
                extras = without(block, "type", "id", "name", "input")
                self.out.annotate(kind, index, **extras)
            case other if other.endswith("_tool_result"):
                self.tool_result(block)
                return
        self.blocks[index] = _OpenBlock(kind, block)

    def delta(self, index: int, delta: Json) -> None:
        match delta["type"]:
            case "text_delta":
                self.out.text(index, delta["text"])
            case "thinking_delta":
                self.out.reasoning(index, delta["thinking"])
            case "signature_delta":
                self.sign(index, delta["signature"])
            case "citations_delta":
                self.source(delta["citation"])
            case "input_json_delta" if self.blocks[index].kind == "tool-input":
                self.blocks[index].streamed |= bool(delta["partial_json"])
                self.out.tool(index, arguments=delta["partial_json"])
            case _ if index in self.blocks and self.blocks[index].kind is None:
                self.blocks[index].deltas.append(delta)
            case other:
                self.out.unknown(f"delta {other}")

    def stop_block(self, index: int) -> None:
        block = self.blocks.pop(index, None)
        if block is None:
            return
        if block.kind is None:
            self.other_block(block)
            return
        if block.kind == "tool-input" and not block.streamed:
            self.out.tool(index, arguments=json_text(block.start.get("input")))
        self.out.close(block.kind, index)

    def sign(self, index: int, signature: str | None) -> None:
        if signature:
            self.out.reasoning(index, "", [{"type": _SIGNATURE, "signature": signature}])

    def other_block(self, block: _OpenBlock) -> None:
        """Compaction, and any kind of block that comes later."""
        fields = without(block.start, "type")
        texts: dict[str, list[str]] = {}
        for delta in block.deltas:
            for key, value in without(delta, "type").items():
                if isinstance(value, str):
                    texts.setdefault(key, [fields.get(key) or ""]).append(value)
                else:
                    fields[key] = value
        fields |= {key: "".join(pieces) for key, pieces in texts.items()}
        self.custom(block.start["type"], fields)

    def tool_result(self, block: Json) -> None:
        id, content = expect(block["tool_use_id"], str) or "", block.get("content")
        failed = isinstance(content, dict) and str(content.get("type")).endswith("_error")
        name = self.tool_names.get(id) or block["type"].removesuffix("_tool_result")
        is_error, mcp = bool(failed or block.get("is_error")), block["type"] == "mcp_tool_result"
        self.out.part(parts.ToolResult(id, name, content, is_error, dynamic=mcp))
        if block["type"] == "web_search_tool_result" and isinstance(content, list):
            for result in content:
                self.source({"url": result["url"], "title": result.get("title")})

    def source(self, cited: Json) -> None:
        title = cited.get("title") or cited.get("document_title")
        media_type = "application/pdf" if "start_page_number" in cited else "text/plain"
        rest = without(cited, "url", "title", "document_title")
        self.cite(cited.get("url"), title, rest, media_type)


def _in_band_error(event: Json) -> parts.StreamError:
    """The status is 200, so only the type tells whether a retry may help."""
    error = read_error(event)
    statuses = {kind: status for status, kind in _ERROR_TYPES.items()}
    if status := statuses.get(error.type or ""):
        return msgspec.structs.replace(error, is_retryable=parts.is_retryable(status))
    return error


def _read_usage(usage: Json) -> chunks.Usage:
    counts = {key: usage.get(key) for key in _COUNTS}
    iterations = usage.get("iterations") or ()
    billed = [entry for entry in iterations if entry.get("type") in ("message", "compaction")]
    if billed and not any(entry.get("type") == "fallback_message" for entry in iterations):
        counts = {key: sum(entry.get(key) or 0 for entry in billed) for key in _COUNTS}
    uncached, read, written, output = counts.values()
    reasoning = (usage.get("output_tokens_details") or {}).get("thinking_tokens")
    return chunks.Usage(uncached, read or 0, written or 0, output, None, reasoning)


def _write_usage(usage: chunks.Usage | None) -> Json:
    usage = usage or chunks.Usage()
    fields: Json = {
        k: n or 0 for k, n in zip(_COUNTS, msgspec.structs.astuple(usage), strict=False)
    }
    if usage.reasoning_tokens is not None:
        fields["output_tokens_details"] = {"thinking_tokens": usage.reasoning_tokens}
    return fields


class Anthropic(Dialect):
    name = "anthropic"
    decoder = _Decoder
    path = r"/v1/messages/?$|/anthropic/models/[^/]+:(stream)?[rR]awPredict$"
    finish_reasons = {
        "end_turn": "stop",
        "stop_sequence": "stop",
        "pause_turn": "stop",
        "max_tokens": "length",
        "model_context_window_exceeded": "length",
        "refusal": "content-filter",
        "tool_use": "tool-calls",
    }
    raw_separators = True
    keepalive = b'event: ping\ndata: {"type": "ping"}\n\n'
    unknown_event = typed_event({"type": "future_event"})

    def recognizes(self, name: str, event: Json) -> bool:
        kind = str(event.get("type"))
        whole = kind == "message" and "stop_reason" in event
        return whole or kind.startswith(("message_", "content_block_"))

    def encode(self, answer: Answer) -> Iterator[Event]:
        return map(typed_event, self._events(answer))

    def _events(self, answer: Answer) -> Iterator[Json]:
        usage = _write_usage(answer.usage)
        opening = {key: usage[key] for key in _COUNTS} | {"output_tokens": 0}
        yield {"type": "message_start", "message": _message(answer, [], None, opening)}
        for index, block in enumerate(answer.blocks):
            start, deltas = _streamed_block(block)
            yield {"type": "content_block_start", "index": index, "content_block": start}
            for delta in deltas:
                yield {"type": "content_block_delta", "index": index, "delta": delta}
            if block.closed:
                yield {"type": "content_block_stop", "index": index}
        if answer.finish:
            stop = {"stop_reason": self.stop_reason(answer.finish), "stop_sequence": None}
            yield {"type": "message_delta", "delta": stop, "usage": usage}
            yield {"type": "message_stop"}

    def encode_whole(self, answer: Answer) -> Json:
        reason = self.stop_reason(answer.finish)
        content = [_whole_block(block) for block in answer.without_cut_calls()]
        return _message(answer, content, reason, _write_usage(answer.usage))

    def error_frames(self, message: str, framing: Framing) -> dict[str, bytes]:
        return {
            _ERROR_TYPES[status]: framing.build(*typed_event(self.error_body(status, message)))
            for status in (529, 500, 429)
        }

    def error_body(self, status: int, message: str) -> Json:
        kind = _ERROR_TYPES.get(status, "api_error" if status >= 500 else _ERROR_TYPES[400])
        return {"type": "error", "error": {"type": kind, "message": message}}


def _message(answer: Answer, content: list[Json], reason: str | None, usage: Json) -> Json:
    head = {"id": answer.id, "type": "message", "role": "assistant", "model": answer.model}
    return {
        **head,
        "content": content,
        "stop_reason": reason,
        "stop_sequence": None,
        "usage": usage,
    }


def _whole_block(block: Block) -> Json:
    if block.kind == "text":
        return {"type": "text", "text": block.text}
    if block.kind == "tool-input":
        return {"type": "tool_use", "id": block.id, "name": block.name, "input": block.arguments}
    if not block.deltas and (data := block.detail(_REDACTED, "data")):
        return {"type": "redacted_thinking", "data": data}
    signature = block.detail(_SIGNATURE, "signature")
    return {"type": "thinking", "thinking": block.text, "signature": signature}


def _streamed_block(block: Block) -> tuple[Json, list[Json]]:
    if block.kind == "tool-input":
        start = {"type": "tool_use", "id": block.id, "name": block.name, "input": {}}
        return start, [{"type": "input_json_delta", "partial_json": text} for text in block.deltas]
    whole = _whole_block(block)
    kind = whole["type"]
    if kind == "redacted_thinking":
        return whole, []
    deltas = [{"type": f"{kind}_delta", kind: text} for text in block.deltas]
    if signature := whole.get("signature"):
        deltas.append({"type": "signature_delta", "signature": signature})
    return dict.fromkeys(whole, "") | {"type": kind}, deltas
