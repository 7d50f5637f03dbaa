"""The views that leave out what changes from one recording to the next."""

import re
from collections.abc import Callable
from typing import Any

from streamvcr import chunks, dialects, jsonio
from streamvcr.jsonio import Json
from streamvcr.snapshots.values import CLASS_KEY
from streamvcr.streams.contract import is_part
from streamvcr.streams.drift import WRITTEN_BY_THE_MODEL

_DELTA_FIELDS = ("delta", "text", "content", "arguments_delta", "arguments")
_ID = re.compile(r"id|(?!model).*(_id|[a-z]Id)")
_TIMESTAMPS = ("timestamp", "created", "created_at")
_LASTING = {"type", CLASS_KEY, "tool_name", "provider_executed", "source_type", "kind", "is_error"}
_LASTING |= {"$choice", "$response", "role"}
_REASONS = ("finish_reason", "stop_reason")


def joined(values: list[Any]) -> list[Any]:
    """Each run of deltas as one. The values are left as they are."""
    runs: list[tuple[Any, str | None, list[str]]] = []
    open_runs: dict[Any, list[str]] = {}
    previous = None
    for value in values:
        lane, field, text = _delta(value)
        named = isinstance(lane, tuple)  # It has an id, so other deltas may come between.
        if text is not None and lane in open_runs and (named or lane == previous):
            open_runs[lane].append(text)
        else:
            open_runs[lane] = [text or ""]
            runs.append((value, field, open_runs[lane]))
        previous = lane
    return [
        _with_text(value, field, texts) if len(texts) > 1 else value for value, field, texts in runs
    ]


def _delta(value: Any) -> tuple[Any, str | None, str | None]:
    """Its lane, the field that holds its text, and the text if it may join an earlier delta."""
    match value:
        case str():
            return "text", None, value
        case {
            "type": "text-delta" | "reasoning-delta" | "tool-input-delta" as kind,
            "id": str(id),
            "delta": str(text),
        } if len(value) == 3:
            return (kind, id), "delta", text
        case {"ToolCallDelta": {"index": int(index), "arguments_delta": text} as call}:
            continues = text is not None and not (call.get("id") or call.get("name"))
            return ("call", index), "arguments_delta", text if continues else None
        case dict():
            fields = _chunk_fields(value) or value
            for field in _DELTA_FIELDS:
                if isinstance(fields.get(field), str):
                    return jsonio.dumps(_with_text(value, field, [])), field, fields[field]
    return None, None, None


def _chunk_fields(value: Json) -> Json | None:
    name, fields = next(iter(value.items())) if len(value) == 1 else ("", None)
    return fields if name in chunks.VARIANTS and isinstance(fields, dict) else None


def _with_text(value: Any, field: str | None, texts: list[str]) -> Any:
    if field is None:
        return "".join(texts)
    if fields := _chunk_fields(value):
        return {name: {**fields, field: "".join(texts)} for name in value}
    return {**value, field: "".join(texts)}


def merged(values: list[Any]) -> list[Any]:
    """Deltas joined, and ids and timestamps numbered in order of appearance."""
    numbers: dict[str, dict[Any, int]] = {"id": {}, "timestamp": {}}

    def renumbered(value: Any, key: str = "") -> Any:
        if isinstance(value, dict):
            if key in WRITTEN_BY_THE_MODEL:  # An order_id there is what the model said.
                return value
            return {name: renumbered(item, name) for name, item in value.items()}
        if isinstance(value, list):
            return [renumbered(item) for item in value]
        label = "timestamp" if key in _TIMESTAMPS else "id" if _ID.fullmatch(key) else None
        if label is None or value in (None, ""):
            return value
        return f"<{label}-{numbers[label].setdefault(value, len(numbers[label]) + 1)}>"

    return [renumbered(value) for value in joined(values)]


def shape(values: list[Any]) -> list[Any]:
    """Each kind of item once, in order of appearance, with none of its wording."""
    return list({jsonio.dumps(found): found for found in map(_shape_of, values)}.values())


def _shape_of(value: Any) -> Any:
    match value:
        case {"type": "finish", "finish_reason": reason}:
            return {"type": "finish", "finish_reason": _shape_of_reason(reason)}
        case {"MessageStop": {"reason": reason}}:
            return {"MessageStop": {"reason": _shape_of_reason(reason)}}
        case {"ToolCallDelta": {"name": str(name)}}:
            return {"ToolCallDelta": {"name": name}}
        case dict() if _chunk_fields(value):
            return {name: {} for name in value}
        case dict() if is_part(value):
            return {key: item for key, item in value.items() if key in _LASTING}
        case dict():
            return _shape_of_fields(value)
        case list():
            return shape(value)
        case str():
            return "<string>"
        case None | bool():
            return value
    return "<number>"


def _shape_of_fields(fields: Json) -> Json:
    """A `name` beside arguments is a tool's. The model may choose other arguments next time."""
    arguments = WRITTEN_BY_THE_MODEL.intersection(fields)
    lasting = _LASTING | {"name"} if arguments else _LASTING
    shapes = {key: item if key in lasting else _shape_of(item) for key, item in fields.items()}
    shapes |= {key: _shape_of_reason(fields[key]) for key in _REASONS if key in fields}
    return shapes | {key: "<object>" for key in arguments if isinstance(fields[key], dict)}


def _shape_of_reason(reason: Any) -> Any:
    """Whether an answer fits its token limit depends on its wording."""
    word = reason.get("unified") if isinstance(reason, dict) else reason
    fits_or_not = dialects.finish_reason(str(word), False).unified in ("stop", "length")
    return "<stop or length>" if fits_or_not else reason


VIEWS: dict[str, Callable[[list[Any]], list[Any]]] = {
    "parts": list,
    "merged": merged,
    "shape": shape,
}
