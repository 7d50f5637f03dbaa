"""`llm_faults`."""

import functools
import time
from collections.abc import Callable, Iterator
from typing import Concatenate, ParamSpec

from streamvcr import faults
from streamvcr.cassettes.deck import Deck
from streamvcr.streams.script import Fault, Gate
from streamvcr.waiting import sleep

Arguments = ParamSpec("Arguments")


class Hold:
    """A stream that stands still at one position until the test releases it."""

    def __init__(self, deck: Deck, fault: Fault, gate: Gate) -> None:
        self._deck, self._fault, self._gate = deck, fault, gate

    @property
    def reached(self) -> bool:
        """The client has taken everything before the position, and has asked for more."""
        return self._gate.reached

    @property
    def closed(self) -> bool:
        """The held response has been closed, or read to its end."""
        return any(call.closed for call in self._deck.calls if self._fault in call.faults)

    def wait(self) -> None:
        """Until another thread has reached the position."""
        for seconds in self._polls():
            time.sleep(seconds)

    async def await_reached(self) -> None:
        """Until another task has reached the position."""
        for seconds in self._polls():
            await sleep(seconds)

    def release(self) -> None:
        self._gate.released = True

    def _polls(self) -> Iterator[float]:
        deadline = time.monotonic() + self._gate.timeout
        while not self.reached:
            if self._deck.failures or time.monotonic() > deadline:
                raise AssertionError(f"no client reached {self._fault}")
            yield 0.001


def _arming(
    make: Callable[Arguments, Fault],
) -> Callable[Concatenate["Injector", Arguments], None]:
    @functools.wraps(make)
    def method(self: "Injector", /, *args: Arguments.args, **kwargs: Arguments.kwargs) -> None:
        self.add(make(*args, **kwargs))

    return method


class Injector:
    """Each function of `streamvcr.faults`, as a method that arms it for this test's requests."""

    def __init__(self, deck: Deck) -> None:
        self._deck = deck

    def add(self, *armed: Fault) -> None:
        for fault in armed:
            self._deck.arm(fault)

    def hold(self, at: faults.At = None, *, request: int = 0, timeout: float = 10.0) -> Hold:
        """A hold that is neither released nor closed within `timeout` fails the test."""
        gate = Gate(timeout)
        self.add(fault := faults.hold(at, gate, request=request))
        return Hold(self._deck, fault, gate)

    connect_error = _arming(faults.connect_error)
    decode_error = _arming(faults.decode_error)
    disconnect = _arming(faults.disconnect)
    http_error = _arming(faults.http_error)
    keepalive = _arming(faults.keepalive)
    line_endings = _arming(faults.line_endings)
    rechunk = _arming(faults.rechunk)
    stall = _arming(faults.stall)
    stream_error = _arming(faults.stream_error)
    truncate = _arming(faults.truncate)
    unknown_event = _arming(faults.unknown_event)
    unknown_field = _arming(faults.unknown_field)
