"""`LlmResponseChunk`: one provider-neutral piece of a streamed response."""

from collections.abc import Mapping, Sequence
from typing import Any

import msgspec

from streamvcr.errors import UsageError
from streamvcr.jsonio import Json


class LlmResponseChunk(msgspec.Struct, frozen=True):
    """The base of the nine variants."""


class MessageStart(LlmResponseChunk, frozen=True):
    """Starts a message, or fills in identity that a later event supplied."""

    id: str | None = None
    model: str | None = None


class TextDelta(LlmResponseChunk, frozen=True):
    index: int
    text: str


class ReasoningDelta(LlmResponseChunk, frozen=True):
    index: int
    text: str


class ReasoningDetailsDelta(LlmResponseChunk, frozen=True):
    """Signatures, encrypted reasoning and the like, with any text that came with them."""

    index: int
    details: Sequence[Any]
    text: str = ""

    def __post_init__(self) -> None:
        msgspec.structs.force_setattr(self, "details", tuple(self.details))


class ToolCallDelta(LlmResponseChunk, frozen=True):
    """`id` and `name` replace earlier values; arguments are appended.

    A delta with none of the three says that the call is whole.
    """

    index: int
    id: str | None = None
    name: str | None = None
    arguments_delta: str | None = None


class Usage(LlmResponseChunk, frozen=True):
    """`input_tokens` excludes both cache counts; `output_tokens` includes reasoning."""

    input_tokens: int | None = None
    cached_input_tokens: int | None = None
    cache_creation_input_tokens: int | None = None
    output_tokens: int | None = None
    total_tokens: int | None = None
    reasoning_tokens: int | None = None


class MessageStop(LlmResponseChunk, frozen=True):
    """`reason` is the provider's own word. Usage may still follow."""

    reason: str | None = None


class DecodeError(LlmResponseChunk, frozen=True):
    """An event could not be decoded."""

    message: str


class StreamError(LlmResponseChunk, frozen=True):
    """The provider reported a failure, or the stream ended early."""

    message: str


VARIANTS = {variant.__name__: variant for variant in LlmResponseChunk.__subclasses__()}


def to_json(chunk: LlmResponseChunk) -> Json:
    fields = msgspec.structs.asdict(chunk)
    match chunk:
        case Usage(cached_input_tokens=None, cache_creation_input_tokens=None):
            del fields["cached_input_tokens"], fields["cache_creation_input_tokens"]
        case ReasoningDetailsDelta():
            fields["details"] = list(chunk.details)
    return {type(chunk).__name__: fields}


def from_json(data: Mapping[str, Any]) -> LlmResponseChunk:
    match list(data.items()):
        case [(name, fields)] if name in VARIANTS:
            try:
                return msgspec.convert(fields, VARIANTS[name])
            except msgspec.ValidationError as error:
                raise UsageError(f"not a valid {name} chunk: {error}") from None
    raise UsageError(f"a chunk has one key of {', '.join(VARIANTS)}; got {list(data)}")
