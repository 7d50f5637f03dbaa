"""Ollama's own chat and generate endpoints."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby
from operator import attrgetter
from typing import Literal
from urllib.parse import urlsplit

from msgspec import Raw

from streamvcr import chunks, jsonio, parts
from streamvcr.dialects.base import (
    Answer,
    Block,
    Decoder,
    Dialect,
    Plain,
    input_total,
    json_text,
    read_error,
)
from streamvcr.dialects.sink import Sink, expect
from streamvcr.framing import NDJSON, WHOLE, Event, Framing
from streamvcr.jsonio import Json

_MESSAGE_FIELDS = {"role", "content", "thinking", "tool_calls", "images"}
_USAGE_FIELDS = {"prompt_eval_count", "eval_count"}
_USAGE_FIELDS |= {"total_duration", "load_duration", "prompt_eval_duration", "eval_duration"}
_EVENT_FIELDS = {"model", "created_at", "message", "done", "done_reason", "logprobs"}
_EVENT_FIELDS |= {"response", "thinking", "tool_calls", "image", *_USAGE_FIELDS}
_EXTRAS = {"context", "remote_model", "remote_host", "completed", "total"}


class _PlainMessage(Plain):
    role: Raw
    content: str
    thinking: str = ""


class _PlainEvent(Plain):
    model: str
    created_at: str
    message: _PlainMessage
    done: Literal[False]


class _Decoder(Decoder):
    plain = "", _PlainEvent

    def __init__(self, out: Sink, choice: int) -> None:
        super().__init__(out, choice)
        self.calls = 0
        self.logprobs: list[Json] = []

    def event(self, name: str, event: Json) -> None:
        if event.get("error"):
            self.out.fail(read_error(event))
            return
        self.out.start(None, event.get("model"), event.get("created_at"))
        self.other_fields(event, _EVENT_FIELDS, _EXTRAS)
        if message := expect(event.get("message"), dict):
            self.content(message, message.get("content"))
            self.out.metadata(**self.extras(message, _MESSAGE_FIELDS))
        else:
            self.content(event, event.get("response"))
        if logprobs := event.get("logprobs"):
            self.logprobs += logprobs
            self.out.metadata(logprobs=self.logprobs)
        if expect(event.get("done"), bool):
            if raw := {key: value for key, value in event.items() if key in _USAGE_FIELDS}:
                prompt, output = raw.get("prompt_eval_count"), raw.get("eval_count")
                self.out.usage(chunks.Usage(prompt, output_tokens=output), raw)
            self.out.stop(event.get("done_reason") or None)
            self.out.terminate()

    def plain_run(self, events: list[_PlainEvent]) -> None:
        for model, run in groupby(events, attrgetter("model")):
            first, *others = run
            self.out.start(None, model, first.created_at)
            said = [event.message for event in (first, *others)]
            self.out.interleaved(0, [m.thinking for m in said], [m.content for m in said])

    def content(self, fields: Json, text: str | None) -> None:
        self.out.reasoning(0, fields.get("thinking"))
        self.out.text(0, text)
        # Each call is whole, and its own index may start again on every line.
        for call in expect(fields.get("tool_calls"), list) or ():
            function = call["function"]
            arguments = function.get("arguments")
            as_text = arguments if isinstance(arguments, str) else json_text(arguments)
            self.out.tool(self.calls, call.get("id"), function["name"], as_text)
            self.out.close("tool-input", self.calls)
            self.calls += 1
        for image in fields.get("images") or filter(None, [fields.get("image")]):
            self.out.part(parts.File(parts.FileBytes.from_base64(image), "image/*"))


class Ollama(Dialect):
    name = "ollama"
    decoder = _Decoder
    framing = NDJSON
    path = r"/api/(chat|generate)/?$"
    # Calls end in "stop" too. It cannot imply them: in a chunk it is the same word as OpenAI's.
    finish_reasons = {"stop": "stop", "length": "length"}
    line_endings = False

    def recognizes(self, name: str, event: Json) -> bool:
        has_text = isinstance(event.get("message"), dict) or isinstance(event.get("response"), str)
        return has_text and isinstance(event.get("done"), bool)

    def requested_framing(self, url: str, body: Json) -> Framing:
        return WHOLE if body.get("stream") is False else NDJSON

    def adapt(self, answer: Answer, url: str, body: Json) -> Answer:
        return replace(answer, endpoint=urlsplit(url).path.rstrip("/").rpartition("/")[2])

    def encode(self, answer: Answer) -> Iterator[Event]:
        return (("", jsonio.dumps(line)) for line in self._lines(answer))

    def _lines(self, answer: Answer) -> Iterator[Json]:
        calls = 0
        for block in answer.without_cut_calls():
            if block.kind == "tool-input":
                yield _line(answer, tool_calls=[_call(calls, block)])
                calls += 1
            else:
                key = "content" if block.kind == "text" else "thinking"
                yield from (_line(answer, **{key: text}) for text in block.deltas)
        if answer.finish:
            yield _line(answer) | self._ending(answer)

    def encode_whole(self, answer: Answer) -> Json:
        fields: Json = {"content": answer.joined("text")}
        if thinking := answer.joined("reasoning"):
            fields["thinking"] = thinking
        if calls := [block for block in answer.without_cut_calls() if block.kind == "tool-input"]:
            fields["tool_calls"] = [_call(index, call) for index, call in enumerate(calls)]
        return _line(answer, **fields) | self._ending(answer)

    def _ending(self, answer: Answer) -> Json:
        usage = answer.usage or chunks.Usage()
        fields = {
            "done": True,
            "done_reason": self.stop_reason(answer.finish),
            "prompt_eval_count": input_total(usage),
            "eval_count": usage.output_tokens,
        }
        return {key: value for key, value in fields.items() if value is not None}

    def error_body(self, status: int, message: str) -> Json:
        return {"error": message}


def _line(answer: Answer, content: object = "", **fields: object) -> Json:
    head = {"model": answer.model, "created_at": "1970-01-01T00:00:00Z"}
    if answer.endpoint == "generate":
        return {**head, "response": content, **fields, "done": False}
    return {**head, "message": {"role": "assistant", "content": content, **fields}, "done": False}


def _call(index: int, call: Block) -> Json:
    function = {"index": index, "name": call.name, "arguments": call.arguments}
    return {"id": call.id, "function": function}
