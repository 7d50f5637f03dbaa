"""Takes secrets out of text, JSON values, requests and responses, and changes nothing else."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from itertools import accumulate, pairwise
from typing import Any

from streamvcr import jsonio
from streamvcr.cassettes import multipart, urls
from streamvcr.cassettes.model import Interaction, Request
from streamvcr.cassettes.secrets import MARKER, Secrets, Span
from streamvcr.framing import EVENTSTREAM, Framing
from streamvcr.streams.response import Response

API_HEADERS = ("anthropic-beta", "anthropic-version", "openai-beta")
_REQUEST_HEADERS = ("content-type", *API_HEADERS)
_URL_HEADERS = ("location", "operation-location", "x-goog-upload-url")
_RESPONSE_HEADERS = (
    *_URL_HEADERS,
    "content-disposition",
    "content-type",
    "retry-after",
    "retry-after-ms",
    "x-amz-retry-after",
    "x-amzn-errortype",
    "x-goog-upload-status",
    "x-should-retry",
)
_Leaf = tuple[Any, Any]
"""A container, and the key of a string in it."""


class Redactor:
    def __init__(self, secrets: Secrets | None = None, keep_headers: Sequence[str] = ()) -> None:
        self.secrets = secrets or Secrets()
        self._keep_headers = [name.lower() for name in keep_headers]
        self._known_then: dict[Interaction, int] = {}

    def text(self, text: str) -> str:
        for find in self.secrets.finders:
            (text,) = _blank([text], find(text))
        return text

    def data(self, data: bytes) -> bytes:
        return self.text(data.decode(errors="surrogateescape")).encode(errors="surrogateescape")

    def values(self, values: list[Any]) -> set[int]:
        """Redacts JSON values in place, as the events of one stream. Returns which ones changed.

        The strings at one path are read as one text, so a secret is found across deltas.
        """
        changed: set[int] = set()
        channels = _channels(values)
        for find in self.secrets.finders:
            for leaves in channels:
                old = [container[key] for _, container, key in leaves]
                joined = "".join(old)
                if not (spans := list(find(joined))):
                    continue
                spans += _cut_short(old, {joined[start:end] for start, end in spans})
                for (number, *leaf), was, now in zip(leaves, old, _blank(old, spans), strict=True):
                    if was != now:
                        _store((leaf[0], leaf[1]), now)
                        changed.add(number)
        return changed

    def interaction(self, interaction: Interaction) -> Interaction:
        self.secrets.learn_request(interaction.request)
        request, response = self.request(interaction.request), self.response(interaction.response)
        clean = replace(interaction, request=request, response=response)
        self._known_then[clean] = len(self.secrets.values)
        return clean

    def again(self, interaction: Interaction) -> Interaction:
        """Once more, if secrets have been learned since `interaction` was redacted."""
        current = self._known_then.get(interaction) == len(self.secrets.values)
        return interaction if current else self.interaction(interaction)

    def request(self, request: Request) -> Request:
        request = multipart.with_fixed_boundary(request)
        headers = self._headers(request.headers, _REQUEST_HEADERS)
        (body,) = self._payloads([request.body])
        return Request(request.method, self.url(request.url), headers, body)

    def url(self, url: str) -> str:
        return self.text(urls.split_credentials(url)[0])

    def response(self, response: Response) -> Response:
        self.secrets.learn_response(response)
        old, framing = response.frames(), response.framing
        payloads = [(framing.event_in(frame) or ("", b""))[1] for frame in old]
        new = [
            self._frame(framing, frame if was == now else framing.replace(frame, now))
            for frame, was, now in zip(old, payloads, self._payloads(payloads), strict=True)
        ]
        return replace(
            response,
            reads=response.reads if new == old else _same_boundaries(response.reads, old, new),
            headers=self._headers(response.headers, _RESPONSE_HEADERS),
            url=self.url(response.url),
        )

    def _payloads(self, payloads: list[bytes]) -> list[bytes]:
        values: list[Any] = [
            jsonio.loads_or_none(payload) if payload else None for payload in payloads
        ]
        # Text that is not JSON joins up across events too.
        plain = {n for n, value in enumerate(values) if not isinstance(value, dict | list)}
        for number in plain:
            values[number] = payloads[number].decode(errors="surrogateescape")
        redacted = payloads.copy()
        for number in self.values(values):
            if number in plain:
                redacted[number] = values[number].encode(errors="surrogateescape")
                continue
            # Where a plain replacement is enough, the provider's own spelling is kept.
            replaced = self.data(payloads[number])
            enough = jsonio.loads_or_none(replaced) == values[number]
            redacted[number] = replaced if enough else jsonio.dumps(values[number])
        return [self.data(redacted[0])] if len(redacted) == 1 else redacted

    def _frame(self, framing: Framing, frame: bytes) -> bytes:
        """Covers what is not a JSON string: keys, comments and frame headers."""
        if (redacted := self.data(frame)) == frame:
            return frame
        if framing is EVENTSTREAM and EVENTSTREAM.event_in(frame):
            headers, payload = EVENTSTREAM.unpack(frame)
            headers = {name: self.text(value) for name, value in headers.items()}
            return EVENTSTREAM.pack(headers, self.data(payload))
        return redacted

    def _headers(self, headers: dict[str, str], allowed: tuple[str, ...]) -> dict[str, str]:
        return {
            name: self.url(value) if name in _URL_HEADERS else self.text(value)
            for name, value in headers.items()
            if name in allowed or any(fnmatchcase(name, kept) for kept in self._keep_headers)
        }


def _channels(values: list[Any]) -> list[list[tuple[int, Any, Any]]]:
    """Strings grouped by path: once with their list positions, and once without."""
    exact: dict[Any, list[tuple[int, Any, Any]]] = defaultdict(list)
    loose: dict[Any, list[tuple[int, Any, Any]]] = defaultdict(list)
    for number in range(len(values)):
        pending: list[tuple[Any, Any, tuple[Any, ...], tuple[int, ...]]] = [
            (values, number, (), ())
        ]
        while pending:
            container, key, path, positions = pending.pop()
            value = container[key]
            if isinstance(value, str):
                exact[path, positions].append((number, container, key))
                if positions:
                    loose[path].append((number, container, key))
            elif isinstance(value, dict):
                path += _lane(value)
                pending += [(value, name, (*path, name), positions) for name in value]
            elif isinstance(value, list):
                pending += [(value, n, path, (*positions, n)) for n in reversed(range(len(value)))]
    return [*exact.values(), *loose.values()]


def _lane(fields: dict[str, Any]) -> tuple[str, ...]:
    """What tells apart the deltas of choices, blocks and calls that are interleaved."""
    names = ("index", "output_index", "contentBlockIndex", "id" if "delta" in fields else "")
    return tuple(str(fields[name]) for name in names if fields.get(name))


def _store(leaf: _Leaf, text: str) -> None:
    container, key = leaf
    container[key] = text
    if key == "token":  # A log probability spells its token twice more.
        container.update({name: [] for name in ("bytes", "top_logprobs") if container.get(name)})


def _cut_short(pieces: list[str], secrets: set[str]) -> Iterator[Span]:
    """Some hosts repeat the whole text so far in each event, and so the start of a secret."""
    for piece, end in zip(pieces, accumulate(map(len, pieces)), strict=True):
        for secret in secrets:
            start = piece.rfind(secret[:12])
            if start >= 0 and secret.startswith(piece[start:]):
                yield end - len(piece) + start, end


def _blank(pieces: list[str], spans: Iterable[Span]) -> list[str]:
    """Spans are in the joined pieces. The marker goes into the piece where its span starts."""
    merged: list[list[int]] = []
    for start, end in sorted(spans):
        if merged and start < merged[-1][1]:
            merged[-1][1] = max(merged[-1][1], end)
        else:
            merged.append([start, end])
    offsets = list(accumulate(map(len, pieces), initial=0))
    edits: dict[int, list[tuple[int, int, str]]] = defaultdict(list)
    for start, end in merged:
        first = bisect_right(offsets, start) - 1
        for n in range(first, bisect_right(offsets, end - 1)):
            edits[n].append((max(start - offsets[n], 0), end - offsets[n], MARKER * (n == first)))
    result = pieces.copy()
    for n, changes in edits.items():
        kept, at = [], 0
        for start, end, marker in changes:
            kept += [pieces[n][at:start], marker]
            at = end
        result[n] = "".join(kept) + pieces[n][at:]
    return result


def _same_boundaries(reads: Sequence[bytes], old: list[bytes], new: list[bytes]) -> list[bytes]:
    """The new frames, cut at the places where the old ones were."""
    old_starts = list(accumulate(map(len, old), initial=0))
    new_starts = list(accumulate(map(len, new), initial=0))
    cuts = [0]
    for cut in accumulate(map(len, reads)):
        n = bisect_right(old_starts, cut) - 1
        cuts.append(min(new_starts[n] + cut - old_starts[n], new_starts[min(n + 1, len(new))]))
    body = b"".join(new)
    return [body[start:end] for start, end in pairwise(cuts) if start < end]
