"""The cassette file, as docs/cassette-format.md describes it."""

import base64
from datetime import datetime
from itertools import accumulate, pairwise
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Raw

from streamvcr import jsonio, limits
from streamvcr.cassettes.events import (
    BINARY_FRAME,
    Layout,
    checked_utf8,
    is_storable,
    to_items,
    whole_layout,
)
from streamvcr.cassettes.model import Cassette, Interaction, Request
from streamvcr.framing import WHOLE
from streamvcr.streams.response import Ending, Response

VERSION = 1
_ABSENT = Raw()


class _Body(msgspec.Struct, kw_only=True, forbid_unknown_fields=True):
    headers: dict[str, str] = {}
    json: Raw = _ABSENT
    text: str = ""
    base64: bytes = b""


class _Request(_Body):
    method: str
    url: str


class _Response(_Body):
    status: Annotated[int, Meta(ge=0, le=999)]
    frame: str = "{data}"
    indent: Annotated[int, Meta(ge=0, le=8)] | None = None
    events: list[Raw] | None = None
    ending: Ending = "complete"
    reads: list[Annotated[int, Meta(gt=0)]] | None = None
    waits_ms: list[Annotated[float, Meta(ge=0)]] = []


class _Interaction(msgspec.Struct, forbid_unknown_fields=True):
    request: _Request
    response: _Response
    recorded_at: Annotated[datetime, Meta(tz=True)] | None = None
    in_teardown: bool = False


class _File(msgspec.Struct, forbid_unknown_fields=True):
    streamvcr: int
    interactions: list[_Interaction]
    unfinished: bool = False
    test: str | None = None
    name: str | None = None


class _Version(msgspec.Struct):
    streamvcr: Any = None


_decode_file = msgspec.json.Decoder(_File).decode


def version_of(data: bytes) -> Any:
    """None if this JSON is not one of our cassettes."""
    try:
        return msgspec.json.decode(data, type=_Version).streamvcr
    except msgspec.ValidationError:
        return None


def parse(data: bytes) -> Cassette:
    """Raises `ValueError`, naming the place."""
    file = _decode_file(data)
    if file.streamvcr != VERSION:
        raise msgspec.ValidationError("unknown version - at `$.streamvcr`")
    interactions = []
    for number, stored in enumerate(file.interactions):
        sent = stored.request
        body = _checked(sent.json) or sent.text.encode() or sent.base64
        request = Request(sent.method, sent.url, _lower(sent.headers), body)
        try:
            response = _read_response(stored.response, sent.url, len(data) > limits.EVENT_BYTES)
        except (ValueError, TypeError, KeyError, OverflowError) as problem:
            where = f"$.interactions[{number}].response"
            raise msgspec.ValidationError(
                f"cannot rebuild the body ({problem}) - in `{where}`"
            ) from None
        interactions.append(Interaction(request, response, stored.recorded_at, stored.in_teardown))
    return Cassette(interactions, file.unfinished, file.test, file.name)


def _read_response(stored: _Response, url: str, may_be_huge: bool) -> Response:
    if stored.frame != BINARY_FRAME and (stored.frame.count("{data}") != 1 or "\0" in stored.frame):
        raise ValueError("`frame` must have one {data}")
    layout = Layout(stored.frame, stored.indent)
    if stored.events is not None:
        reads = layout.frames(stored.events)
        if may_be_huge and max(map(len, reads), default=0) > limits.EVENT_BYTES:
            raise ValueError(f"an event is over the limit of {limits.EVENT_BYTES >> 20} MiB")
    else:
        body = layout.whole(_checked(stored.json)) if stored.json else stored.text.encode()
        reads = [body or stored.base64] if body or stored.base64 else []
    # After an edit the sizes no longer add up, and each event is a read.
    if stored.reads and sum(stored.reads) == sum(map(len, reads)):
        body = b"".join(reads)
        reads = [body[start:end] for start, end in pairwise(accumulate(stored.reads, initial=0))]
    headers = _lower(stored.headers)
    return Response(reads, stored.status, headers, stored.ending, stored.waits_ms, url)


def _checked(value: Raw) -> bytes:
    return checked_utf8([bytes(value)])[0]


def _lower(headers: dict[str, str]) -> dict[str, str]:
    return {name.lower(): value for name, value in headers.items()}


def render(cassette: Cassette) -> bytes:
    head = {"test": cassette.test, "name": cassette.name, "unfinished": cassette.unfinished}
    members = {"streamvcr": str(VERSION)} | {k: _inline(v) for k, v in head.items() if v}
    members["interactions"] = _block("[]", [_write_interaction(i) for i in cassette.interactions])
    return _object(members).encode() + b"\n"


def _write_interaction(interaction: Interaction) -> str:
    request = interaction.request
    sent = {"method": _inline(request.method), "url": _inline(request.url)}
    sent["headers"] = _headers(request.headers)
    sent |= _json(request.body) if is_storable(request.body) else _opaque(request.body)
    members = {"request": _object(sent), "response": _write_response(interaction.response)}
    if interaction.in_teardown:
        members["in_teardown"] = "true"
    if interaction.recorded_at:
        members["recorded_at"] = _inline(interaction.recorded_at)
    return _object(members)


def _write_response(response: Response) -> str:
    members = {"status": str(response.status), "headers": _headers(response.headers)}
    frames, layout = response.frames(), None
    if response.framing is not WHOLE:
        layout, items = to_items(frames, response.framing)
        body = {"events": _block("[]", [item.decode() for item in items])}
    elif layout := whole_layout(response.body):
        body = _json(response.body)
    else:
        body = _opaque(response.body)
    if layout and layout.frame != "{data}":
        members["frame"] = _inline(layout.frame)
    if layout and layout.indent is not None:
        members["indent"] = str(layout.indent)
    members |= body | {"ending": _inline(response.ending)}
    sizes = [len(read) for read in response.reads if read]
    if sizes != list(map(len, frames)):
        members["reads"] = _inline(sizes)
    if any(response.waits_ms):
        members["waits_ms"] = _inline([round(wait) for wait in response.waits_ms])
    return _object(members)


def _json(body: bytes) -> dict[str, str]:
    return {"json": msgspec.json.format(body, indent=2).decode()}


def _opaque(body: bytes) -> dict[str, str]:
    try:
        return {"text": _inline(body.decode())} if body else {}
    except UnicodeDecodeError:
        return {"base64": _inline(base64.b64encode(body).decode())}


def _headers(headers: dict[str, str]) -> str:
    return _object({name: _inline(value) for name, value in sorted(headers.items())})


def _inline(value: object) -> str:
    return jsonio.dumps(value).decode()


def _object(members: dict[str, str]) -> str:
    return _block("{}", [f"{_inline(name)}: {value}" for name, value in members.items()])


def _block(brackets: str, items: list[str]) -> str:
    if not items:
        return brackets
    # Not textwrap.indent, which would also indent after a U+2028 inside a string.
    lines = ",\n".join(items).replace("\n", "\n  ")
    return f"{brackets[0]}\n  {lines}\n{brackets[1]}"
