import json
from pathlib import Path

import openai
import pytest
import requests
import vcr
from support import chat
from support.foreign import entry, fake_key, request_body, texts, write
from support.provider import DROP, Reply

import streamvcr


def test_from_vcrpy_without_secrets(cli, provider):
    key = fake_key("")
    provider.script = [Reply.json({"access_token": fake_key("token")})]
    with vcr.use_cassette("old.yaml"):
        requests.post(f"{provider.url}/token", data={"grant_type": "refresh_token"})
        chat.ask(key, api_key=key)
    before = Path("old.yaml").read_bytes()
    assert "1 token exchange" in cli("convert", "old.yaml")
    assert Path("old.yaml").read_bytes() == before
    assert key not in Path("old.json").read_text()
    assert not streamvcr.load("old.json").foreign
    with streamvcr.use_cassette("old.json"):
        assert chat.ask(key) == "You said: <redacted:secret>"


@pytest.mark.parametrize("serializer", ["yaml", "json"])
def test_vcrpy_plays_what_is_exported(cli, provider, serializer):
    def talk():
        url = f"{provider.url}/v1/chat/completions"
        return chat.ask("Grüße"), requests.post(url, json=request_body("Two")).content

    with streamvcr.use_cassette("ours.json", "once"):
        recorded = talk()
    cli("convert", "ours.json", f"theirs.{serializer}")
    settings = {"serializer": serializer, "match_on": ["method", "uri", "body"]}
    with vcr.use_cassette(f"theirs.{serializer}", record_mode="none", **settings):
        assert talk() == recorded
    assert len(provider.seen) == 2


def test_a_broken_ending_is_noted_and_survives_both_ways(cli, provider):
    provider.script = [Reply([b"data: {}\n\n", DROP])]
    with streamvcr.use_cassette("ours.json", "once"), pytest.raises(openai.APIConnectionError):
        chat.ask()
    assert "vcrpy plays it as complete" in cli("convert", "ours.json")
    cli("convert", "ours.yaml", "back.json")
    assert streamvcr.load("back.json").stream.ending == "dropped"


def test_nothing_is_overwritten(cli):
    before = write(Path("c.json"), entry("a")).read_bytes()
    assert "is an input" in cli("convert", "c.json", "--force", status=2)
    Path("other.json").write_text("mine")
    assert "--force" in cli("convert", "c.json", "other.json", status=2)
    assert (Path("c.json").read_bytes(), Path("other.json").read_text()) == (before, "mine")
    cli("convert", "c.json", "other.json", "--force")
    assert texts(streamvcr.load("other.json")) == ["a"]


def test_a_link_to_the_input_is_the_input(cli):
    Path("link.json").symlink_to(write(Path("c.yaml"), entry("a")))
    assert "is an input" in cli("convert", "c.yaml", "link.json", "--force", status=2)


def test_a_folder(cli):
    for name in ("a.yaml", "a.yml", "deep/b.yaml.gz"):
        write(Path("old", name), entry(name))
    results = json.loads(cli("convert", "old", "new", "--force", "--json", status=1))
    assert ["error" in result for result in results] == [False, True, False]
    assert texts(streamvcr.load("new/a.json")) == ["a.yaml"]
    assert texts(streamvcr.load("new/deep/b.json")) == ["deep/b.yaml.gz"]
