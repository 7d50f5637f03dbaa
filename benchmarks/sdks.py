"""For each dialect: from a loopback URL to a function that counts the official SDK's events."""

import anthropic
import boto3
import cohere
import ollama
import openai
from google import genai

CHAT = {"model": "m", "messages": [{"role": "user", "content": "Hi"}]}


def counting(make_client, ask):
    def connect(url):
        client = make_client(url)
        return lambda: sum(1 for _ in ask(client))

    return connect


def openai_client(url):
    return openai.OpenAI(base_url=url, api_key="dummy")


SDKS = {
    "openai-chat": counting(
        openai_client, lambda c: c.chat.completions.create(**CHAT, stream=True)
    ),
    "openai-responses": counting(
        openai_client, lambda c: c.responses.create(model="m", input="Hi", stream=True)
    ),
    "anthropic": counting(
        lambda url: anthropic.Anthropic(base_url=url, api_key="dummy"),
        lambda c: c.messages.create(**CHAT, max_tokens=9, stream=True),
    ),
    "gemini": counting(
        lambda url: genai.Client(vertexai=False, api_key="dummy", http_options={"base_url": url}),
        lambda c: c.models.generate_content_stream(model="m", contents="Hi"),
    ),
    "bedrock-converse": counting(
        lambda url: boto3.Session("dummy", "dummy", region_name="us-east-1").client(
            "bedrock-runtime", endpoint_url=url
        ),
        lambda c: c.converse_stream(modelId="m")["stream"],
    ),
    "ollama": counting(ollama.Client, lambda c: c.chat(**CHAT, stream=True)),
    "cohere": counting(
        lambda url: cohere.ClientV2(api_key="dummy", base_url=url), lambda c: c.chat_stream(**CHAT)
    ),
}
