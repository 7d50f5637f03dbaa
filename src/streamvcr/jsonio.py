"""JSON as providers write it."""

import json
from typing import Any

import msgspec

Json = dict[str, Any]

_decode = msgspec.json.Decoder().decode
_encode = msgspec.json.Encoder().encode


def loads(data: bytes | str) -> Any:
    """Raises `ValueError` for anything that is not JSON."""
    try:
        try:
            return _decode(data)
        except (msgspec.DecodeError, UnicodeEncodeError):
            # Providers also send half a surrogate pair or -Infinity, which msgspec refuses.
            return json.loads(data if isinstance(data, str) else data.decode())
    except RecursionError:
        raise ValueError("JSON is nested too deeply") from None


def loads_or_none(data: bytes | str) -> Any:
    try:
        return loads(data)
    except ValueError:
        return None


def dumps(value: Any) -> bytes:
    try:
        return _encode(value)
    except UnicodeEncodeError:
        return json.dumps(value, separators=(",", ":")).encode()


def excerpt(data: bytes | str, length: int = 120) -> str:
    """The start of untrusted text, quoted so that it is safe to print."""
    head = data[:length]
    text = head if isinstance(head, str) else head.decode(errors="replace")
    return repr(text) + ("…" if len(data) > length else "")
