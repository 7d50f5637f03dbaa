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
from streamvcr.cassettes.channels import channels_of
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

    def values(self, values: list[Any]) -> bool:
        """Redacts JSON values in place, as the events of one stream. Returns whether any changed.

        The strings at one path are read as one text, so a secret is found across deltas.
        """
        channels, changed = list(channels_of(values)), False
        everything = "\0".join("".join(channel.texts()) for channel in channels)
        for find in self.secrets.finders:
            for channel in channels if any(find(everything)) else ():
                old = channel.texts()
                joined = "".join(old)
                if spans := list(find(joined)):
                    spans += _cut_short(old, {joined[start:end] for start, end in spans})
                    for holder, key, was, now in zip(
                        *channel, old, _blank(old, spans), strict=True
                    ):
                        if was != now:
                            _store(holder, key, now)
                    changed = True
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
        return Request(request.method, self.url(request.url), headers, self.data(body))

    def url(self, url: str) -> str:
        return self.text(urls.split_credentials(url)[0])

    def response(self, response: Response) -> Response:
        self.secrets.learn_response(response)
        old, framing = response.frames(), response.framing
        payloads = [(framing.event_in(frame) or ("", b""))[1] for frame in old]
        new = [
            frame if was == now else framing.replace(frame, now)
            for frame, was, now in zip(old, payloads, self._payloads(payloads), strict=True)
        ]
        if self.data(body := b"\0".join(new)) != body:
            new = [self._frame(framing, frame) for frame in new]
        return replace(
            response,
            reads=response.reads if new == old else _same_boundaries(response.reads, old, new),
            headers=self._headers(response.headers, _RESPONSE_HEADERS),
            url=self.url(response.url),
        )

    def _payloads(self, payloads: list[bytes]) -> list[bytes]:
        values = list(map(_value_of, payloads))
        if self.values(values):
            payloads = list(map(self._respelled, payloads, values))
        return payloads

    def _respelled(self, payload: bytes, value: Any) -> bytes:
        """Where a plain replacement is enough, the provider's own spelling is kept."""
        if isinstance(value, str):
            return value.encode(errors="surrogateescape")
        if _value_of(payload) == value:
            return payload
        replaced = self.data(payload)
        return replaced if _value_of(replaced) == value else jsonio.dumps(value)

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


def _value_of(payload: bytes) -> Any:
    """Text that is not JSON joins up across events too."""
    value = jsonio.loads_or_none(payload) if payload else None
    return value if isinstance(value, dict | list) else payload.decode(errors="surrogateescape")


def _store(container: Any, key: Any, text: str) -> None:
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
