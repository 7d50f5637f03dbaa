"""Writes docs/real-clients.md: what each client, used in the plainest way, does in a sweep."""

import asyncio
import logging
import os
from importlib.metadata import version
from pathlib import Path

os.environ |= {"AWS_EC2_METADATA_DISABLED": "true", "LANGSMITH_TRACING": "false"}
os.environ |= {"PYDANTIC_AI_NO_BANNER": "1", "OTEL_SDK_DISABLED": "true"}

import anthropic
import boto3
import cohere
import ollama
import openai
from faker import Faker
from google import genai
from langchain_openai import ChatOpenAI
from pydantic_ai import Agent
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

import streamvcr
from streamvcr.chaos.report import MARKS, row_of
from streamvcr.chaos.sweep import Chaos

URL = "http://127.0.0.1:9"
MESSAGES = [{"role": "user", "content": "Hi"}]
PAGE = Path(__file__).parent.parent / "docs" / "real-clients.md"
INTRODUCTION = """\
# Real clients under the sweep

`python scripts/sweep_clients.py` writes this page; it needs the `clients` extra. Each client has
its default settings and is used in the plainest way: ask for a stream, join its text. Each gets the
default [sweep](sweep.md) over one synthetic answer of six text deltas.

A finding is not always a bug of the client. It shows what your package has to handle itself.
"""


def openai_chat():
    client = openai.OpenAI(base_url=URL, api_key="dummy")
    for event in client.chat.completions.create(model="m", messages=MESSAGES, stream=True):
        yield from (choice.delta.content or "" for choice in event.choices)


def openai_chat_helper():
    client = openai.OpenAI(base_url=URL, api_key="dummy")
    with client.chat.completions.stream(model="m", messages=MESSAGES) as stream:
        yield stream.get_final_completion().choices[0].message.content or ""


def openai_responses():
    client = openai.OpenAI(base_url=URL, api_key="dummy")
    events = client.responses.create(model="m", input="Hi", stream=True)
    return (event.delta for event in events if event.type == "response.output_text.delta")


def openai_responses_helper():
    client = openai.OpenAI(base_url=URL, api_key="dummy")
    with client.responses.stream(model="m", input="Hi") as stream:
        yield stream.get_final_response().output_text


def anthropic_helper():
    client = anthropic.Anthropic(base_url=URL, api_key="dummy")
    with client.messages.stream(model="m", max_tokens=9, messages=MESSAGES) as stream:
        yield from stream.text_stream


def gemini():
    client = genai.Client(vertexai=False, api_key="dummy", http_options={"base_url": URL})
    for event in client.models.generate_content_stream(model="m", contents="Hi"):
        yield event.text or ""


def bedrock():
    session = boto3.Session("dummy", "dummy", region_name="us-east-1")
    for event in session.client("bedrock-runtime", endpoint_url=URL).converse_stream(modelId="m")[
        "stream"
    ]:
        yield event.get("contentBlockDelta", {}).get("delta", {}).get("text", "")


def ollama_chat():
    return (event.message.content for event in ollama.Client(URL).chat("m", MESSAGES, stream=True))


def cohere_chat():
    client = cohere.ClientV2(api_key="dummy", base_url=URL)
    for event in client.chat_stream(model="m", messages=MESSAGES):
        yield event.delta.message.content.text if event.type == "content-delta" else ""


def langchain():
    return (
        chunk.text for chunk in ChatOpenAI(model="m", base_url=URL, api_key="dummy").stream("Hi")
    )


async def pydantic_ai():
    model = OpenAIChatModel("m", provider=OpenAIProvider(base_url=URL, api_key="dummy"))
    async with Agent(model).run_stream("Hi") as result:
        return [await result.get_output()]


CLIENTS = [
    ("openai", "chat.completions.create", openai_chat),
    ("openai", "chat.completions.stream", openai_chat_helper),
    ("openai", "responses.create", openai_responses),
    ("openai", "responses.stream", openai_responses_helper),
    ("anthropic", "messages.stream", anthropic_helper),
    ("google-genai", "generate_content_stream", gemini),
    ("boto3", "converse_stream", bedrock),
    ("ollama", "chat", ollama_chat),
    ("cohere", "chat_stream", cohere_chat),
    ("langchain-openai", "ChatOpenAI.stream", langchain),
    ("pydantic-ai-slim", "Agent.run_stream", pydantic_ai),
]


async def rows(package, call, consume):
    faker = Faker()
    faker.add_provider(streamvcr.StreamProvider)
    faker.seed_instance(0)
    with streamvcr.use_cassette(PAGE.with_name("no-file.json")) as cassette:
        cassette.enqueue(faker.stream(text=["The ", "tide ", "at ", "Brest ", "is ", "haute 🌊"]))
        report = await Chaos(cassette).asweep(consume, key="".join, allow=list(MARKS))
    groups = {}
    for finding in report.findings:
        groups.setdefault((finding.kind, finding.fault and row_of(finding.fault)), []).append(
            finding
        )
    runs = sum(case.fired for case in report.cases)
    yield f"\n## {package} {version(package)}: `{call}`\n"
    count = len(report.findings)
    yield f"{count or 'No'} finding{'s' * (count != 1)} in {runs} faulted runs."
    if groups:
        yield "\n| Finding | Runs | Reproduce with |\n|---|---|---|"
    for (kind, _), found in groups.items():
        yield f"| `{kind}` | {len(found)} | `{found[len(found) // 2].line}` |"


async def main():
    logging.disable(logging.WARNING)
    lines = [line for client in CLIENTS async for line in rows(*client)]
    PAGE.write_text(INTRODUCTION + "\n".join(lines) + "\n", encoding="utf-8")


asyncio.run(main())
