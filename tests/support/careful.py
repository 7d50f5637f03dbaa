"""For each dialect, a careful consumer on the official SDK. Each returns the answer's text."""

import logging.handlers
from contextlib import closing, contextmanager

import anthropic
import boto3
import cohere
import httpx
import ollama
import openai
from google import genai

from support.chat import NOWHERE

MESSAGES = [{"role": "user", "content": "Hi"}]


def whole(pieces):
    """Each piece is text, and whether it says that the answer has ended well."""
    texts, endings = zip(("", False), *pieces, strict=True)
    if not any(endings):
        raise RuntimeError("the answer did not end well")
    return "".join(text or "" for text in texts)


def openai_chat():
    client = openai.OpenAI(base_url=NOWHERE, api_key="dummy", max_retries=0)
    with client.chat.completions.create(model="m", messages=MESSAGES, stream=True) as events:
        return whole((c.delta.content, c.finish_reason) for event in events for c in event.choices)


def openai_responses():
    client = openai.OpenAI(base_url=NOWHERE, api_key="dummy", max_retries=0)
    with client.responses.create(model="m", input="Hi", stream=True) as events:
        return whole(
            (e.type == "response.output_text.delta" and e.delta, e.type == "response.completed")
            for e in events
        )


def anthropic_messages():
    client = anthropic.Anthropic(base_url=NOWHERE, api_key="dummy", max_retries=0)
    with client.messages.stream(model="m", max_tokens=9, messages=MESSAGES) as events:
        return whole((e.type == "text" and e.text, e.type == "message_stop") for e in events)


def gemini():
    options = {"base_url": NOWHERE, "timeout": 5000}
    with (
        genai.Client(vertexai=False, api_key="dummy", http_options=options) as client,
        closing(client.models.generate_content_stream(model="m", contents="Hi")) as events,
    ):
        return whole((event.text, event.candidates[0].finish_reason) for event in events)


_AWS = boto3.Session("dummy", "dummy", region_name="us-east-1")


def bedrock():
    config = boto3.session.Config(retries={"total_max_attempts": 1})
    client = _AWS.client("bedrock-runtime", endpoint_url=NOWHERE, config=config)
    messages = [{"role": "user", "content": [{"text": "Hi"}]}]
    with closing(client.converse_stream(modelId="m", messages=messages)["stream"]) as events:
        return whole(
            (e.get("contentBlockDelta", {}).get("delta", {}).get("text"), "messageStop" in e)
            for e in events
        )


def ollama_chat():
    with closing(ollama.Client(NOWHERE, timeout=5).chat("m", MESSAGES, stream=True)) as events:
        return whole((event.message.content, event.done) for event in events)


@contextmanager
def _raising_on_warnings(logger):
    handler = logging.handlers.BufferingHandler(capacity=1000)
    handler.setLevel(logging.WARNING)
    logging.getLogger(logger).addHandler(handler)
    try:
        yield
    finally:
        logging.getLogger(logger).removeHandler(handler)
    for record in handler.buffer:
        raise RuntimeError(record.getMessage())


def cohere_chat():
    """The SDK skips an event that it cannot decode, and only its log tells."""
    with httpx.Client(timeout=5) as http, _raising_on_warnings("cohere"):
        client = cohere.ClientV2(
            api_key="dummy", base_url=NOWHERE, httpx_client=http, max_retries=0
        )
        with closing(client.chat_stream(model="m", messages=MESSAGES)) as events:
            return whole(
                (
                    e.type == "content-delta" and e.delta.message.content.text,
                    e.type == "message-end" and e.delta.finish_reason not in ("ERROR", "TIMEOUT"),
                )
                for e in events
            )


CAREFUL = {
    "openai-chat": openai_chat,
    "openai-responses": openai_responses,
    "anthropic": anthropic_messages,
    "gemini": gemini,
    "bedrock-converse": bedrock,
    "ollama": ollama_chat,
    "cohere": cohere_chat,
}
