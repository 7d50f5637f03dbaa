import json
import os
import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
from support.foreign import URL, entry, fake_key, request_body, sse, write

import streamvcr
from streamvcr import Stream, faults
from streamvcr.cassettes import files
from streamvcr.cassettes.model import Cassette, Interaction, Request

VIEWS = [[], ["--wire"], ["--chunks"], ["--parts"], ["--json"], ["--wire", "--json"]]


def save(stream, **changes):
    request = Request("POST", URL, {}, json.dumps(request_body("Count")).encode())
    cassette = Cassette([Interaction(request, replace(stream.response, url=URL, **changes))])
    Path("c.json").write_bytes(files.render(cassette, Path("c.json")))
    return "c.json"


@pytest.fixture
def timed(cli):
    stream = Stream.from_bytes([event + b"\n\n" for event in sse(*"abcd").split(b"\n\n")[:4]])
    return save(stream, waits_ms=[100, 200, 10, 1500, 5], ending="dropped")


def test_the_overview(cli, timed):
    shown = re.sub(r"[ █·]+", " ", cli("show", timed))
    for line in ["user Count", "text abc", "1 300 ms text-start", "silent for 1.50 s"]:
        assert line in shown
    assert "dropped, first token after 300 ms" in shown
    assert "\x1b" not in shown


def test_json(cli, timed):
    (shown,) = json.loads(cli("show", timed, "--json"))
    assert (shown["ending"], shown["first_token_ms"]) == ("dropped", 300)
    assert (shown["message"]["text"], shown["request"]["body"]) == ("abc", request_body("Count"))
    assert [row["gap_ms"] for row in shown["timeline"]] == [None, None, None, 1500]


@pytest.mark.parametrize("layer", ["--wire", "--chunks", "--parts"])
def test_the_indexes_are_those_that_at_takes(cli, layer):
    stream = Stream.from_bytes(b": comment\n\n" + sse("one", "two", "three"))
    line = next(line for line in cli("show", save(stream), layer).splitlines() if "three" in line)
    assert stream.inject(faults.truncate(at=int(line.split()[0]))).message().text == "onetwo"


@pytest.mark.parametrize("dialect", [d.name for d in streamvcr.dialects.BUILT_IN])
def test_a_raw_stream_on_standard_input(cli, dialect):
    stream = Stream.from_bytes(Stream.from_bytes(sse("He", "llo")).to_bytes(dialect))
    assert re.search(rf"{dialect}.*\ntext +Hello\n", cli("show", input=stream.to_bytes()))
    for layer in ("parts", "chunks"):
        (shown,) = json.loads(cli("show", f"--{layer}", "--json", input=stream.to_bytes()))
        assert shown[layer] == list(map(streamvcr.to_json, getattr(stream, layer)()))


@pytest.mark.parametrize("view", VIEWS)
def test_no_secret_is_shown(cli, view):
    key, token = fake_key(), fake_key("")
    one = entry(key[:20], key[20:], token, prompt=token, url=f"{URL}?key={token}")
    shown = cli("show", write(Path("c.yaml"), one), *view)
    assert "<redacted:secret>" in shown
    assert not any(piece in shown for piece in (key[8:20], key[20:], token[:12]))


@pytest.mark.parametrize("view", VIEWS)
def test_model_text_does_nothing_to_the_terminal(cli, view):
    text = "\x1b]0;title\x07\x9b2J\r\u202e[red]x[/blue] :smile:"
    shown = cli("show", write(Path("c.yaml"), entry(text, prompt=text, url=URL + text)), *view)
    assert "[red]x[/blue] :smile:" in shown
    assert "u001b]0;title" in shown
    assert not set(shown) & set("\x1b\x07\x9b\r\u202e")


@pytest.mark.parametrize("view", VIEWS)
def test_errors_and_other_responses(cli, view):
    error, other = entry(body='{"error": {"message": "Slow down"}}'), entry(body="plain words")
    error["response"]["status"]["code"] = 429
    other["request"]["uri"] = "http://localhost/health"
    assert "Slow down" in cli("show", write(Path("c.yaml"), error, other, entry(body="")), *view)
    assert "Slow down" not in cli("show", "c.yaml", "--request", 1, *view)


def test_misuse_and_damage(cli):
    assert "has 1" in cli("show", write(Path("c.yaml"), entry("a")), "-r", 1, status=2)
    assert "does not exist" in cli("show", "missing.json", status=2)
    assert "no known dialect" in cli("show", input="<html>", status=1)
    Path("c.json").write_text('{"streamvcr": 1,')
    assert "c.json: line 1" in cli("show", "c.json", status=1)


def test_version_and_help(cli):
    version = subprocess.check_output([sys.executable, "-m", "streamvcr", "--version"], text=True)
    assert re.fullmatch(r"streamvcr \d\S+\n", version)
    assert re.findall(r"^  (\w+)  ", cli("--help"), re.MULTILINE) == [
        *("show", "check", "scrub", "convert", "serve")
    ]


def test_a_terminal_gets_colour(timed):
    controller, terminal = pytest.importorskip("pty").openpty()
    command = [sys.executable, "-m", "streamvcr", "show", timed]
    subprocess.run(command, stdout=terminal, env={"TERM": "xterm"}, check=True)
    assert b"\x1b[1mRequest 0" in os.read(controller, 4096)
    os.close(terminal)
    os.close(controller)


def test_several_choices(cli):
    choices = [
        {"index": index, "delta": {"content": text}, "finish_reason": "stop"}
        for index, text in enumerate(["first", "second"])
    ]
    event = json.dumps({"object": "chat.completion.chunk", "choices": choices})
    path = save(Stream.from_bytes(f"data: {event}\n\ndata: [DONE]\n\n".encode()))
    assert re.search(r"choice 0\s+text +first.*choice 1\s+text +second", cli("show", path), re.S)
    for view in ("--chunks", "--parts"):
        assert re.findall("first|second", cli("show", path, view, "--choice", 1)) == ["second"]
    (shown,) = json.loads(cli("show", path, "--json", "--choice", 1))
    assert (shown["choices"], shown["message"]["text"]) == ([0, 1], "second")
    assert "no choice 2" in cli("show", path, "--choice", 2, status=2)
