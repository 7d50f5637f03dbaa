"""Which recorded interaction answers a request, and why none does."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple
from urllib.parse import parse_qs

import msgspec

from streamvcr import jsonio
from streamvcr.cassettes import jsonpath, multipart, urls
from streamvcr.cassettes.model import Interaction, Request
from streamvcr.cassettes.redaction import API_HEADERS
from streamvcr.cassettes.secrets import MARKER

Matcher = Callable[[Request, Request], bool]
"""Takes the request that was sent, then a recorded one."""


def _number(text: str) -> float | int:
    """1.0 and 1 are one value, whichever language wrote them."""
    number = float(text)
    return int(number) if number.is_integer() else number


_decode = msgspec.json.Decoder(float_hook=_number).decode
_encode_sorted = msgspec.json.Encoder(order="sorted").encode
_MARKER = MARKER.encode()


class _Facts(NamedTuple):
    """What a request is matched on."""

    origin: str
    method: str
    path: str
    headers: dict[str, list[str]]
    body: Any

    @property
    def key(self) -> bytes:
        try:
            return _encode_sorted(self[1:])
        except UnicodeEncodeError:
            return jsonio.dumps(self[1:])


def _facts(request: Request, ignore: Sequence[str]) -> _Facts:
    headers = {
        name: sorted(map(str.strip, request.headers[name].split(",")))
        for name in API_HEADERS
        if name in request.headers
    }
    body = _body_value(request)
    for path in ignore:
        jsonpath.remove(body, jsonpath.parse_path(path))
    origin, path = urls.comparable(request.url)
    return _Facts(origin, request.method.upper(), path, headers, body)


def _body_value(request: Request) -> Any:
    try:
        return _decode(request.body)
    except (ValueError, RecursionError):
        text = request.body.decode(errors="backslashreplace")
    if "x-www-form-urlencoded" in request.headers.get("content-type", "") and text[:1] != "{":
        return parse_qs(text, keep_blank_values=True)
    return multipart.fields(request) or request.json or (text and {"(text)": text})


def _fits(recorded: str, sent: str) -> bool:
    """A redacted span matches any text."""
    if MARKER not in recorded:
        return recorded == sent
    first, *middle, last = recorded.split(MARKER)
    at = len(first)
    for piece in middle:
        if (at := sent.find(piece, at)) < 0:
            return False
        at += len(piece)
    return sent.startswith(first) and sent.endswith(last) and at <= len(sent) - len(last)


def _differences(old: _Facts, new: _Facts, any_origin: bool) -> Iterator[tuple[str, Any, Any]]:
    if old.method != new.method:
        yield "method", old.method, new.method
    if not (_fits(old.path, new.path) and (any_origin or _fits(old.origin, new.origin))):
        yield "url", old.origin + old.path, new.origin + new.path
    yield from jsonpath.differences(old.headers, new.headers, _fits, "headers")
    yield from jsonpath.differences(old.body, new.body, _fits)


class Shelf:
    """The interactions that are left to play. Equal requests are answered in recorded order."""

    def __init__(
        self,
        interactions: Sequence[Interaction],
        ignore: Sequence[str] = (),
        *,
        repeats: bool = False,
        matcher: Matcher | None = None,
        fallback: Matcher | None = None,
    ) -> None:
        """`matcher` takes the place of our matching. `fallback` is tried after it."""
        self._ignore = ignore
        self._repeats = repeats
        self._matcher, self._fallback = matcher, fallback
        self.interactions = interactions
        self.unplayed = dict.fromkeys(interactions)
        self.played: set[Interaction] = set()
        self.drifted: list[tuple[Request, Interaction]] = []
        """The requests that only `fallback` could match."""
        self._by_key: dict[bytes, deque[tuple[str, Interaction]]] = {}
        self._redacted: dict[Interaction, _Facts] = {}
        for interaction in interactions:
            facts = _facts(interaction.request, ignore)
            self._by_key.setdefault(key := facts.key, deque()).append((facts.origin, interaction))
            if _MARKER in key or MARKER in facts.origin:
                self._redacted[interaction] = facts

    def key(self, request: Request) -> tuple[str, bytes]:
        facts = _facts(request, self._ignore)
        return facts.origin, facts.key

    def take(self, request: Request) -> Interaction | None:
        found = self._find(request)
        if found is None and self._repeats:
            found = next((i for i in reversed(self.interactions) if self.matches(request, i)), None)
        if found is None and self._fallback:
            pool = [*self.unplayed, *(self.interactions if self._repeats else ())]
            found = next((i for i in pool if self._fallback(request, i.request)), None)
            self.drifted += [(request, found)] if found else []
        if found:
            self.played.add(found)
            self.unplayed.pop(found, None)
            self._redacted.pop(found, None)
        return found

    def matches(self, request: Request, interaction: Interaction) -> bool:
        if self._matcher:
            return self._matcher(request, interaction.request)
        return not any(self.differences(request, interaction))

    def differences(
        self, request: Request, interaction: Interaction
    ) -> Iterator[tuple[str, Any, Any]]:
        old, new = _facts(interaction.request, self._ignore), _facts(request, self._ignore)
        return _differences(old, new, request.any_origin)

    def describe_differences(self, request: Request, interaction: Interaction) -> list[str]:
        lines = []
        found = list(islice(self.differences(request, interaction), 6))
        for path, *values in found[:5]:
            old, new = jsonpath.show_pair(*values)
            lines += [f"  {path}", f"    recorded: {old}", f"    sent:     {new}"]
        return lines + ["  and more"] * (len(found) > 5)

    def explain(self, request: Request) -> list[str]:
        """Why `request` has no answer."""
        if not self.interactions:
            return ["It holds no requests."]
        if used := sum(self.matches(request, interaction) for interaction in self.interactions):
            return [f"This request is recorded {used} time(s), and each has been played already."]

        def distance(interaction: Interaction) -> tuple[bool, int, bool]:
            paths = [path for path, _, _ in islice(self.differences(request, interaction), 50)]
            return "url" in paths or "method" in paths, len(paths), interaction not in self.unplayed

        nearest = min(self.interactions, key=distance)
        number = self.interactions.index(nearest)
        lines = self.describe_differences(request, nearest) or ["  (only match_on can tell)"]
        return [f"The nearest is request {number}, which differs at:", *lines]

    def _find(self, request: Request) -> Interaction | None:
        if self._matcher:
            return next((i for i in self.unplayed if self._matcher(request, i.request)), None)
        sent = _facts(request, self._ignore)
        equals = self._by_key.get(sent.key, deque())
        while equals and equals[0][1] not in self.unplayed:
            equals.popleft()
        for origin, interaction in equals:
            if interaction in self.unplayed and (request.any_origin or origin == sent.origin):
                return interaction
        for interaction, recorded in self._redacted.items():
            if not any(_differences(recorded, sent, request.any_origin)):
                return interaction
        return None
