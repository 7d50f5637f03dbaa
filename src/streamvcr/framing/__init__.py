"""How a body is cut into events. No byte is lost: the frames of a body join to that body."""

import re

from streamvcr.framing.base import Event, Framing
from streamvcr.framing.eventstream import EVENTSTREAM
from streamvcr.framing.json import JSON_ARRAY, NDJSON, WHOLE
from streamvcr.framing.sse import BOM, SSE

__all__ = ["EVENTSTREAM", "JSON_ARRAY", "NDJSON", "SSE", "WHOLE", "Event", "Framing", "detect"]

_JSON_LINES = re.compile(rb"\{[^\r\n][^\n]*\n\s*?^\{", re.MULTILINE)
_SSE_LINE = re.compile(rb"^(?:data|event):", re.MULTILINE)


def detect(head: bytes, content_type: str = "") -> Framing:
    """The framing of a body that starts with `head`. Hosts mislabel, so content comes first."""
    start = head.removeprefix(BOM).lstrip()
    if start.startswith(b"["):
        return JSON_ARRAY
    if start.startswith(b"{"):
        if "ndjson" in content_type or _JSON_LINES.match(start):
            return NDJSON
        return SSE if SSE.content_type in content_type else WHOLE
    if _SSE_LINE.search(start) and not head.startswith(b"\0"):
        return SSE
    for framing in (SSE, NDJSON, EVENTSTREAM):
        if framing.content_type in content_type:
            return framing
    if content_type:
        return WHOLE
    return EVENTSTREAM if head.startswith(b"\0") else SSE
