"""Each official SDK as a function from a loopback URL to `(text, calls, tokens in, tokens out)`."""

import json
from contextlib import closing

import anthropic
import boto3
import cohere
import httpx
import ollama
import openai
from botocore.config import Config
from google import genai

MESSAGES = [{"role": "user", "content": "Tides?"}]


class ReportedError(Exception):
    """The SDK handed over the failure as an ordinary event."""


def read_openai_chat(url, streaming, retries):
    with openai.OpenAI(base_url=url, api_key="dummy", max_retries=retries) as client:
        api, request = client.chat.completions, {"model": "m", "messages": MESSAGES}
        if streaming:
            with api.stream(**request, stream_options={"include_usage": True}) as stream:
                result = stream.get_final_completion()
        else:
            result = api.create(**request)
    message, usage = result.choices[0].message, result.usage
    return message.content, _functions(message), usage.prompt_tokens, usage.completion_tokens


def _functions(message):
    return [(c.function.name, json.loads(c.function.arguments)) for c in message.tool_calls]


def read_openai_responses(url, streaming, retries):
    with openai.OpenAI(base_url=url, api_key="dummy", max_retries=retries) as client:
        if streaming:
            with client.responses.stream(model="m", input="Tides?") as stream:
                for event in stream:
                    if event.type in ("error", "response.failed"):
                        raise ReportedError(event.to_json())
                result = stream.get_final_response()
        else:
            result = client.responses.create(model="m", input="Tides?")
    calls = [(i.name, json.loads(i.arguments)) for i in result.output if i.type == "function_call"]
    return result.output_text, calls, result.usage.input_tokens, result.usage.output_tokens


def read_anthropic(url, streaming, retries):
    request = {"model": "m", "max_tokens": 9, "messages": MESSAGES}
    with anthropic.Anthropic(base_url=url, api_key="dummy", max_retries=retries) as client:
        if streaming:
            with client.messages.stream(**request) as stream:
                result = stream.get_final_message()
        else:
            result = client.messages.create(**request)
    text = "".join(block.text for block in result.content if block.type == "text")
    calls = [(block.name, block.input) for block in result.content if block.type == "tool_use"]
    return text, calls, result.usage.input_tokens, result.usage.output_tokens


def read_gemini(url, streaming, retries):
    with genai.Client(vertexai=False, api_key="dummy", http_options={"base_url": url}) as client:
        chat = client.chats.create(model="m")
        results = chat.send_message_stream("Tides?") if streaming else [chat.send_message("Tides?")]
        usage = list(results)[-1].usage_metadata
    said = [part for content in chat.get_history()[1:] for part in content.parts]
    text = "".join(part.text or "" for part in said if not part.thought)
    calls = [(p.function_call.name, p.function_call.args) for p in said if p.function_call]
    output = usage.candidates_token_count + usage.thoughts_token_count
    return text, calls, usage.prompt_token_count, output


_AWS = boto3.Session("dummy", "dummy", region_name="us-east-1")


def read_bedrock_converse(url, streaming, retries):
    config = Config(retries={"total_max_attempts": retries + 1})
    request = {"modelId": "m", "messages": [{"role": "user", "content": [{"text": "Tides?"}]}]}
    with closing(_AWS.client("bedrock-runtime", endpoint_url=url, config=config)) as client:
        if streaming:
            content, usage = _join_bedrock(client.converse_stream(**request)["stream"])
        else:
            result = client.converse(**request)
            content, usage = result["output"]["message"]["content"], result["usage"]
    text = "".join(block.get("text", "") for block in content)
    calls = [(b["toolUse"]["name"], b["toolUse"]["input"]) for b in content if "toolUse" in b]
    return text, calls, usage["inputTokens"], usage["outputTokens"]


def _join_bedrock(events):
    content = []
    for event in events:
        match event:
            case {"contentBlockStart": {"start": start}}:
                content.append(start)
                start["toolUse"]["input"] = ""
            case {"contentBlockDelta": {"delta": {"toolUse": {"input": piece}}}}:
                content[-1]["toolUse"]["input"] += piece
            case {"contentBlockDelta": {"delta": delta}}:
                content.append(delta)
            case {"contentBlockStop": _} if use := content[-1].get("toolUse"):
                use["input"] = json.loads(use["input"])
            case {"metadata": {"usage": usage}}:
                pass
    return content, usage


def read_ollama(url, streaming, retries):
    with ollama.Client(host=url) as client:
        result = client.chat("m", MESSAGES, stream=streaming)
        lines = list(result) if streaming else [result]
    text = "".join(line.message.content for line in lines)
    functions = [call.function for line in lines for call in line.message.tool_calls or ()]
    calls = [(function.name, function.arguments) for function in functions]
    return text, calls, lines[-1].prompt_eval_count, lines[-1].eval_count


def read_cohere(url, streaming, retries):
    request = {"model": "m", "messages": MESSAGES, "request_options": {"max_retries": retries}}
    with httpx.Client() as http:
        client = cohere.ClientV2(api_key="dummy", base_url=url, httpx_client=http)
        if streaming:
            text, calls, usage = _join_cohere(client.chat_stream(**request))
        else:
            result = client.chat(**request)
            text = "".join(c.text for c in result.message.content if c.type == "text")
            calls, usage = _functions(result.message), result.usage
    return text, calls, usage.tokens.input_tokens, usage.tokens.output_tokens


def _join_cohere(events):
    text, calls = "", []
    for event in events:
        match event.type:
            case "content-delta":
                text += event.delta.message.content.text or ""
            case "tool-call-start":
                calls.append([event.delta.message.tool_calls.function.name, ""])
            case "tool-call-delta":
                calls[event.index][1] += event.delta.message.tool_calls.function.arguments
            case "message-end":
                ending = event.delta
    if ending.error:
        raise ReportedError(ending.error)
    return text, [(name, json.loads(arguments)) for name, arguments in calls], ending.usage


READERS = {
    "openai-chat": read_openai_chat,
    "openai-responses": read_openai_responses,
    "anthropic": read_anthropic,
    "gemini": read_gemini,
    "bedrock-converse": read_bedrock_converse,
    "ollama": read_ollama,
    "cohere": read_cohere,
}
