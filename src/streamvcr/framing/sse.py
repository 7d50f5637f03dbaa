"""Server-sent events."""

import re

from streamvcr.framing.base import Event, Framing

_CR = ord("\r")
BOM = b"\xef\xbb\xbf"

# Written so that the search can skip to a line end. Atomic, so that one CRLF is never two ends.
_BLANK_LINE = re.compile(rb"\r\n?+(?:\r\n?+|\n)|\n(?:\r\n?+|\n)")
_USUAL_START = re.compile(rb"(?:event: ([\w.-]+)\n)?data: (?=\{)")
_FIELD_NAME = re.compile(rb"[\w-]*")


class ServerSentEvents(Framing):
    content_type = "text/event-stream"

    def split(self, buffer: bytes) -> tuple[list[bytes], bytes]:
        if _CR not in buffer:
            *blocks, rest = buffer.split(b"\n\n")
            return [block + b"\n\n" for block in blocks], rest
        ends = [match.end() for match in _BLANK_LINE.finditer(buffer)]
        if ends and ends[-1] == len(buffer) and buffer.endswith(b"\r"):
            ends.pop()  # Its LF may be in the next read.
        frames = [buffer[start:end] for start, end in zip([0, *ends], ends, strict=False)]
        return frames, buffer[ends[-1] if ends else 0 :]

    def is_whole(self, frame: bytes) -> bool:
        return bool(_BLANK_LINE.search(frame[-4:]))

    def parse(self, frame: bytes) -> Event | None:
        if (usual := _USUAL_START.match(frame)) and _CR not in frame:
            start = usual.end()
            if frame.find(b"\n", start) == len(frame) - 2 and frame.endswith(b"\n"):
                return (usual[1] or b"").decode(), frame[start:-2]  # One copy of a large image.
        name, data, stray = "", [], []
        # On bytes, splitlines knows only CR, LF and CRLF, just as SSE does.
        for line in frame.removeprefix(BOM).splitlines():
            field, _, value = line.partition(b":")
            if field == b"data":
                data.append(value.removeprefix(b" "))
            elif field == b"event":
                name = value.strip().decode(errors="replace")
            elif field == b"error":  # Older llama.cpp.
                return "error", value.removeprefix(b" ")
            elif line.strip() and not _FIELD_NAME.fullmatch(field):
                stray.append(line)  # Gemini's unframed errors, or a proxy's page.
        payload = b"\n".join(stray or data)
        return (name, payload) if payload.strip() else None

    def payloads(self, frames: list[bytes], name: str) -> list[bytes]:
        if frames and _CR in frames[0]:
            frames = [b"\n".join(frame.splitlines()) + b"\n" for frame in frames]
        prefix = self.build(name, b"")[:-2]
        cuts = [frame.removeprefix(prefix).partition(b"\n") for frame in frames]
        return [data if rest == b"\n" and _CR not in data else b"" for data, _, rest in cuts]

    def build(self, name: str, data: bytes) -> bytes:
        label = f"event: {name}\n".encode() if name else b""
        return label + b"data: " + data.replace(b"\n", b"\ndata: ") + b"\n\n"


SSE = ServerSentEvents()
