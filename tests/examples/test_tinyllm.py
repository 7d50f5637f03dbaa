"""How a provider package uses streamvcr. The cassettes are real recordings of a tiny model."""

import json

import openai
import pytest
import tinyllm

from streamvcr import SweepFailure, chunks, faults, normalize, parts

QUESTION = "What is the capital of France? Answer in one sentence."
WEATHER = {
    "name": "get_weather",
    "parameters": {"type": "object", "properties": {"city": {"type": "string"}}},
}

each_api = pytest.mark.parametrize(
    "api",
    [
        pytest.param("openai", marks=pytest.mark.llm_cassette("openai-chat")),
        pytest.param("anthropic", marks=pytest.mark.llm_cassette("anthropic")),
    ],
)


def weather_chat(api):
    """The model is so small that it calls a tool only after it has seen such calls."""
    messages = []
    for city in ("Rome", "Oslo"):
        id, arguments = f"call_{city}", {"city": city}
        messages.append({"role": "user", "content": f"Weather in {city}?"})
        if api == "openai":
            function = {"name": "get_weather", "arguments": json.dumps(arguments)}
            call = {"id": id, "type": "function", "function": function}
            messages.append({"role": "assistant", "tool_calls": [call]})
        else:
            call = {"type": "tool_use", "id": id, "name": "get_weather", "input": arguments}
            messages.append({"role": "assistant", "content": [call]})
    return [*messages, {"role": "user", "content": "Weather in Paris?"}]


@each_api
def test_text(api, llm_cassette, llm_snapshot):
    assert list(tinyllm.stream_chat(QUESTION, api=api)) == llm_snapshot  # The package's output.
    assert llm_cassette.stream.parts() == llm_snapshot(name="provider")  # What the provider said.


@pytest.mark.parametrize("api", ["openai", "anthropic"])
def test_tool_call(api, llm_cassette, llm_snapshot):
    events = list(tinyllm.stream_chat(weather_chat(api), [WEATHER], api))

    assert tinyllm.Call("get_weather", {"city": "Paris"}) in events
    assert llm_cassette.stream == llm_snapshot(view="merged")


@each_api
def test_an_error_in_the_stream_is_raised(api, llm_faults):
    llm_faults.stream_error("Overloaded", at="text-delta")

    with pytest.raises(tinyllm.Error, match="Overloaded"):
        list(tinyllm.stream_chat(QUESTION, api=api))


@each_api
def test_a_garbled_event_is_raised(api, llm_faults):
    llm_faults.decode_error(at=3)

    with pytest.raises(tinyllm.Error):
        list(tinyllm.stream_chat(QUESTION, api=api))


@each_api
def test_no_failure_goes_unnoticed(api, llm_chaos):
    llm_chaos.sweep(lambda: tinyllm.stream_chat(QUESTION, api=api), raises=tinyllm.Error)


def careless():
    client = openai.OpenAI(base_url=f"{tinyllm.host()}/v1", api_key="unused", max_retries=0)
    request = tinyllm.chat_request([{"role": "user", "content": QUESTION}])
    events = client.chat.completions.create(**request)
    return "".join(choice.delta.content or "" for event in events for choice in event.choices)


@pytest.mark.llm_cassette("openai-chat")
def test_the_sweep_catches_a_careless_consumer(llm_chaos):
    with pytest.raises(SweepFailure) as failure:
        llm_chaos.sweep(careless)

    assert {(f.kind, f.fault.name) for f in failure.value.report.findings} == {
        ("swallowed", "truncate")
    }


@pytest.mark.llm_cassette("anthropic")
def test_chunks_with_no_http(llm_cassette):
    stream = llm_cassette.recorded.stream

    assert "Paris" in "".join(c.text for c in stream if isinstance(c, chunks.TextDelta))
    assert isinstance(list(normalize(stream))[-1], parts.Finish)
    overloaded = stream.inject(faults.stream_error("Overloaded", at="text-delta"))
    assert overloaded.chunks()[-1] == chunks.StreamError("Overloaded")


def test_a_synthetic_stream_needs_no_recording(llm_cassette, llm_faker):
    stream = llm_faker.stream(
        text="Il fait 21 °C ☀️", tool_calls=[("get_weather", {"city": "Nice"})]
    )
    llm_cassette.enqueue(stream)

    *text, call, done = tinyllm.stream_chat("Weather in Nice?", api="anthropic")

    assert "".join(event.text for event in text) == "Il fait 21 °C ☀️"
    assert (call, done) == (tinyllm.Call("get_weather", {"city": "Nice"}), tinyllm.Done("tool_use"))
