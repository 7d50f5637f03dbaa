"""OpenAI's Responses API."""

from collections.abc import Iterator

from streamvcr.dialects.base import Answer, Dialect, typed_event
from streamvcr.dialects.openai_chat import openai_error
from streamvcr.dialects.openai_responses import encoder
from streamvcr.dialects.openai_responses.decoder import ResponsesDecoder
from streamvcr.framing import Event, Framing
from streamvcr.jsonio import Json


class OpenAiResponses(Dialect):
    name = "openai-responses"
    decoder = ResponsesDecoder
    path = r"/responses/?$"
    finish_reasons = {
        "completed": "stop",
        "max_output_tokens": "length",
        "content_filter": "content-filter",
    }
    implied_tool_calls = frozenset({"completed"})
    keepalive = b": keep-alive\n\n"
    unknown_event = typed_event({"type": "response.future_event", "sequence_number": 0})
    raw_separators = True

    def recognizes(self, name: str, event: Json) -> bool:
        return event.get("object") == "response" or str(event.get("type")).startswith("response.")

    def encode(self, answer: Answer) -> Iterator[Event]:
        for number, event in enumerate(encoder.events(answer, self._reason(answer))):
            yield typed_event({**event, "sequence_number": number})

    def encode_whole(self, answer: Answer) -> Json:
        return encoder.response(answer, self._reason(answer))

    def _reason(self, answer: Answer) -> str | None:
        return (self.stop_reason(answer.finish) or "completed") if answer.finish else None

    def error_frames(self, message: str, framing: Framing) -> dict[str, bytes]:
        error = {"code": "server_error", "message": message}
        failed = encoder.response(Answer(), None) | {"status": "failed", "error": error}
        shapes: dict[str, Json] = {
            "nested": {"type": "error", "error": {"type": "server_error", **error, "param": None}},
            "flat": {"type": "error", **error, "param": None},
            "failed": {"type": "response.failed", "response": failed},
        }
        return {
            shape: framing.build(*typed_event({**event, "sequence_number": 0}))
            for shape, event in shapes.items()
        }

    def error_body(self, status: int, message: str) -> Json:
        return openai_error(status, message)
