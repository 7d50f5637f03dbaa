"""Stand-ins for credentials, so that a replay needs none."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from urllib.parse import urlsplit

from streamvcr import jsonio
from streamvcr.cassettes import urls
from streamvcr.cassettes.model import Request
from streamvcr.streams.response import Response

PLACEHOLDER = "streamvcr-placeholder-key"

# The first of a group gets a placeholder, unless any of the group is set.
_KEY_VARIABLES = [
    ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"),
    ("AWS_ACCESS_KEY_ID",),
    ("AWS_SECRET_ACCESS_KEY",),
    ("AZURE_OPENAI_API_KEY", "AZURE_OPENAI_AD_TOKEN"),
    ("CEREBRAS_API_KEY",),
    ("COHERE_API_KEY",),
    ("CO_API_KEY",),
    ("DEEPSEEK_API_KEY",),
    ("FIREWORKS_API_KEY",),
    ("GEMINI_API_KEY", "GOOGLE_API_KEY"),
    ("GROQ_API_KEY",),
    ("MISTRAL_API_KEY",),
    ("OPENAI_API_KEY",),
    ("OPENROUTER_API_KEY",),
    ("PERPLEXITY_API_KEY",),
    ("TOGETHER_API_KEY",),
    ("XAI_API_KEY",),
]
_OAUTH_GRANT = re.compile(rb'(^|&)grant_type=|^\s*\{[^{]*"grant_type"\s*:')


@contextmanager
def placeholders(more_variables: Sequence[str] = ()) -> Iterator[None]:
    groups = [*_KEY_VARIABLES, *((name,) for name in more_variables)]
    before = {g[0]: os.environ.get(g[0]) for g in groups if not any(map(os.environ.get, g))}
    os.environ.update(dict.fromkeys(before, PLACEHOLDER))
    try:
        yield
    finally:
        for name, value in before.items():
            # A fixture that outlives the test may have set a key of its own.
            if os.environ.get(name) == PLACEHOLDER:
                del os.environ[name]
                os.environ.update({} if value is None else {name: value})


@contextmanager
def withheld() -> Iterator[None]:
    """Without the placeholders, so that code which fills in missing keys finds them missing."""
    names = [name for name, value in os.environ.items() if value == PLACEHOLDER]
    for name in names:
        del os.environ[name]
    try:
        yield
    finally:
        for name in names:
            os.environ.setdefault(name, PLACEHOLDER)


def has_placeholder(request: Request) -> bool:
    """A server on loopback may well accept one."""
    remote = not urls.is_loopback(urlsplit(request.url).hostname or "")
    return remote and any(PLACEHOLDER in text for text in (request.url, *request.headers.values()))


def token_answer(request: Request) -> Response | None:
    """A made-up answer if `request` is a token exchange. Those stay out of cassettes."""
    if request.method == "POST" and _OAUTH_GRANT.search(request.body[:8192]):
        token = {"access_token": PLACEHOLDER, "token_type": "Bearer", "expires_in": 3600}
        return Response([jsonio.dumps(token)], headers={"content-type": "application/json"})
    return None
