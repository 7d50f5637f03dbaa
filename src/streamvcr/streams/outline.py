"""Where things happen in a response: the positions that `at=` takes."""

from bisect import bisect_left
from functools import cached_property, lru_cache
from itertools import accumulate, groupby

from streamvcr import parts
from streamvcr.errors import UsageError
from streamvcr.streams.decoding import decode
from streamvcr.streams.normalizer import Normalizer
from streamvcr.streams.response import Response


class Outline:
    """Position `n` is just before event `n`. Comments and blank frames are not events."""

    def __init__(self, response: Response) -> None:
        self.response = response
        self.frames = response.frames()
        holds_event = response.framing.event_in
        self.event_frames = [n for n, frame in enumerate(self.frames) if holds_event(frame)]

    def __len__(self) -> int:
        return len(self.event_frames)

    def frame_at(self, position: int) -> int:
        """The position after the last event is before what closes the body, like an array's `]`."""
        if position < len(self):
            return self.event_frames[position]
        return self.event_frames[-1] + 1 if self.event_frames else 0

    @cached_property
    def kinds(self) -> list[tuple[str, ...]]:
        """The kinds of part that each event yields. `finish` goes with the stop reason."""
        if not (self.response.dialect and self.response.succeeded):
            return [()] * len(self)
        out = Normalizer(self.response.dialect)
        by_frame: list[tuple[str, ...]] = []
        seen, stopped = 1, False

        def note() -> None:
            nonlocal seen, stopped
            kinds = [part.kind_name() for part in out.parts[seen:]]
            kinds += ["finish"] if out.stopped and not stopped else []
            by_frame.append(tuple(dict.fromkeys(kinds)))
            seen, stopped = len(out.parts), out.stopped

        decode(self.response, out, after_frame=note)
        kinds = [by_frame[n] for n in self.event_frames]
        return [("stream-start", *kinds[0]), *kinds[1:]] if kinds else []

    @cached_property
    def stop(self) -> int:
        """The event that carries the stop reason; failing that, the last."""
        found = (n for n, kinds in enumerate(self.kinds) if "finish" in kinds)
        return next(found, max(len(self) - 1, 0))

    @cached_property
    def arrivals_ms(self) -> list[float]:
        """When each frame was whole, counted from the request."""
        read_ends = list(accumulate(map(len, self.response.reads)))
        times = list(accumulate(self.response.waits_ms)) or [0.0]
        reads = (bisect_left(read_ends, end) for end in accumulate(map(len, self.frames)))
        return [times[min(read, len(times) - 1)] for read in reads]

    def position(self, at: int | str | None) -> int:
        """None is halfway to the stop reason."""
        if at is None and len(self):
            return (self.stop + 1) // 2
        if isinstance(at, int) and -len(self) <= at < len(self):
            return at % len(self)
        if isinstance(at, str):
            for n, kinds in enumerate(self.kinds):
                if at in kinds:
                    return n + 1
        known = "" if not isinstance(at, str) or at in parts.VARIANTS else ", nor is it a part kind"
        raise UsageError(f"at={at!r} is not in this response{known}. {self.describe()}")

    def runs(self) -> list[range]:
        """Runs of events that yield the same kinds."""
        ends = list(accumulate(len(list(run)) for _, run in groupby(self.kinds)))
        return [range(start, end) for start, end in zip([0, *ends], ends, strict=False)]

    def describe(self) -> str:
        if not len(self):
            return "It has no events."
        rows = [
            f"  {f'{run[0]}-{run[-1]}' if len(run) > 1 else run[0]:>9}  "
            + (", ".join(self.kinds[run[0]]) or "(no part)")
            for run in self.runs()
        ]
        shown = rows if len(rows) <= 30 else [*rows[:20], "        ...", *rows[-9:]]
        return "\n".join([f"Its positions are 0 to {len(self) - 1}:", *shown])


outline = lru_cache(maxsize=8)(Outline)
"""A sweep asks for the same outline at every position."""
