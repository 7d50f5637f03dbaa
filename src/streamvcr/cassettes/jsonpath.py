"""Paths into JSON values: `$.messages[0].content`."""

import re
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

from streamvcr import jsonio
from streamvcr.errors import UsageError

Steps = tuple[str | int | None, ...]
"""None is any key or index."""

ABSENT: Any = object()
_STEP = re.compile(r"""\.\*|\[\*]|\.([^.\[\]]+)|\[(-?\d+)]|\[["']([^"']*)["']]""")


@cache
def parse_path(path: str) -> Steps:
    steps = list(_STEP.finditer(path, 1))
    if not steps or "$" + "".join(step[0] for step in steps) != path:
        raise UsageError(f"{path!r} is not a path like $.metadata.user_id or $.messages[*].id")
    return tuple(int(step[2]) if step[2] else step[1] or step[3] for step in steps)


def remove(value: Any, steps: Steps) -> None:
    """A list's item becomes null, so that the others keep their places."""
    step, rest = steps[0], steps[1:]
    keys: list[Any]
    if isinstance(value, dict):
        keys = [key for key in value if step in (None, key)]
    elif isinstance(value, list):
        keys = [n for n in range(len(value)) if step in (None, n, n - len(value))]
    else:
        return
    for key in keys:
        if rest:
            remove(value[key], rest)
            # An object that held only the ignored field is the same as no object.
            if value[key] == {} and isinstance(value, dict):
                del value[key]
        elif isinstance(value, dict):
            del value[key]
        else:
            value[key] = None


def differences(
    old: Any, new: Any, same_text: Callable[[str, str], bool] = str.__eq__, path: str = "$"
) -> Iterator[tuple[str, Any, Any]]:
    """Each place where two values differ, with what each has there."""
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old | new:
            pair = old.get(key, ABSENT), new.get(key, ABSENT)
            yield from differences(*pair, same_text, f"{path}.{key}")
    elif isinstance(old, list) and isinstance(new, list):
        for n in range(max(len(old), len(new))):
            pair = old[n] if n < len(old) else ABSENT, new[n] if n < len(new) else ABSENT
            yield from differences(*pair, same_text, f"{path}[{n}]")
    elif isinstance(old, str) and isinstance(new, str):
        if not same_text(old, new):
            yield path, old, new
    elif old != new or isinstance(old, bool) != isinstance(new, bool):
        yield path, old, new


def show_pair(old: Any, new: Any, width: int = 70) -> tuple[str, str]:
    """Both values as short JSON. Long ones are shown from just before they part."""
    texts = ["(absent)" if v is ABSENT else jsonio.dumps(v).decode() for v in (old, new)]
    pairs = enumerate(zip(*texts, strict=False))
    shared = next((n for n, (a, b) in pairs if a != b), min(map(len, texts)))
    start = shared - 20 if shared > width - 20 else 0
    first, second = (
        "…" * bool(start) + text[start : start + width] + "…" * (len(text) > start + width)
        for text in texts
    )
    return first, second
