"""What in a URL is a secret, and what differs from one colleague's machine to the next."""

import ipaddress
import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from functools import lru_cache
from urllib.parse import SplitResult, quote, unquote, unquote_plus, urlsplit

from streamvcr.errors import UsageError

_CREDENTIAL_PARAMETER = re.compile(
    r"key|api[-_]?key|(access|auth|id)[-_]?token|token|client_secret|password|sig|signature"
    r"|subscription-key|x-(amz|goog)-(credential|signature|security-token|date)",
    re.IGNORECASE,
)
_ANY = [
    (re.compile(pattern), replacement)
    for pattern, replacement in {
        r"\.[a-z]{2}(-[a-z]+)+-\d\.(amazonaws\.com|api\.aws)": r".*.\2",
        r"//[\w-]+-aiplatform\.googleapis\.com": "//aiplatform.googleapis.com",
        r"//aiplatform\.\w+\.rep\.googleapis\.com": "//aiplatform.googleapis.com",
        r"//[\w-]+(\.(openai|cognitiveservices|services\.ai)\.azure\.com)": r"//*\1",
        r"/projects/[^/]+/locations/[^/]+/publishers/": "/publishers/",
        r"/projects/[^/]+/locations/[^/]+": "/projects/*/locations/*",
        r"(arn:aws[\w-]*:[\w-]+):[\w-]*:\d*:": r"\1:*:*:",
        r"(api\.cloudflare\.com/client/v4/accounts)/[^/]+": r"\1/*",
    }.items()
]
_DEFAULT_PORTS = {"http": 80, "https": 443}


def is_loopback(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host.strip("[]"))
    except ValueError:
        return host == "localhost" or host.endswith(".localhost")
    address = getattr(address, "ipv4_mapped", None) or address
    return address.is_loopback or address.is_unspecified


def is_named(url: str, patterns: Sequence[str]) -> bool:
    """A pattern is a host or `host:port`, with an optional path prefix and `*` wildcards."""
    parts = urlsplit(url)
    names = (
        parts.hostname or "",
        f"{parts.hostname}:{parts.port or _DEFAULT_PORTS.get(parts.scheme)}",
    )
    for pattern in patterns:
        host, _, path = pattern.split("://")[-1].partition("/")
        if any(fnmatchcase(name, host.lower()) for name in names) and fnmatchcase(
            parts.path or "/", f"/{path}*"
        ):
            return True
    return False


def split_upstream(url: str) -> SplitResult:
    try:
        parts = urlsplit(url.rstrip("/"))
        plain = parts.port != 0 and not (parts.query or parts.fragment or "@" in parts.netloc)
        if plain and parts.scheme in _DEFAULT_PORTS and parts.hostname:
            return parts
    except ValueError:
        pass
    raise UsageError("an upstream is like https://api.openai.com/v1, with no query or credentials")


def split_credentials(url: str) -> tuple[str, list[str]]:
    """The URL without its credentials, and their values."""
    parts = urlsplit(url)
    kept, found = [], [unquote(value) for value in (parts.username, parts.password) if value]
    for pair in filter(None, parts.query.split("&")):
        name, _, value = pair.partition("=")
        if _CREDENTIAL_PARAMETER.fullmatch(unquote_plus(name)):
            found += [] if name.lower().endswith("-date") else [unquote_plus(value), unquote(value)]
        else:
            kept.append(pair)
    netloc = parts.netloc.rpartition("@")[2]
    return parts._replace(netloc=netloc, query="&".join(kept)).geturl(), found


@lru_cache(maxsize=1024)
def comparable(url: str) -> tuple[str, str]:
    """The origin, and the path with its query, as requests are matched on them."""
    parts = urlsplit(split_credentials(url)[0])
    host = parts.hostname or ""
    if is_loopback(host):
        host = "localhost"
    else:  # Not `parts.port`, which raises for another tool's stand-in.
        host = parts.netloc.lower().removesuffix(f":{_DEFAULT_PORTS.get(parts.scheme)}")
    general = f"//{host}{_unescaped(parts.path, '/') or '/'}"
    for pattern, replacement in _ANY:
        general = pattern.sub(replacement, general)
    host, _, path = general[2:].partition("/")
    pairs = [
        p.partition("=") for p in _unescaped(parts.query.replace("+", " "), "&").split("&") if p
    ]
    query = "&".join(f"{name}={value}" for name, _, value in sorted(pairs, key=lambda p: p[0]))
    return f"{parts.scheme}://{host}", f"/{path}?{query}" if query else f"/{path}"


def _unescaped(text: str, delimiter: str) -> str:
    """Clients differ in what they escape, but an escaped delimiter is no delimiter to a server."""
    escape = quote(delimiter, safe="")
    return delimiter.join(unquote(p).replace(delimiter, escape) for p in text.split(delimiter))
