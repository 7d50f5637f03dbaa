"""OpenAI's Chat Completions."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from streamvcr import chunks, jsonio
from streamvcr import parts as parts
from streamvcr.dialects.base import (
    Answer,
    Dialect,
    input_total,
    token_total,
)
from streamvcr.dialects.base import Decoder as Decoder
from streamvcr.dialects.base import Plain as Plain
from streamvcr.dialects.base import inclusive_usage as inclusive_usage
from streamvcr.dialects.base import json_text as json_text
from streamvcr.dialects.base import read_error as read_error
from streamvcr.dialects.base import without as without
from streamvcr.dialects.openai_chat.decoder import ChatDecoder
from streamvcr.dialects.sink import Sink as Sink
from streamvcr.dialects.sink import expect as expect
from streamvcr.framing import Event, Framing
from streamvcr.jsonio import Json


def _write_usage(usage: chunks.Usage) -> Json:
    cache = {"cached_tokens": usage.cached_input_tokens or 0}
    if usage.cache_creation_input_tokens is not None:
        cache["cache_write_tokens"] = usage.cache_creation_input_tokens
    return {
        "prompt_tokens": input_total(usage) or 0,
        "completion_tokens": usage.output_tokens or 0,
        "total_tokens": token_total(usage),
        "prompt_tokens_details": cache,
        "completion_tokens_details": {"reasoning_tokens": usage.reasoning_tokens or 0},
    }


def openai_error(status: int, message: str) -> Json:
    kind, code = {
        401: ("invalid_request_error", "invalid_api_key"),
        429: ("rate_limit_error", "rate_limit_exceeded"),
    }.get(status, ("server_error" if status >= 500 else "invalid_request_error", None))
    return {"error": {"message": message, "type": kind, "param": None, "code": code}}


class OpenAiChat(Dialect):
    name = "openai-chat"
    decoder = ChatDecoder
    path = r"/completions/?$"
    finish_reasons = {
        "stop": "stop",
        "length": "length",
        "content_filter": "content-filter",
        "tool_calls": "tool-calls",
        "function_call": "tool-calls",
    }
    raw_separators = True
    keepalive = b": keep-alive\n\n"
    unknown_event = "", b'{"object":"chat.completion.notice"}'

    def recognizes(self, name: str, event: Json) -> bool:
        return isinstance(event.get("choices"), list)

    def adapt(self, answer: Answer, url: str, body: Json) -> Answer:
        asks = not body.get("stream") or (body.get("stream_options") or {}).get("include_usage")
        return answer if asks else replace(answer, usage=None)

    def encode(self, answer: Answer) -> Iterator[Event]:
        head = _head(answer, "chat.completion.chunk")

        def event(delta: Json, reason: str | None = None) -> Event:
            choice = {"index": 0, "delta": delta, "finish_reason": reason}
            return "", jsonio.dumps({**head, "choices": [choice]})

        yield event({"role": "assistant", "content": ""})
        calls = 0
        for block in answer.blocks:
            if block.kind == "tool-input":
                call = {"index": calls, **function_call(block.id, block.name, "")}
                yield event({"tool_calls": [call]})
                for text in block.deltas:
                    yield event({"tool_calls": [{"index": calls, "function": {"arguments": text}}]})
                calls += 1
                continue
            key = "content" if block.kind == "text" else "reasoning_content"
            yield from (event({key: text}) for text in block.deltas)
            if details := _without_text(block.details):
                yield event({"reasoning_details": details})
        if reason := self.stop_reason(answer.finish):
            yield event({}, reason)
        if answer.usage:
            yield "", jsonio.dumps({**head, "choices": [], "usage": _write_usage(answer.usage)})
        if answer.finish:
            yield "", b"[DONE]"

    def encode_whole(self, answer: Answer) -> Json:
        message: Json = {"role": "assistant", "content": answer.joined("text") or None}
        if reasoning := answer.joined("reasoning"):
            message["reasoning_content"] = reasoning
        if details := _without_text([d for block in answer.blocks for d in block.details]):
            message["reasoning_details"] = details
        if calls := answer.of_kind("tool-input"):
            message["tool_calls"] = [function_call(call.id, call.name, call.text) for call in calls]
        reason = self.stop_reason(answer.finish)
        return {
            **_head(answer, "chat.completion"),
            "choices": [{"index": 0, "message": message, "finish_reason": reason}],
            "usage": answer.usage and _write_usage(answer.usage),
        }

    def error_frames(self, message: str, framing: Framing) -> dict[str, bytes]:
        choice = {"index": 0, "delta": {"content": ""}, "finish_reason": "error"}
        routed = {
            **_head(Answer(), "chat.completion.chunk"),
            "choices": [choice],
            "error": {"code": 502, "message": message},
        }
        chunk = framing.build("", jsonio.dumps(routed)) + framing.build("", b"[DONE]")
        return {**super().error_frames(message, framing), "chunk": chunk}

    def error_body(self, status: int, message: str) -> Json:
        return openai_error(status, message)


def _head(answer: Answer, kind: str) -> Json:
    return {"id": answer.id, "object": kind, "created": 0, "model": answer.model}


def function_call(id: str, name: str, arguments: str) -> Json:
    return {"id": id, "type": "function", "function": {"name": name, "arguments": arguments}}


def _without_text(details: list[Any]) -> list[Json]:
    """The text has gone out as deltas already."""
    objects = (detail for detail in details if isinstance(detail, dict))
    return [{k: v for k, v in detail.items() if k not in ("text", "summary")} for detail in objects]
