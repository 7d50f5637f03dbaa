"""A response as the steps that deliver it, which is what faults act on."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby, zip_longest
from typing import Any

from streamvcr.errors import UsageError
from streamvcr.streams.outline import Outline, outline
from streamvcr.streams.response import Ending, Response


@dataclass(frozen=True, eq=False, repr=False)
class Fault:
    """Made by the functions in `streamvcr.faults`. As a step, it marks where it fires."""

    name: str
    arguments: dict[str, Any]
    apply: Callable[["Script"], None]
    breaks: bool = True
    before_stream: bool = False
    request: int = 0
    times: int | None = 1

    def __repr__(self) -> str:
        """The call that makes this fault."""
        shown = (f"{name}={_literal(value)}" for name, value in self.arguments.items())
        return f"{self.name}({', '.join(shown)})"


@dataclass(frozen=True)
class Pause:
    """Recorded timing."""

    seconds: float


@dataclass(frozen=True)
class Silence:
    """A wait that the client's read timeout can end. None is for ever."""

    seconds: float | None


@dataclass(eq=False)
class Gate:
    """A wait that the test ends."""

    timeout: float
    reached: bool = False
    released: bool = False


@dataclass(frozen=True)
class End:
    ending: Ending


Step = Sequence[bytes] | Pause | Silence | Gate | Fault | End


class Script:
    def __init__(self, response: Response, faults: Sequence[Fault] = ()) -> None:
        self.response = response
        self.read_size: int | None = None
        self.rewrites: list[Callable[[bytes], bytes]] = []
        self._replaced: dict[int, bytes] = {}
        self._inserted: dict[int, list[bytes | Step]] = defaultdict(list)
        self._replacers: dict[int, list[Fault]] = defaultdict(list)
        self.opening: list[Fault] = []
        # Harmless faults go first, since they read the events that the others garble.
        for self._fault in sorted(faults, key=lambda fault: fault.breaks):
            try:
                self._fault.apply(self)
            except UsageError as problem:
                raise UsageError(f"{self._fault}: {problem}") from None

    @property
    def outline(self) -> Outline:
        """Positions always refer to the undamaged response."""
        return outline(self.response)

    def frame(self, position: int) -> bytes:
        if position == len(self.outline):
            raise UsageError(f"no event follows that position. {self.outline.describe()}")
        index = self.outline.frame_at(position)
        return self._replaced.get(index, self.outline.frames[index])

    def replace(self, position: int, frame: bytes) -> None:
        """The fault fires when the client asks for that event."""
        index = self.outline.frame_at(position)
        self._replaced[index] = frame
        self._replacers[index].append(self._fault)

    def insert(self, position: int, *steps: bytes | Step) -> None:
        """The fault fires when the client has read up to `position`."""
        self._inserted[self.outline.frame_at(position)] += [self._fault, *steps]

    def fire_at_once(self) -> None:
        self.opening.append(self._fault)

    def steps(self, speed: float | None = None) -> list[Step]:
        steps: Iterator[Step]
        if self._inserted or self._replaced or self.rewrites:
            steps = self._by_event(speed)
        else:
            steps = self._by_read(speed)
        planned = [*self.opening, *steps, End(self.response.ending)]
        if self.read_size:
            planned = [_cut(s, self.read_size) if isinstance(s, Sequence) else s for s in planned]
        return planned

    def outcome(self) -> tuple[Response, set[Fault]]:
        """What a client that never gives up would get, and the faults that it would meet."""
        reads: list[bytes] = []
        fired = set()
        for step in self.steps():
            match step:
                case Fault():
                    fired.add(step)
                case Silence(None):
                    return self.received(reads, "timeout"), fired
                case End(ending):
                    return self.received(reads, ending), fired
                case [*more]:
                    reads += more
        raise AssertionError("every script has an end")

    def received(self, reads: Sequence[bytes], ending: Ending) -> Response:
        # Damage may hide what the response was, so its format is carried over.
        whole = self.response
        headers = whole.headers or {"content-type": whole.framing.content_type}
        return replace(
            whole, reads=reads, ending=ending, headers=headers, named_dialect=whole.dialect
        )

    def _by_read(self, speed: float | None) -> Iterator[Step]:
        if not speed:
            yield self.response.reads
            return
        for read, wait in zip_longest(self.response.reads, self.response.waits_ms):
            yield Pause((wait or 0) / 1000 / speed)
            yield [read] if read else []

    def _by_event(self, speed: float | None) -> Iterator[Step]:
        items: list[bytes | Step] = []
        clock = 0.0
        for index, frame in enumerate(self.outline.frames):
            items += self._inserted.get(index, ())
            items += self._replacers.get(index, ())
            if speed:
                items.append(Pause((self.outline.arrivals_ms[index] - clock) / 1000 / speed))
                clock = self.outline.arrivals_ms[index]
            items.append(self._replaced.get(index, frame))
        items += self._inserted.get(len(self.outline.frames), ())
        for is_bytes, group in groupby(_marked_once(items), lambda item: isinstance(item, bytes)):
            run: list[Any] = list(group)
            if is_bytes:
                for rewrite in self.rewrites:
                    run = list(map(rewrite, run))
            yield from [run] if is_bytes else run


def _marked_once(items: list[bytes | Step]) -> Iterator[bytes | Step]:
    """A mark ends a run of reads, and one at every event would keep `rechunk` from joining them."""
    marked = set()
    for item in items:
        if isinstance(item, Fault):
            if item in marked:
                continue
            marked.add(item)
        yield item


def _literal(value: object) -> str:
    return json.dumps(value) if isinstance(value, str) and value.isascii() else repr(value)


def _cut(reads: Sequence[bytes], size: int) -> list[bytes]:
    body = b"".join(reads)
    return [body[start : start + size] for start in range(0, len(body), size)]
