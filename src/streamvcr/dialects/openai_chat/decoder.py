"""Reads chat chunks, as the many compatible hosts really send them."""

from dataclasses import dataclass
from itertools import groupby
from operator import attrgetter
from typing import Any, Literal

from msgspec import Raw

from streamvcr import chunks, parts
from streamvcr.dialects.base import (
    Decoder,
    Plain,
    inclusive_usage,
    json_text,
    read_error,
    without,
)
from streamvcr.dialects.sink import Sink, expect
from streamvcr.jsonio import Json

_EVENT_FIELDS = {"id", "object", "created", "model", "choices", "usage", "error", "obfuscation"}
_EVENT_FIELDS |= {"citations", "search_results", "p"}
_CHOICE_FIELDS = {"index", "delta", "message", "text", "finish_reason", "logprobs"}
_DELTA_FIELDS = {"role", "content", "refusal", "tool_calls", "function_call", "annotations"}
_DELTA_FIELDS |= {"reasoning", "reasoning_content", "reasoning_details", "reasoning_encrypted"}
_DELTA_FIELDS |= {"executed_tools", "images"}
_EVENT_EXTRAS = {"system_fingerprint", "service_tier", "moderation", "prompt_filter_results"}
_EVENT_EXTRAS |= {"provider", "x_groq", "timings", "time_info", "cost", "copilot_usage"}
_PROVIDER_TOOLS = 1000  # Their indexes start here, clear of the client's calls.


class _PlainDelta(Plain):
    role: str | None = None
    content: str | None = None
    reasoning_content: str | None = None
    reasoning: str | None = None
    refusal: None = None
    tool_calls: None = None


class _PlainChoice(Plain):
    delta: _PlainDelta
    index: Literal[0] = 0
    logprobs: None = None
    finish_reason: None = None
    native_finish_reason: None = None


class _PlainEvent(Plain):
    choices: tuple[_PlainChoice]
    object: Literal["chat.completion.chunk"] | None = None
    id: str | None = None
    created: float | None = None
    model: str | None = None
    system_fingerprint: str | None = None
    service_tier: str | None = None
    provider: str | None = None
    usage: None = None
    obfuscation: Raw = Raw()


_HEAD = "id", "created", "model", "system_fingerprint", "service_tier", "provider"


@dataclass
class _Call:
    number: int
    id: str | None
    name: str = ""


class ChatDecoder(Decoder):
    provider = "openai"
    plain = "", _PlainEvent

    def __init__(self, out: Sink, choice: int) -> None:
        super().__init__(out, choice)
        self.calls: list[_Call] = []
        self.call_named: dict[str, _Call] = {}
        self.call_at: dict[int | None, _Call] = {}
        self.sources: set[str] = set()
        self.provider_tools: set[int] = set()
        self.delta_extras: dict[str, list[Any]] = {}
        self.reason: str | None = None

    def event(self, name: str, event: Json) -> None:
        if event.get("error") or name == "error" or event.get("object") == "error":
            self.out.fail(read_error(event))
            return
        if event.get("id") or event.get("model") or event.get("choices"):
            self.out.start(event.get("id"), event.get("model"), event.get("created"))
        for result in event.get("search_results") or ():
            self.source(result)
        for url in event.get("citations") or ():
            self.source(url if isinstance(url, dict) else {"url": url})
        for choice in expect(event.get("choices"), list) or ():
            index = expect(choice.get("index"), int) or 0
            self.out.choices.add(index)
            if index == self.choice:
                self.read_choice(choice)
        if usage := event.get("usage") or (event.get("x_groq") or {}).get("usage"):
            self.out.usage(_read_usage(usage), usage)
        self.other_fields(event, _EVENT_FIELDS, _EVENT_EXTRAS)

    def plain_run(self, events: list[_PlainEvent]) -> None:
        for head, run in groupby(events, attrgetter(*_HEAD)):
            self.event("", {**dict(zip(_HEAD, head, strict=True)), "choices": [{}]})
            deltas = [event.choices[0].delta for event in run] if self.choice == 0 else []
            thoughts = [delta.reasoning_content or delta.reasoning or "" for delta in deltas]
            texts = [delta.content or "" for delta in deltas]
            self.out.interleaved(0, thoughts, texts)

    def whole(self, body: Json) -> None:
        choices = [{**choice, "delta": choice.get("message")} for choice in body.get("choices", ())]
        self.event("", {**body, "choices": choices})
        if choices:
            self.out.terminate()

    def done(self) -> None:
        self.out.terminate()

    def read_choice(self, choice: Json) -> None:
        # Legacy completions have text in place of a delta.
        delta = expect(choice.get("delta"), dict) or {"content": choice.get("text")}
        self.read_reasoning(delta)
        self.read_content(delta.get("content"))
        if refusal := delta.get("refusal"):
            self.out.text(self.choice, refusal)
            self.out.annotate("text", self.choice, refusal=True)
        for call in expect(delta.get("tool_calls"), list) or ():
            self.read_call(call)
        if function := delta.get("function_call"):
            self.read_call({"function": function})
        for tool in delta.get("executed_tools") or ():
            self.read_provider_tool(tool)
        for annotation in delta.get("annotations") or ():
            self.source(annotation.get("url_citation") or annotation)
        for image in delta.get("images") or ():
            self.out.part(_file(image["image_url"]["url"]))
        # These come in pieces, so every piece is kept.
        pieces = self.extras(delta, _DELTA_FIELDS, {"audio"})
        if logprobs := choice.get("logprobs"):
            pieces["logprobs"] = logprobs
        for key, piece in pieces.items():
            kept = self.delta_extras.setdefault(key, [])
            if kept[-1:] != [piece] or isinstance(piece, dict):
                kept.append(piece)
            self.out.metadata(**{key: kept})
        if extras := self.extras(choice, _CHOICE_FIELDS):
            self.out.metadata(**extras)
        reason = choice.get("finish_reason")
        if reason == "error" or choice.get("error"):
            self.out.fail(read_error(choice))
        elif reason and reason != self.reason:
            self.reason = reason
            self.out.stop(reason)

    def read_reasoning(self, delta: Json) -> None:
        details = expect(delta.get("reasoning_details"), list) or []
        if encrypted := delta.get("reasoning_encrypted"):
            details = [*details, {"type": "reasoning.encrypted", "data": encrypted}]
        # Hosts send the same text in two of these fields.
        text = delta.get("reasoning_content") or delta.get("reasoning")
        if details and not text:
            text = "".join(detail.get("text") or detail.get("summary") or "" for detail in details)
        if text or details:
            self.out.reasoning(self.choice, text, details)

    def read_content(self, content: Any) -> None:
        if not isinstance(content, list):
            self.out.text(self.choice, content)
            return
        for piece in content:
            match piece:
                case {"type": "text", "text": text}:
                    self.out.text(self.choice, text)
                case {"type": "thinking", "thinking": list(thoughts)}:
                    self.out.reasoning(self.choice, "".join(t.get("text", "") for t in thoughts))
                case {"type": "thinking", "thinking": thought}:
                    self.out.reasoning(self.choice, thought)
                case _:
                    self.custom(piece["type"], piece)

    def read_call(self, delta: Json) -> None:
        function = delta.get("function") or delta.get("custom") or {}
        name = expect(function.get("name"), str) or ""
        call = self.call_for(expect(delta.get("index"), int), delta.get("id") or None)
        # Some hosts repeat the name in each delta, and some split it.
        renamed = bool(name) and name != call.name
        if renamed:
            call.name += name
        arguments = function.get("arguments", function.get("input"))
        if isinstance(arguments, dict):
            arguments = json_text(arguments)
        self.out.tool(call.number, delta.get("id"), call.name if renamed else None, arguments)
        if extra := delta.get("extra_content"):
            self.out.annotate("tool-input", call.number, extraContent=extra)

    def call_for(self, index: int | None, id: str | None) -> _Call:
        """A new id starts a new call, since hosts omit or reuse the index."""
        call = self.call_at.get(index)
        if id and call and call.id not in (None, id):
            call = self.call_named.get(id)
        if call is None:
            call = _Call(len(self.calls), id)
            self.calls.append(call)
        if id:
            call.id, self.call_named[id] = id, call
        self.call_at[index] = self.call_at[None] = call
        return call

    def read_provider_tool(self, tool: Json) -> None:
        index, name = _PROVIDER_TOOLS + tool.get("index", 0), tool["type"]
        id = f"{name}_{index - _PROVIDER_TOOLS}"
        if index not in self.provider_tools:
            self.provider_tools.add(index)
            self.out.tool(index, id, name, tool.get("arguments"), provider_executed=True)
            self.out.close("tool-input", index)
        if "output" in tool:
            result = {key: tool[key] for key in tool if key not in ("index", "type", "arguments")}
            self.out.part(parts.ToolResult(id, name, result))

    def source(self, cited: Json) -> None:
        url = expect(cited.get("url"), str)
        if not url:
            self.custom("annotation", cited)
        elif url not in self.sources:
            self.sources.add(url)
            self.cite(url, cited.get("title"), without(cited, "url", "title"))


def _file(url: str) -> parts.File:
    if not url.startswith("data:"):
        return parts.File(parts.FileUrl(url), "image/*")
    media_type, _, data = url.partition(";base64,")
    return parts.File(parts.FileBytes.from_base64(data), media_type.removeprefix("data:"))


def _read_usage(usage: Json) -> chunks.Usage:
    details = usage.get("prompt_tokens_details") or {}
    return inclusive_usage(
        usage.get("prompt_tokens"),
        details.get("cached_tokens") or usage.get("prompt_cache_hit_tokens"),
        details.get("cache_write_tokens"),
        usage.get("completion_tokens"),
        usage.get("total_tokens"),
        (usage.get("completion_tokens_details") or {}).get("reasoning_tokens"),
    )
