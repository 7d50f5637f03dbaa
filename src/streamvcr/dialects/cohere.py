"""Cohere's Chat API, version 2."""

from collections.abc import Iterator
from typing import Any

from streamvcr import chunks, parts
from streamvcr.dialects.base import (
    Answer,
    Block,
    Decoder,
    Dialect,
    inclusive_usage,
    input_total,
    read_error,
    typed_event,
    without,
)
from streamvcr.dialects.openai_chat import function_call
from streamvcr.dialects.sink import Sink, expect
from streamvcr.framing import Event, Framing
from streamvcr.jsonio import Json

_EVENT_FIELDS = {"type", "id", "index", "delta", "logprobs"}
_END_FIELDS = {"id", "message", "finish_reason", "usage"}
_EVENT_PREFIXES = "message-", "content-", "tool-plan-", "tool-call-start", "tool-call-end"


class _Decoder(Decoder):
    provider = "cohere"

    def __init__(self, out: Sink, choice: int) -> None:
        super().__init__(out, choice)
        self.logprobs: list[Json] = []

    def event(self, name: str, event: Json) -> None:
        index = expect(event.get("index"), int) or 0
        match event.get("type") or name:
            case "content-start" | "content-delta":
                self.content(index, event["delta"]["message"]["content"])
            case "content-end":
                self.end_content(index)
            case "tool-plan-delta":
                self.plan(event["delta"]["message"]["tool_plan"])
            case "tool-call-start" | "tool-call-delta":
                self.call(index, event["delta"]["message"]["tool_calls"])
            case "tool-call-end":
                self.out.close("tool-input", index)
            case "citation-start":
                self.citation(event["delta"]["message"]["citations"])
            case "message-start":
                self.out.start(event.get("id"))
            case "message-end":
                self.end(event.get("delta") or {})
            case "citation-end":
                pass
            case "debug":
                self.custom("debug", without(event, "type"))
                return
            case kind if kind == "error" or event.get("error"):
                self.out.fail(read_error(event))
                return
            case kind:
                self.out.unknown(f"event {kind}")
                return
        if logprobs := event.get("logprobs"):
            self.logprobs.append(logprobs)
            self.out.metadata(logprobs=self.logprobs)
        self.other_fields(event, _EVENT_FIELDS)

    def whole(self, body: Json) -> None:
        if "finish_reason" not in body:
            self.out.fail(read_error(body))
            return
        message = body["message"]
        self.out.start(body.get("id"))
        self.plan(message.get("tool_plan"))
        for index, content in enumerate(message.get("content") or ()):
            self.content(index, content)
            self.end_content(index)
        for index, call in enumerate(message.get("tool_calls") or ()):
            self.call(index, call)
            self.out.close("tool-input", index)
        for citation in message.get("citations") or ():
            self.citation(citation)
        known = _END_FIELDS | {"logprobs", "error", "error_type"}
        self.other_fields(body, known)
        self.end({key: value for key, value in body.items() if key in known})

    def content(self, index: int, content: Json) -> None:
        self.out.reasoning(index, content.get("thinking"))
        self.out.text(index, content.get("text"))
        if "text" not in content and "thinking" not in content:
            self.custom("content", content)

    def end_content(self, index: int) -> None:
        self.out.close("reasoning", index)
        self.out.close("text", index)

    def plan(self, text: str | None) -> None:
        if text:
            self.out.reasoning(0, text)
            self.out.annotate("reasoning", 0, toolPlan=True)

    def call(self, index: int, call: Json) -> None:
        function = call.get("function") or {}
        self.out.tool(index, call.get("id"), function.get("name"), function.get("arguments"))

    def citation(self, citation: Json) -> None:
        for source in citation.get("sources") or [{}]:
            document = source.get("document") or source.get("tool_output") or {}
            # A document's fields are the user's own, and may hold anything.
            url, title = (_string(document.get(key)) for key in ("url", "title"))
            details = {**without(citation, "sources"), "source": source}
            self.cite(url, title or source.get("id"), details)

    def end(self, fields: Json) -> None:
        if usage := fields.get("usage"):
            self.out.usage(_read_usage(usage), usage)
        reason = expect(fields.get("finish_reason"), str)
        if reason in ("ERROR", "TIMEOUT") or fields.get("error"):
            message = _string(fields.get("error")) or f"the answer ended with {reason}"
            kind = _string(fields.get("error_type"))
            self.out.fail(parts.StreamError(message, kind, reason, data=fields))
        else:
            self.out.metadata(**self.extras(fields, _END_FIELDS, {"logprobs"}))
            self.out.stop(reason)
        self.out.terminate()


def _string(value: object) -> str | None:
    return value if isinstance(value, str) else None


def _count(value: Any) -> Any:
    """The API's schema types its counts as floats."""
    return int(value) if isinstance(value, float) else value


def _read_usage(usage: Json) -> chunks.Usage:
    tokens = usage.get("tokens") or usage.get("billed_units") or {}
    prompt, output, reasoning = (
        _count(tokens.get(f"{kind}_tokens")) for kind in ("input", "output", "reasoning")
    )
    cached = _count(usage.get("cached_tokens"))
    return inclusive_usage(prompt, cached, None, output, None, reasoning)


def _write_usage(usage: chunks.Usage) -> Json:
    billed = {"input_tokens": input_total(usage) or 0, "output_tokens": usage.output_tokens or 0}
    reasoning = {"reasoning_tokens": usage.reasoning_tokens} if usage.reasoning_tokens else {}
    cached = usage.cached_input_tokens or 0
    return {"billed_units": billed, "tokens": billed | reasoning, "cached_tokens": cached}


class Cohere(Dialect):
    name = "cohere"
    decoder = _Decoder
    path = r"/v2/chat/?$"
    finish_reasons = {
        "COMPLETE": "stop",
        "STOP_SEQUENCE": "stop",
        "MAX_TOKENS": "length",
        "TOOL_CALL": "tool-calls",
    }

    def recognizes(self, name: str, event: Json) -> bool:
        if "finish_reason" in event:
            return isinstance(event.get("message"), dict)
        has_payload = "index" in event or isinstance(event.get("delta"), dict)
        return has_payload and str(event.get("type")).startswith(_EVENT_PREFIXES)

    def encode(self, answer: Answer) -> Iterator[Event]:
        empty = _delta(role="assistant", content=[], tool_plan="", tool_calls=[], citations=[])
        yield typed_event({"id": answer.id, "type": "message-start", **empty})
        counts = {"content": 0, "tool-call": 0}
        for block in answer.blocks:
            kind = "tool-call" if block.kind == "tool-input" else "content"
            for step, fields in _steps(block):
                yield typed_event({"type": f"{kind}-{step}", "index": counts[kind], **fields})
            counts[kind] += 1
        if answer.finish:
            yield typed_event({"type": "message-end", "delta": self._ending(answer)})
            yield "", b"[DONE]"

    def encode_whole(self, answer: Answer) -> Json:
        message: Json = {"role": "assistant"}
        if content := [_content(b, b.text) for b in answer.blocks if b.kind != "tool-input"]:
            message["content"] = content
        if calls := answer.of_kind("tool-input"):
            message["tool_calls"] = [function_call(c.id, c.name, c.text) for c in calls]
        return {"id": answer.id, "message": message, **self._ending(answer)}

    def _ending(self, answer: Answer) -> Json:
        usage = {"usage": _write_usage(answer.usage)} if answer.usage else {}
        return {"finish_reason": self.stop_reason(answer.finish), **usage}

    def error_frames(self, message: str, framing: Framing) -> dict[str, bytes]:
        def ending(reason: str) -> bytes:
            delta = {"finish_reason": reason, "usage": {}, "error": message}
            return framing.build(*typed_event({"type": "message-end", "delta": delta}))

        return {"error": ending("ERROR"), "timeout": ending("TIMEOUT")}

    def error_body(self, status: int, message: str) -> Json:
        return {"id": "synthetic", "message": message}


def _delta(**message: object) -> Json:
    return {"delta": {"message": message}}


def _content(block: Block, text: str) -> Json:
    kind = "text" if block.kind == "text" else "thinking"
    return {"type": kind, kind: text}


def _steps(block: Block) -> Iterator[tuple[str, Json]]:
    if block.kind == "tool-input":
        yield "start", _delta(tool_calls=function_call(block.id, block.name, ""))
        for text in block.deltas:
            yield "delta", _delta(tool_calls={"function": {"arguments": text}})
    else:
        start = _content(block, "")
        yield "start", _delta(content=start)
        yield from (("delta", _delta(content={start["type"]: text})) for text in block.deltas)
    if block.closed:
        yield "end", {}
