"""What a dialect provides: a decoder, an encoder, its error shapes and its URLs."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Set
from dataclasses import dataclass, field
from typing import Annotated, Any, ClassVar

import msgspec

from streamvcr import chunks, jsonio, parts
from streamvcr.dialects.sink import BlockKind, Sink, camel_case, expect
from streamvcr.errors import UsageError
from streamvcr.framing import SSE, WHOLE, Event, Framing
from streamvcr.jsonio import Json


@dataclass
class Block:
    """A run of text, a run of reasoning, or one tool call."""

    kind: BlockKind
    deltas: list[str] = field(default_factory=list)
    id: str = ""
    name: str = ""
    details: list[Any] = field(default_factory=list)
    closed: bool = False

    @property
    def text(self) -> str:
        return "".join(self.deltas)

    @property
    def arguments(self) -> Json:
        """For dialects that send a tool's input as an object."""
        value = {} if self.text.strip() in ("", "null") else jsonio.loads_or_none(self.text)
        if not isinstance(value, dict):
            raise UsageError(
                f"this dialect needs the input of {self.name!r} to be a JSON object, "
                f"not {jsonio.excerpt(self.text)}"
            )
        return value

    def detail(self, kind: str, key: str) -> str:
        """One field of the reasoning details of this `type`, such as a signature."""
        ours = (d for d in self.details if isinstance(d, dict) and d.get("type") == kind)
        return "".join(detail.get(key) or "" for detail in ours)


@dataclass
class Answer:
    """What an encoder writes. Without `finish`, it writes no stop reason and no ending."""

    id: str = "synthetic"
    model: str = "synthetic"
    blocks: list[Block] = field(default_factory=list)
    finish: parts.FinishReason | None = None
    usage: chunks.Usage | None = None
    endpoint: str = ""
    """Set by `adapt`, where one dialect has several forms."""

    def without_cut_calls(self) -> list[Block]:
        """The blocks, for dialects that send a call whole or not at all."""
        at_limit = self.finish is not None and self.finish.unified == "length"
        return [
            block
            for block in self.blocks
            if block.kind != "tool-input"
            or (block.closed and not (at_limit and jsonio.loads_or_none(block.text) is None))
        ]

    def of_kind(self, kind: BlockKind) -> list[Block]:
        return [block for block in self.blocks if block.kind == kind]

    def joined(self, kind: BlockKind) -> str:
        return "".join(block.text for block in self.of_kind(kind))


Index = Annotated[int, msgspec.Meta(ge=0)]


class Plain(msgspec.Struct, forbid_unknown_fields=True, kw_only=True, gc=False):
    """The exact shape of an event that adds some text and says nothing else.

    Nearly all events are such, and msgspec can tell them far sooner than a walk of a dict can.
    """


class Decoder(ABC):
    """Reads one response. If it trips over an event of the wrong shape, that is a `DecodeError`."""

    provider: ClassVar[str] = "streamvcr"
    """The key under which `cite` and `custom` file their metadata."""
    plain: ClassVar[tuple[str, type[Plain]] | None] = None
    """The name and shape of the events that `plain_run` takes. It is only a shortcut."""

    def __init__(self, out: Sink, choice: int) -> None:
        self.out = out
        self.choice = choice
        self._sources = 0

    @abstractmethod
    def event(self, name: str, event: Json) -> None:
        """Tells `self.out` what one event says. `name` comes from the frame, and may be ""."""

    def plain_run(self, events: list[Any]) -> None:
        """Says just what `event` would say of each of these."""
        raise NotImplementedError

    def whole(self, body: Json) -> None:
        """The same for a response that is not a stream."""
        self.event("", body)

    def done(self) -> None:  # noqa: B027
        """`[DONE]` arrived. Gateways add it to broken streams too, so here it is no ending."""

    def extras(self, fields: Json, read: Set[str], expected: Set[str] = frozenset()) -> Json:
        """The fields that were not `read`, as metadata. Unless `expected`, they are noted."""
        if fields.keys() <= read:
            return {}
        extras = {key: value for key, value in fields.items() if key not in read}
        for key in extras:
            if key not in expected:
                self.out.unknown(f"field {key}")
        return camel_case({key: value for key, value in extras.items() if value is not None})

    def other_fields(self, event: Json, read: Set[str], kept: Set[str] = frozenset()) -> None:
        """Those in `kept` go to the `Finish` part. One that is new to us changes no part."""
        for key in () if event.keys() <= read else [key for key in event if key not in read]:
            if key not in kept:
                self.out.unknown(f"field {key}")
            elif event[key] is not None:
                self.out.metadata(**camel_case({key: event[key]}))

    def cite(
        self,
        url: str | None,
        title: str | None,
        details: Json,
        media_type: str = "text/plain",
        filename: str | None = None,
    ) -> None:
        """A source: a page if it has a `url`, or else a document."""
        id, title = f"source-{self._sources}", expect(title, str)
        self._sources += 1
        metadata = {self.provider: details} if details else None
        if expect(url, str):
            self.out.part(parts.Source("url", id, url, title=title, provider_metadata=metadata))
        else:
            name = expect(filename, str)
            self.out.part(
                parts.Source("document", id, None, media_type, title or "", name, metadata)
            )

    def custom(self, kind: str, fields: Json) -> None:
        """Content that no other part can hold."""
        self.out.part(parts.Custom(f"{self.provider}.{kind}", {self.provider: fields}))


class Dialect(ABC):
    name: ClassVar[str]
    decoder: ClassVar[type[Decoder]]
    framing: ClassVar[Framing] = SSE
    path: ClassVar[str] = "(?!)"
    """A pattern that is found in the URL paths of this API."""
    finish_reasons: ClassVar[Mapping[str, parts.UnifiedReason]] = {}
    """The provider's stop reasons. The first for each meaning is the one that is encoded."""
    implied_tool_calls: ClassVar[frozenset[str]] = frozenset()
    """The stop reasons that mean `tool-calls` when there is a call."""
    keepalive: ClassVar[bytes | None] = None
    """A frame that the provider may send at any time, and that means nothing."""
    unknown_event: ClassVar[Event | None] = None
    """An event of a kind that the provider might add one day."""
    line_endings: ClassVar[bool] = True
    """Whether hosts of this dialect may end their lines with either CRLF or LF."""
    raw_separators: ClassVar[bool] = False
    """Whether they leave U+2028 unescaped, which `str.splitlines` takes for a line end."""

    @property
    def provider(self) -> str:
        """The key under which metadata is filed."""
        return self.name.partition("-")[0]

    def recognizes(self, name: str, event: Json) -> bool:
        """Whether this event, or this whole body, can only be of this dialect."""
        return False

    def requested_framing(self, url: str, body: Json) -> Framing:
        """How the provider would answer this request; `WHOLE` if it would not stream."""
        return self.framing if body.get("stream") else WHOLE

    def adapt(self, answer: Answer, url: str, body: Json) -> Answer:
        """`answer` as the provider would give it to this request."""
        return answer

    def encode(self, answer: Answer) -> Iterable[Event]:
        raise UsageError(f"the {self.name} dialect has no encoder")

    def encode_whole(self, answer: Answer) -> Json:
        raise UsageError(f"the {self.name} dialect cannot encode a response that is not a stream")

    def error_frames(self, message: str, framing: Framing) -> dict[str, bytes]:
        """Each shape of in-band error, by name. The first is the default."""
        return {"error": framing.build("", jsonio.dumps(self.error_body(500, message)))}

    def error_body(self, status: int, message: str) -> Json:
        return {"error": {"message": message}}

    def error_headers(self, status: int, retry_after: float | None) -> dict[str, str]:
        if retry_after is None:
            return {"retry-after-ms": "1"}
        return {"retry-after": f"{retry_after:g}", "retry-after-ms": f"{retry_after * 1000:.0f}"}

    def stop_reason(self, finish: parts.FinishReason | None) -> str | None:
        """This provider's word for `finish`; the original word if it has none."""
        if finish is None:
            return None
        if self.finish_reasons.get(finish.raw or "") == finish.unified:
            return finish.raw
        words = [word for word, meaning in self.finish_reasons.items() if meaning == finish.unified]
        if finish.unified == "tool-calls":
            words += self.implied_tool_calls
            words += [word for word, meaning in self.finish_reasons.items() if meaning == "stop"]
        return words[0] if words else finish.raw


def without(fields: Json, *keys: str) -> Json:
    """The other fields, as metadata."""
    return camel_case({key: value for key, value in fields.items() if key not in keys})


def json_text(value: Any) -> str:
    """A tool's input, where the provider sent it as an object."""
    return jsonio.dumps({} if value is None else value).decode()


def typed_event(event: Json) -> Event:
    """An SSE event that is named after its `type`."""
    return event["type"], jsonio.dumps(event)


def read_error(body: Any, status: int | None = None) -> parts.StreamError:
    """A provider's error in any of the usual shapes, from a bare string to a nested object."""
    if isinstance(body, list) and body:
        body = body[0]
    inner = (body.get("error") or body) if isinstance(body, dict) else body
    fields = inner if isinstance(inner, dict) else {"message": inner}

    def first(kinds: tuple[type, ...], *keys: str) -> Any:
        values = (fields.get(key) for key in keys)
        return next((value for value in values if value and type(value) in kinds), None)

    code = first((str, int), "code")
    status = status or first((int,), "status_code")
    if status is None and isinstance(code, int) and 400 <= code < 600:
        status = code
    kind = first((str,), "type", "status")
    return parts.StreamError(
        message=first((str,), "message", "Message", "detail")
        or f"the provider reported an error: {jsonio.excerpt(jsonio.dumps(body))}",
        type=None if kind == "error" else kind,
        code=code,
        status_code=status,
        is_retryable=parts.is_retryable(status) if status else None,
        data=body if isinstance(body, dict) else None,
    )


def inclusive_usage(
    prompt: int | None,
    cache_read: int | None,
    cache_write: int | None,
    output: int | None,
    total: int | None,
    reasoning: int | None,
) -> chunks.Usage:
    """From a provider whose `prompt` count includes the cache."""
    cache_read, reasoning = cache_read or 0, reasoning or 0
    if prompt is None:
        return chunks.Usage(None, cache_read, cache_write, output, total, reasoning)
    # Some hosts leave reasoning out of the output. Their total gives them away.
    if output is not None and total == prompt + output + reasoning:
        output += reasoning
    # Some report more cached tokens than the prompt has. The prompt's count is the billed one.
    cache_read = min(cache_read, prompt)
    cache_write = cache_write and min(cache_write, prompt - cache_read)
    uncached = prompt - cache_read - (cache_write or 0)
    return chunks.Usage(uncached, cache_read, cache_write, output, total, reasoning)


def input_total(usage: chunks.Usage) -> int | None:
    """The input tokens with both cache counts."""
    if usage.input_tokens is None:
        return None
    cached = (usage.cached_input_tokens or 0) + (usage.cache_creation_input_tokens or 0)
    return usage.input_tokens + cached


def token_total(usage: chunks.Usage) -> int:
    return usage.total_tokens or (input_total(usage) or 0) + (usage.output_tokens or 0)
