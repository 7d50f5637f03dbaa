from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator

_WINDOW = 48_000  # Copies of this size stay in the cache, and need no new pages.

Event = tuple[str, bytes]
"""The name that the frame gives the event (or ""), and its payload."""


class Framing(ABC):
    content_type: str

    @abstractmethod
    def split(self, buffer: bytes) -> tuple[list[bytes], bytes]:
        """The whole frames at the start of `buffer`, and the rest."""

    @abstractmethod
    def parse(self, frame: bytes) -> Event | None:
        """None if the frame holds no event, like a comment. `ValueError` if it is damaged."""

    @abstractmethod
    def build(self, name: str, data: bytes) -> bytes:
        """One frame."""

    def payloads(self, frames: list[bytes], name: str) -> list[bytes]:
        """A shortcut for `parse`. A frame that is not plainly an event of `name` gives no JSON."""
        return [b""] * len(frames)

    def body(self, events: Iterable[Event], *, finished: bool = True) -> list[bytes]:
        """The frames of a body that holds `events`."""
        return [self.build(name, data) for name, data in events]

    def replace(self, frame: bytes, data: bytes) -> bytes:
        """`frame` with another payload."""
        name, old = self.parse(frame) or ("", b"")
        before, found, after = frame.rpartition(old)
        return before + data + after if found else self.build(name, data)

    def batches(self, reads: Iterable[bytes], window: int = _WINDOW) -> Iterator[list[bytes]]:
        """Frames, as soon as `window` new bytes have been read. The last one may be unfinished."""
        rest, fresh, size = b"", [], 0
        for read in reads:
            fresh.append(read)
            size += len(read)
            # Waiting for a long unfinished frame to double keeps the work linear.
            if size >= window and (size >= len(rest) or len(rest) < 4096):
                frames, rest = self.split(b"".join([rest, *fresh]))
                fresh, size = [], 0
                yield frames
        frames, rest = self.split(b"".join([rest, *fresh]))
        yield [*frames, rest] if rest else frames

    def frames(self, reads: Iterable[bytes]) -> list[bytes]:
        return [frame for batch in self.batches(reads) for frame in batch]

    def is_whole(self, frame: bytes) -> bool:
        return not self.split(frame)[1]

    def event_in(self, frame: bytes) -> Event | None:
        """Like `parse`, but a damaged frame counts as holding no event."""
        try:
            return self.parse(frame)
        except ValueError:
            return None
