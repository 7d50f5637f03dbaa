"""No secret reaches a file or a message, and nothing else changes."""

import base64
import itertools
import json
import random

import brotli
import httpx2
import pytest
from support import chat
from support.provider import Reply, says, text_chunks

import streamvcr
from streamvcr import CassetteFailure, Stream, chunks, use_cassette
from streamvcr.cassettes.redaction import Redactor
from streamvcr.cassettes.secrets import MARKER, Secrets
from streamvcr.dialects import BUILT_IN
from streamvcr.streams.response import Response

KEY = "Qx7" * 8
SHAPES = ["sk-proj-" + "aB3_" * 12, "sk-ant-api03-" + "Zy8-" * 9 + "A", "AIza" + "k9L" * 11 + "xy"]
SHAPES += [
    "AKIA" + "Q7" * 8,
    "gsk_" + "t5R" * 17,
    "eyJ" + "a1" * 9 + ".eyJ" + "b2" * 9 + "." + "c3" * 9,
]


def test_a_key_reaches_no_file_wherever_it_is(suite, provider, monkeypatch):
    keys = {place: f"{place}-{KEY}" for place in ("header", "query", "variable", "cookie")}
    monkeypatch.setenv("MY_HOST_API_KEY", keys["variable"])
    split = [piece for key in [*keys.values(), SHAPES[0]] for piece in (" " + key[:9], key[9:])]
    error = {"error": {"message": f"Wrong keys: {' '.join(keys.values())}"}}
    private = {"set-cookie": f"id={keys['cookie']}; Path=/", "openai-organization": "org-private"}
    provider.script = [Reply.json(error, 401, **private), lambda seen: says(seen, *split)]
    suite.write(f"""
        @pytest.mark.llm_cassette(record_errors=True)
        def test_it(llm_cassette, llm_snapshot):
            secret = dict(api_key=os.environ["HEADER"], extra_query={{"key": os.environ["QUERY"]}})
            with pytest.raises(openai.AuthenticationError):
                ask(**secret)
            said = deltas(f"Is {{os.environ['MY_HOST_API_KEY']}} or {SHAPES[1]} valid?", **secret)
            assert said == llm_snapshot
            assert "".join(said) == llm_snapshot
            assert llm_cassette.responses == llm_snapshot
            assert llm_cassette.stream.chunks() == llm_snapshot
            assert "{KEY}" not in repr(llm_cassette.requests)
    """)
    monkeypatch.setenv("HEADER", keys["header"])
    monkeypatch.setenv("QUERY", keys["query"])
    suite.run("--llm-record=once", "--snapshot-update", passed=1)

    everything = b"".join(suite.files().values()).decode()
    for trace in ("Qx7", "aB3_", "Zy8-", "org-private"):
        assert trace not in everything
    for name in ("HEADER", "QUERY", "MY_HOST_API_KEY"):
        monkeypatch.setenv(name, "a-colleagues-own-key-1")
    suite.run(passed=1)


@pytest.mark.parametrize("dialect", [dialect.name for dialect in BUILT_IN])
@pytest.mark.parametrize("seed", range(6))
def test_a_secret_goes_however_it_is_split_and_the_rest_stays(dialect, seed):
    rng = random.Random(seed)

    def pieces(text):
        cuts = sorted({0, len(text), *(rng.randrange(len(text)) for _ in range(rng.randrange(25)))})
        return [text[start:end] for start, end in itertools.pairwise(cuts)]

    text = f"Line é\n{SHAPES[seed]}, then x{KEY}x."
    arguments = json.dumps({"key": f"a\n{SHAPES[seed]}"})
    start, *said, usage, stop = text_chunks(*pieces(text))
    call = [chunks.ToolCallDelta(0, "c", "f", piece) for piece in pieces(arguments)]
    stream = Stream.from_chunks([start, *said, *call, usage, stop], dialect)

    message = Stream(Redactor(Secrets([KEY])).response(stream.response)).message()

    assert message.text == f"Line é\n{MARKER}, then x{MARKER}x."
    assert json.loads(message.tool_calls[0].input) == {"key": f"a\n{MARKER}"}
    assert message.finish_reason


def sse(*choices):
    events = (json.dumps({"choices": [choice]}) for choice in choices)
    return Response([f"data: {event}\n\n".encode() for event in events])


@pytest.mark.parametrize(
    "response",
    [
        sse(*({"index": n, "delta": {"content": t}} for t in (KEY[:12], KEY[12:]) for n in (0, 1))),
        sse(*({"message": {"content": KEY[:end]}} for end in (15, 21, 24))),
        sse(
            *(
                {
                    "logprobs": {
                        "content": [{"token": t, "bytes": [81], "top_logprobs": [{"token": t}]}]
                    }
                }
                for t in (KEY[:12], KEY[12:])
            )
        ),
        Response(
            [f': {KEY}\n\ndata: {{"{KEY}": 1}}\n\ndata: {KEY[:9]}\n\ndata: {KEY[9:]}\n\n'.encode()]
        ),
    ],
    ids=["interleaved choices", "cumulative text", "log probabilities", "outside JSON strings"],
)
def test_other_ways_to_spell_a_secret(response):
    body = Redactor(Secrets([KEY])).response(response).body
    assert b"Qx7" not in body
    assert b"81" not in body


@pytest.mark.parametrize(
    "text",
    [
        "Use sk-learn, or set OPENAI_API_KEY=sk-your-api-key-goes-here-please, mail a@example.com",
        "risk-" + "aB3" * 12,
        base64.b64encode(bytes(range(200, 230))).decode() + "/" + SHAPES[3] + "+" + "Ab1" * 9,
        "The dummy test-key stays",
    ],
)
def test_what_only_looks_like_a_secret_stays(text):
    secrets = Secrets()
    secrets.learn_headers({"authorization": "Bearer test-key"})
    assert Redactor(secrets).text(text) == text


def test_redaction_keeps_the_providers_spelling_and_the_other_boundaries():
    first, second = b'data: { "a" : "\\u00e9 %b" }  \r\n\r\n', b'data: {"b": 1}\r\n\r\n'
    reads = [first % KEY.encode() + second[:5], second[5:]]
    redacted = Redactor(Secrets([KEY])).response(Response(reads))
    assert redacted.reads == [first % MARKER.encode() + second[:5], second[5:]]


def test_a_key_that_a_later_request_reveals_is_taken_from_earlier_ones(provider, tmp_path):
    with use_cassette(tmp_path / "c.json", "once") as cassette:
        chat.ask(KEY)
        assert KEY in cassette.stream.message().text
        chat.ask(api_key=KEY)
    assert KEY not in (tmp_path / "c.json").read_text()


@pytest.mark.parametrize(
    "fields",
    [
        {"mcp_servers": [{"name": "m", "authorization_token": KEY}]},
        {"tools": [{"type": "mcp", "authorization": KEY}]},
        {"tools": [{"type": "mcp", "headers": {"Authorization": f"Bearer {KEY}"}}]},
        {"tools": [{"type": "mcp", "headers": {"X-Api-Key": KEY}}]},
        {"data_sources": [{"parameters": {"authentication": {"type": "api_key", "key": KEY}}}]},
        {"api_key": KEY, "padding": "x" * 100_000},
    ],
)
def test_a_credential_in_a_field_of_the_body_reaches_no_file(provider, tmp_path, fields):
    provider.default = lambda seen: says(seen, "Signed in with ", KEY)
    with use_cassette(tmp_path / "c.json", "once"):
        chat.ask(extra_body=fields)
    assert KEY not in (tmp_path / "c.json").read_text()

    with use_cassette(tmp_path / "c.json"):
        said = chat.ask(extra_body=json.loads(json.dumps(fields).replace(KEY, "dummy")))
    assert said == f"Signed in with {MARKER}"


def test_what_is_only_named_like_a_credential_stays(provider, tmp_path, monkeypatch):
    monkeypatch.setenv("COOKIE_DOMAIN", "shop.example.com")
    monkeypatch.setenv("AUTHORIZATION_URL", "https://example.com/login")
    call = {"type": "tool_use", "input": {"password": "correct horse battery staple"}}
    body = {"system": "shop.example.com https://example.com/login", "messages": [{"call": call}]}
    with use_cassette(tmp_path / "c.json", "once"):
        httpx2.post(f"{provider.url}/v1/messages", json=body)
    assert streamvcr.load(tmp_path / "c.json").requests[0].json == body


def test_a_named_secret_may_be_missing_in_a_replay(provider, tmp_path):
    with use_cassette(tmp_path / "c.json", "once", secrets=["hunter2"]):
        chat.ask("hunter2")
    with use_cassette(tmp_path / "c.json", secrets=[None]):
        assert chat.ask("other") == f"You said: {MARKER}"


def test_a_brotli_body_is_decoded_and_then_redacted(provider, tmp_path):
    headers = {"content-type": "application/json", "content-encoding": "br"}
    provider.default = Reply([brotli.compress(json.dumps({"said": KEY}).encode())], 200, headers)
    with use_cassette(tmp_path / "c.json", "once", secrets=[KEY]):
        httpx2.get(provider.url)
    with use_cassette(tmp_path / "c.json"):
        answer = httpx2.get(provider.url)
    assert (answer.json(), answer.headers.get("content-encoding")) == ({"said": MARKER}, None)


def test_a_body_that_cannot_be_decoded_is_not_recorded(provider, tmp_path):
    provider.default = Reply([b"opaque"], 200, {"content-encoding": "compress"})
    with (
        pytest.raises(CassetteFailure, match="'compress', which cannot be decoded"),
        use_cassette(tmp_path / "c.json", "once"),
    ):
        httpx2.get(provider.url)
    assert not (tmp_path / "c.json").exists()


def test_a_miss_shows_no_secret(provider, tmp_path):
    with use_cassette(tmp_path / "c.json", "once"):
        chat.ask()
    with pytest.raises(CassetteFailure) as miss, use_cassette(tmp_path / "c.json"):
        chat.ask(KEY * 9, api_key=KEY, extra_query={"key": KEY})
    assert "Qx7" not in str(miss.value)


def test_headers_are_kept_by_allow_list(provider, tmp_path):
    provider.default = Reply.json({}, **{"x-request-id": "1", "x-ratelimit-left": "9"})
    with use_cassette(tmp_path / "c.json", "once", keep_headers=["X-RateLimit-*"]):
        httpx2.get(provider.url, headers={"Anthropic-Version": "1", "X-Mine": "2"})
    cassette = streamvcr.load(tmp_path / "c.json")
    assert cassette.requests[0].headers == {"anthropic-version": "1"}
    assert set(cassette.responses[0].headers) == {
        "content-type",
        "retry-after-ms",
        "x-ratelimit-left",
    }
