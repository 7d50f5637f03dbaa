"""Google's generateContent, on the Gemini API and on Vertex AI."""

import json
from collections.abc import Iterator
from urllib.parse import parse_qs, urlsplit

from msgspec.structs import replace

from streamvcr import chunks, jsonio, parts
from streamvcr.dialects.base import (
    Answer,
    Decoder,
    Dialect,
    inclusive_usage,
    input_total,
    json_text,
    read_error,
    token_total,
    without,
)
from streamvcr.dialects.gemini_arguments import PartialArguments
from streamvcr.dialects.sink import BlockKind, Sink, expect
from streamvcr.framing import JSON_ARRAY, SSE, WHOLE, Event, Framing
from streamvcr.jsonio import Json

_SIGNATURE = "gemini.thought_signature"
_EVENT_FIELDS = {"candidates", "usageMetadata", "modelVersion", "responseId", "createTime"}
_EVENT_EXTRAS = {"promptFeedback", "modelStatus"}
_CANDIDATE_FIELDS = {"content", "index", "finishReason", "logprobsResult"}
_CANDIDATE_EXTRAS = {"groundingMetadata", "urlContextMetadata", "citationMetadata", "tokenCount"}
_CANDIDATE_EXTRAS |= {"safetyRatings", "finishMessage", "avgLogprobs"}
_CODE_TOOL = "code_execution"
_STATUSES = {
    401: "UNAUTHENTICATED",
    403: "PERMISSION_DENIED",
    404: "NOT_FOUND",
    409: "ABORTED",
    429: "RESOURCE_EXHAUSTED",
    503: "UNAVAILABLE",
    504: "DEADLINE_EXCEEDED",
}


class _Decoder(Decoder):
    provider = "gemini"

    def __init__(self, out: Sink, choice: int) -> None:
        super().__init__(out, choice)
        self.call = -1
        self.arguments: PartialArguments | None = None
        self.last_provider_call = ""
        self.cited: set[bytes] = set()
        self.finished: set[int] = set()
        self.logprobs: list[Json] = []

    def event(self, name: str, event: Json) -> None:
        if event.get("error"):
            self.out.fail(read_error(event))
            return
        self.out.start(event.get("responseId"), event.get("modelVersion"), event.get("createTime"))
        reason = (event.get("promptFeedback") or {}).get("blockReason")
        if reason:
            self.finished |= self.out.choices
        for candidate in expect(event.get("candidates"), list) or ():
            index = expect(candidate.get("index"), int) or 0
            self.out.choices.add(index)
            if candidate.get("finishReason"):
                self.finished.add(index)
            if index == self.choice:
                self.candidate(candidate)
                reason = candidate.get("finishReason") or reason
        usage = event.get("usageMetadata") or {}
        if "promptTokenCount" in usage or "candidatesTokenCount" in usage:
            self.out.usage(_read_usage(usage), usage)
        self.other_fields(event, _EVENT_FIELDS, _EVENT_EXTRAS)
        if reason:
            self.end_call(cut_off=reason != "STOP")
            self.out.stop(reason)
        if self.out.stopped and self.finished >= self.out.choices:
            self.out.terminate()

    def candidate(self, candidate: Json) -> None:
        for part in expect((candidate.get("content") or {}).get("parts"), list) or ():
            self.part(part)
        for chunk in (candidate.get("groundingMetadata") or {}).get("groundingChunks") or ():
            for source in chunk.values():
                self.source(source)
        cited = candidate.get("citationMetadata") or {}
        for source in cited.get("citationSources") or cited.get("citations") or ():
            self.source(source)
        if logprobs := candidate.get("logprobsResult"):
            self.logprobs.append(logprobs)
            self.out.metadata(logprobs=self.logprobs)
        if extras := self.extras(candidate, _CANDIDATE_FIELDS, _CANDIDATE_EXTRAS):
            self.out.metadata(**{key: value for key, value in extras.items() if value != {}})

    def part(self, part: Json) -> None:
        if signature := expect(part.get("thoughtSignature"), str):
            self.out.signature({"type": _SIGNATURE, "signature": signature})
        match part:
            case {"functionCall": call}:
                self.function_call(call, without(part, "functionCall"))
            case {"executableCode": code}:
                self.provider_call(code, _CODE_TOOL, code, without(part, "executableCode"))
            case {"codeExecutionResult": result}:
                failed = result.get("outcome", "OUTCOME_OK") != "OUTCOME_OK"
                rest = without(part, "codeExecutionResult")
                self.provider_result(result, _CODE_TOOL, result, rest, failed)
            case {"toolCall": call}:
                rest = without(part, "toolCall")
                self.provider_call(call, call["toolType"], call.get("args"), rest)
            case {"toolResponse": result}:
                rest = without(part, "toolResponse")
                self.provider_result(result, result["toolType"], result.get("response"), rest)
            case {"inlineData": {"data": data} as file}:
                standard = data.replace("-", "+").replace("_", "/")
                self.file(parts.FileBytes.from_base64(standard), file, part)
            case {"fileData": {"fileUri": str(uri)} as file}:
                self.file(parts.FileUrl(uri), file, part)
            case _ if "text" in part or part.keys() <= {"thought", "thoughtSignature"}:
                self.text(part)
            case _:
                self.out.unknown(f"field {min(part.keys() - {'thought', 'thoughtSignature'})}")
                self.custom("part", part)

    def text(self, part: Json) -> None:
        kind: BlockKind = "reasoning" if part.get("thought") else "text"
        (self.out.text if kind == "text" else self.out.reasoning)(self.choice, part.get("text"))
        if extras := self.extras(part, {"text", "thought"}, {"thoughtSignature", "partMetadata"}):
            self.out.annotate(kind, self.choice, **extras)

    def file(self, data: parts.FileData, file: Json, part: Json) -> None:
        media_type = expect(file.get("mimeType"), str) or "application/octet-stream"
        rest = without(part, "inlineData", "fileData", "thought")
        variant = parts.ReasoningFile if part.get("thought") else parts.File
        self.out.part(variant(data, media_type, provider_metadata=_filed(rest)))

    def function_call(self, call: Json, metadata: Json) -> None:
        if call.get("name"):
            self.end_call()
            self.call += 1
            self.out.tool(self.call, call.get("id"), call["name"])
            self.arguments = PartialArguments(expect(call.get("args"), dict) or {})
        if self.arguments is None:
            if call.keys() - {"willContinue"}:
                raise ValueError("a function call has no name")
            return
        self.out.annotate("tool-input", self.call, **metadata)
        for piece in call.get("partialArgs") or ():
            self.arguments.add(piece)
        if not call.get("willContinue"):
            self.end_call()

    def end_call(self, cut_off: bool = False) -> None:
        arguments, self.arguments = self.arguments, None
        if arguments:
            text = json_text(arguments.whole())
            # With its last brace, input that was cut off would look whole.
            self.out.tool(self.call, arguments=text[:-1] if cut_off else text)
            self.out.close("tool-input", self.call)

    def provider_call(self, call: Json, name: str, input: object, metadata: Json) -> None:
        self.end_call()
        self.call += 1
        id = self.last_provider_call = call.get("id") or f"{name}_{self.call}"
        self.out.tool(self.call, id, name, json_text(input), provider_executed=True)
        self.out.annotate("tool-input", self.call, **metadata)
        self.out.close("tool-input", self.call)

    def provider_result(
        self, result: Json, name: str, value: object, metadata: Json, failed: bool = False
    ) -> None:
        id = str(result.get("id") or self.last_provider_call)
        filed = _filed(metadata)
        self.out.part(parts.ToolResult(id, str(name), value, failed, provider_metadata=filed))

    def source(self, source: Json) -> None:
        """Later events repeat the sources of earlier ones."""
        if (key := jsonio.dumps(source)) not in self.cited:
            self.cited.add(key)
            self.cite(source.get("uri"), source.get("title"), without(source, "uri", "title"))


def _filed(metadata: Json) -> parts.ProviderMetadata | None:
    return {_Decoder.provider: metadata} if metadata else None


def _read_usage(usage: Json) -> chunks.Usage:
    thoughts = usage.get("thoughtsTokenCount") or 0
    output = (usage.get("candidatesTokenCount") or 0) + thoughts
    prompt, cached = usage.get("promptTokenCount"), usage.get("cachedContentTokenCount")
    counts = inclusive_usage(prompt, cached, None, output, None, thoughts)
    return replace(counts, total_tokens=usage.get("totalTokenCount"))


def _write_usage(usage: chunks.Usage) -> Json:
    output = usage.output_tokens or 0
    thoughts = min(usage.reasoning_tokens or 0, output)
    optional = {
        "cachedContentTokenCount": usage.cached_input_tokens,
        "thoughtsTokenCount": thoughts,
    }
    return {
        "promptTokenCount": input_total(usage) or 0,
        "candidatesTokenCount": output - thoughts,
        "totalTokenCount": token_total(usage),
        **{key: count for key, count in optional.items() if count},
    }


class Gemini(Dialect):
    name = "gemini"
    decoder = _Decoder
    path = r"(:|%3A)(streamG|g)enerateContent$"
    finish_reasons = {
        "STOP": "stop",
        "MAX_TOKENS": "length",
        "SAFETY": "content-filter",
        "IMAGE_SAFETY": "content-filter",
        "RECITATION": "content-filter",
        "BLOCKLIST": "content-filter",
        "PROHIBITED_CONTENT": "content-filter",
        "SPII": "content-filter",
        "MALFORMED_FUNCTION_CALL": "error",
        "OTHER": "other",
    }
    implied_tool_calls = frozenset({"STOP"})

    def recognizes(self, name: str, event: Json) -> bool:
        match event:
            case {"candidates": [{"content": {}} | {"finishReason": _}, *_]}:
                return True
        return "promptFeedback" in event or ("usageMetadata" in event and "modelVersion" in event)

    def requested_framing(self, url: str, body: Json) -> Framing:
        address = urlsplit(url)
        if not address.path.endswith("streamGenerateContent"):
            return WHOLE
        return SSE if parse_qs(address.query).get("alt") == ["sse"] else JSON_ARRAY

    def encode(self, answer: Answer) -> Iterator[Event]:
        for part in _parts(answer, joined=False):
            yield "", jsonio.dumps(_response(answer, [part]))
        if answer.finish:
            yield "", jsonio.dumps(self._last(answer, [{"text": ""}]))

    def encode_whole(self, answer: Answer) -> Json:
        return self._last(answer, list(_parts(answer, joined=True)))

    def _last(self, answer: Answer, content: list[Json]) -> Json:
        response = _response(answer, content, finishReason=self.stop_reason(answer.finish))
        return response | ({"usageMetadata": _write_usage(answer.usage)} if answer.usage else {})

    def error_frames(self, message: str, framing: Framing) -> dict[str, bytes]:
        error = self.error_body(503, message)
        framed = framing.build("", jsonio.dumps(error))
        bare = json.dumps(error, indent=2).encode() + b"\n"
        return {"data": framed, "bare": bare if framing is SSE else framed}

    def error_body(self, status: int, message: str) -> Json:
        name = _STATUSES.get(status, "INTERNAL" if status >= 500 else "INVALID_ARGUMENT")
        return {"error": {"code": status, "message": message, "status": name}}


def _response(answer: Answer, content: list[Json], **ending: str | None) -> Json:
    candidate = {"content": {"parts": content, "role": "model"}, **ending, "index": 0}
    return {"candidates": [candidate], "modelVersion": answer.model, "responseId": answer.id}


def _parts(answer: Answer, *, joined: bool) -> Iterator[Json]:
    """A signature rides on the first part after the reasoning that it signs."""
    signed: Json = {}
    for block in answer.without_cut_calls():
        texts = [block.text] if joined and block.deltas else block.deltas
        if block.kind == "tool-input":
            call = {"id": block.id, "name": block.name, "args": block.arguments}
            content: list[Json] = [{"functionCall": call}]
        else:
            thought = {"thought": True} if block.kind == "reasoning" else {}
            content = [{"text": text, **thought} for text in texts]
        for part in content:
            yield part | signed
            signed = {}
        if signature := block.detail(_SIGNATURE, "signature"):
            signed = {"thoughtSignature": signature}
    if signed and answer.finish:
        yield {"text": "", **signed}
