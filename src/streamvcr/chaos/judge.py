"""What the outcome of one run means."""

import copy
import reprlib
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from streamvcr import chunks, parts
from streamvcr.chaos.substance import Substance
from streamvcr.errors import CassetteFailure, CassetteMiss, Hang, UsageError
from streamvcr.streams.contract import are_parts, check_contract
from streamvcr.streams.message import Message
from streamvcr.streams.response import Response

_ERRORS = (parts.Error, chunks.DecodeError, chunks.StreamError, Exception)
_SEQUENCES = (list, tuple, deque)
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
        responses: Iterable[Response],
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
        self._expected = _kept(self._expected)  # The function may fill the same list in each run.
        self._substance = Substance(responses, self._expected)
        self._returns_parts = isinstance(undisturbed, _SEQUENCES) and are_parts(list(undisturbed))
        self._error_tests = [_has_error, *(_ways_to_ask(is_error, undisturbed) if is_error else ())]
        if self._reports_error(undisturbed):
            raise UsageError(
                f"the undisturbed result counts as an error, so every run would pass: "
                f"{_short.repr(undisturbed)}"
            )

    def check_repeatable(self, again: Any) -> None:
        if not self.is_same(again):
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
            result = outcome.result
            excused = breaks and self._reports_error(result)
            if not (excused or self.is_same(result) or (after_stop and self._has_answer(result))):
                yield kind, f"no error, but {self._difference(result)}"
            if self._returns_parts and isinstance(result, _SEQUENCES):
                yield from (("contract", violation) for violation in _violations(result)[:1])
        if outcome.leaked:
            yield "leaked", "the response was left open"

    def _reports_error(self, result: Any) -> bool:
        return any(_ask(test, result) for test in self._error_tests)

    def is_same(self, result: Any) -> bool:
        return _ask(lambda result: self._key(result) == self._expected, result) is True

    def _has_answer(self, result: Any) -> bool:
        """`key` may fail for want of the usage, and then the whole result speaks."""
        with suppress(Exception):
            result = self._key(result)
        return self._substance.is_in(result)

    def _difference(self, result: Any) -> str:
        try:
            got, expected = self._key(result), self._expected
        except Exception as error:
            return f"key= raised {error!r}"
        where = ""
        if isinstance(got, list | tuple | str) and type(got) is type(expected):
            at = _first_difference(got, expected)
            start = max(at - 25, 0) if isinstance(got, str) else at
            span = slice(start, start + (200 if isinstance(got, str) else 1))
            got, expected, where = got[span], expected[span], f" from [{start}]" if start else ""
        return f"the result{where} is {_contrast(got, expected)}"


def _first_difference(got: Sequence[Any], expected: Sequence[Any]) -> int:
    pairs = enumerate(zip(got, expected, strict=False))
    return next((n for n, (a, b) in pairs if a != b), min(len(got), len(expected)))


def _contrast(got: Any, expected: Any) -> str:
    """Shortened, two long values may look the same, so they are cut around their difference."""
    shown = [_short.repr(got), _short.repr(expected)]
    if not isinstance(got, str) and any("..." in text for text in shown):
        whole = [repr(got), repr(expected)]
        start = max(_first_difference(*whole) - 30, 0)
        shown = [
            "..." * (start > 0) + text[start : start + 70] + "..." * (len(text) > start + 70)
            for text in whole
        ]
    return ", not ".join(shown)


def _kept(value: Any) -> Any:
    """A copy, as deep as leaves it equal: a sentinel is equal only to itself."""
    for make in (copy.deepcopy, copy.copy):
        with suppress(Exception):
            if (twin := make(value)) == value:
                return twin
    return value


def _items(result: Any) -> list[Any]:
    return list(result) if isinstance(result, _SEQUENCES) else [result]


def _violations(result: Any) -> list[str]:
    try:
        return list(map(str, check_contract(result)))
    except UsageError as stranger:  # Such as an exception in place of an `Error` part.
        return [str(stranger)]


def _has_error(result: Any) -> bool:
    return any(map(_is_error, _items(result)))


def _is_error(value: Any) -> bool:
    if isinstance(value, Mapping):
        return value.get("type") == "error" or "StreamError" in value or "DecodeError" in value
    return isinstance(value, _ERRORS) or (isinstance(value, Message) and value.error is not None)


def _ways_to_ask(is_error: Callable[[Any], bool], undisturbed: Any) -> list[Callable[[Any], bool]]:
    """`is_error` may be written for the whole result or for its items."""
    ways = [is_error]
    if isinstance(undisturbed, Sequence) and not isinstance(undisturbed, str | bytes):
        ways.append(lambda result: any(map(is_error, result)))
    verdicts = {way: _ask(way, undisturbed) for way in ways}
    if set(verdicts.values()) == {None}:
        is_error(undisturbed)  # Raises the user's own mistake.
    # Asked the way it was not written for, it may take a good answer for an error.
    return [way for way in ways if verdicts[way] is False] or ways


def _ask(test: Callable[[Any], Any], result: Any) -> bool | None:
    """None if the user's function cannot cope with this result."""
    try:
        return bool(test(result))
    except Exception:
        return None
