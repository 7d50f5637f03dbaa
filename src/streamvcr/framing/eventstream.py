"""AWS's binary event stream: lengths, their checksum, headers, payload, checksum."""

import struct
import zlib
from functools import lru_cache

from streamvcr import jsonio
from streamvcr.framing.base import Event, Framing

_PRELUDE = struct.Struct(">III")
_OVERHEAD = _PRELUDE.size + 4
_BYTES, _STRING = 6, 7
_FIXED_VALUE_SIZES = {0: 0, 1: 0, 2: 1, 3: 2, 4: 4, 5: 8, 8: 8, 9: 16}


class EventStream(Framing):
    """An event's name is its `:event-type`, or `exception:NAME`, or `error:CODE`."""

    content_type = "application/vnd.amazon.eventstream"

    def split(self, buffer: bytes) -> tuple[list[bytes], bytes]:
        frames, start = [], 0
        while len(buffer) - start >= _PRELUDE.size:
            size, _, checksum = _PRELUDE.unpack_from(buffer, start)
            trusted = size >= _OVERHEAD and checksum == zlib.crc32(buffer[start : start + 8])
            if not trusted or start + size > len(buffer):
                break
            frames.append(buffer[start : start + size])
            start += size
        return frames, buffer[start:]

    def is_whole(self, frame: bytes) -> bool:
        # A bad prelude is damage, not an early end, though nothing after it can be framed.
        bad_prelude = len(frame) >= _PRELUDE.size and frame[8:12] != _checksum(frame[:8])
        return bad_prelude or super().is_whole(frame)

    def parse(self, frame: bytes) -> Event:
        headers, payload = self.unpack(frame)
        match headers.get(":message-type"):
            case "exception":
                return f"exception:{headers.get(':exception-type', '')}", payload
            case "error":
                message = jsonio.dumps({"message": headers.get(":error-message", "")})
                return f"error:{headers.get(':error-code', '')}", message
        return headers.get(":event-type", ""), payload

    def build(self, name: str, data: bytes) -> bytes:
        kind, _, name = name.rpartition(":")
        if kind == "error":
            message = jsonio.loads(data)["message"]
            headers = {":error-code": name, ":error-message": message, ":message-type": kind}
            return self.pack(headers, b"")
        return _message(_usual_headers(kind or "event", name), data)

    def payloads(self, frames: list[bytes], name: str) -> list[bytes]:
        headers = _usual_headers("event", name)
        size, start = len(headers).to_bytes(4), _PRELUDE.size + len(headers)
        return [
            frame[start:-4]
            if frame.startswith(headers, _PRELUDE.size)
            and frame.startswith(size, 4)
            and zlib.crc32(frame[:-4]).to_bytes(4) == frame[-4:]
            else b""
            for frame in frames
        ]

    def replace(self, frame: bytes, data: bytes) -> bytes:
        headers, payload = self.unpack(frame)
        return self.pack(headers, data) if payload else self.build(self.parse(frame)[0], data)

    def unpack(self, frame: bytes) -> tuple[dict[str, str], bytes]:
        """The string headers and the payload."""
        if len(frame) < _OVERHEAD or frame[-4:] != _checksum(frame[:-4]):
            raise ValueError("checksum mismatch")
        at, end = _PRELUDE.size, _PRELUDE.size + _PRELUDE.unpack_from(frame)[1]
        headers = {}
        try:
            while at < end:
                name_end = at + 1 + frame[at]
                name, kind, at = frame[at + 1 : name_end], frame[name_end], name_end + 1
                if kind in (_BYTES, _STRING):
                    size, at = int.from_bytes(frame[at : at + 2]), at + 2
                else:
                    size = _FIXED_VALUE_SIZES[kind]
                if kind == _STRING:
                    headers[name.decode()] = frame[at : at + size].decode()
                at += size
        except LookupError:
            raise ValueError("malformed headers") from None
        return headers, frame[end:-4]

    def pack(self, headers: dict[str, str], payload: bytes) -> bytes:
        return _message(_header_block(headers), payload)


def _header_block(headers: dict[str, str]) -> bytes:
    block = b""
    for name, value in headers.items():
        key, text = name.encode(), value.encode()
        block += len(key).to_bytes(1) + key + bytes([_STRING]) + len(text).to_bytes(2) + text
    return block


@lru_cache
def _usual_headers(kind: str, name: str) -> bytes:
    headers = {f":{kind}-type": name, ":content-type": "application/json", ":message-type": kind}
    return _header_block(headers)


def _message(headers: bytes, payload: bytes) -> bytes:
    message = _prelude(len(headers), len(payload)) + headers + payload
    return message + zlib.crc32(message).to_bytes(4)


@lru_cache(maxsize=1024)
def _prelude(headers: int, payload: int) -> bytes:
    lengths = struct.pack(">II", _OVERHEAD + headers + payload, headers)
    return lengths + _checksum(lengths)


def _checksum(data: bytes) -> bytes:
    return zlib.crc32(data).to_bytes(4)


EVENTSTREAM = EventStream()
