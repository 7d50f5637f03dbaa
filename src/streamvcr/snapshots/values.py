"""Whatever a test compares with a snapshot, as JSON values."""

import dataclasses
import math
from collections.abc import Iterator, Mapping, Set
from enum import Enum
from typing import Any

import msgspec

from streamvcr import chunks, jsonio, parts
from streamvcr.errors import UsageError
from streamvcr.streams.forms import to_json
from streamvcr.streams.stream import Stream

CLASS_KEY = "$class"


def sections(subject: Any) -> Iterator[tuple[list[Any], bool]]:
    """Runs of items, each with whether it is a whole stream. A heading parts two streams."""
    if isinstance(subject, Stream):
        choices = subject.choices
        for choice in choices:
            if len(choices) > 1:
                yield [{"$choice": choice}], False
            yield subject.parts(choice=choice), True
    elif isinstance(subject, list | Iterator) or type(subject) is tuple:
        items = list(subject)
        if items and all(isinstance(item, Stream) for item in items):
            for number, stream in enumerate(items):
                yield [{"$response": number}], False
                yield from sections(stream)
        else:
            yield items, True
    else:
        yield [subject], False


def plain_list(items: list[Any]) -> list[Any]:
    """A copy that the caller may change."""
    try:
        copied = msgspec.json.decode(msgspec.json.encode(items))
        if copied == items:  # Already plain JSON, which C can tell far sooner than a walk can.
            return list(copied)
    except (TypeError, ValueError):
        pass
    return [plain(item) for item in items]


def plain(value: Any) -> Any:
    match value:
        case Enum():
            return plain(value.value)
        case float() if not math.isfinite(value):
            return str(value)
        case None | str() | int() | float():
            return value
        case parts.StreamPart() | chunks.LlmResponseChunk():
            return jsonio.loads(jsonio.dumps(to_json(value)))
        case Mapping():
            return {str(plain(key)): plain(item) for key, item in value.items()}
        case Stream():
            return plain(value.parts())
        case BaseException():
            return _named(value, {"message": str(value)})
        case tuple() if hasattr(value, "_asdict"):
            return _named(value, value._asdict())
        case list() | tuple():
            return [plain(item) for item in value]
        case Set():
            return sorted(map(plain, value), key=jsonio.dumps)
        case msgspec.Struct() if type(value).__module__ == parts.__name__:
            return msgspec.to_builtins(value)
        case msgspec.Struct():
            return _named(value, msgspec.structs.asdict(value))
        case _ if dataclasses.is_dataclass(value):
            return _named(
                value, {f.name: getattr(value, f.name) for f in dataclasses.fields(value)}
            )
        case _ if hasattr(value, "model_dump"):
            return _named(value, value.model_dump(mode="json", warnings=False))
    try:
        return msgspec.to_builtins(value)
    except TypeError:
        raise UsageError(
            f"cannot snapshot a {type(value).__name__}: give a Stream, parts, chunks, JSON data, "
            "dataclasses or pydantic models"
        ) from None


def _named(value: object, fields: Mapping[str, Any]) -> Any:
    """Without a `type`, only the class tells a text's start from its end."""
    return plain(fields if "type" in fields else {CLASS_KEY: type(value).__name__, **fields})
