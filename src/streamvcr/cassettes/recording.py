"""A live response, as it arrives."""

import time
from collections.abc import Iterable
from dataclasses import replace
from itertools import compress, pairwise

from streamvcr import chunks
from streamvcr.cassettes import codings
from streamvcr.errors import CassetteError
from streamvcr.parts import is_retryable
from streamvcr.streams.chunker import Chunker
from streamvcr.streams.decoding import decode
from streamvcr.streams.normalizer import ENDED_EARLY
from streamvcr.streams.response import NO_STATUS, Ending, Response

Headers = Iterable[tuple[str, str]]


def lower_headers(headers: Headers) -> dict[str, str]:
    joined: dict[str, str] = {}
    for name, value in headers:
        name = name.lower()
        joined[name] = f"{joined[name]}, {value}" if name in joined else value
    return joined


class Recording:
    """It only notes each read. All work on them waits until someone asks for the response."""

    def __init__(self, url: str) -> None:
        self.ending: Ending | None = None
        self._url = url
        self._status = NO_STATUS
        self._headers: dict[str, str] = {}
        self._reads: list[bytes] = []
        self._times = [time.perf_counter()]

    def start(self, status: int, headers: Headers) -> None:
        self._status, self._headers = status, lower_headers(headers)

    def read(self, data: bytes) -> None:
        if data:
            self._reads.append(data)
            self._times.append(time.perf_counter())

    def end(self, ending: Ending) -> None:
        """The first ending counts, since a client closes the response after any of them."""
        if self.ending is None:
            self.ending = ending
            self._times.append(time.perf_counter())

    def response(self) -> Response:
        """What has arrived so far."""
        reads, times, headers = self._reads.copy(), self._times.copy(), self._headers.copy()
        ending = self.ending or "closed"
        if ending == "closed" and headers.get("content-length") == str(sum(map(len, reads))):
            ending = "complete"
        if headers.get("content-encoding", "").lower() in ("gzip", "x-gzip", "deflate"):
            del headers["content-encoding"]
            try:
                reads = codings.inflate(reads)
            except ValueError as problem:
                raise CassetteError(f"a response cannot be decoded: {problem}") from None
            times = list(compress(times, [True, *reads, True]))
        waits = [(end - start) * 1000 for start, end in pairwise(times)]
        reads = [read for read in reads if read]
        return Response(reads, self._status, headers, ending, waits, self._url)


def is_accident(response: Response) -> bool:
    """Whether it tells of the day or of the key, rather than of the request."""
    return response.status in (NO_STATUS, 401, 403) or is_retryable(response.status)


def settled(response: Response) -> Response:
    """A client that closes after the last event has read a complete response."""
    if response.ending != "closed" or not response.streamed:
        return response
    finished = b"".join(response.reads[-16:]).rstrip().endswith(b"data: [DONE]")
    if not finished and response.dialect:
        decode(response, out := Chunker())
        finished = out.terminated or any(_provider_gave_up(chunk) for chunk in out.chunks[-1:])
    return replace(response, ending="complete") if finished else response


def _provider_gave_up(chunk: object) -> bool:
    return isinstance(chunk, chunks.StreamError) and not chunk.message.startswith(ENDED_EARLY)
