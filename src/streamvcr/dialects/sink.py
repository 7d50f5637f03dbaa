"""What a decoder says about a response. One sink makes chunks of it, another parts."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any, Literal, TypeVar

from streamvcr import chunks, parts
from streamvcr.jsonio import Json

BlockKind = Literal["text", "reasoning", "tool-input"]
T = TypeVar("T")


def expect(value: Any, kind: type[T]) -> T | None:
    """`value`, if it is a `kind` or None. Anything else makes the event a `DecodeError`."""
    if value is None or type(value) is kind:
        return value
    raise TypeError(f"expected {kind.__name__}, got {type(value).__name__}")


def camel_case(fields: Json) -> Json:
    """Metadata keys are camelCase by convention."""
    return {
        "".join(w.capitalize() if n else w for n, w in enumerate(key.split("_"))): value
        for key, value in fields.items()
    }


def join_surrogates(text: str) -> str:
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


class Sink(ABC):
    """`index` tells blocks of one kind apart. Metadata is filed under the dialect's provider."""

    def __init__(self) -> None:
        self.stopped = False
        self.failed = False
        self.terminated = False
        self.choices = {0}
        self.unknowns: dict[str, None] = {}
        self._identity: tuple[str | None, str | None] | None = None
        self._high_surrogates: dict[tuple[BlockKind, int], str] = {}

    def start(
        self, id: str | None = None, model: str | None = None, created: float | str | None = None
    ) -> None:
        """May be repeated: only what is new is passed on. `created` is Unix time or ISO 8601."""
        known_id, known_model = self._identity or (None, None)
        identity = known_id or expect(id, str) or None, known_model or expect(model, str) or None
        if identity != self._identity:
            self._identity = identity
            self._start(*identity, _timestamp(created))

    def text(self, index: int, text: str | None) -> None:
        if text := self._whole_characters("text", index, text):
            self._deltas("text", index, [text])

    def texts(self, kind: Literal["text", "reasoning"], index: int, texts: list[str]) -> None:
        """Many deltas at once. They come from a `Plain` event, so their characters are whole."""
        if self._high_surrogates:
            for text in texts:
                (self.text if kind == "text" else self.reasoning)(index, text)
        elif texts := list(filter(None, texts)):
            self._deltas(kind, index, texts)

    def interleaved(self, index: int, thoughts: list[str], texts: list[str]) -> None:
        """The same for events that have a field for each. Reasoning comes first in each."""
        if any(thoughts) and any(texts):
            for thought, text in zip(thoughts, texts, strict=True):
                self.texts("reasoning", index, [thought])
                self.texts("text", index, [text])
        else:
            self.texts("reasoning", index, thoughts)
            self.texts("text", index, texts)

    def reasoning(self, index: int, text: str | None, details: Sequence[Any] = ()) -> None:
        """`details` are signatures, encrypted reasoning and the like."""
        text = self._whole_characters("reasoning", index, text)
        if details:
            self._details(index, details, text)
        elif text:
            self._deltas("reasoning", index, [text])

    def tool(
        self,
        index: int,
        id: str | None = None,
        name: str | None = None,
        arguments: str | None = None,
        *,
        provider_executed: bool = False,
        dynamic: bool = False,
    ) -> None:
        """Opens or continues a call. `id` and `name` replace; `arguments` is appended."""
        arguments = self._whole_characters("tool-input", index, arguments)
        delta = chunks.ToolCallDelta(
            index, expect(id, str) or None, expect(name, str) or None, arguments or None
        )
        self._tool(delta, provider_executed, dynamic)

    def close(self, kind: BlockKind, index: int) -> None:
        """The provider ended this block. Harmless if it is not open."""
        self._flush_surrogate(kind, index)
        self._close(kind, index)

    def stop(self, reason: str | None) -> None:
        """The provider's own stop reason. It ends every block."""
        expect(reason, str)
        for kind, index in list(self._high_surrogates):
            self._flush_surrogate(kind, index)
        self.stopped = True
        self._stop(reason)

    def terminate(self) -> None:
        """The dialect's last event has arrived."""
        self.terminated = True
        if not (self.stopped or self.failed):
            self.stop(None)

    def fail(self, error: parts.StreamError, *, undecodable: bool = False) -> None:
        self.failed |= not undecodable
        self._fail(error, undecodable)

    def unknown(self, what: str) -> None:
        """Notes an event or field that the dialect does not know. It is no error."""
        self.unknowns[what] = None

    def usage(self, usage: chunks.Usage, raw: Any = None) -> None:
        """The counts so far; the last report wins."""
        for name in usage.__struct_fields__:
            expect(getattr(usage, name), int)
        self._usage(usage, raw)

    def signature(self, detail: Json) -> None:
        """Reasoning that the next text or call carries. Parts get it from `annotate` instead."""
        self._details(0, [detail], "")

    # Chunks cannot say these, so only the sink that makes parts overrides them.

    def annotate(self, kind: BlockKind, index: int, /, **metadata: Any) -> None:  # noqa: B027
        """Metadata for the end of a block, which this opens if need be. Lists add up."""

    def metadata(self, /, **metadata: Any) -> None:  # noqa: B027
        """Metadata for the `Finish` part. The last value of a key wins."""

    def part(self, part: parts.StreamPart) -> None:  # noqa: B027
        """A source, file, tool result, approval request, custom content or raw event."""

    @abstractmethod
    def _start(self, id: str | None, model: str | None, timestamp: datetime | None) -> None: ...
    @abstractmethod
    def _deltas(self, kind: Literal["text", "reasoning"], index: int, texts: list[str]) -> None: ...
    @abstractmethod
    def _details(self, index: int, details: Sequence[Any], text: str) -> None: ...
    @abstractmethod
    def _tool(
        self, delta: chunks.ToolCallDelta, provider_executed: bool, dynamic: bool
    ) -> None: ...
    @abstractmethod
    def _close(self, kind: BlockKind, index: int) -> None: ...
    @abstractmethod
    def _usage(self, usage: chunks.Usage, raw: Any) -> None: ...
    @abstractmethod
    def _stop(self, reason: str | None) -> None: ...
    @abstractmethod
    def _fail(self, error: parts.StreamError, undecodable: bool) -> None: ...

    def _whole_characters(self, kind: BlockKind, index: int, text: str | None) -> str:
        """Holds back the first half of a surrogate pair until the next delta brings the second."""
        if type(index) is not int or index < 0:
            raise TypeError(f"expected an index, got {index!r}")
        text = expect(text, str) or ""
        if text.isascii() and not self._high_surrogates:
            return text
        text = self._high_surrogates.pop((kind, index), "") + text
        if "\ud800" <= text[-1:] <= "\udbff":
            text, self._high_surrogates[kind, index] = text[:-1], text[-1]
        return join_surrogates(text)

    def _flush_surrogate(self, kind: BlockKind, index: int) -> None:
        if not self._high_surrogates.pop((kind, index), None):
            return
        if kind == "tool-input":
            self.tool(index, arguments="\N{REPLACEMENT CHARACTER}")
        else:
            self._deltas(kind, index, ["\N{REPLACEMENT CHARACTER}"])


def _timestamp(created: float | str | None) -> datetime | None:
    """A strange time is no reason to lose an answer."""
    try:
        if isinstance(created, str):
            moment = datetime.fromisoformat(created)
            return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
        return datetime.fromtimestamp(created, UTC) if created else None
    except (ValueError, OverflowError, OSError, TypeError):
        return None
