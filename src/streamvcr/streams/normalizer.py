"""The sink that makes `StreamPart`s. Whatever it is told, they keep the ordering contract."""

from collections.abc import AsyncIterable, AsyncIterator, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from itertools import repeat
from typing import Any, Literal

from msgspec.structs import replace

from streamvcr import chunks, dialects, jsonio, parts
from streamvcr.dialects.base import Dialect, input_total
from streamvcr.dialects.sink import BlockKind, Sink
from streamvcr.errors import UsageError
from streamvcr.jsonio import Json

ENDED_EARLY = "the stream ended before its stop reason"


@dataclass
class _Block:
    id: str
    metadata: Json = field(default_factory=dict)


@dataclass
class _Call(_Block):
    name: str = ""
    provider_executed: bool = False
    dynamic: bool = False
    arguments: list[str] = field(default_factory=list)
    start: int | None = None
    """The position of its `ToolInputStart`, which waits for the name."""
    has_own_id: bool = False
    late_id: str | None = None


class Normalizer(Sink):
    def __init__(self, dialect: Dialect | None = None) -> None:
        super().__init__()
        self.parts: list[parts.StreamPart] = [parts.StreamStart()]
        self._dialect = dialect
        self._provider = dialect.provider if dialect else "streamvcr"
        self._blocks: dict[BlockKind, dict[int, _Block]] = {"text": {}, "reasoning": {}}
        self._calls: dict[int, _Call] = {}
        self._id_counts: dict[tuple[bool, str], int] = {}
        self._doubtful_calls: list[parts.ToolCall] = []
        self._has_client_calls = False
        self._reason: str | None = None
        self._tokens = parts.Usage()
        self._metadata: Json = {}
        self._length: int | None = None

    @property
    def ended(self) -> bool:
        return self._length is not None

    def finish(self) -> list[parts.StreamPart]:
        """All the parts, once the input is at its end."""
        if not self.stopped:
            self.fail(parts.StreamError(ENDED_EARLY))
        if not self.ended:
            self._stop(self._reason)
            reason = dialects.finish_reason(self._reason, self._has_client_calls, self._dialect)
            if reason.unified not in ("length", "content-filter", "error"):
                self.parts += self._doubtful_calls
            self.parts.append(parts.Finish(reason, self._tokens, self._filed(self._metadata)))
            self._length = len(self.parts)
        del self.parts[self._length :]
        return self.parts

    def annotate(self, kind: BlockKind, index: int, /, **metadata: Any) -> None:
        block = self._calls.get(index) if kind == "tool-input" else self._open(kind, index)
        if block is None:
            return
        for key, value in metadata.items():
            if isinstance(value, list) and isinstance(block.metadata.get(key), list):
                block.metadata[key] += value
            else:
                block.metadata[key] = value.copy() if isinstance(value, list) else value

    def signature(self, detail: Json) -> None:
        pass

    def metadata(self, /, **metadata: Any) -> None:
        self._metadata.update(metadata)

    def part(self, part: parts.StreamPart) -> None:
        self.parts.append(part)

    def _start(self, id: str | None, model: str | None, timestamp: datetime | None) -> None:
        if id or model or timestamp:
            self.parts.append(parts.ResponseMetadata(id, timestamp, model))

    def _deltas(self, kind: Literal["text", "reasoning"], index: int, texts: list[str]) -> None:
        id = (self._blocks[kind].get(index) or self._open(kind, index)).id
        variant = parts.TextDelta if kind == "text" else parts.ReasoningDelta
        self.parts += map(variant, repeat(id), texts)

    def _details(self, index: int, details: Sequence[Any], text: str) -> None:
        if text:
            self._deltas("reasoning", index, [text])
        if kept := [detail for detail in details if not _only_repeats_text(detail)]:
            self.annotate("reasoning", index, reasoningDetails=kept)

    def _tool(self, delta: chunks.ToolCallDelta, provider_executed: bool, dynamic: bool) -> None:
        call = self._calls.get(delta.index)
        if call is None:
            if delta == chunks.ToolCallDelta(delta.index):
                return
            call = _Call(f"call_{delta.index}", {}, "", provider_executed, dynamic)
            self._calls[delta.index] = call
        if delta.id and not call.has_own_id:
            call.has_own_id = True
            if call.start is None:
                call.id = delta.id
            else:
                call.late_id = delta.id
        if delta.name:
            call.name = delta.name
            if call.start == len(self.parts) - 1:  # The name came in pieces.
                self.parts[-1] = replace(self.parts[-1], tool_name=call.name)
            self._start_call(call)
        if delta.arguments_delta:
            call.arguments.append(delta.arguments_delta)
            if call.start is not None:
                self.parts.append(parts.ToolInputDelta(call.id, delta.arguments_delta))

    def _close(self, kind: BlockKind, index: int) -> None:
        if kind != "tool-input":
            if block := self._blocks[kind].pop(index, None):
                end = parts.TextEnd if kind == "text" else parts.ReasoningEnd
                self.parts.append(end(block.id, self._filed(block.metadata)))
        elif call := self._calls.pop(index, None):
            self._start_call(call)
            self.parts.append(parts.ToolInputEnd(call.id))
            arguments = "".join(call.arguments).strip() and "".join(call.arguments)
            whole = parts.ToolCall(
                call.late_id or call.id,
                call.name,
                arguments or "{}",
                call.provider_executed,
                call.dynamic,
                self._filed(call.metadata),
            )
            self._has_client_calls |= not call.provider_executed
            # Only the stop reason tells input that was cut off from input that the model botched.
            cut_off = self._cut_off() if not arguments else jsonio.loads_or_none(arguments) is None
            doubtful = cut_off and not call.provider_executed
            (self._doubtful_calls if doubtful else self.parts).append(whole)

    def _cut_off(self) -> bool:
        return dialects.finish_reason(self._reason, False, self._dialect).unified == "length"

    def _usage(self, usage: chunks.Usage, raw: Any) -> None:
        output, reasoning = usage.output_tokens, usage.reasoning_tokens
        text = None if output is None or reasoning is None else max(output - reasoning, 0)
        cache = usage.cached_input_tokens, usage.cache_creation_input_tokens
        self._tokens = parts.Usage(
            parts.InputTokens(input_total(usage), usage.input_tokens, *cache),
            parts.OutputTokens(output, text, reasoning),
            raw,
        )

    def _stop(self, reason: str | None) -> None:
        self._reason = reason or self._reason
        self._close_blocks("reasoning", "text")
        for index in list(self._calls):
            self._close("tool-input", index)

    def _fail(self, error: parts.StreamError, undecodable: bool) -> None:
        if self.ended:
            return
        started = (call for call in self._calls.values() if call.start is not None)
        self.parts += [parts.ToolInputEnd(call.id) for call in started]
        self._close_blocks("reasoning", "text")
        self.parts.append(parts.Error(error))
        self._length = len(self.parts)

    def _open(self, kind: BlockKind, index: int) -> _Block:
        if index not in self._blocks[kind]:
            self._close_blocks("reasoning" if kind == "text" else "text")
            block = self._blocks[kind][index] = _Block(self._unused_id(f"{kind}-{index}"))
            self.parts.append(
                (parts.TextStart if kind == "text" else parts.ReasoningStart)(block.id)
            )
        return self._blocks[kind][index]

    def _start_call(self, call: _Call) -> None:
        if call.start is None:
            self._close_blocks("reasoning", "text")
            call.id = self._unused_id(call.id, is_tool=True)
            call.start = len(self.parts)
            start = parts.ToolInputStart(call.id, call.name, call.provider_executed, call.dynamic)
            self.parts += [start, *(parts.ToolInputDelta(call.id, text) for text in call.arguments)]

    def _close_blocks(self, *kinds: BlockKind) -> None:
        for kind in kinds:
            for index in list(self._blocks[kind]):
                self._close(kind, index)

    def _unused_id(self, id: str, is_tool: bool = False) -> str:
        while count := self._id_counts.get((is_tool, id)):
            self._id_counts[is_tool, id] += 1
            id = f"{id}.{count}"
        self._id_counts[is_tool, id] = 1
        return id

    def _filed(self, metadata: Json) -> parts.ProviderMetadata | None:
        return {self._provider: dict(sorted(metadata.items()))} if metadata else None


def _only_repeats_text(detail: Any) -> bool:
    plain = {"type", "text", "summary", "format", "index"}
    return isinstance(detail, dict) and all(key in plain or not detail[key] for key in detail)


def tell(sink: Sink, chunk: chunks.LlmResponseChunk) -> None:
    match chunk:
        case chunks.TextDelta(index, text):
            sink.text(index, text)
        case chunks.ReasoningDelta(index, text):
            sink.reasoning(index, text)
        case chunks.ReasoningDetailsDelta(index, details, text):
            sink.reasoning(index, text, details)
        case chunks.ToolCallDelta(index, None, None, None):
            sink.close("tool-input", index)
        case chunks.ToolCallDelta(index, id, name, arguments):
            sink.tool(index, id, name, arguments)
        case chunks.MessageStart(id, model):
            sink.start(id, model)
        case chunks.Usage():
            sink.usage(chunk)
        case chunks.MessageStop(reason):
            sink.stop(reason)
        case chunks.StreamError(message):
            sink.fail(parts.StreamError(message))
        case chunks.DecodeError(message):
            sink.fail(parts.StreamError(message), undecodable=True)
        case _:
            raise UsageError(f"expected one of streamvcr.chunks, got {type(chunk)!r}")


class _Lazy(Normalizer):
    """Hands out parts once they can no longer change."""

    given = 0

    def take(self, chunk: chunks.LlmResponseChunk | None = None) -> list[parts.StreamPart]:
        if chunk is not None:
            tell(self, chunk)
        settled = len(self.parts) - isinstance(self.parts[-1], parts.ToolInputStart)
        fresh, self.given = self.parts[self.given : settled], settled
        return fresh

    def rest(self) -> list[parts.StreamPart]:
        return self.finish()[self.given :]


def normalize(source: Iterable[chunks.LlmResponseChunk]) -> Iterator[parts.StreamPart]:
    """Chunks to parts, lazily. Nothing is read after the first error."""
    normalizer = _Lazy()
    yield from normalizer.take()
    for chunk in source:
        yield from normalizer.take(chunk)
        if normalizer.ended:
            return
    yield from normalizer.rest()


async def anormalize(
    source: AsyncIterable[chunks.LlmResponseChunk],
) -> AsyncIterator[parts.StreamPart]:
    normalizer = _Lazy()
    for part in normalizer.take():
        yield part
    async for chunk in source:
        for part in normalizer.take(chunk):
            yield part
        if normalizer.ended:
            return
    for part in normalizer.rest():
        yield part
