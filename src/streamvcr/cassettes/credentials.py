"""Stand-ins for credentials, so that a replay needs none and looks for none."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from urllib.parse import urlsplit

from streamvcr import jsonio
from streamvcr.cassettes import urls
from streamvcr.cassettes.model import Request
from streamvcr.streams.response import Response

PLACEHOLDER = "streamvcr-placeholder-key"
_REGION = "us-placeholder-1"
_NEVER = "2999-01-01T00:00:00Z"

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
    ("GOOGLE_CLOUD_PROJECT", "GCLOUD_PROJECT"),
    ("GROQ_API_KEY",),
    ("MISTRAL_API_KEY",),
    ("OPENAI_API_KEY",),
    ("OPENROUTER_API_KEY",),
    ("PERPLEXITY_API_KEY",),
    ("TOGETHER_API_KEY",),
    ("XAI_API_KEY",),
]
# No user would choose these values, so ours can be told from theirs.
_STAND_INS = dict.fromkeys(_KEY_VARIABLES, PLACEHOLDER) | {
    ("AWS_DEFAULT_REGION", "AWS_REGION"): _REGION,
    ("AWS_EC2_METADATA_DISABLED",): "tRUE",
    ("CLOUD_ML_REGION",): _REGION,
    ("GOOGLE_APPLICATION_CREDENTIALS",): str(Path(__file__).with_name("google_credentials.json")),
}

_NAMES = frozenset().union(*_STAND_INS)

_FORM_GRANT = re.compile(rb"(\w+=[^&\s]*&)*grant_type=")
_STS_ACTION = re.compile(rb"(?:\w+=[^&\s]*&)*Action=(AssumeRole\w*|GetSessionToken)(?:&|$)")
_TOKEN_PATH = re.compile(
    r"(:generateAccessToken|/federation/credentials|/metadata/identity/oauth2/token"
    r"|/computeMetadata/v1/instance/service-accounts/[^/]+/token)(\?|$)"
)
_STS_ANSWER = (
    '<{action}Response xmlns="https://sts.amazonaws.com/doc/2011-06-15/"><{action}Result>'
    "<Credentials><AccessKeyId>{key}</AccessKeyId><SecretAccessKey>{key}</SecretAccessKey>"
    "<SessionToken>{key}</SessionToken><Expiration>{never}</Expiration></Credentials>"
    "</{action}Result></{action}Response>"
)
# One answer serves all, as each client picks out the spelling that it knows.
_TOKEN_ANSWER = {
    **dict.fromkeys(("access_token", "accessToken"), PLACEHOLDER),
    **dict.fromkeys(("token_type", "tokenType"), "Bearer"),
    **dict.fromkeys(("expires_in", "expiresIn"), 3600),
    "expireTime": _NEVER,
    "roleCredentials": {
        **dict.fromkeys(("accessKeyId", "secretAccessKey", "sessionToken"), PLACEHOLDER),
        "expiration": 32_000_000_000_000,
    },
}


@contextmanager
def placeholders(more_variables: Sequence[str] = ()) -> Iterator[None]:
    get = os.environ.get
    present = _NAMES.union(more_variables).intersection(os.environ)  # A failed look-up is slow.
    missing = _missing(frozenset(filter(get, present)), tuple(more_variables))
    os.environ.update(missing)
    try:
        yield
    finally:
        for name, value in missing.items():
            # A fixture that outlives the test may have set a key of its own.
            if get(name) == value:
                del os.environ[name]
                if name in present:
                    os.environ[name] = ""


@cache
def _missing(given: frozenset[str], more_variables: tuple[str, ...]) -> dict[str, str]:
    stand_ins = _STAND_INS | {(name,): PLACEHOLDER for name in more_variables}
    return {group[0]: value for group, value in stand_ins.items() if given.isdisjoint(group)}


@contextmanager
def withheld() -> Iterator[None]:
    """Without the placeholders, so that code which fills in missing keys finds them missing."""
    values = set(_STAND_INS.values())
    placed = {name: value for name, value in os.environ.items() if value in values}
    for name in placed:
        del os.environ[name]
    try:
        yield
    finally:
        for name, value in placed.items():
            os.environ.setdefault(name, value)


def has_placeholder(request: Request) -> bool:
    """A server on loopback may well accept one."""
    remote = not urls.is_loopback(urlsplit(request.url).hostname or "")
    texts = (request.url, *request.headers.values())
    return remote and any(PLACEHOLDER in text or _REGION in text for text in texts)


def token_answer(request: Request) -> Response | None:
    """A made-up answer if `request` is a token exchange. Those stay out of cassettes."""
    if action := _STS_ACTION.match(request.body):
        body = _STS_ANSWER.format(action=action[1].decode(), key=PLACEHOLDER, never=_NEVER)
        return Response([body.encode()], headers={"content-type": "text/xml"})
    if (
        _FORM_GRANT.match(request.body)
        or _is_json_grant(request)
        or _TOKEN_PATH.search(request.url)
    ):
        return Response([jsonio.dumps(_TOKEN_ANSWER)], headers={"content-type": "application/json"})
    return None


def _is_json_grant(request: Request) -> bool:
    fields = b'"grant' in request.body[:8192] and request.json
    return isinstance(fields, dict) and ("grant_type" in fields or "grantType" in fields)
