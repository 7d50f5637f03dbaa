"""Writes a snapshot's text, reads it back as people keep it, and says how two differ."""

import json
import re
from collections.abc import Callable
from itertools import islice, zip_longest
from typing import Any

import msgspec

from streamvcr import jsonio, parts
from streamvcr.cassettes import jsonpath
from streamvcr.cassettes.redaction import Redactor
from streamvcr.cassettes.secrets import MARKER
from streamvcr.errors import UsageError
from streamvcr.snapshots.values import plain_list, sections
from streamvcr.snapshots.views import VIEWS, joined
from streamvcr.streams.contract import are_parts, check_contract

_encode_lines = msgspec.json.Encoder().encode_lines
_decode_lines = msgspec.json.Decoder().decode_lines
_NOT_BLANK = re.compile(r"\S")
_PART_TYPES = frozenset(parts.VARIANTS.values())
# JSON allows these raw, but editors and terminals take them for line ends or commands.
_INVISIBLE = re.compile("[\x7f-\x9f\u2028\u2029\ufeff]")


def render(
    subject: Any,
    view: str,
    redactor: Callable[[], Redactor],
    edit: Callable[[Any], Any] | None = None,
    stored: str | None = None,
) -> str:
    """`edit` changes each value. Text that equals `stored` needs no search for secrets."""
    runs = []
    for items, whole in sections(subject):
        native = _PART_TYPES.issuperset(map(type, items))
        runs.append(items if native else plain_list(items))
        if whole and items and (native or are_parts(runs[-1])):
            _require_contract(runs[-1])
    if stored and view == "parts" and not edit and stored == "".join(map(_encoded, runs)):
        return stored
    values, clean = [], redactor()
    for run in runs:
        copied = jsonio.loads(jsonio.dumps(run))
        clean.values(copied)
        values += VIEWS[view](_without_remnants(copied))
    return clean.text(_lines([*map(edit, values)] if edit else values))


def redacted(text: str, redactor: Redactor) -> str:
    values = parse(text)
    return _lines(_without_remnants(values)) if redactor.values(values) else text


def _require_contract(stream: list[Any]) -> None:
    if violations := check_contract(stream):
        lines = ["The parts break the ordering contract:", *map("  {}".format, violations[:10])]
        raise UsageError("\n".join(lines))


def _lines(values: list[Any]) -> str:
    return _escaped(_encoded(values))


def _encoded(values: list[Any]) -> str:
    try:
        return _encode_lines(values).decode()
    except UnicodeEncodeError:
        return "".join(jsonio.dumps(value).decode() + "\n" for value in values)


def _escaped(text: str) -> str:
    return _INVISIBLE.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def _without_remnants(values: list[Any]) -> list[Any]:
    """Drops the deltas that held only the rest of a secret.

    They are empty on replay, where the code under test may or may not pass them on.
    """
    if MARKER.encode() not in jsonio.dumps(values):
        return values
    kept: list[Any] = []
    for value in values:
        adds_nothing = kept and joined([kept[-1], value]) == kept[-1:]
        if not (adds_nothing and MARKER.encode() in jsonio.dumps(kept[-1])):
            kept.append(value)
    return kept


def parse(text: str) -> list[Any]:
    """Values one after another, however they are spread over lines. Raises `ValueError`."""
    try:
        return list(_decode_lines(text))
    except (ValueError, RecursionError):
        pass
    decoder, values, end = json.JSONDecoder(), [], 0
    while start := _NOT_BLANK.search(text, end):
        value, end = decoder.raw_decode(text, start.start())
        values.append(value)
    return values


def same(old: str, new: str) -> bool:
    """By value, so that a formatter changes nothing. `true` is not `1`, as it is in Python."""
    if old == new:
        return True
    before, after = parse(old), parse(new)
    return before == after and not any(jsonpath.differences(before, after))


def _said(values: list[Any]) -> str:
    """A quick way to see that more than boundaries moved."""
    deltas = (value.get("delta") for value in values if type(value) is dict)
    return "".join([delta for delta in deltas if type(delta) is str])


def explain(old: str, new: str) -> list[str]:
    """The first item that differs, and its fields."""
    before, after = parse(old), parse(new)
    pairs = enumerate(zip_longest(before, after, fillvalue=jsonpath.ABSENT))
    differing = [(n, was, now) for n, (was, now) in pairs if was != now]
    if not differing:  # Only a true in place of a 1, or the like.
        pairs = enumerate(zip(before, after, strict=True))
        differing = [
            (n, was, now) for n, (was, now) in pairs if any(jsonpath.differences(was, now))
        ]
    number, was, now = differing[0]
    kinds = [value.get("type") if isinstance(value, dict) else None for value in (was, now)]
    title = f"Part {number} ({kinds[0]})" if kinds[0] else f"Item {number}"
    lines = [f"{title} is the first that differs:"]
    fields = jsonpath.differences(was, now) if kinds[0] == kinds[1] else iter([("$", was, now)])
    for path, left, right in islice(fields, 4):
        stored, received = jsonpath.show_pair(left, right, width=100)
        lines += [f"  {path}", f"    snapshot: {stored}", f"    received: {received}"]
    lines.append(f"{len(differing)} differ; the snapshot has {len(before)}, received {len(after)}.")
    if _said(before) == _said(after) and before != after and joined(before) == joined(after):
        lines.insert(0, 'Only the delta boundaries moved. view="merged" ignores them.')
    return [_escaped(line) for line in lines]
