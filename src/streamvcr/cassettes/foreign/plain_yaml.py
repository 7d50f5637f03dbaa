"""YAML as plain data. No tag runs any code, and neither depth nor aliases can exhaust memory.

Values are built straight from libyaml's events, which is also quicker than PyYAML's constructor.
"""

import base64
import re
from collections.abc import Callable
from typing import Any, NamedTuple

import yaml
from yaml import CSafeDumper, CSafeLoader

from streamvcr import limits

_WORDS = {
    spelling: value
    for word, value in {"": None, "~": None, "null": None, "true": True, "false": False}.items()
    for spelling in (word, word.title(), word.upper())
}
_INTEGER = re.compile(r"-?(0|[1-9]\d*)", re.ASCII)
_FLOAT_1_1 = re.compile(r"-?\d+\.\d*([eE][-+]\d+)?", re.ASCII)
_FLOAT_1_2 = re.compile(r"-?(0|[1-9]\d*)(\.\d*)?([eE][-+]?\d+)?", re.ASCII)
_NUMERIC_1_2 = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?|0o[0-7]+")
_ALIAS_GROWTH = 100

# What is left of the Python objects that clients gave vcrpy, by the last word of their tags.
_CONTENT: dict[str, Callable[[Any], Any]] = {
    "BytesIO": lambda value: value["state"][0],
    "iter": lambda value: (value["args"] if isinstance(value, dict) else value)[0],
    "bytearray": lambda value: value[0].encode(value[1]) if value[1:] else b"".join(value),
    "OrderedDict": lambda value: dict(value[0]),
}


class _Open(NamedTuple):
    start: Any
    siblings: list[Any]
    size_before: int


def loads(data: bytes, *, version_1_2: bool = False) -> Any:
    """Raises `ValueError`, naming the place. In YAML 1.2 `1e3` is a number; in 1.1 it is text."""
    parser = CSafeLoader(data)
    try:
        return _build(parser.get_event, len(data), _FLOAT_1_2 if version_1_2 else _FLOAT_1_1)
    except yaml.MarkedYAMLError as error:
        cause = ", ".join(filter(None, [error.context, error.problem]))
        raise _at(error.problem_mark, cause) from None
    except yaml.reader.ReaderError as error:
        line = data.count(b"\n", 0, error.position) + 1
        raise ValueError(f"line {line}: {error.reason}") from None
    finally:
        parser.dispose()


def dumps(value: Any, *, blocks: bool = False) -> bytes:
    """`blocks` writes text of several lines as it is, and not folded in quotes as vcrpy does."""

    class Dumper(CSafeDumper):
        pass

    def represent(dumper: Dumper, text: str) -> yaml.ScalarNode:
        style = "|" if blocks and "\n" in text else "'" if _NUMERIC_1_2.fullmatch(text) else None
        return dumper.represent_scalar("tag:yaml.org,2002:str", text, style)

    Dumper.add_representer(str, represent)
    return yaml.dump(value, Dumper=Dumper, sort_keys=False, allow_unicode=blocks, encoding="utf-8")


def _build(next_event: Callable[[], Any], file_size: int, floats: re.Pattern[str]) -> Any:
    room = min(file_size * _ALIAS_GROWTH + limits.MEBIBYTE, file_size + limits.DECOMPRESSED_BYTES)
    items: list[Any] = []
    stack: list[_Open] = []
    anchors: dict[str, tuple[Any, int]] = {}
    size = 0
    while event := next_event():
        kind = type(event)
        if kind is yaml.ScalarEvent:
            value, size_before = event.value, size
            size += len(value) + 1
            if event.tag:
                value = _tagged_scalar(event, floats)
            elif not event.style:
                value = _plain(value, floats)
        elif kind is yaml.MappingStartEvent or kind is yaml.SequenceStartEvent:
            if len(stack) >= limits.NESTING:
                raise _at(event.start_mark, f"it is nested more than {limits.NESTING} levels deep")
            stack.append(_Open(event, items, size))
            items, size = [], size + 1
            continue
        elif kind is yaml.MappingEndEvent or kind is yaml.SequenceEndEvent:
            value = items
            event, items, size_before = stack.pop()
            if kind is yaml.MappingEndEvent:
                value = _mapping(event, value)
            if event.tag:
                value = _tagged_collection(event, value)
        elif kind is yaml.AliasEvent:
            if event.anchor not in anchors:
                raise _at(event.start_mark, "an alias refers to itself or to nothing")
            value, weight = anchors[event.anchor]
            if (size := size + weight) > room:
                raise _at(event.start_mark, f"its aliases expand to over {room >> 20} MiB")
            items.append(value)
            continue
        elif kind is yaml.DocumentStartEvent and items:
            raise _at(event.start_mark, "a second YAML document starts")
        else:
            continue
        if event.anchor:
            anchors[event.anchor] = value, size - size_before
        items.append(value)
    return items[0] if items else None


def _plain(text: str, floats: re.Pattern[str]) -> Any:
    """Only what JSON has: a date in a parsed body was text on the wire."""
    if text[:1] not in "-0123456789" or not text:
        return _WORDS.get(text, text)
    if _INTEGER.fullmatch(text):
        return int(text)
    return float(text) if floats.fullmatch(text) else text


def _mapping(start: Any, items: list[Any]) -> dict[Any, Any]:
    keys = items[::2]
    try:
        mapping = dict(zip(keys, items[1::2], strict=True))
    except TypeError:
        raise _at(start.start_mark, "a key is a list or a mapping") from None
    if len(mapping) < len(keys):  # A bad merge can hide a whole interaction this way.
        raise _at(start.start_mark, "the mapping that starts here has a key twice")
    return mapping


def _tagged_scalar(event: Any, floats: re.Pattern[str]) -> Any:
    name = re.split("[:/]", event.tag)[-1]
    if name not in ("binary", "bytes"):
        is_text = name not in ("int", "long", "float", "bool", "null", "none")
        return event.value if is_text else _plain(event.value, floats)
    try:
        return base64.b64decode("".join(event.value.split()), validate=True)
    except ValueError:
        raise _at(event.start_mark, "this !!binary value is not base64") from None


def _tagged_collection(start: Any, value: Any) -> Any:
    if ":python/object" not in start.tag:
        return value
    if content := _CONTENT.get(start.tag.rpartition(".")[2]):
        try:
            return content(value)
        except (LookupError, TypeError, ValueError, AttributeError):
            raise _at(start.start_mark, f"this value does not suit its tag {start.tag}") from None
    # A subclass of str or int, such as a header's name or a status.
    return value[0] if isinstance(value, list) and len(value) == 1 else value


def _at(mark: Any, cause: str) -> ValueError:
    return ValueError(f"line {mark.line + 1}, column {mark.column + 1}: {cause}")
