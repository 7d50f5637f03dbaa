"""Reads a response's events. Items go by `output_index`, since some hosts change their ids."""

import re
from collections import defaultdict, deque
from dataclasses import dataclass, field
from itertools import groupby
from operator import attrgetter
from typing import Literal

from msgspec import Raw

from streamvcr import chunks
from streamvcr.dialects.base import Decoder, Index, Plain, inclusive_usage, read_error, without
from streamvcr.dialects.openai_responses.tools import INPUT_FIELDS, Tools
from streamvcr.dialects.sink import BlockKind, Sink, expect, join_surrogates
from streamvcr.jsonio import Json

ENCRYPTED = "reasoning.encrypted"

# For each kind of streamed text: the type of its item, and its field once it is done.
_TEXTS = {
    "output_text": ("message", "text"),
    "refusal": ("message", "refusal"),
    "reasoning_text": ("reasoning", "text"),
    "reasoning_summary_text": ("reasoning", "text"),
    "function_call_arguments": ("function_call", "arguments"),
}
_BLOCKS: dict[str, BlockKind] = {
    "message": "text",
    "reasoning": "reasoning",
    "function_call": "tool-input",
}
# What these events say comes again in `output_item.done`.
_PROGRESS = re.compile(
    r"keepalive|ping|response\.(content_part|reasoning_summary_part|compaction|custom_tool_call"
    r"|mcp_|shell_call|apply_patch_call|code_interpreter_call|(web|file)_search_call"
    r"|image_generation_call).*"
)
_EVENT_FIELDS = {"type", "sequence_number", "response", "item", "item_id", "output_index", "delta"}
_EVENT_FIELDS |= {"content_index", "summary_index", "annotation", "annotation_index", "logprobs"}
_EVENT_FIELDS |= {"text", "refusal", "name", "arguments", "obfuscation"}
# The other fields of a response repeat the request.
_ABOUT_THE_ANSWER = "service_tier", "moderation", "content_filters", "prompt_cache_diagnostics"


class _PlainEvent(Plain):
    type: Literal["response.output_text.delta"]
    output_index: Index
    delta: str
    content_index: int = 0
    sequence_number: Raw = Raw()
    item_id: Raw = Raw()
    logprobs: tuple[()] | None = None
    obfuscation: Raw = Raw()


@dataclass
class _Item:
    index: int
    fields: Json
    texts: dict[tuple[str, int], list[str]] = field(default_factory=dict)
    annotations: int = 0
    done: bool = False

    @property
    def kind(self) -> BlockKind:
        return _BLOCKS[self.fields["type"]]


class ResponsesDecoder(Decoder):
    provider = "openai"
    plain = "response.output_text.delta", _PlainEvent

    def __init__(self, out: Sink, choice: int) -> None:
        super().__init__(out, choice)
        self.items: dict[int, _Item] = {}
        self.tools = Tools(out)

    def event(self, name: str, event: Json) -> None:
        kind = event.get("type") or name
        subject, _, step = kind.removeprefix("response.").rpartition(".")
        match subject, step:
            case _, "delta" | "done" if subject in _TEXTS:
                self.text_event(subject, step, event)
            case "output_item", "added":
                if event["item"]:
                    self.item(event["output_index"], event["item"])
            case "output_item", "done":
                self.end_item(self.item(event["output_index"], event["item"]), event["item"])
            case "output_text.annotation", "added":
                self.item(event["output_index"], {"type": "message"}).annotations += 1
                self.annotation(event["annotation"])
            case "", "created" | "queued" | "in_progress":
                self.start(event["response"])
            case "", "completed" | "incomplete" | "failed":
                self.end(event["response"], step)
            case "image_generation_call", "partial_image":
                item = self.items[event["output_index"]]
                self.tools.preview(item.index, item.fields, event)
                return
            case "audio" | "audio.transcript", _:
                self.custom(f"{subject}.{step}", without(event, "type", "sequence_number"))
                return
            case _:
                if step == "error" or event.get("error"):
                    self.out.fail(read_error(event))
                elif not _PROGRESS.fullmatch(kind):
                    self.out.unknown(f"event {kind}")
                return
        self.other_fields(event, _EVENT_FIELDS)

    def plain_run(self, events: list[_PlainEvent]) -> None:
        for (index, position), run in groupby(events, attrgetter("output_index", "content_index")):
            item, key = self.item(index, {"type": "message"}), ("output_text", position)
            texts = [event.delta for event in run if event.delta]
            for text in texts[:1] if item.kind == "text" else texts:  # The first opens the block.
                self.write(item, key, text)
            if item.kind == "text" and texts:
                item.texts[key] += texts[1:]
                self.out.texts("text", index, texts[1:])

    def whole(self, body: Json) -> None:
        if "output" in body:
            self.end(body, body.get("status") or "completed")
        else:
            self.event("", body)

    def start(self, response: Json) -> None:
        self.out.start(response.get("id"), response.get("model"), response.get("created_at"))

    def end(self, response: Json, status: str) -> None:
        self.start(response)
        if status == "failed" or response.get("error"):
            if not self.out.failed:  # An `error` event may have said it already.
                self.out.fail(read_error({"error": response.get("error") or "the response failed"}))
            self.out.terminate()
            return
        self.catch_up_on_items(expect(response.get("output"), list) or [])
        if usage := response.get("usage"):
            self.out.usage(_read_usage(usage), usage)
        self.out.metadata(**without({k: response[k] for k in _ABOUT_THE_ANSWER if response.get(k)}))
        if status not in ("queued", "in_progress"):
            self.out.stop((response.get("incomplete_details") or {}).get("reason") or status)
            self.out.terminate()

    def catch_up_on_items(self, output: list[Json]) -> None:
        """The last event may leave items out, so they are paired in order within each type."""
        streamed: dict[str, deque[_Item]] = defaultdict(deque)
        for index in sorted(self.items):
            streamed[self.items[index].fields["type"]].append(self.items[index])
        for index, fields in enumerate(output, max(self.items, default=-1) + 1):
            known = streamed[fields["type"]]
            self.end_item(known.popleft() if known else self.item(index, fields), fields)

    def item(self, index: int, fields: Json) -> _Item:
        if index not in self.items:
            kind = fields["type"]
            self.items[index] = _Item(index, fields)
            if kind == "function_call":
                self.out.tool(index, fields.get("call_id"), fields.get("name"))
            elif kind == "reasoning":
                self.label(self.items[index])
            else:
                self.tools.begin(index, fields)
        return self.items[index]

    def end_item(self, item: _Item, fields: Json) -> None:
        if item.done:
            return
        item.done, kind = True, fields["type"]
        if kind == "function_call":
            self.end_function_call(item, fields)
        elif kind in _BLOCKS:
            self.end_content(item, fields)
        elif kind in INPUT_FIELDS:
            self.tools.end(item.index, fields)
        elif kind.endswith("_output"):
            self.tools.output(fields)
        else:
            self.custom(kind, without(fields, "type"))

    def end_function_call(self, item: _Item, fields: Json) -> None:
        if not (item.fields.get("call_id") and item.fields.get("name")):
            self.out.tool(item.index, fields.get("call_id"), fields.get("name"))
        self.catch_up(item, ("function_call_arguments", 0), fields.get("arguments"))
        rest = without(fields, "type", "id", "call_id", "name", "arguments", "status")
        self.out.annotate("tool-input", item.index, itemId=fields.get("id"), **rest)
        if fields.get("status") != "incomplete":  # The stop reason will tell why.
            self.out.close("tool-input", item.index)

    def end_content(self, item: _Item, fields: Json) -> None:
        for position, part in enumerate(fields.get("summary") or ()):
            self.catch_up(item, ("reasoning_summary_text", position), part["text"])
        annotations: list[Json] = []
        for position, part in enumerate(fields.get("content") or ()):
            if (kind := part["type"]) in _TEXTS:
                self.catch_up(item, (kind, position), part.get(_TEXTS[kind][1]))
                annotations += part.get("annotations") or ()
            else:
                self.custom(kind, without(part, "type"))
        for annotation in annotations[item.annotations :]:
            self.annotation(annotation)
        if data := fields.get("encrypted_content"):
            detail = {"type": ENCRYPTED, "id": fields.get("id"), "data": data}
            self.out.reasoning(item.index, "", [detail])
        self.out.close(item.kind, item.index)

    def text_event(self, subject: str, step: str, event: Json) -> None:
        item_type, whole_field = _TEXTS[subject]
        index = event["output_index"]
        item = self.items.get(index) or self.item(index, {"type": item_type})
        key = subject, event.get("content_index") or event.get("summary_index") or 0
        if step == "done":
            self.catch_up(item, key, event.get(whole_field))
            return
        self.write(item, key, event["delta"])
        if logprobs := event.get("logprobs"):
            self.out.annotate(item.kind, index, logprobs=logprobs)

    def write(self, item: _Item, key: tuple[str, int], text: str) -> None:
        if not expect(text, str):
            return
        if key not in item.texts and item.kind != "tool-input":
            if item.texts:
                self.out.close(item.kind, item.index)
            self.label(item, **({"refusal": True} if key[0] == "refusal" else {}))
        item.texts.setdefault(key, []).append(text)
        if item.kind == "tool-input":
            self.out.tool(item.index, arguments=text)
        else:
            (self.out.text if item.kind == "text" else self.out.reasoning)(item.index, text)

    def label(self, item: _Item, **metadata: object) -> None:
        known = {"itemId": item.fields.get("id"), "phase": item.fields.get("phase"), **metadata}
        self.out.annotate(item.kind, item.index, **{k: v for k, v in known.items() if v})

    def catch_up(self, item: _Item, key: tuple[str, int], whole: str | None) -> None:
        """Writes what the deltas left out. If they said something else, both are kept."""
        so_far = join_surrogates("".join(item.texts.get(key, ())))
        whole = join_surrogates(expect(whole, str) or "")
        if whole.startswith(so_far):
            self.write(item, key, whole[len(so_far) :])
        elif whole:
            self.out.annotate(item.kind, item.index, final=whole)

    def annotation(self, cited: Json) -> None:
        filename = expect(cited.get("filename"), str)
        title = cited.get("title") or filename or cited.get("file_id")
        media_type = "application/pdf" if str(filename).lower().endswith(".pdf") else "text/plain"
        rest = without(cited, "url", "title", "filename")
        self.cite(cited.get("url"), title, rest, media_type, filename)


def _read_usage(usage: Json) -> chunks.Usage:
    cache = usage.get("input_tokens_details") or {}
    return inclusive_usage(
        usage.get("input_tokens"),
        cache.get("cached_tokens"),
        cache.get("cache_write_tokens"),
        usage.get("output_tokens"),
        usage.get("total_tokens"),
        (usage.get("output_tokens_details") or {}).get("reasoning_tokens"),
    )
