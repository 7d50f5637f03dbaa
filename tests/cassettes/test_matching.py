"""Which differences between two requests count."""

import json

import httpx2
import pytest
from support.provider import Reply

from streamvcr import CassetteFailure, use_cassette
from streamvcr.cassettes.matching import Shelf
from streamvcr.cassettes.model import Interaction, Request
from streamvcr.cassettes.secrets import MARKER
from streamvcr.streams.response import Response


def request(body="{}", url="http://127.0.0.1:1/v1", method="POST", **headers):
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    return Request(method, url, headers, body.encode())


def matches(recorded, sent, ignore=()):
    return Shelf([Interaction(recorded, Response([]))], ignore).take(sent) is not None


@pytest.mark.parametrize(
    ("recorded", "sent"),
    [
        (request('{"a":1,"b":"é"}'), request('{ "b": "\\u00e9", "a": 1.0 }')),
        (
            request(url="http://localhost:1/v1?a=1&b=2"),
            request(url="http://[::1]:2/v1?b=2&a=1&key=k"),
        ),
        (request(url=f"https://{MARKER}.invalid/v1"), request(url="https://ours.invalid/v1")),
        (request(anthropic_beta="a,b"), request(anthropic_beta="b, a", user_agent="x")),
        (request(json.dumps([f"a {MARKER} b"])), request(json.dumps(['a "any"\ntext b']))),
    ],
)
def test_what_does_not_count(recorded, sent):
    assert matches(recorded, sent)


@pytest.mark.parametrize(
    ("recorded", "sent"),
    [
        (request('{"a":1}'), request('{"a":true}')),
        (request('{"a":null}'), request("{}")),
        (request("[1,2]"), request("[2,1]")),
        (request('"a"'), request("a")),
        (request("[9007199254740993]"), request("[9007199254740992]")),
        (request(), request(method="PUT")),
        (request(url="http://a.invalid:<PORT>/v1"), request(url="http://a.invalid/v1")),
        (request(url="https://a.invalid/v1"), request(url="https://b.invalid/v1")),
        (request(url=f"https://{MARKER}.a.invalid/v1"), request(url="https://x.b.invalid/v1")),
        (request(url="http://localhost/v1?alt=sse"), request()),
        (request(anthropic_version="1"), request(anthropic_version="2")),
        (request(), request(openai_beta="x")),
        (request(json.dumps([f"a {MARKER} b"])), request(json.dumps(["a key c"]))),
        (request(json.dumps([MARKER, 1])), request(json.dumps(["key", 2]))),
    ],
)
def test_what_counts(recorded, sent):
    assert not matches(recorded, sent)


@pytest.mark.parametrize(
    ("path", "sent", "same"),
    [
        ("$.metadata.user", {"metadata": {"user": 2}, "m": [{"id": 1}]}, True),
        ("$.metadata.user", {"m": [{"id": 1}]}, True),
        ("$.metadata.user", {"metadata": {"user": 1}, "m": [{"id": 2}]}, False),
        ("$.m[*].id", {"metadata": {"user": 1}, "m": [{"id": 2}]}, True),
        ("$.m[-1]", {"metadata": {"user": 1}, "m": ["other"]}, True),
    ],
)
def test_ignore_leaves_out_only_its_fields(path, sent, same):
    recorded = request(json.dumps({"metadata": {"user": 1}, "m": [{"id": 1}]}))
    assert matches(recorded, request(json.dumps(sent)), [path]) == same


def test_equal_requests_are_answered_in_order():
    recorded = [Interaction(request(body), Response([])) for body in ("1", "2", "1")]
    shelf = Shelf(recorded)
    assert [shelf.take(request("1")) for _ in range(3)] == [recorded[0], recorded[2], None]


def test_multipart_is_matched_by_its_parts(provider, tmp_path):
    provider.default = Reply.json({"id": "file"})

    def upload(content):
        return httpx2.post(provider.url, data={"purpose": "x"}, files={"file": ("a.bin", content)})

    with use_cassette(tmp_path / "c.json", "once"):
        upload(b"\xff\x00")
    with use_cassette(tmp_path / "c.json"):
        assert upload(b"\xff\x00").json() == {"id": "file"}
    with pytest.raises(CassetteFailure, match=r"\$.file"), use_cassette(tmp_path / "c.json"):
        upload(b"\xfe\x00")


def test_vcrpys_options_apply_in_recording_and_in_replay(provider, tmp_path):
    provider.default = Reply.json({"said": "private"})
    path = tmp_path / "c.json"

    def soften(response):
        response["body"]["string"] = response["body"]["string"].replace(b"private", b"public")
        return response

    options = {
        "filter_query_parameters": ["nonce"],
        "filter_post_data_parameters": ["user"],
        "before_record_request": lambda sent: None if sent.path == "/metrics" else sent,
        "before_record_response": soften,
    }
    for mode, said in [("once", "private"), ("none", "public")]:
        with use_cassette(path, mode, **options) as cassette:
            answer = httpx2.post(f"{provider.url}/?nonce={mode}", json={"user": mode, "n": 1})
            httpx2.get(f"{provider.url}/metrics")
        assert (answer.json(), len(cassette.requests)) == ({"said": said}, 1)
    assert [seen.path for seen in provider.seen] == ["/?nonce=once", "/metrics", "/metrics"]
    with use_cassette(path, match_on=["method", "path"]):
        assert httpx2.post(provider.url, json={"n": "anything"}).json() == {"said": "public"}
