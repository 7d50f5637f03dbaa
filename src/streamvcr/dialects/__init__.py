"""The providers' wire formats, and the register of them."""

import re
from collections.abc import Iterable
from urllib.parse import urlsplit

from streamvcr import jsonio
from streamvcr.dialects.anthropic import Anthropic
from streamvcr.dialects.base import Answer, Block, Decoder, Dialect, Plain, read_error
from streamvcr.dialects.bedrock import BedrockConverse
from streamvcr.dialects.cohere import Cohere
from streamvcr.dialects.gemini import Gemini
from streamvcr.dialects.ollama import Ollama
from streamvcr.dialects.openai_chat import OpenAiChat
from streamvcr.dialects.openai_responses import OpenAiResponses
from streamvcr.dialects.sink import Sink
from streamvcr.errors import UnknownDialectError, UsageError
from streamvcr.framing import Event
from streamvcr.parts import FinishReason

__all__ = [
    "Answer",
    "Block",
    "Decoder",
    "Dialect",
    "Plain",
    "Sink",
    "read_error",
    "register_dialect",
]

BUILT_IN: tuple[Dialect, ...] = (
    OpenAiChat(),
    OpenAiResponses(),
    Anthropic(),
    Gemini(),
    BedrockConverse(),
    Ollama(),
    Cohere(),
)
_registered = {dialect.name: dialect for dialect in BUILT_IN}


def register_dialect(dialect: type[Dialect]) -> type[Dialect]:
    """Adds a dialect, which detection then tries before the built-in ones. Also a decorator."""
    for attribute in ("name", "decoder"):
        if not hasattr(dialect, attribute):
            raise UsageError(f"{dialect!r} needs a class attribute {attribute!r}")
    if any(dialect.name == known.name for known in BUILT_IN):
        raise UsageError(f"{dialect.name!r} is the name of a built-in dialect")
    _registered[dialect.name] = dialect()
    return dialect


def named(name: str) -> Dialect:
    if name not in _registered:
        raise unknown(f"there is no dialect {name!r}")
    return _registered[name]


def unknown(problem: str) -> UnknownDialectError:
    return UnknownDialectError(
        f"{problem}. Known dialects: {', '.join(_registered)}. Name one with dialect=, "
        "or add your own with streamvcr.register_dialect (see docs/add-a-provider.md)."
    )


def detect(url: str = "", events: Iterable[Event] = ()) -> Dialect | None:
    """By content, since gateways serve any format at any path; failing that, by URL."""
    candidates = sorted(_registered.values(), key=lambda dialect: dialect in BUILT_IN)
    path = urlsplit(url).path
    by_url = next((dialect for dialect in candidates if re.search(dialect.path, path)), None)
    if by_url and by_url not in BUILT_IN:
        return by_url
    for name, data in events:
        if isinstance(event := jsonio.loads_or_none(data), dict):
            for dialect in candidates:
                if dialect.recognizes(name, event):
                    return dialect
    return by_url


def finish_reason(raw: str | None, has_calls: bool, own: Dialect | None = None) -> FinishReason:
    """Chunks do not say which dialect they came from, so every dialect's words count."""
    for dialect in [*([own] if own else []), *_registered.values()]:
        if raw and raw in dialect.finish_reasons:
            implied = has_calls and raw in dialect.implied_tool_calls
            return FinishReason("tool-calls" if implied else dialect.finish_reasons[raw], raw)
    return FinishReason("other", raw)
