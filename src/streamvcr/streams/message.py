"""The fold of a stream's parts."""

from collections.abc import Sequence

import msgspec

from streamvcr import parts


class Message(msgspec.Struct, frozen=True):
    """After an error, `finish_reason` and `usage` are None and the rest is what had arrived."""

    text: str
    reasoning: str
    tool_calls: list[parts.ToolCall]
    """The calls that the client must run."""
    finish_reason: parts.FinishReason | None
    usage: parts.Usage | None
    error: parts.StreamError | None


def fold(stream: Sequence[parts.StreamPart]) -> Message:
    last = stream[-1]
    return Message(
        text="".join([part.delta for part in stream if type(part) is parts.TextDelta]),
        reasoning="".join([part.delta for part in stream if type(part) is parts.ReasoningDelta]),
        tool_calls=[p for p in stream if type(p) is parts.ToolCall and not p.provider_executed],
        finish_reason=last.finish_reason if isinstance(last, parts.Finish) else None,
        usage=last.usage if isinstance(last, parts.Finish) else None,
        error=last.error if isinstance(last, parts.Error) else None,
    )
