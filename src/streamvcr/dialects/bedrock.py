"""Amazon Bedrock's Converse and ConverseStream."""

from collections.abc import Iterator
from itertools import groupby
from operator import attrgetter

from streamvcr import chunks, jsonio, parts
from streamvcr.dialects.base import (
    Answer,
    Block,
    Decoder,
    Dialect,
    Index,
    Plain,
    json_text,
    read_error,
    token_total,
    without,
)
from streamvcr.dialects.sink import Sink, expect
from streamvcr.framing import EVENTSTREAM, WHOLE, Event, Framing
from streamvcr.jsonio import Json

_SIGNATURE, _REDACTED = "bedrock.signature", "bedrock.redacted_content"
_EVENT_FIELDS = {
    "p",
    "role",
    "contentBlockIndex",
    "start",
    "delta",
    "stopReason",
    "usage",
    "output",
}
_EXTRAS = {"metrics", "trace", "performanceConfig", "serviceTier", "additionalModelResponseFields"}
_COUNTS = "inputTokens", "cacheReadInputTokens", "cacheWriteInputTokens", "outputTokens"
_STREAM_EXCEPTIONS = {
    "internalServerException": 500,
    "modelStreamErrorException": 424,
    "validationException": 400,
    "throttlingException": 429,
    "serviceUnavailableException": 503,
}
_HTTP_EXCEPTIONS = {
    401: "UnrecognizedClientException",
    403: "AccessDeniedException",
    404: "ResourceNotFoundException",
    408: "ModelTimeoutException",
    424: "ModelErrorException",
    429: "ThrottlingException",
    503: "ServiceUnavailableException",
}


class _PlainDelta(Plain):
    text: str


class _PlainEvent(Plain, rename={"index": "contentBlockIndex"}):
    index: Index
    delta: _PlainDelta
    p: str = ""


class _Decoder(Decoder):
    provider = "bedrock"
    plain = "contentBlockDelta", _PlainEvent

    def __init__(self, out: Sink, choice: int) -> None:
        super().__init__(out, choice)
        self.tool_names: dict[str, str] = {}
        self.results: dict[int, Json] = {}
        self.images: dict[int, tuple[str, list[bytes]]] = {}

    def event(self, name: str, event: Json) -> None:
        match name:
            case "contentBlockDelta":
                self.delta(event["contentBlockIndex"], event["delta"])
            case "contentBlockStart":
                self.start_block(event["contentBlockIndex"], event["start"])
            case "contentBlockStop":
                self.stop_block(event["contentBlockIndex"])
            case "messageStart":
                self.out.start()
            case "messageStop":
                self.stop(event["stopReason"])
            case "metadata":
                self.end(event)
            case _ if name.startswith(("exception:", "error:")):
                self.out.fail(_exception(name.partition(":")[2], event))
                return
            case _:
                self.out.unknown(f"event {name}")
                return
        self.other_fields(event, _EVENT_FIELDS, _EXTRAS)

    def plain_run(self, events: list[_PlainEvent]) -> None:
        for index, run in groupby(events, attrgetter("index")):
            self.out.texts("text", index, [event.delta.text for event in run])

    def whole(self, body: Json) -> None:
        if "output" not in body:
            self.out.fail(read_error(body))
            return
        self.out.start()
        for index, block in enumerate(body["output"]["message"]["content"]):
            self.whole_block(index, block)
            self.stop_block(index)
        self.stop(body["stopReason"])
        self.event("metadata", body)

    def whole_block(self, index: int, block: Json) -> None:
        match block:
            case {"toolUse": use}:
                self.start_block(index, block)
                self.out.tool(index, arguments=json_text(use.get("input")))
            case {"toolResult": _}:
                self.start_block(index, block)
            case {"image": _}:
                self.start_block(index, block)
                self.delta(index, block)
            case {"reasoningContent": {"reasoningText": reasoning}}:
                self.delta(index, {"reasoningContent": reasoning})
            case {"citationsContent": cited}:
                for piece in cited.get("content") or ():
                    self.delta(index, piece)
                for citation in cited.get("citations") or ():
                    self.delta(index, {"citation": citation})
            case _:
                self.delta(index, block)

    def start_block(self, index: int, start: Json) -> None:
        for kind, fields in start.items():
            match kind:
                case "toolUse":
                    id, name = fields["toolUseId"], fields["name"]
                    remote = fields.get("type") == "server_tool_use"
                    self.out.tool(index, id, name, provider_executed=remote)
                    self.tool_names[id] = name
                case "toolResult":
                    self.results[index] = {**fields, "content": list(fields.get("content", ()))}
                case "image":
                    self.images[index] = f"image/{fields['format']}", []
                case _:
                    self.other(kind, fields)

    def delta(self, index: int, delta: Json) -> None:
        for kind, value in delta.items():
            match kind:
                case "text":
                    self.out.text(index, value)
                case "toolUse":
                    self.out.tool(index, arguments=value["input"])
                case "reasoningContent":
                    self.out.reasoning(index, value.get("text"), _details(value))
                case "citation":
                    web = (value.get("location") or {}).get("web") or {}
                    self.cite(web.get("url"), value.get("title"), without(value, "title"))
                case "toolResult":
                    self.results[index]["content"] += value
                case "image" if "bytes" in value.get("source", ()):
                    piece = parts.FileBytes.from_base64(value["source"]["bytes"])
                    self.images[index][1].append(piece.data)
                case _:
                    self.other(kind, value)

    def other(self, kind: str, value: object) -> None:
        self.out.unknown(f"field {kind}")
        self.custom(kind, value if isinstance(value, dict) else {"value": value})

    def stop_block(self, index: int) -> None:
        self.out.close("reasoning", index)
        self.out.close("text", index)
        self.out.close("tool-input", index)
        if result := self.results.pop(index, None):
            id = expect(result["toolUseId"], str) or ""
            name = self.tool_names.get(id) or expect(result.get("type"), str) or ""
            failed = result.get("status") == "error"
            self.out.part(parts.ToolResult(id, name, result["content"], failed))
        media_type, pieces = self.images.pop(index, ("", []))
        if pieces:
            self.out.part(parts.File(parts.FileBytes(b"".join(pieces)), media_type))

    def stop(self, reason: str | None) -> None:
        for index in [*self.results, *self.images]:
            self.stop_block(index)
        self.out.stop(reason)

    def end(self, event: Json) -> None:
        if usage := event.get("usage"):
            uncached, read, written, output = (usage.get(key) for key in _COUNTS)
            total = usage.get("totalTokens")
            self.out.usage(chunks.Usage(uncached, read or 0, written or 0, output, total), usage)
        if self.out.stopped:  # Usage alone does not say that the answer is whole.
            self.out.terminate()


def _details(reasoning: Json) -> list[Json]:
    details = []
    if signature := reasoning.get("signature"):
        details.append({"type": _SIGNATURE, "signature": signature})
    if data := reasoning.get("redactedContent"):
        details.append({"type": _REDACTED, "data": data})
    return details


def _exception(kind: str, event: Json) -> parts.StreamError:
    status = _STREAM_EXCEPTIONS.get(kind)
    retryable = parts.is_retryable(status) if status else None
    return parts.StreamError(read_error(event).message, kind, is_retryable=retryable, data=event)


class BedrockConverse(Dialect):
    name = "bedrock-converse"
    decoder = _Decoder
    framing = EVENTSTREAM
    path = r"/model/.+/converse(-stream)?/?$"
    finish_reasons = {
        "end_turn": "stop",
        "stop_sequence": "stop",
        "max_tokens": "length",
        "content_filtered": "content-filter",
        "guardrail_intervened": "content-filter",
        "tool_use": "tool-calls",
    }
    unknown_event = "futureEvent", b"{}"
    line_endings = False

    def recognizes(self, name: str, event: Json) -> bool:
        streamed = name in ("messageStart", "messageStop") or name.startswith("contentBlock")
        failed = name.removeprefix("exception:") in _STREAM_EXCEPTIONS
        return streamed or failed or ("stopReason" in event and "output" in event)

    def requested_framing(self, url: str, body: Json) -> Framing:
        return EVENTSTREAM if "/converse-stream" in url else WHOLE

    def encode(self, answer: Answer) -> Iterator[Event]:
        return ((name, jsonio.dumps(event)) for name, event in self._events(answer))

    def _events(self, answer: Answer) -> Iterator[tuple[str, Json]]:
        yield "messageStart", {"role": "assistant"}
        for index, block in enumerate(answer.blocks):
            at = {"contentBlockIndex": index}
            if block.kind == "tool-input":
                yield "contentBlockStart", {**at, "start": {"toolUse": _tool_use(block)}}
            yield from (("contentBlockDelta", {**at, "delta": d}) for d in _deltas(block))
            if block.closed:
                yield "contentBlockStop", at
        if answer.finish:
            yield "messageStop", {"stopReason": self.stop_reason(answer.finish)}
            yield "metadata", _metadata(answer)

    def encode_whole(self, answer: Answer) -> Json:
        content = [_whole_block(block) for block in answer.without_cut_calls()]
        output = {"message": {"role": "assistant", "content": content}}
        return {
            "output": output,
            "stopReason": self.stop_reason(answer.finish),
            **_metadata(answer),
        }

    def error_frames(self, message: str, framing: Framing) -> dict[str, bytes]:
        payload = jsonio.dumps({"message": message})
        frames = {kind: framing.build(f"exception:{kind}", payload) for kind in _STREAM_EXCEPTIONS}
        return {**frames, "error": framing.build("error:InternalFailure", payload)}

    def error_body(self, status: int, message: str) -> Json:
        return {"message": message}

    def error_headers(self, status: int, retry_after: float | None) -> dict[str, str]:
        usual = "InternalServerException" if status >= 500 else "ValidationException"
        milliseconds = 1 if retry_after is None else round(retry_after * 1000)
        return {
            "x-amzn-errortype": _HTTP_EXCEPTIONS.get(status, usual),
            "x-amz-retry-after": str(milliseconds),
        }


def _metadata(answer: Answer) -> Json:
    usage = answer.usage or chunks.Usage()
    cache = usage.cached_input_tokens, usage.cache_creation_input_tokens
    counts = zip(_COUNTS, (usage.input_tokens, *cache, usage.output_tokens), strict=True)
    tokens = {key: count or 0 for key, count in counts} | {"totalTokens": token_total(usage)}
    return {"usage": tokens, "metrics": {"latencyMs": 0}}


def _tool_use(call: Block) -> Json:
    return {"toolUseId": call.id, "name": call.name}


def _deltas(block: Block) -> list[Json]:
    if block.kind == "text":
        return [{"text": text} for text in block.deltas]
    if block.kind == "tool-input":
        return [{"toolUse": {"input": text}} for text in block.deltas]
    pieces = [{"text": text} for text in block.deltas]
    if signature := block.detail(_SIGNATURE, "signature"):
        pieces.append({"signature": signature})
    if data := block.detail(_REDACTED, "data"):
        pieces.append({"redactedContent": data})
    return [{"reasoningContent": piece} for piece in pieces or [{"text": ""}]]


def _whole_block(block: Block) -> Json:
    if block.kind == "text":
        return {"text": block.text}
    if block.kind == "tool-input":
        return {"toolUse": {**_tool_use(block), "input": block.arguments}}
    if not block.deltas and (data := block.detail(_REDACTED, "data")):
        return {"reasoningContent": {"redactedContent": data}}
    reasoning = {"text": block.text}
    if signature := block.detail(_SIGNATURE, "signature"):
        reasoning["signature"] = signature
    return {"reasoningContent": {"reasoningText": reasoning}}
