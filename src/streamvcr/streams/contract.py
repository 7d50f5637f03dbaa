"""The ordering contract of parts."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from streamvcr import parts
from streamvcr.errors import UsageError

_STEPS = {
    f"{block}-{step}": (block, step)
    for block in ("text", "reasoning", "tool-input")
    for step in ("start", "delta", "end")
}
_KINDS: dict[type, str] = {variant: kind for kind, variant in parts.VARIANTS.items()}


class Violation(NamedTuple):
    position: int
    message: str

    def __str__(self) -> str:
        return f"part {self.position}: {self.message}"


def is_part(value: object) -> bool:
    """Whether `value` is a part, or looks like the JSON form of one."""
    if isinstance(value, Mapping):
        return isinstance(kind := value.get("type"), str) and kind in parts.VARIANTS
    return isinstance(value, parts.StreamPart)


def are_parts(values: list[Any]) -> bool:
    """A package's own events may share a name like `text-delta` without being parts."""
    if not values or not is_part(values[0]):
        return False
    types = set(map(type, values))
    if all(issubclass(each, parts.StreamPart) for each in types):
        return True
    if all(issubclass(each, Mapping) for each in types) and values[0]["type"] == "stream-start":
        return True
    try:
        return all(is_part(value) and parts.from_json(value) for value in values)
    except (UsageError, TypeError):
        return False


def check_contract(stream: Iterable[parts.StreamPart | Mapping[str, Any]]) -> list[Violation]:
    """Every violation, in order. Takes parts or their JSON form."""
    violations: list[Violation] = []
    opened: dict[tuple[str, Any], None] = {}
    used: set[tuple[bool, Any]] = set()
    terminal, position = None, -1
    fine_kind = fine_id = None  # Of a delta that passed, so that its run needs no more thought.

    def report(message: str) -> None:
        violations.append(Violation(max(position, 0), message))

    def report_open(where: str) -> None:
        for block, id in opened:
            report(f"{block} {id!r} is still open at {where}")
        opened.clear()

    for position, part in enumerate(stream):
        if kind := _KINDS.get(type(part)):
            id = getattr(part, "id", None)
        else:
            kind, id = _kind_and_id(part)
        if kind == fine_kind and id == fine_id:
            continue
        fine_kind = None
        if (kind == "stream-start") != (position == 0):
            report(
                f"{kind} comes before stream-start" if position == 0 else "a second stream-start"
            )
        block, step = _STEPS.get(kind, ("", ""))
        if terminal:
            report(f"{kind} follows {terminal}")
        elif step == "start":
            if (block == "tool-input", id) in used:
                report(f"{kind} uses the id {id!r} again")
            used.add((block == "tool-input", id))
            opened[block, id] = None
        elif step and (block, id) not in opened:
            report(f"{kind} for {id!r}, which is not open")
        elif step == "end":
            del opened[block, id]
        elif step:
            fine_kind, fine_id = kind, id
        elif kind in ("finish", "error"):
            terminal = kind
            report_open(kind)
    if not terminal:
        report("the stream is empty" if position < 0 else "the stream has no finish or error")
        report_open("the end")
    return violations


def _kind_and_id(part: object) -> tuple[str, Any]:
    if type(part) is dict or isinstance(part, Mapping):
        return str(part.get("type")), part.get("id")
    if isinstance(part, parts.StreamPart):
        return part.kind_name(), getattr(part, "id", None)
    raise UsageError(f"expected a part or its JSON form, got {type(part)!r}")
