"""The file: exact, readable, and patient with what happens to it in a repository."""

import itertools
import json
import random
from pathlib import Path

import pytest
from faker import Faker

import streamvcr
from streamvcr import CassetteError, Stream, limits
from streamvcr.cassettes import files
from streamvcr.cassettes.model import Cassette, Interaction, Request
from streamvcr.dialects import BUILT_IN
from streamvcr.streams.answering import answer_to
from streamvcr.streams.response import Response

DIALECTS = [dialect.name for dialect in BUILT_IN]
REQUEST = Request("POST", "http://127.0.0.1/x", {}, b'{"messages":["hi"]}')


def synthetic(dialect, seed=0):
    faker = Faker()
    faker.add_provider(streamvcr.StreamProvider)
    faker.seed_instance(seed)
    return faker.stream(dialect, text=True, reasoning=True, tool_calls=1)


@pytest.fixture
def save(tmp_path):
    def save(response, request=REQUEST):
        path = tmp_path / "cassette.json"
        path.write_bytes(files.render(Cassette([Interaction(request, response)]), path))
        return path

    return save


def loaded(path):
    return streamvcr.load(path).interactions[0].response


@pytest.mark.parametrize("dialect", DIALECTS)
def test_each_event_is_one_line_of_plain_json(save, dialect):
    response = synthetic(dialect).response
    text = save(response).read_text(encoding="utf-8")

    events = json.loads(text)["interactions"][0]["response"]["events"]
    lines = text.partition('"events": [\n')[2].split("\n")[: len(events)]
    assert [json.loads(line.rstrip(",")) for line in lines] == events
    assert [e for e in events if not isinstance(e, dict)] in ([], ["data: [DONE]\n\n"])
    assert '"messages": [\n' in text


@pytest.mark.parametrize("seed", range(40))
def test_save_then_load_gives_the_same_reads_whatever_the_bytes(save, seed):
    rng = random.Random(seed)
    original = synthetic(DIALECTS[seed % len(DIALECTS)], seed).response
    body = bytearray(original.body)
    noise = [
        b"\r\n",
        b"\n",
        b": c\n\n",
        b"\xff",
        b" ",
        b"\\ud83c",
        b"{data}",
        b"%s",
        b"\xe2\x80\xa8",
    ]
    for _ in range(rng.randrange(12)):
        at = rng.randrange(len(body))
        body[at : at + rng.randrange(3)] = rng.choice(noise)
    cuts = sorted({0, len(body), *(rng.randrange(len(body)) for _ in range(rng.randrange(30)))})
    reads = [bytes(body[start:end]) for start, end in itertools.pairwise(cuts)]
    waits = [rng.randrange(1, 99) for _ in reads]

    response = loaded(save(Response(reads, 200, original.headers, "dropped", waits)))

    assert (response.reads, response.waits_ms, response.ending) == (reads, waits, "dropped")


@pytest.mark.parametrize(
    ("body", "key"),
    [
        (b'{"a":[1.50,"\\u00e9"]}', "json"),
        (b'{\n  "a": [\n    1\n  ]\n}\n', "json"),
        (b'{"a": 1, "b": 2}', "json"),
        (b"[1,2]", "json"),
        (b'{"a":  1}', "text"),
        (b"<html>\r\n</html>", "text"),
        (b"\x89PNG\x00\xff", "base64"),
    ],
)
def test_a_body_that_is_no_stream_comes_back_exactly(save, body, key):
    path = save(
        Response([body], 404, {"content-type": "a/b"}), Request("PUT", "http://h/", {}, body)
    )
    assert key in json.loads(path.read_text())["interactions"][0]["response"]
    assert loaded(path).body == body


def test_an_array_of_indented_events_is_stored_one_to_a_line(save):
    url = "http://127.0.0.1/v1beta/models/m:streamGenerateContent"
    events = json.loads(answer_to(synthetic("gemini").response, url, {}).body)
    body = ("[" + "\n,\r\n".join(json.dumps(event, indent=2) for event in events) + "\n]").encode()
    path = save(Response([body], headers={"content-type": "application/json"}))
    assert path.read_text().count('{"candidates":') == len(events)
    assert loaded(path).body == body


@pytest.mark.parametrize("dialect", DIALECTS)
@pytest.mark.parametrize(
    "resave",
    [
        lambda text: text.replace("\n", "\r\n"),
        lambda text: "\ufeff" + text,
        lambda text: json.dumps(json.loads(text), indent="\t"),
        lambda text: json.dumps(json.loads(text)),
        lambda text: json.dumps(json.loads(text), indent=1, ensure_ascii=False).replace("\n", " "),
    ],
)
def test_a_reformatted_cassette_says_the_same(save, dialect, resave):
    stream = synthetic(dialect)
    path = save(Response([stream.to_bytes()], headers=stream.headers))
    path.write_bytes(resave(path.read_text(encoding="utf-8")).encode())
    assert streamvcr.load(path).stream.parts() == stream.parts()


@pytest.mark.parametrize("dialect", DIALECTS)
def test_events_can_be_edited_and_deleted_by_hand(save, dialect):
    said = [streamvcr.chunks.TextDelta(0, word) for word in ("Alpha", "Beta", "Gamma")]
    stream = Stream.from_chunks(said, dialect)
    path = save(Response([stream.to_bytes()], headers=stream.headers))
    lines = path.read_text().replace("Alpha", "Edited").splitlines()
    path.write_text("\n".join(line for line in lines if "Gamma" not in line))
    assert streamvcr.load(path).stream.message().text == "EditedBeta"


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (
            lambda data: data[:400],
            r"line \d+, column \d+: Input data was truncated.*--llm-record=all",
        ),
        (
            lambda data: data.replace(b'"status": 200,', b'"status": 200'),
            r"line 17, column 9: JSON",
        ),
        (
            lambda data: data.replace(b'"status"', b'"stats"'),
            r"`stats`.*interactions\[0\].response",
        ),
        (lambda data: data.replace(b": 1,", b": 7,", 1), "format version 7.*Upgrade"),
        (lambda data: data.replace(b"{data}", b""), r"`frame`.*interactions\[0\]"),
        (lambda data: data.replace(b'"events": [', b'"events": [null,'), r"interactions\[0\]"),
        (lambda data: data.replace(b"\n", b"\n<<<<<<< HEAD\n", 1), "line 2.*merge-conflict"),
        (lambda data: data.replace(b"assistant", b"\xe9"), r"line 22, column \d+: it is not UTF-8"),
        (lambda data: data.decode().encode("utf-16"), "not UTF-8"),
        (lambda data: b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
        (lambda data: data.replace(b'"hi"', b"[" * 9999 + b"]" * 9999), "nested more than"),
        (lambda data: data.replace(b"//127", b"//[127"), "request 0 has no valid URL"),
        (lambda data: b"", "empty"),
        (lambda data: b"[]", "not a cassette"),
    ],
)
def test_damage_names_the_file_the_place_and_the_cause(save, damage, message):
    path = save(synthetic("openai-chat").response)
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(CassetteError, match=f"cassette.json: .*{message}"):
        streamvcr.load(path)


@pytest.mark.parametrize("item", [[{"x" * 300: ""}, ""], {"error:E": {}}, {"error:E": 1}, {}])
def test_a_binary_frame_that_cannot_be_built_is_named(save, item):
    path = save(synthetic("bedrock-converse").response)
    path.write_bytes(
        path.read_bytes().replace(b'"events": [', b'"events": [%b,' % json.dumps(item).encode())
    )
    with pytest.raises(CassetteError, match=r"interactions\[0\].response"):
        streamvcr.load(path)


@pytest.mark.parametrize("limit", ["FILE_BYTES", "EVENT_BYTES"])
def test_input_over_a_limit_is_refused(save, monkeypatch, limit):
    path = save(synthetic("openai-chat").response)
    monkeypatch.setattr(limits, limit, 100)
    with pytest.raises(CassetteError, match="over the limit"):
        streamvcr.load(path)


def test_a_write_that_fails_leaves_every_file_as_it_was(tmp_path):
    first, blocker = tmp_path / "first", tmp_path / "blocker"
    first.write_text("old")
    blocker.write_text("a file where a folder is needed")
    with pytest.raises(FileExistsError):
        files.write_together({first: b"new", blocker / "second": b"new"})
    assert (first.read_text(), len(list(tmp_path.iterdir()))) == ("old", 2)


def test_every_construct_of_version_1_still_opens():
    cassette = streamvcr.load(Path(__file__).with_name("version-1.json"))
    text, whole, binary, refused = (stream.response for stream in cassette.responses)

    assert [request.body for request in cassette.requests] == [b'{"a": 1}', b"t", b"\xff", b""]
    assert text.reads == [b"even", b't: a\ndata: {"type":"a" }\n\ndata: {"b":1}\xff\r\n\r\n: c\n\n']
    assert (text.ending, text.waits_ms, cassette.unfinished) == ("dropped", [5, 6, 7], True)
    assert whole.body == b'{\n  "a": [\n    1\n  ]\n}\n'
    assert list(binary.events()) == [
        ("messageStart", b'{"role":"assistant"}'),
        ("error:E", b'{"message":"m"}'),
    ]
    assert (refused.status, refused.ending) == (0, "refused")
