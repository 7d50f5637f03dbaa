"""Faults. Each changes the wire, so every client and `Stream.chunks()` meet the same damage.

`at` is an event's index (the fault hits before that event) or a part kind (right after the first
event that yields one). Left out, it is halfway to the stop reason. `request` is the index of the
first request that the fault may hit, and `times` is how many it hits (None for all).
"""

import re
from collections.abc import Callable
from dataclasses import replace
from http import HTTPStatus
from typing import Any, Literal, get_args

from streamvcr import dialects, jsonio
from streamvcr.errors import UsageError
from streamvcr.framing import EVENTSTREAM, JSON_ARRAY, SSE, WHOLE
from streamvcr.streams.decoding import dialect_of
from streamvcr.streams.encoding import error_frame
from streamvcr.streams.response import NO_STATUS, Response
from streamvcr.streams.script import End, Fault, Gate, Script, Silence

__all__ = [
    "Fault",
    "connect_error",
    "decode_error",
    "disconnect",
    "http_error",
    "keepalive",
    "line_endings",
    "rechunk",
    "stall",
    "stream_error",
    "truncate",
    "unknown_event",
    "unknown_field",
]

At = int | str | None
Garble = Literal["json", "shape", "utf8", "html", "checksum"]

_DEFAULT_MESSAGE = "Injected error"
_PROXY_PAGE = b"<html><body><h1>502 Bad Gateway</h1></body></html>"
_LINE_ENDS = {"lf": b"\n", "crlf": b"\r\n", "cr": b"\r"}


def decode_error(
    at: At = None, kind: Garble = "json", *, request: int = 0, times: int | None = 1
) -> Fault:
    """That event arrives garbled."""
    _require(kind in get_args(Garble), f"kind is one of {get_args(Garble)}, not {kind!r}")

    def apply(script: Script) -> None:
        position = script.outline.position(at)
        script.replace(position, _garbled(script, script.frame(position), kind))

    return _fault("decode_error", apply, request, times, at=at, kind=_unless(kind, "json"))


def stream_error(
    message: str = _DEFAULT_MESSAGE,
    at: At = None,
    shape: str | None = None,
    *,
    request: int = 0,
    times: int | None = 1,
) -> Fault:
    """The provider's own error under status 200, in place of the rest of the stream."""
    _require(isinstance(message, str), f"the first argument is the message, not {message!r}")

    def apply(script: Script) -> None:
        response, position = script.response, script.outline.position(at)
        _require(response.streamed, "this response is not a stream; use http_error")
        frame = error_frame(
            dialect_of(response), response.framing, message, shape, is_first=position == 0
        )
        script.insert(position, frame, End("complete"))

    shown = _unless(message, _DEFAULT_MESSAGE)
    return _fault("stream_error", apply, request, times, message=shown, at=at, shape=shape)


def truncate(
    at: At = None, inside: bool = False, *, request: int = 0, times: int | None = 1
) -> Fault:
    """The body ends cleanly, before that event or `inside` it."""

    def apply(script: Script) -> None:
        position = script.outline.position(at)
        half = _first_half(script, position)  # Also checks that there is something to lose.
        script.insert(position, *([half] if inside else []), End("complete"))

    return _fault("truncate", apply, request, times, at=at, inside=inside or None)


def disconnect(
    at: At = None, inside: bool = False, *, request: int = 0, times: int | None = 1
) -> Fault:
    """The connection is lost, before that event or `inside` it."""

    def apply(script: Script) -> None:
        position = script.outline.position(at)
        half = [_first_half(script, position)] if inside else []
        script.insert(position, *half, End("dropped"))

    return _fault("disconnect", apply, request, times, at=at, inside=inside or None)


def stall(
    at: At = None, seconds: float | None = None, *, request: int = 0, times: int | None = 1
) -> Fault:
    """Silence. The client's read timeout is raised at once, unless `seconds` asks for a wait."""
    _require(seconds is None or seconds >= 0, f"seconds cannot be {seconds}")

    def apply(script: Script) -> None:
        script.insert(script.outline.position(at), Silence(seconds))

    return _fault("stall", apply, request, times, at=at, seconds=seconds)


def http_error(
    status: int,
    times: int | None = 1,
    *,
    message: str | None = None,
    retry_after: float | None = None,
    request: int = 0,
) -> Fault:
    """An error status with the provider's error body, in place of the stream."""
    _require(status in range(400, 600), f"status is from 400 to 599, not {status!r}")
    phrase = next((known.phrase for known in HTTPStatus if known == status), _DEFAULT_MESSAGE)

    def apply(script: Script) -> None:
        shapes = script.response.dialect or dialects.named("openai-chat")
        headers = {"content-type": WHOLE.content_type, **shapes.error_headers(status, retry_after)}
        body = jsonio.dumps(shapes.error_body(status, message or phrase))
        _answer_instead(script, Response([body], status, headers))

    arguments: dict[str, Any] = {"status": status, "message": message, "retry_after": retry_after}
    return replace(_fault("http_error", apply, request, times, **arguments), before_stream=True)


def connect_error(times: int | None = 1, *, request: int = 0) -> Fault:
    """The connection is refused."""

    def apply(script: Script) -> None:
        _answer_instead(script, Response([], NO_STATUS, ending="refused"))

    return replace(_fault("connect_error", apply, request, times), before_stream=True)


def rechunk(size: int = 1, *, request: int = 0, times: int | None = 1) -> Fault:
    """The same bytes in reads of `size`."""
    _require(isinstance(size, int) and size > 0, f"size is at least 1, not {size!r}")

    def apply(script: Script) -> None:
        script.read_size = size
        script.fire_at_once()

    return _harmless("rechunk", apply, request, times, size=size)


def keepalive(at: At = None, *, request: int = 0, times: int | None = 1) -> Fault:
    """The provider's keep-alive, by default between all events."""

    def apply(script: Script) -> None:
        dialect = dialect_of(script.response)
        if dialect.keepalive is None or script.response.framing is not dialect.framing:
            raise UsageError(f"this {dialect.name} response cannot have keep-alives")
        everywhere = range(1, len(script.outline)) or [0]
        for position in everywhere if at is None else [script.outline.position(at)]:
            script.insert(position, dialect.keepalive)

    return _harmless("keepalive", apply, request, times, at=at)


def line_endings(
    style: Literal["lf", "crlf", "cr"] | None = None, *, request: int = 0, times: int | None = 1
) -> Fault:
    """Other line ends. By default LF becomes CRLF, and CRLF becomes LF."""
    _require(style is None or style in _LINE_ENDS, f"style is lf, crlf or cr, not {style!r}")

    def apply(script: Script) -> None:
        response = script.response
        textual = response.framing not in (EVENTSTREAM, WHOLE)
        _require(textual and dialect_of(response).line_endings, "its line ends cannot vary")
        _require(style != "cr" or response.framing is SSE, "only SSE allows a bare CR")
        end = _LINE_ENDS[style or ("lf" if b"\r\n" in response.body else "crlf")]
        script.rewrites.append(lambda frame: re.sub(rb"\r\n?|\n", end, frame))
        script.fire_at_once()

    return _harmless("line_endings", apply, request, times, style=style)


def unknown_field(
    at: At = None, value: Any = "new", *, request: int = 0, times: int | None = 1
) -> Fault:
    """A field that no client knows yet, by default in every event."""
    member = b',"future_field":%b}' % jsonio.dumps(value)

    def apply(script: Script) -> None:
        framing, events, changed = script.response.framing, script.outline, False
        # An error's part holds its whole event, so a field there would not be harmless.
        everywhere = (n for n, kinds in enumerate(events.kinds) if "error" not in kinds)
        for position in everywhere if at is None else [events.position(at)]:
            frame = script.frame(position)
            data = _payload(script, frame).strip()
            if data.startswith(b"{") and data.endswith(b"}") and b'"' in data:
                script.replace(position, framing.replace(frame, data[:-1] + member))
                changed = True
        _require(changed, "there is no JSON object there to add a field to")

    return _harmless("unknown_field", apply, request, times, at=at, value=_unless(value, "new"))


def unknown_event(at: At = None, *, request: int = 0, times: int | None = 1) -> Fault:
    """An event of a kind that no client knows yet."""

    def apply(script: Script) -> None:
        dialect, framing = dialect_of(script.response), script.response.framing
        if dialect.unknown_event is None or framing is not dialect.framing:
            raise UsageError(f"this {dialect.name} response has no kinds of event to add to")
        script.insert(script.outline.position(at), framing.build(*dialect.unknown_event))

    return _harmless("unknown_event", apply, request, times, at=at)


def hold(at: At, gate: Gate, *, request: int = 0) -> Fault:
    """Behind `llm_faults.hold`, which is how tests use it."""

    def apply(script: Script) -> None:
        script.insert(script.outline.position(at), gate)

    return _harmless("hold", apply, request, 1, at=at)


def _fault(
    name: str, apply: Callable[[Script], None], request: int, times: int | None, **arguments: Any
) -> Fault:
    at = arguments.get("at")
    _require(at is None or type(at) in (int, str), f"at is an index or a part kind, not {at!r}")
    _require(type(request) is int and request >= 0, f"request counts from 0, not {request!r}")
    _require(times is None or times > 0, f"times is at least 1, or None for always, not {times!r}")
    shown = {key: value for key, value in arguments.items() if value is not None}
    shown |= {"request": request} if request else {}
    shown |= {"times": times} if times != 1 else {}
    return Fault(name, shown, apply, request=request, times=times)


def _harmless(
    name: str, apply: Callable[[Script], None], request: int, times: int | None, **arguments: Any
) -> Fault:
    return replace(_fault(name, apply, request, times, **arguments), breaks=False)


def _require(condition: bool, problem: str) -> None:
    if not condition:
        raise UsageError(problem)


def _unless(value: object, default: str) -> object:
    return None if value == default else value


def _answer_instead(script: Script, response: Response) -> None:
    original = script.response
    script.response = replace(response, url=original.url, named_dialect=original.dialect)
    script.fire_at_once()


def _payload(script: Script, frame: bytes) -> bytes:
    _, data = script.response.framing.event_in(frame) or ("", b"")
    return data


def _first_half(script: Script, position: int) -> bytes:
    frame = script.frame(position)
    data = _payload(script, frame).rstrip()
    start = frame.rfind(data) if data else -1
    return frame[: start + len(data) // 2 if start >= 0 else len(frame) // 2]


def _garbled(script: Script, frame: bytes, kind: Garble) -> bytes:
    framing, data = script.response.framing, _payload(script, frame)
    if kind == "checksum":
        _require(framing is EVENTSTREAM, "only a binary event stream has checksums")
        return frame[:-1] + bytes([frame[-1] ^ 0xFF])
    if kind == "utf8":
        inside_string = data.find(b'"') + 1
        return framing.replace(frame, data[:inside_string] + b"\xff" + data[inside_string:])
    if kind == "json":
        # Braces stay balanced, so that an array of events can be read on.
        return framing.replace(frame, b"{," + data[1:] if data.startswith(b"{") else b"{,}")
    _require(framing is not JSON_ARRAY, 'in a JSON array, use kind="json" or "utf8"')
    return framing.replace(frame, _PROXY_PAGE if kind == "html" else b'"not an object"')
