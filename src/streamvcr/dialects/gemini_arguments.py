"""Vertex's `partialArgs`: a call's input as values at JSON paths, with strings in pieces."""

import re
from typing import Any

from streamvcr.dialects.sink import join_surrogates
from streamvcr.jsonio import Json

_STEP = re.compile(r"""\.([^.\[]+)|\[(\d+)\]|\['([^']*)'\]|\["([^"]*)"\]""")


class PartialArguments:
    def __init__(self, given: Json) -> None:
        self._given = given
        self._values: dict[str, Any] = {}

    def add(self, piece: Json) -> None:
        path = piece["jsonPath"]
        if "stringValue" in piece:
            self._values.setdefault(path, []).append(piece["stringValue"])
        elif piece.keys() & {"numberValue", "boolValue", "nullValue"}:
            self._values[path] = piece.get("numberValue", piece.get("boolValue"))

    def whole(self) -> Json:
        root = dict(self._given)
        for path, value in self._values.items():
            joined = join_surrogates("".join(value)) if isinstance(value, list) else value
            _put(root, _steps(path), joined)
        return root


def _steps(path: str) -> list[str | int]:
    if _STEP.sub("", path) != "$":
        raise ValueError(f"{path!r} is not a JSON path")
    return [int(step[2]) if step[2] else step[step.lastindex or 0] for step in _STEP.finditer(path)]


def _put(node: Any, steps: list[str | int], value: Any) -> None:
    for step, following in zip(steps, [*steps[1:], None], strict=True):
        if isinstance(step, int) and step == len(node):
            node.append(None)
        if following is None:
            node[step] = value
        elif (node[step] if isinstance(step, int) else node.get(step)) is None:
            node[step] = [] if isinstance(following, int) else {}
        node = node[step]
