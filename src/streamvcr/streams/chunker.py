"""The sink that makes `LlmResponseChunk`s."""

from collections.abc import Sequence
from datetime import datetime
from itertools import repeat
from typing import Any, Literal

from streamvcr import chunks, parts
from streamvcr.dialects.sink import BlockKind, Sink


class Chunker(Sink):
    def __init__(self) -> None:
        super().__init__()
        self.chunks: list[chunks.LlmResponseChunk] = []
        self._provider_tools: set[int] = set()
        self._open_calls: dict[int, bool] = {}
        """Whether each has had any arguments."""
        self._whole_calls: dict[int, None] = {}

    def _start(self, id: str | None, model: str | None, timestamp: datetime | None) -> None:
        self.chunks.append(chunks.MessageStart(id, model))

    def _deltas(self, kind: Literal["text", "reasoning"], index: int, texts: list[str]) -> None:
        variant = chunks.TextDelta if kind == "text" else chunks.ReasoningDelta
        self.chunks += map(variant, repeat(index), texts)

    def _details(self, index: int, details: Sequence[Any], text: str) -> None:
        self.chunks.append(chunks.ReasoningDetailsDelta(index, details, text))

    def _tool(self, delta: chunks.ToolCallDelta, provider_executed: bool, dynamic: bool) -> None:
        if provider_executed:  # As a chunk, it would pass for a call that the client must run.
            self._provider_tools.add(delta.index)
        if delta.index not in self._provider_tools and delta != chunks.ToolCallDelta(delta.index):
            if delta.index in self._whole_calls:  # Or two calls would merge.
                self._mark_whole_calls()
            has_arguments = self._open_calls.get(delta.index) or bool(delta.arguments_delta)
            self._open_calls[delta.index] = has_arguments
            self.chunks.append(delta)

    def _close(self, kind: BlockKind, index: int) -> None:
        if kind == "tool-input" and index in self._open_calls:
            overtakes = index != next(iter(self._open_calls))
            if not self._open_calls.pop(index):  # Or it would pass for a call that was cut off.
                self.chunks.append(chunks.ToolCallDelta(index, arguments_delta="{}"))
            self._whole_calls[index] = None
            if overtakes:  # The stop would end the calls in the order that they began.
                self._mark_whole_calls()

    def _mark_whole_calls(self) -> None:
        self.chunks += [chunks.ToolCallDelta(index) for index in self._whole_calls]
        self._whole_calls = {}

    def _usage(self, usage: chunks.Usage, raw: Any) -> None:
        self.chunks.append(usage)

    def _stop(self, reason: str | None) -> None:
        self._open_calls, self._whole_calls = {}, {}
        self.chunks.append(chunks.MessageStop(reason))

    def _fail(self, error: parts.StreamError, undecodable: bool) -> None:
        # With no stop to end them, these calls would look as unfinished as the open ones.
        self._mark_whole_calls()
        self.chunks.append(
            (chunks.DecodeError if undecodable else chunks.StreamError)(error.message)
        )
