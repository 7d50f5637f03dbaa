"""Finds the strings in a run of JSON values that a reader would join, such as deltas."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import compress, repeat
from operator import getitem, is_
from typing import Any, NamedTuple

# These tell apart the deltas of choices, blocks and calls that are interleaved.
_LANES = ("index", "output_index", "contentBlockIndex")


class Channel(NamedTuple):
    """The places of the values at one path: each is `holder[key]`."""

    holders: list[Any]
    keys: list[Any]

    def texts(self) -> list[Any]:
        return list(map(getitem, self.holders, self.keys))


def channels_of(values: list[Any]) -> Iterator[Channel]:
    """By path: once with list positions, and once with each list's items run together.

    It goes a whole column at a time, since thousands of events have the same few paths.
    """
    for by_position in (True, False):
        pending, any_long_list = [Channel([values] * len(values), [*range(len(values))])], False
        while pending:
            column = pending.pop()
            items = column.texts()
            types = list(map(type, items))
            if str in types:
                chosen = list(map(is_, types, repeat(str)))
                yield Channel([*compress(column.holders, chosen)], [*compress(column.keys, chosen)])
            if dict in types:
                pending += _fields([*compress(items, map(is_, types, repeat(dict)))])
            if list in types:
                lists = [*compress(items, map(is_, types, repeat(list)))]
                any_long_list |= max(map(len, lists)) > 1
                pending += _items(lists, by_position)
        if not any_long_list:
            return


def _fields(objects: list[dict[str, Any]]) -> Iterator[Channel]:
    having = _by_key(objects)
    names = [name for name in (*_LANES, "id" * ("delta" in having)) if name in having]
    lanes = defaultdict(list)
    if any(len({str(fields[name]) for fields in having[name]}) > 1 for name in names):
        for fields in objects:
            lanes[tuple(str(fields.get(name) or "") for name in names)].append(fields)
    for lane in map(_by_key, lanes.values()) if lanes else [having]:
        yield from (Channel(holders, [key] * len(holders)) for key, holders in lane.items())


def _by_key(objects: list[dict[str, Any]]) -> dict[str, list[Any]]:
    having = defaultdict(list)
    for fields in objects:
        for key in fields:
            having[key].append(fields)
    return having


def _items(lists: list[list[Any]], by_position: bool) -> Iterator[Channel]:
    columns: dict[int, Channel] = defaultdict(lambda: Channel([], []))
    for items in lists:
        for position, item in enumerate(items):
            if isinstance(item, str | dict | list):
                holders, keys = columns[position if by_position else 0]
                holders.append(items)
                keys.append(position)
    return iter(columns.values())
