"""Builds synthetic bodies without the encoders, so that a decoder is not judged by its twin."""

import json

from streamvcr import Stream, check_contract, dialects, normalize, parts
from streamvcr.framing import EVENTSTREAM
from streamvcr.streams.message import fold

DIALECTS = [dialect.name for dialect in dialects.BUILT_IN]


def sse(*events):
    lines = (e if isinstance(e, str) else json.dumps(e) for e in events)
    return "".join(f"data: {line}\n\n" for line in lines).encode()


def ndjson(*events):
    return "".join(json.dumps(event) + "\n" for event in events).encode()


def eventstream(*events):
    return b"".join(EVENTSTREAM.build(name, json.dumps(data).encode()) for name, data in events)


def chat(reason=None, **delta):
    return {"choices": [{"index": 0, "delta": delta, "finish_reason": reason}]}


def response(kind, index=0, **fields):
    return {"type": f"response.{kind}", "output_index": index, **fields}


def completed(**fields):
    return {"type": "response.completed", "response": fields}


def block(step, index=0, **fields):
    key = "content_block" if step == "start" else "delta"
    return {"type": f"content_block_{step}", "index": index, key: fields}


def message_delta(reason="end_turn", **usage):
    return {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": usage}


def gemini(*content, **candidate):
    return {"candidates": [{"content": {"parts": content}, **candidate}]}


def bedrock(step, index=0, **fields):
    return f"contentBlock{step.title()}", {"contentBlockIndex": index, step: fields}


def message_stop(reason="end_turn"):
    return "messageStop", {"stopReason": reason}


def ollama(done=False, **message):
    return {"message": message, "done": done, **({"done_reason": "stop"} if done else {})}


def cohere(kind, index=0, **message):
    return {"type": kind, "index": index, "delta": {"message": message}}


def message_end(reason="COMPLETE", **fields):
    return {"type": "message-end", "delta": {"finish_reason": reason, **fields}}


FRAME = dict.fromkeys(DIALECTS, sse) | {"ollama": ndjson, "bedrock-converse": eventstream}
TEXT = {
    "openai-chat": lambda text: chat(content=text),
    "openai-responses": lambda text: response("output_text.delta", delta=text),
    "anthropic": lambda text: block("delta", type="text_delta", text=text),
    "gemini": lambda text: gemini({"text": text}),
    "bedrock-converse": lambda text: bedrock("delta", text=text),
    "ollama": lambda text: ollama(content=text),
    "cohere": lambda text: cohere("content-delta", content={"text": text}),
}
STOP = {
    "openai-chat": chat("stop"),
    "openai-responses": completed(),
    "anthropic": message_delta(),
    "gemini": gemini(finishReason="STOP"),
    "bedrock-converse": message_stop(),
    "ollama": ollama(done=True),
    "cohere": message_end(),
}


def stream(dialect, *events):
    return Stream.from_bytes(FRAME[dialect](*events), dialect)


def calls(message):
    return [(call.tool_name, json.loads(call.input)) for call in message.tool_calls]


def gist(message):
    """What chunks and parts must agree on."""
    made = [(call.tool_call_id, call.tool_name, call.input) for call in message.tool_calls]
    usage = message.usage and (message.usage.input, message.usage.output)
    error = message.error and message.error.message
    return message.text, message.reasoning, made, message.finish_reason, usage, error


def read(stream):
    """The message, once both ways to it have kept the contract and agree."""
    direct, from_chunks = stream.parts(), list(normalize(stream.chunks()))
    assert check_contract(direct) == check_contract(from_chunks) == []
    assert gist(fold(from_chunks)) == gist(fold(direct))
    return fold(direct)


def only(variant, stream):
    read(stream)
    return [part for part in stream.parts() if isinstance(part, variant)]


def kinds(stream_parts):
    return " ".join(parts.kind_name(part) for part in stream_parts)
