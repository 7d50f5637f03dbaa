"""`llm_chaos`: runs a function once for each fault at each position."""

import gc
import inspect
import time
import traceback
from collections.abc import AsyncIterable, Callable, Generator, Iterable, Iterator, Sequence, Sized
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import Any, TypedDict, Unpack

from streamvcr.cassettes import urls
from streamvcr.cassettes.call import Call
from streamvcr.cassettes.deck import Deck
from streamvcr.cassettes.model import Interaction
from streamvcr.cassettes.options import unknown_name
from streamvcr.cassettes.verdict import without_overcome_errors
from streamvcr.chaos import plan
from streamvcr.chaos.judge import Judge, Outcome
from streamvcr.chaos.report import MARKS, Case, Finding, Report, SweepFailure, row_of
from streamvcr.errors import CassetteFailure, CassetteMiss, Hang, UsageError
from streamvcr.streams.outline import outline
from streamvcr.streams.script import Fault
from streamvcr.waiting import adeadline, deadline, sleep

_SDKS = {"anthropic", "botocore", "cohere", "google", "ollama", "openai"}
_A_DAY = 86400.0


class Settings(TypedDict, total=False):
    """docs/sweep.md says what each does."""

    faults: plan.Choice
    positions: plan.Positions
    key: Callable[[Any], Any]
    is_error: Callable[[Any], bool]
    raises: type[BaseException] | tuple[type[BaseException], ...]
    allow: Sequence[str]
    patience: float
    timeout: float


class Chaos:
    def __init__(self, deck: Deck) -> None:
        self._deck = deck

    def sweep(self, fn: Callable[[], Any], **settings: Unpack[Settings]) -> Report:
        __tracebackhide__ = True
        sweep = _Sweep(self._deck, fn, settings)
        with closing(sweep.runs()) as runs:
            for run in runs:
                with run.watched(), deadline(run.limit):
                    run.outcome.result = _drained(fn())
                if run.left_open:
                    gc.collect()
        return sweep.verdict()

    async def asweep(self, fn: Callable[[], Any], **settings: Unpack[Settings]) -> Report:
        __tracebackhide__ = True
        sweep = _Sweep(self._deck, fn, settings)
        with closing(sweep.runs()) as runs:
            for run in runs:
                with run.watched():
                    async with adeadline(run.limit):
                        run.outcome.result = await _adrained(fn())
                # The loop closes abandoned async generators, one layer at each turn.
                for turn in range(60):
                    if not run.left_open:
                        break
                    if turn == 30:
                        gc.collect()
                    await sleep(0)
        return sweep.verdict()


def _drained(result: Any) -> Any:
    if isinstance(result, Iterator):
        return list(result)
    if inspect.isawaitable(result) or (
        isinstance(result, AsyncIterable) and not isinstance(result, Iterable)
    ):
        getattr(result, "close", bool)()
        raise UsageError("the function is asynchronous: use `await llm_chaos.asweep(...)`")
    has_value = isinstance(result, Sized) or any(
        "__eq__" in vars(c) for c in type(result).__mro__[:-1]
    )
    return list(result) if isinstance(result, Iterable) and not has_value else result


async def _adrained(result: Any) -> Any:
    if inspect.isawaitable(result):
        result = await result
    if isinstance(result, AsyncIterable):
        return [item async for item in result]
    return _drained(result)


def _is_failed_check(error: BaseException) -> bool:
    """An `assert` inside a provider's SDK is only that SDK's way to raise."""
    if isinstance(error, BaseExceptionGroup):
        return any(map(_is_failed_check, error.exceptions))
    if not isinstance(error, AssertionError):
        return False
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    module = frames[-1].f_globals.get("__name__", "") if frames else ""
    return module.partition(".")[0] not in _SDKS


@dataclass
class _Run:
    deck: Deck
    fault: Fault | None
    limit: float
    outcome: Outcome
    earlier_calls: int = 0

    @property
    def calls(self) -> list[Call]:
        return self.deck.calls[self.earlier_calls :]

    @property
    def left_open(self) -> bool:
        return any(call.leaked for call in self.calls)

    @contextmanager
    def watched(self) -> Iterator[None]:
        __tracebackhide__ = True
        try:
            yield
        except BaseException as error:
            if self.fault is None:
                raise
            ours = isinstance(error, CassetteFailure) or self.deck.failures
            if isinstance(error, Hang):
                self.outcome.failure = Hang(str(error))
            elif isinstance(error, KeyboardInterrupt) or not ours:
                if _is_failed_check(error) or not isinstance(error, Exception):
                    error.add_note(f"The sweep had injected: llm_faults.{self.fault}")
                    raise
                self.outcome.raised, self.outcome.message = type(error), str(error)


class _Sweep:
    def __init__(self, deck: Deck, fn: object, settings: Settings) -> None:
        if not callable(fn):
            raise UsageError(
                "a sweep takes a function to call for each run, not that call's result"
            )
        allow = settings.get("allow", ())
        allow = [allow] if isinstance(allow, str) else allow
        for what, given, known in [
            ("setting", settings, Settings.__annotations__),
            ("finding", allow, MARKS),
        ]:
            for name in set(given) - set(known):
                raise UsageError(unknown_name(what, name, list(known)))
        plan.check_choice(settings.get("faults"))
        self.deck, self.settings = deck, settings
        self.patience = settings.get("patience", 1.0)
        self.report = Report(allowed=allow)
        self.unneeded: set[int] = set()
        """The requests whose answers have no bearing on the result."""

    def runs(self) -> Generator[_Run, None, None]:
        """Each run is carried out by the caller, before it asks for the next."""
        __tracebackhide__ = True
        started = time.monotonic()
        yield (first := _Run(self.deck, None, _A_DAY, Outcome(), len(self.deck.calls)))
        self._allow_time(time.monotonic() - started)
        if self.deck.failures:
            raise self.deck.failures[0]
        answers = {c: source for c in first.calls if (source := self.deck.source_of(c))}
        self.script = list(without_overcome_errors(self.deck, answers).values())
        given = self.settings
        self.judge = Judge(
            first.outcome.result,
            [interaction.response for interaction in self.script],
            given.get("key"),
            given.get("is_error"),
            given.get("raises"),
        )
        if not self.script:
            raise UsageError("the function made no request, so there is nothing to sweep")

        started = time.monotonic()
        with self.deck.standing_in(self.script) as stand_in:
            yield (second := _Run(stand_in, None, self.limit, Outcome()))
            if stand_in.failures:
                raise stand_in.failures[0]
            self.judge.check_repeatable(second.outcome.result)
            self._findings(second, after_stop=False)
        self._allow_time(time.monotonic() - started)
        sources = [call.source for call in second.calls if call.source]
        if not sources:
            raise UsageError("the function made no request the second time: turn its cache off")
        responses = [source.response for source in sources]
        planned = plan.faults_for(responses, given.get("faults"), given.get("positions", "sampled"))
        for source, faults in zip(sources, planned, strict=True):
            yield from self._runs_on(source, faults)

    def _allow_time(self, usual_seconds: float) -> None:
        self.usual_seconds = usual_seconds
        self.limit = self.settings.get("timeout", 10.0) + self.patience + 10 * usual_seconds

    def _runs_on(self, source: Interaction, faults: list[Fault]) -> Iterator[_Run]:
        response, events = source.response, outline(source.response)
        dialect = response.dialect.name if response.dialect else "unknown dialect"
        path = self.deck.cleaner.redactor.text(urls.comparable(source.request.url)[1])
        self.report.requests.append(f"{path}, {dialect}, {len(events)} events")
        skipped: set[Fault] = set()
        for fault in faults:
            if fault in skipped:
                self.report.cases.append(Case(fault, fired=False))
                continue
            with self.deck.standing_in(self.script) as stand_in:
                stand_in.patience = self.patience
                stand_in.arm(fault)
                yield (run := _Run(stand_in, fault, self.limit, Outcome()))
                playbacks = [call.playback for call in run.calls if call.playback]
                self.report.cases.append(self._case(run, fault, source))
            stalled = any(playback.waited for playback in playbacks)
            hung = isinstance(run.outcome.failure, Hang)
            if stalled or hung:
                row = [other for other in faults if row_of(other) == row_of(fault)]
                # A deadline of the code's own may guard only the first token.
                skipped |= set(row) - (set() if hung else plan.midway_and_last(row, events))
            if hung and not stalled:  # The sweep has failed, so other rows need not wait as long.
                self.limit = min(self.limit, 2 * self.patience + 10 * self.usual_seconds)

    def _case(self, run: _Run, fault: Fault, planned: Interaction) -> Case:
        hit = next((call for call in run.calls if fault in call.faults), None)
        # Threads send their requests in any order, so the fault may have met another response.
        source = (hit and hit.source) or planned
        if source is not planned and not plan.fits(fault, source.response):
            return Case(fault, fired=False)
        at, events = fault.arguments.get("at"), outline(source.response)
        after_stop = fault.breaks and at is not None and events.position(at) > events.stop
        fired = bool(hit and hit.playback and hit.playback.fired)
        findings = self._findings(run, after_stop)
        if fired and fault.name == "truncate" and at == 0:
            returned = not (run.outcome.raised or run.outcome.failure)
            retried = len(run.calls) > len(self.script)
            if returned and not retried and self.judge.is_same(run.outcome.result):
                self.unneeded.add(fault.request)
        return Case(fault, fired, findings)

    def _findings(self, run: _Run, after_stop: bool) -> list[Finding]:
        for failure in run.deck.failures[:1]:
            if not isinstance(failure, Hang | CassetteMiss):
                raise self.deck.fail(failure)
            run.outcome.failure = failure
        run.outcome.leaked = run.left_open
        breaks = bool(run.fault and run.fault.breaks)
        found = [
            Finding(kind, run.fault, self.deck.cleaner.redactor.text(detail))
            for kind, detail in self.judge.findings(run.outcome, breaks, after_stop)
        ]
        self.report.findings += found
        return found

    def verdict(self) -> Report:
        __tracebackhide__ = True
        if not self.report.passed:
            raise SweepFailure(self.report)
        if not any(case.fired for case in self.report.cases):
            raise UsageError("none of the chosen faults could fire on this traffic")
        if len(self.unneeded) == len(self.report.requests):
            raise UsageError(
                "the result is the same when no answer arrives, so there is nothing to judge: "
                "return the answer, or an iterator over it. To see it: "
                "llm_faults.truncate(at=0)"
            )
        return self.report
