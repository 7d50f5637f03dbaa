"""Multipart request bodies, whose boundary is new each time."""

import re
from dataclasses import replace

from streamvcr.cassettes.model import Request
from streamvcr.jsonio import Json

_BOUNDARY = re.compile(r'multipart/.*boundary="?([^";]+)', re.IGNORECASE)
_FIXED = "streamvcr-boundary"


def _boundary(request: Request) -> str | None:
    found = _BOUNDARY.match(request.headers.get("content-type", ""))
    return found[1] if found else None


def with_fixed_boundary(request: Request) -> Request:
    if not (boundary := _boundary(request)):
        return request
    content_type = request.headers["content-type"].replace(boundary, _FIXED)
    body = request.body.replace(f"--{boundary}".encode(), f"--{_FIXED}".encode())
    return replace(request, headers={**request.headers, "content-type": content_type}, body=body)


def fields(request: Request) -> Json | None:
    """Each field's values by name, or None if the request is not multipart."""
    if not (boundary := _boundary(request)):
        return None
    found: Json = {}
    for part in request.body.split(f"--{boundary}".encode())[1:-1]:
        head, _, content = part.decode(errors="backslashreplace").partition("\r\n\r\n")
        names = dict(re.findall(r'\b(name|filename)="([^"]*)"', head))
        value = {"filename": names.get("filename"), "content": content.removesuffix("\r\n")}
        found.setdefault(names.get("name", ""), []).append(value)
    return found
