"""From chunks to a response in any dialect."""

from collections.abc import Sequence
from dataclasses import replace

from streamvcr import chunks, dialects, jsonio
from streamvcr.dialects import Answer, Block, Dialect
from streamvcr.errors import UsageError
from streamvcr.framing import JSON_ARRAY, WHOLE, Framing
from streamvcr.jsonio import Json
from streamvcr.parts import FinishReason
from streamvcr.streams.chunker import Chunker
from streamvcr.streams.normalizer import ENDED_EARLY, tell
from streamvcr.streams.response import Response

BROKEN_JSON = b'{"garbled":}'


def encode(
    source: Sequence[chunks.LlmResponseChunk],
    dialect: Dialect,
    request: tuple[str, Json] | None = None,
) -> Response:
    """With the URL and JSON body of a `request`, the response takes the form that it asks for."""
    framing = dialect.requested_framing(*request) if request else dialect.framing
    source = _checked(source)
    failure = next((chunk for chunk in source if isinstance(chunk, chunks.StreamError)), None)
    if failure:
        source = source[: source.index(failure)]
    if failure and failure.message.startswith(ENDED_EARLY):
        failure = None  # No provider said this. As an in-band error, an SDK could not miss it.

    def answer(upto: int) -> Answer:
        whole = _gather(source[:upto], dialect)
        return dialect.adapt(whole, *request) if request else whole

    garbled = [n for n, chunk in enumerate(source) if isinstance(chunk, chunks.DecodeError)]
    full = answer(len(source))
    if framing is WHOLE:
        return _whole(full, dialect, failure, bool(garbled))
    events = list(dialect.encode(full))
    for position in reversed(garbled):
        before = sum(1 for _ in dialect.encode(answer(position)))
        name = events[min(before, len(events) - 1)][0] if events else ""
        events.insert(before, (name, BROKEN_JSON))
    frames = framing.body(events, finished=bool(full.finish) and not failure)
    if failure:
        frames.append(error_frame(dialect, framing, failure.message, is_first=not events))
    return Response(frames, 200, {"content-type": framing.content_type}, named_dialect=dialect)


def error_frame(
    dialect: Dialect, framing: Framing, message: str, shape: str | None = None, *, is_first: bool
) -> bytes:
    """An in-band error, and whatever closes the body after it."""
    shapes = dialect.error_frames(message, framing)
    if shape is not None and shape not in shapes:
        raise UsageError(f"{dialect.name} has no error shape {shape!r}; it has {', '.join(shapes)}")
    frame = shapes[shape or next(iter(shapes))]
    if framing is JSON_ARRAY:
        return (b"[" if is_first else b",\r\n") + frame.lstrip(b",\r\n") + b"\n]"
    return frame


def _whole(
    answer: Answer, dialect: Dialect, failure: chunks.StreamError | None, garbled: bool
) -> Response:
    response = Response([], 200, {"content-type": WHOLE.content_type}, named_dialect=dialect)
    if failure or not answer.finish:
        message = failure.message if failure else "the answer has no stop reason"
        return replace(response, status=500, reads=[jsonio.dumps(dialect.error_body(500, message))])
    body = BROKEN_JSON if garbled else jsonio.dumps(dialect.encode_whole(answer))
    return replace(response, reads=[body])


def _checked(source: Sequence[chunks.LlmResponseChunk]) -> list[chunks.LlmResponseChunk]:
    """With types checked, surrogate pairs joined and empty deltas dropped."""
    chunker = Chunker()
    for chunk in source:
        tell(chunker, chunk)
    return chunker.chunks


def _gather(source: Sequence[chunks.LlmResponseChunk], dialect: Dialect) -> Answer:
    """Puts deltas into blocks that follow one another, as most dialects need."""
    answer = Answer()
    calls: dict[int, Block] = {}
    last_key: object = None
    for chunk in source:
        match chunk:
            case chunks.MessageStart(id, model):
                answer.id, answer.model = id or answer.id, model or answer.model
            case chunks.TextDelta() | chunks.ReasoningDelta() | chunks.ReasoningDetailsDelta():
                is_text = isinstance(chunk, chunks.TextDelta)
                if last_key != (last_key := (is_text, chunk.index)):
                    for block in answer.blocks[-1:]:
                        block.closed |= block.kind != "tool-input"
                    run = Block("text" if is_text else "reasoning")
                    answer.blocks.append(run)
                run.deltas += [chunk.text] if chunk.text else []
                run.details += getattr(chunk, "details", ())
            case chunks.ToolCallDelta(index, id, name, arguments):
                if index not in calls:
                    for block in answer.blocks[-1:]:
                        block.closed |= block.kind != "tool-input"
                    calls[index], last_key = Block("tool-input", id=f"call_{index}"), None
                    answer.blocks.append(calls[index])
                call = calls[index]
                call.id, call.name = id or call.id, name or call.name
                call.deltas += [arguments] if arguments else []
                call.closed |= chunk == chunks.ToolCallDelta(index)
            case chunks.Usage():
                answer.usage = chunk
            case chunks.MessageStop(reason):
                known = answer.finish.raw if answer.finish else None
                answer.finish = dialects.finish_reason(reason or known, bool(calls))
    if answer.finish:
        _settle(answer, answer.finish, dialect)
    return answer


def _settle(answer: Answer, finish: FinishReason, dialect: Dialect) -> None:
    for block in answer.blocks:
        block.closed = True
    calls = answer.of_kind("tool-input")
    for call in calls:
        if not call.deltas and finish.unified == "length":
            call.closed = False  # Closed, it would pass for a call without arguments.
        elif not call.deltas:
            call.deltas.append("{}")
    # Ollama says "stop" after calls, but another provider's client waits for its own word.
    if calls and finish.unified == "stop" and finish.raw not in dialect.finish_reasons:
        answer.finish = FinishReason("tool-calls", finish.raw)
