"""What `verify` takes for a change on the provider's side."""

import pytest
from support.provider import text_chunks

from streamvcr import Stream, chunks
from streamvcr.streams.drift import changes


def answer(dialect, reason):
    said = [*text_chunks("a")[:-1], chunks.MessageStop(reason)]
    return Stream.from_chunks(said, dialect).response


@pytest.mark.parametrize(
    ("dialect", "limited"),
    [
        ("openai-chat", b'{"max_completion_tokens": 9}'),
        ("openai-responses", b'{"max_output_tokens":9}'),
        ("anthropic", b'{"max_tokens":9}'),
        ("ollama", b'{"options":{"num_predict":9}}'),
        ("gemini", b'{"generationConfig":{"maxOutputTokens":9}}'),
    ],
)
def test_reaching_a_limit_is_drift_only_if_the_request_set_none(dialect, limited):
    stop, length = answer(dialect, "stop"), answer(dialect, "length")
    assert changes(stop, length, limited) == changes(length, stop, limited) == []
    assert changes(stop, length, b'{"max_tokens":null}')[-1].startswith("ending: ")


def test_another_ending_is_drift_under_a_limit_too():
    old, new = answer("openai-chat", "stop"), answer("openai-chat", "content_filter")
    assert changes(old, new, b'{"max_tokens":9}') == [
        "ending: complete (stop) is now complete (content_filter)"
    ]
