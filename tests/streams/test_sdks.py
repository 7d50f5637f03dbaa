"""The official SDKs read what the encoders write, from a server on loopback."""

import json
import threading
import time
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer

import anthropic
import botocore.exceptions
import ollama
import openai
import pytest
from google.genai import errors as genai_errors
from streams.sdk_readers import READERS, ReportedError
from streams.wire import DIALECTS

from streamvcr import chunks, dialects
from streamvcr.streams.encoding import encode
from streamvcr.streams.response import Response

ANSWER = [
    chunks.ReasoningDelta(0, "Two ports."),
    chunks.TextDelta(0, "Marée "),
    chunks.TextDelta(0, "潮🌊"),
    chunks.ToolCallDelta(0, "c0", "tide", '{"port":'),
    chunks.ToolCallDelta(1, "c1", "moon"),
    chunks.ToolCallDelta(0, None, None, '"Cork"}'),
    chunks.MessageStop("tool_calls"),
    chunks.Usage(11, None, None, 7, None, 2),
]
EXPECTED = "Marée 潮🌊", [("tide", {"port": "Cork"}), ("moon", {})], 11, 7
each_dialect = pytest.mark.parametrize("dialect", dialects.BUILT_IN, ids=DIALECTS)
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:cohere")


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        response = self.server.change(encode(ANSWER, dialects.detect(self.path), (self.path, body)))
        self.send_response(response.status)
        for name, value in {**response.headers, "content-length": len(response.body)}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(response.body)

    def log_message(self, *_):
        pass


@pytest.fixture
def ask(monkeypatch):
    """Has a dialect's SDK read the answer, after `change` has been at the response."""
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("no_proxy", "127.0.0.1")

    def ask(dialect, change=lambda response: response, streaming=True, retries=0):
        server.change = change
        return READERS[dialect.name](f"http://127.0.0.1:{server.server_port}", streaming, retries)

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.005]).start()
        yield ask
        server.shutdown()


@each_dialect
@pytest.mark.parametrize("streaming", [True, False])
def test_the_same_text_calls_and_usage(ask, dialect, streaming):
    assert ask(dialect, streaming=streaming) == EXPECTED


def test_ollama_generate(ask):
    def generate(url, streaming, retries):
        with ollama.Client(host=url) as client:
            return [line.response for line in client.generate("m", "Tides?", stream=True)]

    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(READERS, "ollama", generate)
        assert "".join(ask(dialects.named("ollama"))) == EXPECTED[0]


@each_dialect
def test_what_a_dialect_calls_harmless_is(ask, dialect):
    noise = dialect.keepalive or b""
    # A chat SDK hands any event to its caller, so no sweep sends one by default.
    if dialect.unknown_event and dialect.name != "openai-chat":
        noise += dialect.framing.build(*dialect.unknown_event)

    def disturb(response):
        body = b"".join(frame + noise for frame in response.reads)
        return replace(
            response, reads=[body.replace(b"\n", b"\r\n") if dialect.line_endings else body]
        )

    assert ask(dialect, disturb) == EXPECTED


IN_BAND = {
    "openai-chat": openai.APIError,
    "openai-responses": ReportedError,
    "anthropic": anthropic.APIStatusError,
    "gemini": genai_errors.ServerError,
    "bedrock-converse": botocore.exceptions.EventStreamError,
    "ollama": ollama.ResponseError,
    "cohere": ReportedError,
}


@each_dialect
def test_every_error_shape_reaches_the_caller(ask, dialect):
    for shape, frame in dialect.error_frames("oops", dialect.framing).items():
        with pytest.raises(
            openai.APIError if shape == "nested" else IN_BAND[dialect.name], match="oops"
        ):
            ask(
                dialect,
                lambda response, frame=frame: replace(response, reads=[*response.reads[:2], frame]),
            )


def http_error(dialect, status):
    headers = {"content-type": "application/json", **dialect.error_headers(status, None)}
    return Response([json.dumps(dialect.error_body(status, "oops")).encode()], status, headers)


OPENAI = "BadRequestError", "RateLimitError", "InternalServerError"
RAISED = {
    "openai-chat": OPENAI,
    "openai-responses": OPENAI,
    "anthropic": OPENAI,
    "gemini": ("ClientError", "ClientError", "ServerError"),
    "bedrock-converse": ("ValidationException", "ThrottlingException", "InternalServerException"),
    "ollama": ("ResponseError",) * 3,
    "cohere": ("BadRequestError", "TooManyRequestsError", "InternalServerError"),
}


@each_dialect
def test_http_errors_raise_the_right_class(ask, dialect):
    for status, name in zip((400, 429, 500), RAISED[dialect.name], strict=True):
        with pytest.raises(Exception, match="oops") as caught:
            ask(dialect, lambda _, status=status: http_error(dialect, status))
        assert caught.type.__name__ == name


@pytest.mark.parametrize("name", ["openai-chat", "anthropic", "bedrock-converse", "cohere"])
def test_a_retry_comes_at_once(ask, name, monkeypatch):
    dialect, waits = dialects.named(name), []
    errors = [http_error(dialect, 503)]
    monkeypatch.setattr(time, "sleep", waits.append)
    assert ask(dialect, lambda good: errors.pop() if errors else good, False, retries=1) == EXPECTED
    # botocore takes the header as a least wait, and adds up to 50 ms of its own.
    assert 0 < max(waits) <= (0.05 if name == "bedrock-converse" else 0.002)
