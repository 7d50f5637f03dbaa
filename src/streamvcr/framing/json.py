"""Bodies that are JSON throughout: a value per line, one array, or one value."""

import re
from collections.abc import Iterable

from streamvcr.framing.base import Event, Framing
from streamvcr.framing.sse import BOM

_STRING_OR_BRACE = re.compile(rb'"(?:[^"\\\n]++|\\.)*+"?|[{}]')


class JsonLines(Framing):
    content_type = "application/x-ndjson"

    def split(self, buffer: bytes) -> tuple[list[bytes], bytes]:
        *lines, rest = buffer.split(b"\n")
        return [line + b"\n" for line in lines], rest

    def parse(self, frame: bytes) -> Event | None:
        data = frame.removeprefix(BOM).strip()
        return ("", data) if data else None

    def payloads(self, frames: list[bytes], name: str) -> list[bytes]:
        return frames

    def build(self, name: str, data: bytes) -> bytes:
        return data + b"\n"


class JsonArray(Framing):
    """A frame is one object, with the bracket or comma before it."""

    content_type = "application/json"

    def split(self, buffer: bytes) -> tuple[list[bytes], bytes]:
        frames, start, depth = [], 0, 0
        for token in _STRING_OR_BRACE.finditer(buffer):
            symbol = buffer[token.start()]
            if symbol == ord("{"):
                depth += 1
            elif symbol == ord("}") and (depth := max(depth - 1, 0)) == 0:
                frames.append(buffer[start : token.end()])
                start = token.end()
        return frames, buffer[start:]

    def parse(self, frame: bytes) -> Event | None:
        data = frame.removeprefix(BOM).lstrip(b"[,] \t\r\n")
        return ("", data) if data else None

    def build(self, name: str, data: bytes) -> bytes:
        return b",\r\n" + data

    def body(self, events: Iterable[Event], *, finished: bool = True) -> list[bytes]:
        first, *others = super().body(events) or [b""]
        return [b"[" + first.lstrip(b",\r\n"), *others, *([b"\n]"] if finished else [])]


class WholeBody(Framing):
    """A response that is not a stream."""

    content_type = "application/json"

    def split(self, buffer: bytes) -> tuple[list[bytes], bytes]:
        return [], buffer

    def is_whole(self, frame: bytes) -> bool:
        """If its braces balance, what is wrong with it is damage and not an early end."""
        return JSON_ARRAY.is_whole(frame.rstrip())

    def parse(self, frame: bytes) -> Event | None:
        return NDJSON.parse(frame)

    def build(self, name: str, data: bytes) -> bytes:
        return data


NDJSON = JsonLines()
JSON_ARRAY = JsonArray()
WHOLE = WholeBody()
