"""Which text is a secret: credentials that were seen, and the well-known shapes of keys."""

import base64
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any
from urllib.parse import parse_qsl, quote

from streamvcr import jsonio
from streamvcr.cassettes import urls
from streamvcr.cassettes.model import Request
from streamvcr.streams.response import Response

MARKER = "<redacted:secret>"
Span = tuple[int, int]

_CREDENTIAL_NAME = re.compile(
    r"(authorization|cookie|(api|access|secret|subscription|auth|private)[-_]?key(_id)?)$"
    r"|(^|[-_])(token|secret|password|pat)$|bearer_token|^x-[\w-]+-key$",
    re.IGNORECASE,
)
_CREDENTIAL_FIELD = re.compile(
    r"(access|refresh|id|session|subject|webidentity|auth|authorization)_?token|(client_?)?secret"
    r"|secret_?access_?key|(encoded_)?api_?key(_?string)?|(client_)?assertion|password"
    r"|connection_string",
    re.IGNORECASE,
)
# Fields whose names say that they are credentials only together with their object's.
_CREDENTIAL_PAIRS = {("authentication", "key"), ("client_secret", "value")}
# What a user or the model says is no login, whatever its fields are called.
_CONVERSATION = {"messages", "message", "input", "output", "contents", "content", "properties"}
_LARGEST_FORM = 1 << 16
_STS_ELEMENT = re.compile(r"<(?:AccessKeyId|SecretAccessKey|SessionToken)>([^<]+)")
# Each starts with a literal, which lets the search skip through megabytes of image data.
_SHAPES = [
    re.compile(pattern, re.ASCII)
    for pattern in (
        r"sk-(?:(?:proj|ant|or|svcacct|admin)-[\w-]{20,}|[A-Za-z0-9]{32,}|(?=[\w-]*\d)(?=[\w-]*[A-Z])[\w-]{20,})",
        r"AIza[\w-]{35}",
        r"ya29\.[\w.-]{20,}[\w-]",
        r"A[KS]IA[A-Z0-9]{16}",
        r"ABSK[A-Za-z0-9+/]{100,}={0,2}",
        r"bedrock-api-key-[A-Za-z0-9+/]{40,}={0,2}",
        r"gsk_[A-Za-z0-9]{40,}",
        r"hf_[A-Za-z0-9]{30,}",
        r"xai-[A-Za-z0-9]{40,}",
        r"pplx-[A-Za-z0-9]{40,}",
        r"csk-[a-z0-9]{40,}",
        r"nvapi-[\w-]{40,}",
        r"r8_[A-Za-z0-9]{35,}",
        r"gh[pousr]_[A-Za-z0-9]{36,}",
        r"github_pat_\w{40,}",
        r"eyJ(?<![^\\][\w-]eyJ)[\w-]{8,}+\.eyJ[\w-]{8,}+\.[\w-]{16,}",
        r"-----BEGIN [A-Z ]*PRIVATE KEY-----[\w\s+/=\\]{40,}-----END [A-Z ]*PRIVATE KEY-----",
    )
]
_WORD_BEFORE = re.compile(r"(?<!\\)[A-Za-z0-9_-]\Z(?<!%[0-9A-F]{2})")
_WORD_AFTER = re.compile(r"[A-Za-z0-9_-]")
_BASE64_BEFORE = re.compile(r"(?=.*[A-Z])(?=.*\d)[A-Za-z0-9+/]{24}\Z")
_BASE64_AFTER = re.compile(r"[+/][A-Za-z0-9+/]{16}")


def shape_spans(text: str) -> Iterator[Span]:
    """Well-known keys, as whole tokens and outside base64 data."""
    for shape in _SHAPES:
        for match in shape.finditer(text):
            start, end = match.span()
            near = max(start - 24, 0)
            in_word = _WORD_BEFORE.search(text[near:start]) or _WORD_AFTER.match(text, end)
            in_data = match[0].isalnum() and (
                _BASE64_BEFORE.match(text[near:start]) or _BASE64_AFTER.match(text, end)
            )
            if not (in_word or in_data):
                yield start, end


def looks_real(value: str) -> bool:
    """A dummy like `test-key` may well be ordinary text elsewhere."""
    mixed = not value.isdigit() and any(character.isdigit() for character in value)
    return len(value) >= (12 if mixed else 16)


def _fields(value: Any) -> Iterator[tuple[str, str, str]]:
    """Each text outside the conversation, after the name of its object and its own."""
    pending = [("", value)]
    while pending:
        parent, value = pending.pop()
        if isinstance(value, list):
            pending += [(parent, item) for item in value if isinstance(item, dict)]
        elif isinstance(value, dict):
            for name, item in value.items():
                if isinstance(item, str):
                    yield parent, name, item
                elif name not in _CONVERSATION:
                    pending.append((name, item))


class Secrets:
    def __init__(self, values: Iterable[str | None] = (), variables: Iterable[str] = ()) -> None:
        """`values` count however short they are. `variables` add to the usual names."""
        self.values = set(filter(None, values))
        self._variables = set(variables)

    def learn(self, value: str) -> None:
        if looks_real(value := value.strip()):
            self.values |= {value, quote(value, safe=""), value.replace("/", "\\/")}

    def learn_environment(self) -> None:
        for name in list(os.environ):
            if name in self._variables or _CREDENTIAL_NAME.search(name):
                self.learn(os.environ.get(name, ""))

    def learn_request(self, request: Request) -> None:
        self.learn_headers(request.headers)
        for value in urls.split_credentials(request.url)[1]:
            self.learn(value)
        self.learn_body(request.body)

    def learn_response(self, response: Response) -> None:
        self.learn_headers(response.headers)
        if not (response.streamed and response.dialect):  # Without a type, XML passes for a stream.
            self.learn_body(response.body)

    def learn_headers(self, headers: Mapping[str, str]) -> None:
        for name, value in headers.items():
            if "cookie" in name:
                for cookie in re.findall(
                    r"(?:^|[;,] ?)(?!(?i:expires|domain|path))[^=;,]+=([^;,]+)", value
                ):
                    self.learn(cookie)
            elif _CREDENTIAL_NAME.search(name):
                scheme, _, credential = value.strip().rpartition(" ")
                self.learn(credential)
                if scheme.lower() == "basic":
                    with suppress(ValueError):
                        for half in base64.b64decode(credential).decode().split(":", 1):
                            self.learn(half)

    def learn_body(self, body: bytes) -> None:
        """A login, a token exchange, or the credentials of a tool that the provider runs."""
        value = jsonio.loads_or_none(body)
        if value is None and len(body) <= _LARGEST_FORM:
            text = body.decode(errors="replace")
            value = dict(parse_qsl(text))
            for secret in _STS_ELEMENT.findall(text):
                self.learn(secret)
        for parent, name, text in _fields(value):
            if parent.endswith("headers") or name.lower() == "authorization":
                self.learn_headers({name.lower(): text})
            elif _CREDENTIAL_FIELD.fullmatch(name) or (parent, name) in _CREDENTIAL_PAIRS:
                self.learn(text)

    def known_spans(self, text: str) -> Iterator[Span]:
        for value in list(self.values):
            start = text.find(value)
            while start >= 0:
                yield start, start + len(value)
                start = text.find(value, start + len(value))

    @property
    def finders(self) -> tuple[Callable[[str], Iterator[Span]], ...]:
        return self.known_spans, shape_spans
