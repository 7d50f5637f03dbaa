"""Delivers a script to a client. It says when to wait, and leaves the waiting to its caller."""

import time
from collections.abc import Callable, Iterator, Sequence
from operator import length_hint

from streamvcr.errors import CassetteFailure, Hang
from streamvcr.streams.response import Ending, Response
from streamvcr.streams.script import End, Fault, Gate, Pause, Script, Silence

_POLL_SECONDS = 0.002


class Playback:
    def __init__(
        self,
        script: Script,
        speed: float | None,
        patience: float,
        fail: Callable[[CassetteFailure], CassetteFailure],
    ) -> None:
        self.script = script
        self.fired: set[Fault] = set()
        self.ending: Ending | None = None
        self.waited = False
        """A stall had no read timeout to end it."""
        self._steps = script.steps(speed)
        self._patience = patience
        self._fail = fail
        self._runs: list[tuple[Sequence[bytes], Iterator[bytes]]] = []
        # A client may give up on seeing the status, without ever reading.
        self.fired.update(script.opening)

    def run(self, read_timeout: float | None) -> Iterator[Iterator[bytes] | float]:
        """Runs of reads, and seconds to sleep. Afterwards, `ending` says how the body ended."""
        for step in self._steps:
            if self.ending:
                return
            match step:
                case Fault():
                    self.fired.add(step)
                case Pause(seconds):
                    yield from self._wait(seconds)
                case Silence(seconds):
                    yield from self._stall(seconds, read_timeout)
                case Gate():
                    yield from self._hold(step)
                case End("closed"):
                    yield from self._past_the_recording()
                case End(ending):
                    self.ending = ending
                case _:
                    self._runs.append((step, iter(step)))
                    yield self._runs[-1][1]

    def close(self) -> None:
        self.ending = self.ending or "closed"

    def received(self) -> Response:
        """What the client has taken so far."""
        taken = [read for run, rest in self._runs for read in run[: len(run) - length_hint(rest)]]
        return self.script.received(taken, self.ending or "closed")

    def _stall(self, seconds: float | None, read_timeout: float | None) -> Iterator[float]:
        if seconds is not None:
            times_out = read_timeout is not None and read_timeout < seconds
            yield from self._wait(min(seconds, read_timeout or seconds))
            self.ending = self.ending or ("timeout" if times_out else None)
        elif read_timeout is not None:
            self.ending = "timeout"
        else:
            self.waited = True
            yield from self._wait(self._patience)
            self._unless_closed(
                Hang(f"The client has no read timeout: a stall outlasted {self._patience:g} s.")
            )

    def _hold(self, gate: Gate) -> Iterator[float]:
        gate.reached = True
        yield from self._wait(gate.timeout, until=lambda: gate.released)
        if not gate.released:
            self._unless_closed(Hang(f"A hold was not released within {gate.timeout:g} s."))

    def _past_the_recording(self) -> Iterator[float]:
        """When this was recorded, the client left here. It may be about to be cancelled again."""
        yield from self._wait(sum(self.script.response.waits_ms) / 1000 + self._patience)
        self._unless_closed(
            CassetteFailure(
                f"The client reads on, but the recording of {self.script.response.url} ends where "
                "the client that recorded it had closed it. Record it again with --llm-record=all."
            )
        )

    def _wait(self, seconds: float, until: Callable[[], bool] = bool) -> Iterator[float]:
        deadline = time.monotonic() + seconds
        while (left := deadline - time.monotonic()) > 0 and not (self.ending or until()):
            yield min(left, _POLL_SECONDS)

    def _unless_closed(self, failure: CassetteFailure) -> None:
        if not self.ending:
            self.close()
            raise self._fail(failure)
