"""One interaction, as vcrpy, its custom serializers and cassetter lay it out."""

from dataclasses import replace
from datetime import datetime
from http import HTTPStatus
from typing import Annotated, Any, Literal

import msgspec
from msgspec import UNSET, Meta

from streamvcr import jsonio
from streamvcr.cassettes import codings
from streamvcr.cassettes.model import Interaction, Request
from streamvcr.jsonio import Json
from streamvcr.streams.response import Ending, Response

Style = Literal["vcrpy", "parsed_body", "cassetter", "cassetter-toml"]

_Code = Annotated[int, Meta(ge=0, le=999)]
_TRANSPORT_HEADERS = ("content-encoding", "content-length", "transfer-encoding")
_PHRASES = {status.value: status.phrase for status in HTTPStatus}


class _Message(msgspec.Struct, kw_only=True):
    headers: dict[Any, Any] | None = None
    body: Any = None
    parsed_body: Any = UNSET
    body_type: str | None = None
    body_content: str | None = None


class _Request(_Message):
    method: str
    uri: str


class _Status(msgspec.Struct):
    code: _Code


class _Response(_Message):
    status: _Code | _Status | None = None
    status_code: _Code | None = None
    content: Any = None
    ending: Ending = "complete"


class Entry(msgspec.Struct):
    request: _Request
    response: _Response
    recorded_at: Annotated[datetime, Meta(tz=True)] | None = None
    in_teardown: bool = False

    @property
    def style(self) -> Style:
        if self.response.body_type:
            return "cassetter-toml"
        if isinstance(self.response.status, int):
            return "cassetter"
        plain = self.request.parsed_body is UNSET and self.response.parsed_body is UNSET
        return "vcrpy" if plain else "parsed_body"

    def read(self) -> Interaction:
        sent, received = self.request, self.response
        status = received.status.code if isinstance(received.status, _Status) else received.status
        if (status := received.status_code if status is None else status) is None:
            raise ValueError("its response has no status")
        request = Request(sent.method, sent.uri, *self._content(sent, sent.body))
        body = received.content or received.body
        if isinstance(body, dict) and self.style != "cassetter":
            if "string" not in body:
                raise ValueError("its response's body has no `string`")
            body = body["string"]
        headers, body = self._content(received, body)
        whole = Response([body], status, headers, received.ending, url=sent.uri)
        response = replace(whole, reads=whole.frames() if body else [])
        return Interaction(request, response, self.recorded_at, self.in_teardown)

    def _content(self, message: _Message, body: Any) -> tuple[dict[str, str], bytes]:
        if message.parsed_body is not UNSET:
            body = jsonio.dumps(message.parsed_body)
        elif message.body_type:
            body = message.body_content
            body = bytes.fromhex(body or "") if message.body_type == "binary" else body
        elif self.style == "cassetter" and isinstance(body, dict):
            kind, body = body.get("type"), body.get("content")
            if kind in ("json", "binary"):
                body = jsonio.dumps(body) if kind == "json" else bytes.fromhex(str(body))
        headers = {
            _text(name).lower(): ", ".join(map(_text, value if type(value) is list else [value]))
            for name, value in (message.headers or {}).items()
        }
        body = codings.decoded(_bytes(body), headers)
        for name in _TRANSPORT_HEADERS:
            headers.pop(name, None)
        if "/" not in headers.get("content-type", "/"):  # Some projects blank every header.
            del headers["content-type"]
        return headers, body


def _text(value: Any) -> str:
    return value.decode("latin-1") if type(value) is bytes else str(value)


def _bytes(body: Any) -> bytes:
    """vcrpy keeps whatever the client was given: text, bytes, their pieces or a dict."""
    if isinstance(body, str | bytes | None):
        return body.encode() if isinstance(body, str) else body or b""
    if isinstance(body, list) and all(isinstance(piece, bytes) for piece in body):
        return b"".join(body)
    return jsonio.dumps(body)


def write(interaction: Interaction, style: Style) -> Json:
    request, response = interaction.request, interaction.response
    sent, received = _write_message(request, style), _write_message(response, style)
    sent = {"method": request.method, "uri": request.url, **sent}
    received = {"status": response.status, **received}
    if style in ("vcrpy", "parsed_body"):
        sent, received = dict(sorted(sent.items())), dict(sorted(received.items()))
        received["status"] = {"code": response.status, "message": _PHRASES.get(response.status, "")}
        if "body" in received:
            received["body"] = {"string": received["body"] or ""}
    # Neither tool minds the keys that it does not know.
    if response.ending != "complete":
        received["ending"] = response.ending
    entry: Json = {"request": sent, "response": received}
    if interaction.recorded_at:
        entry["recorded_at"] = interaction.recorded_at.isoformat()
    if interaction.in_teardown:
        entry["in_teardown"] = True
    return entry


def _write_message(message: Request | Response, style: Style) -> Json:
    headers = {"headers": {name: [value] for name, value in message.headers.items()}}
    body: Any
    try:
        kind, body = "text", message.body.decode()
    except UnicodeDecodeError:
        kind, body = "binary", message.body
    if style == "vcrpy":
        return {"body": body or None, **headers}
    is_json = "json" in message.headers.get("content-type", "")
    if is_json and (value := jsonio.loads_or_none(body)) is not None:
        kind, body = "json", body if style == "cassetter-toml" else value
    if style == "parsed_body":
        return {"parsed_body": body, **headers} if kind == "json" else {"body": body, **headers}
    typed = {"type": kind, "content": body.hex() if kind == "binary" else body}
    typed = typed if message.body else {"type": "none"}
    if style == "cassetter":
        return {**headers, "body": typed}
    return {f"body_{name}": value for name, value in typed.items()} | headers
