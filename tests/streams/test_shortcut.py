"""The shortcut for plain deltas says exactly what the long way says."""

import random

import pytest

from streamvcr import Stream, faults
from streamvcr.dialects import BUILT_IN

EDITS = [
    (b'"index":0', b'"index":1'),
    (b'Index":0', b'Index":-1'),
    (b'"synthetic"', b'"other"'),
    (b'"content":"', b'"reasoning":"r","content":"'),
    (b'"content":"', b'"content":"\\ud83c'),
    (b'"text":"', b'"text":"\\udf0a'),
    (b'"delta":', b'"extra":1,"delta":'),
    (b'"delta":', b'\n"delta":'),
    (b'"delta":', b'\r"delta":'),
    (b'"choices":', b'"system_fingerprint":"fp","choices":'),
    (b'"choices":', b'"usage":{"prompt_tokens":1},"choices":'),
    (b"data: ", b"data:"),
    (b"data: ", b"event: error\ndata: "),
    (b'":"', b'":"\xff'),
]


@pytest.mark.parametrize("dialect", [d for d in BUILT_IN if d.decoder.plain], ids=lambda d: d.name)
def test_with_and_without_the_shortcut(dialect, llm_faker, monkeypatch):
    rng, streams, taken = random.Random(0), [], []
    for _ in range(120):
        stream = llm_faker.stream(dialect.name, deltas=8, reasoning="a b c")
        if dialect.line_endings and rng.random() < 0.3:
            stream = stream.inject(faults.line_endings())
        frames = stream.response.frames()
        for at in rng.sample(range(len(frames)), 3):
            frames[at] = frames[at].replace(*rng.choice(EDITS), 1)
        streams.append(Stream.from_bytes(frames, dialect.name))
    real = dialect.decoder.plain_run
    monkeypatch.setattr(dialect.decoder, "plain_run", lambda *args: taken.append(real(*args)))

    def read():
        return [(s.chunks(), [s.parts(choice=n) for n in s.choices]) for s in streams]

    quick = read()
    monkeypatch.setattr(dialect.decoder, "plain", None)
    assert taken
    assert quick == read()
