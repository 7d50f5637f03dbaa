"""The JSON form of either enum."""

from streamvcr import chunks, parts
from streamvcr.errors import UsageError
from streamvcr.jsonio import Json


def to_json(value: chunks.LlmResponseChunk | parts.StreamPart) -> Json:
    """A chunk or part as plain JSON data."""
    if isinstance(value, parts.StreamPart):
        return parts.to_json(value)
    if isinstance(value, chunks.LlmResponseChunk):
        return chunks.to_json(value)
    raise UsageError(f"expected a chunk or a part, got {type(value)!r}")
