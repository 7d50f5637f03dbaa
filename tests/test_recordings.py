"""Real recordings in the dialects that the example package does not speak."""

import ollama
import openai
import pytest
from tinyllm import MODEL, host

QUESTION = "What is the capital of France? Answer in one sentence."


@pytest.mark.llm_cassette("openai-responses")
def test_responses(llm_cassette, llm_snapshot):
    client = openai.OpenAI(base_url=f"{host()}/v1", api_key="unused")
    with client.responses.create(
        model=MODEL, input=QUESTION, temperature=0, max_output_tokens=40, stream=True
    ) as events:
        text = "".join(e.delta for e in events if e.type == "response.output_text.delta")

    assert "Paris" in text
    assert llm_cassette.stream.message().text == text
    assert llm_cassette.stream == llm_snapshot


@pytest.mark.llm_cassette("ollama")
def test_ollama(llm_cassette, llm_snapshot):
    messages = [{"role": "user", "content": QUESTION}]
    events = ollama.Client(host()).chat(MODEL, messages, stream=True, options={"temperature": 0})
    text = "".join(event.message.content for event in events)

    assert "Paris" in text
    assert llm_cassette.stream.message().text == text
    assert llm_cassette.stream == llm_snapshot
