"""A stream's events in a few rows: runs of like events, and the silences between them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import median
from typing import Any

from streamvcr.dialects import Sink
from streamvcr.streams.decoding import decode
from streamvcr.streams.normalizer import Normalizer
from streamvcr.streams.outline import outline
from streamvcr.streams.response import Response

_SHORTEST_GAP_MS = 200
_MOST_GAPS = 5


@dataclass(frozen=True)
class Row:
    first: int
    last: int
    kinds: tuple[str, ...]
    text: str
    start_ms: float | None
    end_ms: float | None
    gap_ms: float | None
    """The silence before it, if that stands out."""


def by_event(
    response: Response,
    choice: int,
    out: Sink,
    items: Sequence[Any],
    end: Callable[[], object] = tuple,
) -> list[Sequence[Any]]:
    """What each event adds to `items` as it is decoded into `out`; then what the end adds."""
    marks: list[int] = []
    decode(response, out, choice, after_frame=lambda: marks.append(len(items)))
    end()
    cuts = [0, *(marks[frame] for frame in outline(response).event_frames if marks), len(items)]
    return [items[start:stop] for start, stop in pairwise(cuts)]


def parts_by_event(response: Response, choice: int = 0) -> list[Sequence[Any]]:
    out = Normalizer(response.dialect)
    return by_event(response, choice, out, out.parts, out.finish)


def rows(response: Response) -> Iterator[Row]:
    shape, parts = outline(response), parts_by_event(response)
    timed = any(response.waits_ms)
    times = [shape.arrivals_ms[frame] for frame in shape.event_frames]
    gaps = _gaps(times)
    starts = sorted({run.start for run in shape.runs()} | gaps.keys())
    for first, stop in pairwise([*starts, len(shape)]):
        text = "".join(_text(part) for event in parts[first:stop] for part in event)
        start_ms, end_ms = (times[first], times[stop - 1]) if timed else (None, None)
        yield Row(first, stop - 1, shape.kinds[first], text, start_ms, end_ms, gaps.get(first))


def first_token_ms(timeline: list[Row]) -> float | None:
    has_token = (r for r in timeline if any(kind.endswith(("-delta", "-call")) for kind in r.kinds))
    return next((row.start_ms for row in has_token), None)


def _gaps(times: list[float]) -> dict[int, float]:
    waits = {n: later - earlier for n, (earlier, later) in enumerate(pairwise(times), 1)}
    notable = max(_SHORTEST_GAP_MS, 4 * median(waits.values() or [0]))
    longest = sorted(waits, key=waits.__getitem__, reverse=True)[:_MOST_GAPS]
    return {n: waits[n] for n in longest if waits[n] >= notable}


def _text(part: Any) -> str:
    if part.kind_name() == "tool-input-start":
        return f"{part.tool_name} "
    return str(getattr(part, "delta", ""))
