"""What the outcome of one run means."""

import copy
import reprlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from streamvcr import chunks, parts
from streamvcr.errors import CassetteFailure, CassetteMiss, Hang, UsageError
from streamvcr.streams.contract import are_parts, check_contract
from streamvcr.streams.message import Message

_ERRORS = (parts.Error, chunks.DecodeError, chunks.StreamError, Exception)
_short = reprlib.Repr()
_short.maxstring = _short.maxother = 60


@dataclass
class Outcome:
    """An exception is not kept: its traceback would keep the response alive."""

    result: Any = None
    raised: type[BaseException] | None = None
    message: str = ""
    failure: CassetteFailure | None = None
    leaked: bool = False


class Judge:
    def __init__(
        self,
        undisturbed: Any,
        key: Callable[[Any], Any] | None,
        is_error: Callable[[Any], bool] | None,
        raises: type[BaseException] | tuple[type[BaseException], ...] | None,
    ) -> None:
        self._key = key or (lambda result: result)
        self._raises = raises
        self._expected = self._key(undisturbed)
        if self._expected is None:
            raise UsageError(
                "the undisturbed result is None, so there is nothing to judge: "
                "return the answer, or an iterator over it"
            )
        with suppress(TypeError):  # The function may fill the same list again in each run.
            self._expected = copy.deepcopy(self._expected)
        self._returns_parts = isinstance(undisturbed, list) and are_parts(undisturbed)
        self._error_tests = [_has_error, *(_ways_to_ask(is_error, undisturbed) if is_error else ())]
        if self._reports_error(undisturbed):
            raise UsageError(
                f"the undisturbed result counts as an error, so every run would pass: "
                f"{_short.repr(undisturbed)}"
            )

    def check_repeatable(self, again: Any) -> None:
        if not self._is_same(again):
            raise UsageError(
                f"two undisturbed runs differ: {self._difference(again)}. "
                "Pass key= to pick what to compare, such as the text."
            )

    def findings(
        self, outcome: Outcome, breaks: bool, after_stop: bool
    ) -> Iterator[tuple[str, str]]:
        kind = "swallowed" if breaks else "changed"
        if isinstance(outcome.failure, Hang):
            yield "hung", str(outcome.failure)
            return
        if isinstance(outcome.failure, CassetteMiss):
            if not after_stop:
                differences = str(outcome.failure).splitlines()[3:6]
                yield kind, " ".join(["it sent another follow-up:", *map(str.strip, differences)])
            return
        if outcome.raised:
            error = f"it raised {outcome.raised.__name__}: {_short.repr(outcome.message)}"
            if not breaks:
                yield kind, error
            elif self._raises and not issubclass(outcome.raised, self._raises):
                yield "wrong-error", error
        else:
            excused = breaks and (after_stop or self._reports_error(outcome.result))
            if not (excused or self._is_same(outcome.result)):
                yield kind, f"no error, but {self._difference(outcome.result)}"
            if self._returns_parts and isinstance(outcome.result, list):
                yield from (("contract", str(v)) for v in check_contract(outcome.result)[:1])
        if outcome.leaked:
            yield "leaked", "the response was left open"

    def _reports_error(self, result: Any) -> bool:
        return any(_ask(test, result) for test in self._error_tests)

    def _is_same(self, result: Any) -> bool:
        return _ask(lambda result: self._key(result) == self._expected, result) is True

    def _difference(self, result: Any) -> str:
        try:
            got, expected = self._key(result), self._expected
        except Exception as error:
            return f"key= raised {error!r}"
        where = ""
        if isinstance(got, list | str) and type(got) is type(expected):
            pairs = enumerate(zip(got, expected, strict=False))
            at = next((n for n, (a, b) in pairs if a != b), min(len(got), len(expected)))
            start = at if isinstance(got, list) else max(at - 25, 0)
            span = slice(start, start + (1 if isinstance(got, list) else 200))
            got, expected, where = got[span], expected[span], f" from [{start}]" if start else ""
        return f"the result{where} is {_short.repr(got)}, not {_short.repr(expected)}"


def _has_error(result: Any) -> bool:
    return any(map(_is_error, result if isinstance(result, list) else [result]))


def _is_error(value: Any) -> bool:
    if isinstance(value, Mapping):
        return value.get("type") == "error" or "StreamError" in value or "DecodeError" in value
    return isinstance(value, _ERRORS) or (isinstance(value, Message) and value.error is not None)


def _ways_to_ask(is_error: Callable[[Any], bool], undisturbed: Any) -> list[Callable[[Any], bool]]:
    """`is_error` may be written for the whole result or for its items."""
    ways = [is_error]
    if isinstance(undisturbed, Sequence) and not isinstance(undisturbed, str | bytes):
        ways.append(lambda result: any(map(is_error, result)))
    if not (usable := [way for way in ways if _ask(way, undisturbed) is not None]):
        is_error(undisturbed)  # Raises the user's own mistake.
    return usable


def _ask(test: Callable[[Any], Any], result: Any) -> bool | None:
    """None if the user's function cannot cope with this result."""
    try:
        return bool(test(result))
    except Exception:
        return None
