"""Each official SDK as a generator of text deltas from a loopback URL."""

import asyncio
from contextlib import closing

import anthropic
import boto3
import cohere
import httpx
import ollama
import openai
from botocore.config import Config
from google import genai

MESSAGES = [{"role": "user", "content": "Hi"}]
CHAT = {"model": "m", "messages": MESSAGES}
_AWS = boto3.Session("dummy", "dummy", region_name="us-east-1")


def openai_sync(url):
    with openai.OpenAI(base_url=url, api_key="dummy") as client:
        for event in client.chat.completions.create(**CHAT, stream=True):
            yield event.choices[0].delta.content


async def openai_async(url, http=None):
    async with openai.AsyncOpenAI(base_url=url, api_key="dummy", http_client=http) as client:
        async for event in await client.chat.completions.create(**CHAT, stream=True):
            yield event.choices[0].delta.content


def anthropic_sync(url):
    with (
        anthropic.Anthropic(base_url=url, api_key="dummy") as client,
        client.messages.stream(**CHAT, max_tokens=9) as events,
    ):
        yield from events.text_stream


async def anthropic_async(url, http=None):
    async with (
        anthropic.AsyncAnthropic(base_url=url, api_key="dummy", http_client=http) as client,
        client.messages.stream(**CHAT, max_tokens=9) as events,
    ):
        async for text in events.text_stream:
            yield text


def _genai(url):
    return genai.Client(vertexai=False, api_key="dummy", http_options={"base_url": url})


def genai_sync(url):
    with _genai(url) as client:
        for event in client.models.generate_content_stream(model="m", contents="Hi"):
            yield event.text


async def genai_async(url):
    async with _genai(url).aio as client:
        async for event in await client.models.generate_content_stream(model="m", contents="Hi"):
            yield event.text


def boto3_sync(url, session=_AWS, model="m"):
    config = Config(retries={"total_max_attempts": 1})
    messages = [{"role": "user", "content": [{"text": "Hi"}]}]
    with closing(session.client("bedrock-runtime", endpoint_url=url, config=config)) as client:
        for event in client.converse_stream(modelId=model, messages=messages)["stream"]:
            yield event.get("contentBlockDelta", {}).get("delta", {}).get("text")


def ollama_sync(url):
    with ollama.Client(host=url) as client:
        for line in client.chat(**CHAT, stream=True):
            yield line.message.content


async def ollama_async(url):
    async with ollama.AsyncClient(host=url) as client:
        async for line in await client.chat(**CHAT, stream=True):
            yield line.message.content


def cohere_sync(url):
    with httpx.Client() as http:
        client = cohere.ClientV2(api_key="dummy", base_url=url, httpx_client=http)
        for event in client.chat_stream(**CHAT):
            yield event.type == "content-delta" and event.delta.message.content.text


async def cohere_async(url):
    async with httpx.AsyncClient() as http:
        client = cohere.AsyncClientV2(api_key="dummy", base_url=url, httpx_client=http)
        async for event in client.chat_stream(**CHAT):
            yield event.type == "content-delta" and event.delta.message.content.text


SDKS = {
    "openai": openai_sync,
    "openai-async": openai_async,
    "openai-aiohttp": lambda url: openai_async(url, openai.DefaultAioHttpClient()),
    "anthropic": anthropic_sync,
    "anthropic-async": anthropic_async,
    "anthropic-aiohttp": lambda url: anthropic_async(url, anthropic.DefaultAioHttpClient()),
    "genai": genai_sync,
    "genai-async": genai_async,
    "boto3": boto3_sync,
    "ollama": ollama_sync,
    "ollama-async": ollama_async,
    "cohere": cohere_sync,
    "cohere-async": cohere_async,
}


def heard(deltas):
    """The text that arrived, and the type of the exception that ended it, if any."""
    got = []

    async def drain():
        async for delta in deltas:
            got.append(delta)

    try:
        asyncio.run(drain()) if hasattr(deltas, "__aiter__") else got.extend(deltas)
    except Exception as error:
        return "".join(filter(None, got)), type(error)
    return "".join(filter(None, got)), None
