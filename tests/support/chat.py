"""The calls that many tests, and the suites that they run through pytester, have in common."""

import os

import anthropic
import openai

NOWHERE = "http://127.0.0.1:9"


def base_url():
    return os.environ.get("PROVIDER_URL", NOWHERE)


def stream(prompt="Hi", *, api_key="dummy", max_retries=2, **fields):
    client = openai.OpenAI(base_url=f"{base_url()}/v1", api_key=api_key, max_retries=max_retries)
    messages = [{"role": "user", "content": prompt}]
    return client.chat.completions.create(model="m", messages=messages, stream=True, **fields)


def deltas(prompt="Hi", **options):
    with stream(prompt, **options) as events:
        return [
            e.choices[0].delta.content for e in events if e.choices and e.choices[0].delta.content
        ]


def ask(prompt="Hi", **options):
    return "".join(deltas(prompt, **options))


def ask_anthropic(prompt="Hi"):
    client = anthropic.Anthropic(base_url=base_url(), api_key="dummy")
    messages = [{"role": "user", "content": prompt}]
    with client.messages.stream(model="m", max_tokens=9, messages=messages) as events:
        return "".join(events.text_stream)


def preload():
    """The SDKs import their resources on first use."""
    return (
        openai.OpenAI(base_url=NOWHERE, api_key="dummy").chat.completions,
        anthropic.Anthropic(base_url=NOWHERE, api_key="dummy").messages,
    )
