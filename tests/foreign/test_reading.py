import codecs
import gzip
import io
import json
import subprocess
import sys
import zlib

import pytest
import requests
import tomli_w
import vcr
import yaml
from support import chat
from support.foreign import URL, entry, fake_key, request_body, sse, texts, write
from support.provider import Reply

import streamvcr
from streamvcr import limits
from streamvcr.cassettes import files


def parsed_body():
    one = entry("a", "b")
    one["request"]["parsed_body"] = json.loads(one["request"].pop("body"))
    return {"interactions": [one], "version": 1}


def old_httpx():
    response = {
        "content": sse("a", "b").decode(),
        "headers": {"content-encoding": ["gzip"]},
        "http_version": "HTTP/1.1",
        "status_code": 200,
    }
    return {"interactions": [{**entry(), "response": response}], "version": 1}


def columns():
    one = entry("a", "b")
    return {"requests": [one["request"]], "responses": [one["response"]]}


def cassetter():
    request = {"method": "POST", "uri": URL, "headers": {"content-type": ["application/json"]}}
    request["body"] = {"type": "json", "content": request_body("Hi")}
    response = {"status": 200, "body": {"type": "binary", "content": sse("a", "b").hex()}}
    return {"version": 1, "interactions": [{"request": request, "response": response}]}


def cassetter_toml():
    request = {"method": "POST", "uri": URL, "body_type": "json"}
    request["body_content"] = json.dumps(request_body("Hi"))
    response = {"status": 200, "body_type": "text", "body_content": sse("a", "b").decode()}
    return {"version": 1, "interactions": [{"request": request, "response": response}]}


LAYOUTS = {
    "plain.yaml": lambda: {"interactions": [entry("a", "b")], "version": 1},
    "plain.json": lambda: {"interactions": [entry("a", "b")], "version": 1},
    "plain.json.gz": lambda: {"interactions": [entry("a", "b")], "version": 1},
    "no-suffix": lambda: {"interactions": [entry("a", "b")], "version": 1},
    "parsed_body.yaml": parsed_body,
    "httpx.yml": old_httpx,
    "columns.yaml.gz": columns,
    "cassetter.yaml": cassetter,
    "cassetter.toml": cassetter_toml,
}


@pytest.fixture(params=LAYOUTS)
def path(request, tmp_path):
    path, document = tmp_path / request.param, LAYOUTS[request.param]()
    if path.suffix == ".toml":
        path.write_text(tomli_w.dumps(document))
        return path
    return write(path, document=document)


def test_each_layout_plays_event_by_event(path):
    cassette = streamvcr.load(path)
    assert cassette.foreign
    assert cassette.requests[0].json == request_body("Hi")
    assert list(cassette.stream.response.reads) == [
        event + b"\n\n" for event in sse("a", "b").split(b"\n\n")[:-1]
    ]
    with streamvcr.use_cassette(path):
        assert chat.deltas() == ["a", "b"]


def test_recording_into_a_file_keeps_its_format_and_interactions(path, provider):
    def form():
        return files._load_foreign(path.read_bytes(), path)[1]

    before, key = form(), fake_key()
    with streamvcr.use_cassette(path, "new_episodes", allow_unplayed=True):
        chat.ask(f"Is {key} valid?", api_key=key)
    assert form() == before
    assert texts(streamvcr.load(path)) == ["ab", "You said: Is <redacted:secret> valid?"]
    assert key.encode() not in files.unpacked(path.read_bytes(), path)


@pytest.mark.parametrize("serializer", ["yaml", "json"])
def test_what_vcrpy_records_plays(tmp_path, provider, serializer):
    path = tmp_path / f"c.{serializer}"
    with vcr.use_cassette(path, serializer=serializer):
        recorded = chat.deltas("Grüße\n👋")
    with streamvcr.use_cassette(path):
        assert chat.deltas("Grüße\n👋") == recorded
    assert len(provider.seen) == 1


def test_a_new_yaml_file_is_one_that_vcrpy_plays(tmp_path, provider):
    with streamvcr.use_cassette(tmp_path / "c.yaml", "once"):
        recorded = chat.ask()
    with vcr.use_cassette(tmp_path / "c.yaml", record_mode="none"):
        assert chat.ask() == recorded
    assert len(provider.seen) == 1


def test_vcrpys_json_refuses_a_binary_body(tmp_path, provider):
    path = write(tmp_path / "c.json", entry("a"))
    before = path.read_bytes()
    provider.script = [Reply([b"\xff\xfe"], headers={"content-type": "audio/mpeg"})]
    with (
        pytest.raises(streamvcr.CassetteError, match="cannot hold a binary body"),
        streamvcr.use_cassette(path, "new_episodes"),
    ):
        requests.get(provider.url)
    assert path.read_bytes() == before


def test_other_top_level_keys_survive_a_write(tmp_path):
    document = cassetter() | {"ws_interactions": [{"uri": "ws://localhost"}]}
    path = write(tmp_path / "c.yaml", document=document)
    written = yaml.safe_load(files.render(streamvcr.load(path), path))
    assert written["ws_interactions"] == document["ws_interactions"]


@pytest.mark.parametrize(
    ("coding", "compress"),
    [
        ("gzip", gzip.compress),
        ("**REDACTED**", gzip.compress),
        ("deflate", zlib.compress),
        ("br", lambda data: pytest.importorskip("brotli").compress(data)),
        ("zstd", lambda data: pytest.importorskip("zstandard").compress(data)),
        ("br", bytes),
    ],
)
def test_compressed_bodies(tmp_path, coding, compress):
    one = entry(body=compress(sse("a")), received={"Content-Encoding": coding})
    with streamvcr.use_cassette(write(tmp_path / "c.yaml", one)):
        assert chat.ask() == "a"


class Name(str):
    __slots__ = ()


@pytest.mark.parametrize("wrap", [io.BytesIO, bytearray, lambda data: iter([data[:3], data[3:]])])
def test_python_tags_are_plain_data(tmp_path, wrap):
    one = entry("a", sent={Name("X-Name"): "value"})
    one["request"]["body"] = wrap(b'{"n": 1}')
    (request,) = streamvcr.load(write(tmp_path / "c.yaml", one)).requests
    assert (request.json, request.headers["x-name"]) == ({"n": 1}, "value")


def test_no_tag_runs_code(tmp_path):
    path, made = write(tmp_path / "c.yaml", entry("a")), tmp_path / "made"
    path.write_text(f"{path.read_text()}extra: !!python/object/apply:os.mkdir ['{made}']\n")
    assert texts(streamvcr.load(path)) == ["a"]
    assert not made.exists()


def test_a_parsed_body_keeps_its_values(tmp_path):
    document = parsed_body()
    value = ["1e3", "yes", "007", "2020-01-01", "", "null", 1e-7, 1.0, -3, None, True, {"1": []}]
    document["interactions"][0]["request"]["parsed_body"] = value
    cassette = streamvcr.load(write(tmp_path / "c.yaml", document=document))
    assert repr(cassette.requests[0].json) == repr(value)


@pytest.mark.parametrize("name", ["c.yaml", "c.json"])
def test_a_byte_order_mark_and_crlf_change_nothing(tmp_path, name):
    path = write(tmp_path / name, entry("a\n", "é"))
    path.write_bytes(codecs.BOM_UTF8 + path.read_bytes().replace(b"\n", b"\r\n"))
    assert streamvcr.load(path).stream.to_bytes() == sse("a\n", "é")


def alias_bomb(_):
    levels = (f"a{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * 9)}]\n" for n in range(30))
    return ("a0: &a0 [lol]\n" + "".join(levels)).encode()


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text.replace(b"data: [DONE]", b"\n<<<<<<< HEAD\n"), r"line \d+.*conflict"),
        (lambda _: b"version https://git-lfs.github.com/spec/v1\noid sha256:0\n", "git lfs pull"),
        (lambda _: b"\n", "it is empty"),
        (lambda text: text[: text.index(b"[DONE]")], r"line \d+, column \d+: .*end of stream"),
        (lambda text: text[: text.index(b"    status:")], r"no status - in `\$.interactions\[0\]"),
        (lambda text: text.replace(b"uri:", b"url:"), r"`uri` - at `\$.interactions\[0\].request"),
        (lambda text: text.replace(b"string:", b"text:"), "no `string`"),
        (lambda text: text + text, "line 1, column 1: .*a key twice"),
        (lambda text: text.replace(b"POST", b"P\xd6ST"), r"line \d+.*not UTF-8"),
        (lambda text: gzip.compress(text)[:-20], "gzip data is damaged"),
        (lambda _: b"name: something else\n", "not a cassette"),
        (lambda _: b"interactions: " + b"[" * 500, "nested more than 200 levels"),
        (lambda _: b"interactions: &self [*self]", "refers to itself"),
        (alias_bomb, r"line \d, column \d+: its aliases expand"),
    ],
)
def test_damage_is_named(tmp_path, damage, message):
    path = write(tmp_path / "c.yaml", entry("a"))
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(streamvcr.CassetteError, match=rf"c\.yaml: .*{message}"):
        streamvcr.load(path)


@pytest.mark.parametrize(
    ("name", "bodies"),
    [
        ("c.yaml.gz", ["x" * 3_000_000]),
        ("c.yaml", [gzip.compress(bytes(3_000_000))]),
        ("c.yaml", [gzip.compress(bytes(900_000 + n)) for n in range(4)]),
    ],
    ids=["file", "body", "bodies"],
)
def test_the_limit_on_decompressed_size(tmp_path, monkeypatch, name, bodies):
    monkeypatch.setattr(limits, "DECOMPRESSED_BYTES", 2 * limits.MEBIBYTE)
    path = write(tmp_path / name, *(entry(body=body) for body in bodies))
    with pytest.raises(streamvcr.CassetteError, match="over the limit of 2 MiB"):
        streamvcr.load(path)


@pytest.mark.parametrize("prompt", ["Another", None], ids=["miss", "unplayed"])
def test_a_failure_shows_none_of_the_files_secrets(tmp_path, prompt):
    secret = fake_key("")
    one = entry("a", prompt="x" * 45 + " " + secret, url=f"{URL}?key={secret}")
    with (
        pytest.raises(streamvcr.errors.CassetteFailure) as failure,
        streamvcr.use_cassette(write(tmp_path / "c.yaml", one)),
    ):
        _ = prompt and chat.ask(prompt)
    assert "/v1/chat/completions" in str(failure.value)
    assert secret[:8] not in str(failure.value)


def test_reading_imports_only_what_the_file_needs(tmp_path):
    ours = tmp_path / "ours.json"
    ours.write_text('{"streamvcr": 1, "interactions": []}')
    code = (
        "import sys, streamvcr\n"
        "for path in sys.argv[1:]:\n"
        "    streamvcr.load(path); print([m for m in ('vcr', 'yaml') if m in sys.modules])"
    )
    command = [sys.executable, "-c", code, ours, write(tmp_path / "c.yaml", entry("a"))]
    assert subprocess.check_output(command, text=True).splitlines() == ["[]", "['yaml']"]


@pytest.mark.parametrize("name", ["c.yaml", "c.toml"])
def test_cassetter_and_streamvcr_take_turns(tmp_path, provider, name):
    real = pytest.importorskip("cassetter")
    path = tmp_path / name

    def talk(prompt):
        return chat.ask(prompt, temperature=1e-7, stop=["yes", "1e3", "2020-01-01"])

    with real.use_cassette(str(path), record_mode="all"):
        first = talk("One")
    with streamvcr.use_cassette(path, "new_episodes"):
        assert talk("One") == first
        second = talk("Two")
    with real.use_cassette(str(path), record_mode="none", match_on=["method", "json_body"]):
        assert [talk("Two"), talk("One")] == [second, first]
    assert len(provider.seen) == 2
