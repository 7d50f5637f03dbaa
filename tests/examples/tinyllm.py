"""A small provider package: one stream of events over the openai and anthropic SDKs."""

import json
import os
from collections.abc import Iterator
from dataclasses import dataclass

import anthropic
import openai

MODEL = "smollm2"


class Error(Exception):
    """The answer did not arrive whole."""


@dataclass
class Text:
    text: str


@dataclass
class Call:
    name: str
    arguments: dict


@dataclass
class Done:
    reason: str


def host():
    return os.environ.get("TINYLLM_HOST", "http://127.0.0.1:11434")


def stream_chat(messages, tools=(), api="openai") -> Iterator[Text | Call | Done]:
    """`messages` is a prompt, or a list in that API's own form."""
    if isinstance(messages, str):
        messages = [{"role": "user", "content": messages}]
    try:
        yield from (_from_openai if api == "openai" else _from_anthropic)(messages, tools)
    except (openai.OpenAIError, anthropic.AnthropicError, ValueError) as error:
        raise Error(str(error)) from error


def chat_request(messages, tools=()):
    return {
        "model": MODEL,
        "messages": messages,
        "tools": [{"type": "function", "function": tool} for tool in tools] or openai.omit,
        "max_tokens": 40,
        "temperature": 0,
        "stream": True,
        "stream_options": {"include_usage": True},
    }


def _from_openai(messages, tools):
    client = openai.OpenAI(base_url=f"{host()}/v1", api_key="unused", max_retries=0)
    calls, reason = {}, None
    with client.chat.completions.create(**chat_request(messages, tools)) as events:
        for choice in (choice for event in events for choice in event.choices):
            if choice.delta.content:
                yield Text(choice.delta.content)
            for call in choice.delta.tool_calls or ():
                name, arguments = calls.get(call.index, (call.function.name, ""))
                calls[call.index] = name, arguments + (call.function.arguments or "")
            reason = choice.finish_reason or reason
    if reason is None:  # The SDK takes a stream that was cut short for a whole one.
        raise Error("the stream ended early")
    yield from (Call(name, json.loads(arguments)) for name, arguments in calls.values())
    yield Done(reason)


def _from_anthropic(messages, tools):
    client = anthropic.Anthropic(base_url=host(), api_key="unused", max_retries=0)
    schemas = [{"name": tool["name"], "input_schema": tool["parameters"]} for tool in tools]
    calls, reason = [], None
    with client.messages.create(
        model=MODEL,
        messages=messages,
        tools=schemas or anthropic.omit,
        max_tokens=40,
        stream=True,
        extra_body={"temperature": 0},
    ) as events:
        for event in events:
            if event.type == "content_block_start" and event.content_block.type == "tool_use":
                calls.append([event.content_block.name, ""])
            elif event.type == "content_block_delta" and event.delta.type == "text_delta":
                yield Text(event.delta.text)
            elif event.type == "content_block_delta" and event.delta.type == "input_json_delta":
                calls[-1][1] += event.delta.partial_json
            elif event.type == "message_delta":
                reason = event.delta.stop_reason
    if reason is None:
        raise Error("the stream ended early")
    yield from (Call(name, json.loads(arguments or "{}")) for name, arguments in calls)
    yield Done(reason)
