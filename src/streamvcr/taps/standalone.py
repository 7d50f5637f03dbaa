"""`use_cassette`, for use without pytest."""

import functools
import inspect
import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any, TypeVar, cast

from streamvcr.cassettes import files, verdict
from streamvcr.cassettes.deck import Deck
from streamvcr.cassettes.options import Mode, read_options
from streamvcr.cassettes.tape import Tape
from streamvcr.errors import CassetteFailure, UsageError
from streamvcr.taps import active

Function = TypeVar("Function", bound=Callable[..., Any])


class use_cassette:
    """A context manager, and a decorator for functions and coroutine functions.

    An exception counts as a failed test. What would fail a test raises `CassetteFailure`.
    """

    def __init__(self, path: str | os.PathLike[str], record: Mode = "none", **options: Any) -> None:
        self._path = Path(path).absolute()
        self._options = read_options({"record": record, **options})
        self._entered: list[AbstractContextManager[Deck]] = []

    def __enter__(self) -> Deck:
        use = self._use()
        deck = use.__enter__()
        self._entered.append(use)
        return deck

    def __exit__(self, *exception: Any) -> None:
        self._entered.pop().__exit__(*exception)

    def __call__(self, function: Function) -> Function:
        @functools.wraps(function)
        def run(*args: Any, **kwargs: Any) -> Any:
            with self._use():
                return function(*args, **kwargs)

        @functools.wraps(function)
        async def arun(*args: Any, **kwargs: Any) -> Any:
            with self._use():
                return await function(*args, **kwargs)

        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise UsageError(
                "a generator runs after its call; put `with use_cassette(...)` inside it"
            )
        return cast(Function, arun if inspect.iscoroutinefunction(function) else run)

    def _use(self) -> AbstractContextManager[Deck]:
        return judged(Tape(self._path, self._options))


@contextmanager
def judged(tape: Tape) -> Iterator[Deck]:
    """Plays `tape`, then judges and saves it as the plugin does for a test."""
    with active.playing(tape) as deck:
        try:
            yield deck
        except BaseException as error:
            files.write_together(verdict.writes(deck, passed=False))
            if deck.failures and isinstance(error, Exception):
                raise CassetteFailure("\n\n".join(verdict.failures(deck))) from error
            raise
        objections = verdict.objections(deck)
        files.write_together(verdict.writes(deck, passed=not objections))
        if objections:
            raise CassetteFailure("\n\n".join(objections))
