"""`StreamPart`: the normalized form of a stream, with explicit starts and ends."""

import binascii
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import Any, Literal

import msgspec
from msgspec.structs import force_setattr

from streamvcr.errors import UsageError
from streamvcr.jsonio import Json

ProviderMetadata = dict[str, Json]
UnifiedReason = Literal["stop", "length", "content-filter", "tool-calls", "error", "other"]


class _Value(msgspec.Struct, frozen=True, omit_defaults=True):
    pass


class UnsupportedWarning(_Value, frozen=True, tag="unsupported"):
    feature: str
    details: str | None = None


class CompatibilityWarning(_Value, frozen=True, tag="compatibility"):
    feature: str
    details: str | None = None


class DeprecatedWarning(_Value, frozen=True, tag="deprecated"):
    setting: str
    message: str


class OtherWarning(_Value, frozen=True, tag="other"):
    message: str


Warning = UnsupportedWarning | CompatibilityWarning | DeprecatedWarning | OtherWarning


class FileBytes(_Value, frozen=True, tag="data"):
    data: bytes

    @classmethod
    def from_base64(cls, text: str) -> "FileBytes":
        """Padding is optional."""
        return cls(binascii.a2b_base64(text + "=" * (-len(text) % 4), strict_mode=True))


class FileUrl(_Value, frozen=True, tag="url"):
    url: str


class FileReference(_Value, frozen=True, tag="reference"):
    reference: dict[str, str]


class FileText(_Value, frozen=True, tag="text"):
    text: str


FileData = FileBytes | FileUrl | FileReference | FileText


class FinishReason(_Value, frozen=True):
    unified: UnifiedReason
    raw: str | None = None


class InputTokens(_Value, frozen=True):
    total: int | None = None
    no_cache: int | None = None
    cache_read: int | None = None
    cache_write: int | None = None


class OutputTokens(_Value, frozen=True):
    total: int | None = None
    text: int | None = None
    reasoning: int | None = None


class Usage(_Value, frozen=True):
    """Totals include cache and reasoning."""

    input: InputTokens = msgspec.field(default_factory=InputTokens)
    output: OutputTokens = msgspec.field(default_factory=OutputTokens)
    raw: Any = None


class StreamError(_Value, frozen=True):
    message: str
    type: str | None = None
    code: str | int | None = None
    status_code: int | None = None
    is_retryable: bool | None = None
    data: Any = None


class StreamPart(_Value, frozen=True):
    """The base of the 21 variants, and of `Unknown`."""

    def kind_name(self) -> str:
        return str(self.__struct_config__.tag)


class StreamStart(StreamPart, frozen=True, tag="stream-start", omit_defaults=False):
    warnings: Sequence[Warning] = ()

    def __post_init__(self) -> None:
        force_setattr(self, "warnings", tuple(self.warnings))


class ResponseMetadata(StreamPart, frozen=True, tag="response-metadata"):
    id: str | None = None
    timestamp: datetime | None = None
    model_id: str | None = None

    def __post_init__(self) -> None:
        if self.timestamp and self.timestamp.tzinfo:
            force_setattr(self, "timestamp", self.timestamp.astimezone(UTC))


class TextStart(StreamPart, frozen=True, tag="text-start"):
    id: str
    provider_metadata: ProviderMetadata | None = None


class TextDelta(StreamPart, frozen=True, tag="text-delta"):
    id: str
    delta: str
    provider_metadata: ProviderMetadata | None = None


class TextEnd(StreamPart, frozen=True, tag="text-end"):
    id: str
    provider_metadata: ProviderMetadata | None = None


class ReasoningStart(StreamPart, frozen=True, tag="reasoning-start"):
    id: str
    provider_metadata: ProviderMetadata | None = None


class ReasoningDelta(StreamPart, frozen=True, tag="reasoning-delta"):
    id: str
    delta: str
    provider_metadata: ProviderMetadata | None = None


class ReasoningEnd(StreamPart, frozen=True, tag="reasoning-end"):
    id: str
    provider_metadata: ProviderMetadata | None = None


class ToolInputStart(StreamPart, frozen=True, tag="tool-input-start"):
    id: str
    tool_name: str
    provider_executed: bool = False
    dynamic: bool = False
    title: str | None = None
    provider_metadata: ProviderMetadata | None = None


class ToolInputDelta(StreamPart, frozen=True, tag="tool-input-delta"):
    id: str
    delta: str
    provider_metadata: ProviderMetadata | None = None


class ToolInputEnd(StreamPart, frozen=True, tag="tool-input-end"):
    id: str
    provider_metadata: ProviderMetadata | None = None


class ToolCall(StreamPart, frozen=True, tag="tool-call"):
    """`input` is JSON text, as the model wrote it."""

    tool_call_id: str
    tool_name: str
    input: str
    provider_executed: bool = False
    dynamic: bool = False
    provider_metadata: ProviderMetadata | None = None


class ToolResult(StreamPart, frozen=True, tag="tool-result"):
    tool_call_id: str
    tool_name: str
    result: Any
    is_error: bool = False
    preliminary: bool = False
    dynamic: bool = False
    provider_metadata: ProviderMetadata | None = None


class ToolApprovalRequest(StreamPart, frozen=True, tag="tool-approval-request"):
    approval_id: str
    tool_call_id: str
    provider_metadata: ProviderMetadata | None = None


class File(StreamPart, frozen=True, tag="file"):
    data: FileData
    media_type: str
    filename: str | None = None
    provider_metadata: ProviderMetadata | None = None


class ReasoningFile(StreamPart, frozen=True, tag="reasoning-file"):
    data: FileData
    media_type: str
    provider_metadata: ProviderMetadata | None = None


class Source(StreamPart, frozen=True, tag="source"):
    source_type: Literal["url", "document"]
    id: str
    url: str | None = None
    media_type: str | None = None
    title: str | None = None
    filename: str | None = None
    provider_metadata: ProviderMetadata | None = None

    def __post_init__(self) -> None:
        needed = [self.url] if self.source_type == "url" else [self.media_type, self.title]
        if None in needed:
            raise UsageError("a url source needs url; a document needs media_type and title")


class Custom(StreamPart, frozen=True, tag="custom"):
    kind: str
    provider_metadata: ProviderMetadata | None = None

    def __post_init__(self) -> None:
        provider, _, kind = self.kind.partition(".")
        if not (provider and kind) or self.kind.split() != [self.kind]:
            raise UsageError(f"a custom kind has the form 'provider.kind', not {self.kind!r}")


class Finish(StreamPart, frozen=True, tag="finish"):
    finish_reason: FinishReason
    usage: Usage
    provider_metadata: ProviderMetadata | None = None


class Raw(StreamPart, frozen=True, tag="raw"):
    raw_value: Any


class Error(StreamPart, frozen=True, tag="error"):
    error: StreamError


VARIANTS = {str(variant.__struct_config__.tag): variant for variant in StreamPart.__subclasses__()}


class Unknown(StreamPart, frozen=True):
    """A variant from a later version of the enum, kept whole."""

    type: str
    fields: Json

    def kind_name(self) -> str:
        return self.type


def kind_name(part: StreamPart) -> str:
    return part.kind_name()


def stream_start() -> StreamStart:
    return StreamStart()


def text_delta(id: str, delta: str) -> TextDelta:
    return TextDelta(id, delta)


def finish(finish_reason: FinishReason, usage: Usage) -> Finish:
    return Finish(finish_reason, usage)


def error(exception: BaseException) -> Error:
    """An `Error` part for an SDK's exception, with its `status_code` and `body` if it has them."""
    status = getattr(exception, "status_code", None)
    status = status if isinstance(status, int) else None
    body = getattr(exception, "body", None)
    return Error(StreamError(str(exception), None, None, status, is_retryable(status), body))


def is_retryable(status: int | None) -> bool:
    return status is not None and (status in (408, 409, 429) or status >= 500)


def to_json(part: StreamPart) -> Json:
    if isinstance(part, Unknown):
        return {"type": part.type, **part.fields}
    data: Json = msgspec.to_builtins(part)
    if isinstance(part, StreamStart):
        data["warnings"] = list(data["warnings"])
    elif metadata := data.get("provider_metadata"):
        data["provider_metadata"] = dict(sorted(metadata.items()))
    return data


def from_json(data: Mapping[str, Any]) -> StreamPart:
    fields = dict(data)
    kind = fields.pop("type", None)
    if not isinstance(kind, str):
        raise UsageError(f"a part needs a 'type' string; got the keys {list(data)}")
    if kind not in VARIANTS:
        return Unknown(kind, fields)
    try:
        match fields:
            case {"data": {"type": "data", "data": str(text)}}:
                fields["data"] = {"type": "data", "data": FileBytes.from_base64(text).data}
        return msgspec.convert(fields, VARIANTS[kind])
    except (msgspec.ValidationError, ValueError) as problem:
        raise UsageError(f"not a valid {kind} part: {problem}") from None
