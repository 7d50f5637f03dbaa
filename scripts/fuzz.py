"""Fuzzes one layer with atheris: python scripts/fuzz.py TARGET [libFuzzer options]."""

import json
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["streamvcr"]):
    import streamvcr
    from streamvcr import CassetteError, Stream, framing
    from streamvcr.cassettes import files
    from streamvcr.cassettes.foreign import document  # noqa: F401
    from streamvcr.cassettes.matching import Shelf
    from streamvcr.cassettes.model import Cassette, Interaction, Request
    from streamvcr.cassettes.redaction import Redactor
    from streamvcr.dialects import BUILT_IN
    from streamvcr.streams.faker import StreamProvider
    from streamvcr.streams.response import Response

FOLDER = Path(tempfile.mkdtemp())
FRAMINGS = [framing.SSE, framing.NDJSON, framing.JSON_ARRAY, framing.EVENTSTREAM]


def saved(response, name="cassette.json"):
    request = Request("POST", "http://127.0.0.1/v1", {}, b'{"a":[1]}')
    return files.render(Cassette([Interaction(request, response)]), FOLDER / name)


def frames(data):
    """No byte is lost, no split of the reads matters, and a cassette gives the bytes back."""
    size = len(data) % 7 + 1
    reads = [data[at : at + size] for at in range(0, len(data), size)]
    for kind in FRAMINGS:
        whole = kind.frames([data])
        assert b"".join(whole) == data
        assert [frame for batch in kind.batches(reads, window=1) for frame in batch] == whole
        for frame in whole:
            kind.event_in(frame)
    (FOLDER / "frames.json").write_bytes(saved(Redactor().response(Response(reads))))
    again = streamvcr.load(FOLDER / "frames.json").interactions[0].response
    assert again.body == Redactor().response(Response(reads)).body


def decoders(data):
    """Parts keep the contract, and agree with the chunks."""
    dialect = BUILT_IN[data[0] % len(BUILT_IN) if data else 0]
    body = data[1:]
    if dialect.framing is framing.EVENTSTREAM:  # Or checksums would stop nearly every input.
        lines = (line.partition(b" ") for line in body.split(b"\n"))
        body = b"".join(
            dialect.framing.build(name.decode("ascii", "ignore").replace("error", "")[:99], payload)
            for name, _, payload in lines
        )
    stream = Stream.from_bytes(body, dialect.name)
    direct, by_chunks = stream.parts(), list(streamvcr.normalize(stream.chunks()))
    for parts in (direct, by_chunks, stream.parts(include_raw_chunks=True)):
        assert not streamvcr.check_contract(parts)
    assert type(direct[-1]) is type(by_chunks[-1])
    for part in direct:
        json.dumps(streamvcr.to_json(part))


def cassettes(data):
    """A file loads, or is refused with a CassetteError."""
    (path := FOLDER / "input").write_bytes(data)
    with suppress(CassetteError):
        cassette = streamvcr.load(path)
        Shelf(cassette.interactions)
        for stream in cassette.responses:
            if stream.response.dialect:
                assert not streamvcr.check_contract(stream.parts())


def seeds(target):
    from faker import Faker

    faker = Faker()
    faker.add_provider(StreamProvider)
    for number, dialect in enumerate(BUILT_IN):
        response = faker.stream(dialect.name, deltas=2, reasoning="a", tool_calls=1).response
        if target is cassettes:
            for name in ("a.json", "a.yaml", "a.yaml.gz", "a.toml"):
                with suppress(CassetteError):
                    yield saved(response, name)
        elif target is frames:
            yield response.body
        elif dialect.framing is framing.EVENTSTREAM:
            lines = (name.encode() + b" " + data for name, data in response.events())
            yield bytes([number]) + b"\n".join(lines)
        else:
            yield bytes([number]) + response.body


if __name__ == "__main__":
    target = {each.__name__: each for each in (frames, decoders, cassettes)}[sys.argv[1]]
    (corpus := FOLDER / "corpus").mkdir()
    for number, seed in enumerate(seeds(target)):
        (corpus / str(number)).write_bytes(seed)
    atheris.Setup([sys.argv[0], str(corpus), "-timeout=10", *sys.argv[2:]], target)
    atheris.Fuzz()
