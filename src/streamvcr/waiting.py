"""Waiting and deadlines, under asyncio, trio or neither."""

import signal
import sys
import threading
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from types import ModuleType

from streamvcr.errors import Hang


def _running_library() -> ModuleType:
    trio = sys.modules.get("trio")
    return trio if trio and trio.lowlevel.in_trio_task() else sys.modules["asyncio"]


async def sleep(seconds: float) -> None:
    await _running_library().sleep(seconds)


def _overdue(seconds: float) -> Hang:
    return Hang(f"It was still running after {seconds:.3g} s.")


@contextmanager
def deadline(seconds: float) -> Iterator[None]:
    """Raises `Hang`, even in a busy loop. That takes a signal: Unix and the main thread."""
    if (
        not hasattr(signal, "setitimer")
        or threading.current_thread() is not threading.main_thread()
        # Someone else's timer, such as pytest-timeout's, is due first.
        or 0 < signal.getitimer(signal.ITIMER_REAL)[0] < seconds
    ):
        yield
        return
    interrupted = False

    def interrupt(*_: object) -> None:
        nonlocal interrupted
        interrupted = True
        raise _overdue(seconds)

    started = time.monotonic()
    handler = signal.signal(signal.SIGALRM, interrupt)
    pending, interval = signal.setitimer(signal.ITIMER_REAL, seconds, 0.5)
    try:
        yield
    except Exception:
        if not interrupted:
            raise
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, handler)
        if pending:
            left = max(pending - (time.monotonic() - started), 0.001)
            signal.setitimer(signal.ITIMER_REAL, left, interval)
    if interrupted:  # The code caught it, or raised another error for it.
        raise _overdue(seconds)


@asynccontextmanager
async def adeadline(seconds: float) -> AsyncIterator[None]:
    """Cancels. The signal comes later, for code that never awaits."""
    library = _running_library()
    with deadline(seconds + 1):
        if library.__name__ == "trio":
            with library.move_on_after(seconds) as scope:
                yield
            if scope.cancel_called:
                raise _overdue(seconds)
            return
        try:
            async with library.timeout(seconds) as timeout:
                yield
        except Exception:
            if not timeout.expired():
                raise
        if timeout.expired():
            raise _overdue(seconds)
