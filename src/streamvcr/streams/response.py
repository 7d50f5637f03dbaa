"""A response as it crossed the wire, with its content coding removed."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from typing import Literal

from streamvcr import dialects, framing
from streamvcr.dialects import Dialect
from streamvcr.framing import JSON_ARRAY, WHOLE, Event, Framing

Ending = Literal["complete", "dropped", "timeout", "closed", "refused"]
NO_STATUS = 0
"""The status of an attempt that ended before any response arrived."""


@dataclass(frozen=True, eq=False)
class Response:
    reads: Sequence[bytes]
    status: int = 200
    headers: dict[str, str] = field(default_factory=dict)
    """Names are lower case."""
    ending: Ending = "complete"
    waits_ms: Sequence[float] = ()
    """The silence before each read, then before the ending. Missing values are zero."""
    url: str = ""
    named_dialect: Dialect | None = None
    injected: Sequence[Callable[["Response"], "Response"]] = ()
    """Each does its harmless faults again. Chunks cannot carry them into another encoding."""

    @property
    def body(self) -> bytes:
        return b"".join(self.reads)

    @property
    def succeeded(self) -> bool:
        return 200 <= self.status < 300

    @property
    def streamed(self) -> bool:
        return self.succeeded and self.framing is not WHOLE

    @cached_property
    def framing(self) -> Framing:
        found = framing.detect(self._head(), self.headers.get("content-type", ""))
        usual = self.named_dialect and self.named_dialect.framing
        if not self.succeeded:
            return WHOLE
        if found is JSON_ARRAY and not self._detect(found):
            return WHOLE  # Any API can return a list.
        if usual and not self.headers and found not in (usual, WHOLE, JSON_ARRAY):
            return usual
        return found

    @cached_property
    def dialect(self) -> Dialect | None:
        return self._detect(self.framing)

    def frames(self) -> list[bytes]:
        return self.framing.frames(self.reads)

    def events(self) -> Iterator[Event]:
        return self._events(self.framing)

    def _events(self, framing: Framing) -> Iterator[Event]:
        for batch in framing.batches(self.reads, window=512):
            yield from filter(None, map(framing.event_in, batch))

    def _detect(self, framing: Framing) -> Dialect | None:
        return self.named_dialect or dialects.detect(self.url, islice(self._events(framing), 16))

    def _head(self) -> bytes:
        """Enough for `framing.detect`, which tells NDJSON by its second line."""
        head, lines = bytearray(), 0
        for read in self.reads:
            head += read
            lines += read.count(b"\n")
            if len(head) >= 512 and lines > 1:
                break
        return bytes(head)
