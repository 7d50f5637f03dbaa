"""How a response's shape differs from an earlier one's. Wording, ids and counts are no shape."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from streamvcr import jsonio
from streamvcr.streams.response import Response
from streamvcr.streams.stream import Stream

_Shape = dict[str, dict[str, set[str]]]
"""The JSON types at each path of each kind of event."""

_TYPES = {dict: "object", list: "array", str: "string", bool: "boolean", type(None): "null"}
WRITTEN_BY_THE_MODEL = {"args", "arguments", "input", "parameters", "partialArgs"}
_DEPENDS_ON_TIMING = {"ping", "keepalive"}
_TOKEN_LIMIT = re.compile(rb'"(max_?(completion|output|new)?_?tokens|num_predict)"\s*:\s*\d', re.I)


def changes(old: Response, new: Response, request_body: bytes) -> list[str]:
    if old.status != new.status:
        error = Stream(new).message().error if not new.succeeded else None
        return [
            f"status: {old.status} is now {new.status}" + (f" ({error.message})" if error else "")
        ]
    before, after = _shape(old), _shape(new)
    (was, old_reason), (now, new_reason) = _ending(old), _ending(new)
    # Whether an answer fits the request's own limit is a matter of wording.
    by_chance = {old_reason, new_reason} == {"stop", "length"} and _TOKEN_LIMIT.search(request_body)
    if by_chance and old.ending == new.ending:
        now = was
        for kind in ("response.completed", "response.incomplete"):
            before.pop(kind, None)
            after.pop(kind, None)
    # A client that left early saw only the start, so what it lacks is no news.
    partial = old.ending == "closed"
    found = [f"missing event: {kind}" for kind in before if kind not in after]
    found += [f"new event: {kind}" for kind in after if kind not in before and not partial]
    for kind in filter(after.__contains__, before):
        found += _field_changes(kind, before[kind], after[kind], partial)
    if not partial and was != now:
        found.append(f"ending: {was} is now {now}")
    return found


def _field_changes(
    kind: str, old: dict[str, set[str]], new: dict[str, set[str]], partial: bool
) -> Iterator[str]:
    for path in sorted(old | new):
        was, now = (fields.get(path, set()) - {"null"} for fields in (old, new))
        if path in old and path in new:
            if was != now and ((was and now) or not partial):
                names = (" or ".join(sorted(types or {"null"})) for types in (was, now))
                yield f"changed type in {kind}: {path} was {' and is now '.join(names)}"
        elif path.endswith("[]") or not _has_room(path, new if path in old else old):
            continue
        elif path in old:
            yield f"missing field in {kind}: {path}"
        elif not partial:
            yield f"new field in {kind}: {path}"


def _has_room(path: str, fields: dict[str, set[str]]) -> bool:
    """Only the outermost difference is reported, and an empty list says nothing of its items."""
    return "object" in fields.get(path.rpartition(".")[0], ())


def _shape(response: Response) -> _Shape:
    shape: _Shape = defaultdict(lambda: defaultdict(set))
    for name, data in response.events():
        event = jsonio.loads_or_none(data)
        if not isinstance(event, dict | list):
            shape["[DONE]" if data.strip() == b"[DONE]" else "(not JSON)"] = {}
            continue
        label = (event.get("type") or event.get("object")) if isinstance(event, dict) else None
        if (kind := name or str(label or "event")) in _DEPENDS_ON_TIMING:
            continue
        pending: list[tuple[str, Any]] = [("$", event)]
        while pending:
            path, value = pending.pop()
            shape[kind][path].add(_TYPES.get(type(value), "number"))
            if isinstance(value, list):
                pending += [(f"{path}[]", item) for item in value]
            elif isinstance(value, dict) and path.rpartition(".")[2] not in WRITTEN_BY_THE_MODEL:
                pending += [(f"{path}.{key}", item) for key, item in value.items()]
    return shape


def _ending(response: Response) -> tuple[str, str | None]:
    """In words, and the unified finish reason."""
    if not (response.dialect and response.succeeded):
        return response.ending, None
    if reason := Stream(response).message().finish_reason:
        return f"{response.ending} ({reason.raw})", reason.unified
    return f"{response.ending} (an error)", None
