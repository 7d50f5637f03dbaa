"""A body's frames as the items of a cassette's `events` list, and back, byte for byte.

An object is an event's own JSON, to be put into the response's `frame`. A string is literal text.
A list is pieces to join: literal text, an object, or a number for a byte that is not UTF-8.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import filterfalse
from operator import itemgetter

import msgspec

from streamvcr import jsonio
from streamvcr.framing import EVENTSTREAM, Framing

BINARY_FRAME = "aws-eventstream"
_BATCH = 200  # Small enough that its copies stay in the cache.
_COMPACT = -1
_TYPE_FIRST = re.compile(rb'\{"type":"([\w.-]+)"')
_OBJECT_START, _STRING_START = b'{"'


class _Typed(msgspec.Struct):
    type: object = None


_decode_type = msgspec.json.Decoder(_Typed).decode
_decode_pieces = msgspec.json.Decoder(list[msgspec.Raw]).decode
_decode_members = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


@dataclass(frozen=True)
class Layout:
    frame: str = "{data}"
    """The text around an event. `{data}` stands for its JSON, and `{type}` for its type."""
    indent: int | None = None
    """How the provider spread its JSON over lines, if it did. 0 is one line with spaces."""

    def frames(self, items: Sequence[msgspec.Raw]) -> list[bytes]:
        """`frame_of` for each, with the usual items done in bulk."""
        frames: list[bytes] = []
        for start in range(0, len(items), _BATCH):
            frames += self._batch(items[start : start + _BATCH])
        return frames

    def _batch(self, items: Sequence[msgspec.Raw]) -> list[bytes]:
        before, _, after = self.frame.encode().partition(b"{data}")
        if self.indent is not None or self.frame == BINARY_FRAME or b"\n" in b"".join(items):
            return list(map(self.frame_of, checked_utf8(list(map(bytes, items)))))
        if b"{type}" in before:
            ahead, _, behind = before.partition(b"{type}")
            return [
                b"".join((ahead, named[1], behind, item, after))
                if (named := _TYPE_FIRST.match(item))
                else self.frame_of(item)
                for item in checked_utf8(b"\0".join(items).split(b"\0"))
            ]
        # No JSON holds a NUL, so it can mark where one frame ends.
        frames = checked_utf8((after + b"\0" + before).join([b"", *items, b""]).split(b"\0")[1:-1])
        for odd in re.finditer(rb"[^{]", bytes(map(itemgetter(len(before)), frames))):
            frames[odd.start()] = self.frame_of(bytes(items[odd.start()]))
        return frames

    def frame_of(self, item: bytes) -> bytes:
        if item[0] == _STRING_START:
            return msgspec.json.decode(item, type=str).encode()
        if self.frame == BINARY_FRAME:
            return self._binary_frame(item)
        if item[0] != _OBJECT_START:
            return self._joined(item)
        before, _, after = self.frame.partition("{data}")
        if "{type}" in before:
            before = before.replace("{type}", str(_decode_type(item).type or "message"))
        return before.encode() + self._payload(item) + after.encode()

    def whole(self, value: bytes) -> bytes:
        """The body of a response that is one JSON value."""
        before, _, after = self.frame.encode().partition(b"{data}")
        indent = _COMPACT if self.indent is None else self.indent
        return before + msgspec.json.format(value, indent=indent) + after

    def _payload(self, item: bytes) -> bytes:
        if self.indent is not None:
            return msgspec.json.format(item, indent=self.indent)
        reformatted = b"\n" in item or item[1:2].isspace()
        return msgspec.json.format(item, indent=_COMPACT) if reformatted else item

    def _joined(self, item: bytes) -> bytes:
        joined = bytearray()
        for piece in map(bytes, _decode_pieces(item)):
            if piece[0] == _OBJECT_START:
                joined += self._payload(piece)
            else:
                value = msgspec.json.decode(piece, type=str | int)
                joined += value.encode() if isinstance(value, str) else bytes([value])
        return bytes(joined)

    def _binary_frame(self, item: bytes) -> bytes:
        """`{name: payload}`, or `[headers, payload]` if the headers are not the usual ones."""
        if item[0] == _OBJECT_START:
            ((name, payload),) = _decode_members(item).items()
            return EVENTSTREAM.build(name, self._payload(bytes(payload)))
        match list(map(bytes, _decode_pieces(item))):
            case [headers, body] if headers[0] == _OBJECT_START:
                data = self._payload(body) if body[0] == _OBJECT_START else self.frame_of(body)
                return EVENTSTREAM.pack(msgspec.json.decode(headers, type=dict[str, str]), data)
        return self._joined(item)


def checked_utf8(texts: list[bytes]) -> list[bytes]:
    """msgspec does not check what it leaves raw. Raises `ValueError`."""
    for text in filterfalse(bytes.isascii, texts):
        text.decode()
    return texts


def to_items(frames: list[bytes], framing: Framing) -> tuple[Layout, list[bytes]]:
    """Each frame in the most readable form that gives it back exactly."""
    if framing is EVENTSTREAM:
        layout = Layout(BINARY_FRAME)
        return layout, [_first_exact(layout, frame, _binary_forms(frame)) for frame in frames]
    cuts = [_cut(frame, framing) for frame in frames]
    found = [cut for cut in cuts if cut]
    usual = Counter(cut.template for cut in found if cut.is_plain).most_common(1)
    spread = sum(b"\n" in cut.data for cut in found) * 2 > len(found)
    layout = Layout(usual[0][0] if usual else "{data}", 2 if spread else None)
    return layout, [
        _first_exact(layout, frame, cut.forms() if cut else ())
        for frame, cut in zip(frames, cuts, strict=True)
    ]


def whole_layout(body: bytes) -> Layout | None:
    """The layout that gives this JSON body back exactly, if there is one."""
    value = body.strip()
    if not is_storable(value):
        return None
    before, _, after = body.partition(value)
    frame = before.decode() + "{data}" + after.decode()
    layouts = (Layout(frame, indent) for indent in (None, 2, 0, 4, 1))
    return next((layout for layout in layouts if layout.whole(value) == body), None)


def is_storable(data: bytes) -> bool:
    """Whether `data` is an object or array that a cassette can hold as plain JSON."""
    try:
        # The brackets leave room for the levels of the cassette around it.
        msgspec.json.decode(b"[" * 32 + data + b"]" * 32)
        return isinstance(msgspec.json.decode(data), dict | list)
    except (ValueError, RecursionError):
        return False


@dataclass(frozen=True)
class _Cut:
    before: str
    data: bytes
    after: str
    name: str

    @property
    def is_plain(self) -> bool:
        """Whether its surroundings can serve as a template."""
        return not re.search(r"[{\0]", self.before + self.after)

    @property
    def template(self) -> str:
        before = self.before.replace(self.name, "{type}") if self.name else self.before
        return before + "{data}" + self.after

    def forms(self) -> Iterator[bytes]:
        one_line = b"\n" not in self.data and b"\r" not in self.data
        data = self.data if one_line else msgspec.json.format(self.data, indent=_COMPACT)
        yield data
        yield b"[%b, %b, %b]" % (jsonio.dumps(self.before), data, jsonio.dumps(self.after))


def _cut(frame: bytes, framing: Framing) -> _Cut | None:
    name, payload = framing.event_in(frame) or ("", b"")
    data = payload.strip()
    if not (data.startswith(b"{") and data in frame and is_storable(data)):
        return None
    before, _, after = frame.partition(data)
    return _Cut(before.decode(errors="replace"), data, after.decode(errors="replace"), name)


def _binary_forms(frame: bytes) -> Iterator[bytes]:
    if event := EVENTSTREAM.event_in(frame):
        headers, payload = EVENTSTREAM.unpack(frame)
        plain = payload.startswith(b"{") and b"\n" not in payload and is_storable(payload)
        if plain and not event[0].startswith("error:"):
            yield b"{%b:%b}" % (jsonio.dumps(event[0]), payload)
        text = payload if plain else jsonio.dumps(payload.decode(errors="replace"))
        yield b"[%b, %b]" % (jsonio.dumps(headers), text)


def _first_exact(layout: Layout, frame: bytes, forms: Iterable[bytes]) -> bytes:
    for form in forms:
        if layout.frames([msgspec.Raw(form)]) == [frame]:
            return form
    runs = re.split("([\udc80-\udcff])", frame.decode(errors="surrogateescape"))
    pieces = [ord(run) - 0xDC00 if n % 2 else run for n, run in enumerate(runs) if run]
    return jsonio.dumps(runs[0] if len(runs) == 1 else pieces)
