"""Runs a response's frames through its dialect's decoder, into a sink."""

from collections.abc import Callable
from contextlib import suppress
from functools import cache

import msgspec

from streamvcr import dialects, jsonio, limits, parts
from streamvcr.dialects import Decoder, Dialect, Sink, read_error
from streamvcr.framing import WHOLE
from streamvcr.streams.normalizer import ENDED_EARLY
from streamvcr.streams.response import NO_STATUS, Response

_WRONG_SHAPE = (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError)
_ENDINGS = {
    "dropped": "the connection was lost",
    "timeout": "the read timed out",
    "closed": "the client closed it",
    "refused": "the connection was refused",
}


def dialect_of(response: Response) -> Dialect:
    if response.dialect is None:
        where = f"from {response.url} " if response.url else ""
        start = jsonio.excerpt(response.body)
        raise dialects.unknown(f"the response {where}is in no known dialect: it starts {start}")
    return response.dialect


def decode(
    response: Response,
    out: Sink,
    choice: int = 0,
    *,
    raw: bool = False,
    after_frame: Callable[[], None] | None = None,
) -> None:
    if not response.succeeded:
        out.fail(_http_error(response))
        return
    reader = _Reader(response, dialect_of(response).decoder(out, choice), raw)
    for batch in response.framing.batches(response.reads):
        small = max(map(len, batch), default=0) < limits.MEBIBYTE  # The shortcut copies them.
        if reader.decoder.plain and small and not (raw or after_frame):
            reader.read_with_shortcut(batch, *reader.decoder.plain)
            continue
        for frame in batch:
            reader.read(frame)
            if after_frame:
                after_frame()
    if not (out.stopped or out.failed):
        out.fail(parts.StreamError(_why_incomplete(response, reader.events)))


@cache
def _decoder_for(shape: type) -> Callable[[bytes], object]:
    return msgspec.json.Decoder(shape).decode


class _Reader:
    def __init__(self, response: Response, decoder: Decoder, raw: bool) -> None:
        self.response = response
        self.framing = response.framing
        self.decoder = decoder
        self.out = decoder.out
        self.raw = raw
        self.events = 0

    def read_with_shortcut(self, frames: list[bytes], name: str, shape: type) -> None:
        decode_plain = _decoder_for(shape)
        payloads, done = iter(self.framing.payloads(frames, name)), 0
        while done < len(frames):
            run: list[object] = []
            with suppress(ValueError, RecursionError):
                run += map(decode_plain, payloads)  # Keeps what came before the odd one out.
            if run:
                try:
                    self.decoder.plain_run(run)
                except _WRONG_SHAPE as problem:
                    self.undecodable(problem, frames[done])
            self.events += len(run)
            done += len(run) + 1
            if done <= len(frames):
                self.read(frames[done - 1])

    def read(self, frame: bytes) -> None:
        data = frame
        try:
            if len(frame) > limits.EVENT_BYTES:
                raise ValueError(f"it is over the limit of {limits.EVENT_BYTES >> 20} MiB")
            if not (parsed := self.framing.parse(frame)):
                return
            name, data = parsed
            if data.rstrip() == b"[DONE]":
                self.decoder.done()
                self.events += 1
                return
            event = jsonio.loads_or_none(data) if name == "error" else jsonio.loads(data)
        except ValueError as problem:
            # The unfinished frame at the end of a cut stream is an early end, not damage.
            if self.framing.is_whole(frame) or len(frame) > limits.EVENT_BYTES:
                self.undecodable(problem, data)
            return
        if self.raw:
            self.out.part(parts.Raw(data.decode(errors="replace") if event is None else event))
        if name == "error" and not (isinstance(event, dict) and event.get("error")):
            # The frame's name is all that marks it, and not every decoder looks there.
            event = {"error": event or data.decode(errors="replace")}
        data, parsed = data[:200], None  # Enough for a message, and a large image is let go.
        try:
            if not isinstance(event, dict):
                raise TypeError("it is not a JSON object")
            if self.framing is WHOLE:
                self.decoder.whole(event)
            else:
                self.decoder.event(name, event)
            self.events += 1
        except _WRONG_SHAPE as problem:
            self.undecodable(problem, data)

    def undecodable(self, problem: Exception, data: bytes) -> None:
        why = f"it lacks {problem}" if isinstance(problem, KeyError) else problem
        message = f"cannot decode event {self.events} ({why}): {jsonio.excerpt(data)}"
        self.out.fail(parts.StreamError(message), undecodable=True)
        self.events += 1


def _why_incomplete(response: Response, events: int) -> str:
    message = ENDED_EARLY
    if response.ending in _ENDINGS:
        message += f": {_ENDINGS[response.ending]}"
    if not events and (body := response.body):
        content_type = response.headers.get("content-type", "the body")
        message += f"; {content_type} holds no whole event: {jsonio.excerpt(body)}"
    return message


def _http_error(response: Response) -> parts.StreamError:
    if response.status == NO_STATUS:
        return parts.StreamError(f"no response: {_ENDINGS.get(response.ending)}", is_retryable=True)
    body = jsonio.loads_or_none(response.body)
    fallback = f"HTTP {response.status}: {jsonio.excerpt(response.body)}"
    return read_error(body or fallback, response.status)
