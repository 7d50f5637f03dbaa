"""One test's cassette and snapshots, which are written together when it has passed."""

import os
import shlex
import traceback
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, NoReturn

import pytest

from streamvcr.cassettes import credentials, files, verdict
from streamvcr.cassettes.cleaner import Cleaner
from streamvcr.cassettes.deck import Deck
from streamvcr.cassettes.options import read_options
from streamvcr.cassettes.redaction import Redactor
from streamvcr.cassettes.tape import SharedTape, Tape, Writes
from streamvcr.errors import StreamvcrError
from streamvcr.plugin import adoption, paths, rivals
from streamvcr.plugin.run import Run
from streamvcr.snapshots import text
from streamvcr.taps import active


class Trial:
    def __init__(self, item: pytest.Item, run: Run) -> None:
        self.item, self.run = item, run
        self.deck: Deck | None = None
        self.snapshots: dict[Path, bytes] = {}
        """Not on disk yet."""
        self.stack = ExitStack()
        self._settings = run.options
        self._call_passed = self._anything_failed = False

    @property
    def passed(self) -> bool:
        return self._call_passed and not self._anything_failed

    def configure(self, config: object) -> None:
        __tracebackhide__ = True
        if not isinstance(config, Mapping):
            _fail([f"the llm_config fixture must return a dict, not {config!r}"])
        self._settings = {**self.run.options, **config}

    def start_cassette(self, request: pytest.FixtureRequest) -> Deck:
        __tracebackhide__ = True
        try:
            tape = self._tape(request)
            rivals.check(self.item, tape.options)
            self.deck = self.stack.enter_context(active.playing(tape))
        except StreamvcrError as problem:
            _fail([str(problem)])
        return self.deck

    def redactor(self) -> Redactor:
        cleaner = self.deck.cleaner if self.deck else Cleaner(read_options(self._settings))
        return cleaner.redactor

    @contextmanager
    def standing_aside(self, fixture: pytest.FixtureDef[Any]) -> Iterator[None]:
        """A wider fixture belongs to no test, or cassettes would depend on the order of tests."""
        with ExitStack() as stack:
            if self.deck:
                stack.callback(setattr, self.deck, "suspended", self.deck.suspended)
                self.deck.suspended = True
                # This is where suites load their keys, which placeholders would keep out.
                if fixture.scope in ("session", "package") and getattr(fixture, "_autouse", False):
                    stack.enter_context(credentials.withheld())
            yield

    def observe(self, report: pytest.TestReport) -> None:
        self._anything_failed |= report.failed
        if report.when == "call":  # Subtests report first, so the test's own report counts.
            self._call_passed = report.passed

    def start_teardown(self) -> None:
        if self.deck:
            self.deck.in_teardown = True

    def judge(self) -> None:
        __tracebackhide__ = True
        if self.deck and (objections := verdict.objections(self.deck)):
            _fail(objections)

    def blame_failures(self, error: BaseException) -> None:
        """A miss causes whatever the test raised next, and reads best with no traceback."""
        __tracebackhide__ = True
        if self.deck and (failures := verdict.failures(self.deck)):
            frames = traceback.extract_tb(error.__traceback__)
            own = [frame for frame in frames if frame.filename == str(self.item.path)]
            place = [f"{paths.module_of(self.item)}:{frame.lineno}: {frame.line}" for frame in own]
            _fail([*failures, *place[:1]])

    def end(self, passed: bool) -> None:
        with self.stack:
            writes = verdict.writes(self.deck, passed) if self.deck else {}
            may_write = passed and not (self.deck and self.deck.options.record == "verify")
            files.write_together({**writes, **(self._final_snapshots() if may_write else {})})
        if self.deck:
            self._note_cassette(self.deck, writes, passed)
        for path in () if may_write else self.snapshots:
            self.run.note(
                "not written", path, "verify writes nothing" if passed else "the test failed"
            )

    def _final_snapshots(self) -> dict[Path, bytes]:
        """A request that came after a comparison may have revealed another secret."""
        if not (self.snapshots and self.deck and self.deck.goes_live):
            return self.snapshots
        return {
            path: text.redacted(content.decode(), self.redactor()).encode()
            for path, content in self.snapshots.items()
        }

    def _tape(self, request: pytest.FixtureRequest) -> Tape:
        name, marked = paths.marked(self.item)
        flag = self.item.config.getoption("llm_record")
        given = {**self._settings, **({"record": flag} if flag else {}), **marked}
        if flag in ("none", "verify"):  # A run that was asked to write nothing writes nothing.
            given["record"] = "none" if marked.get("record") == "none" else flag
        options = read_options(given)
        path = paths.cassette_path(self.item, self.run.cassette_folder, name)
        inside = self.item.nodeid.partition("::")[2]
        here = os.path.relpath(self.item.path, self.item.config.invocation_params.dir)
        command = f"pytest {shlex.quote(f'{here}::{inside}')} --llm-record={{mode}}"
        if name is None and adoption.adopts(self.item):
            from streamvcr.plugin import adopted

            return adopted.tape_for(request, given, command)
        if name is None:
            test = f"{paths.module_of(self.item).as_posix()}::{paths.name_of(self.item)}"
            return Tape(path, options, test=test, command=command)
        folder = None if options.record in ("none", "verify") else self.run.shared_folder
        return SharedTape(path, options, name=name, run_folder=folder, command=command)

    def _note_cassette(self, deck: Deck, writes: Writes, passed: bool) -> None:
        path, note = deck.tape.path, self.run.note
        live = [call for call in deck.calls if call.recording]
        for _ in live:
            note("live", path)
        note("used", path, "shared" if deck.tape.shared and deck.tape.replacing else "")
        for drift in deck.drifts():
            note("drifted", path, drift)
        if path in writes:
            if writes[path] is None:
                note("deleted", path, "its test no longer makes a request")
            elif passed:
                note("recorded" if live else "updated", path)
            else:
                note("unfinished", path, "the test failed; its good responses are kept")
        elif not live:
            if deck.tape.expired:
                age = deck.options.max_age
                note("old", path, f"over {age}; --llm-record=once records it again")
        elif deck.options.record == "verify":
            note("verified" if passed else "not verified", path)
        elif passed:
            note("unchanged", path)
        else:
            note("not written", path, "the test failed")


def _fail(problems: list[str]) -> NoReturn:
    __tracebackhide__ = True
    raise pytest.fail.Exception("\n\n".join(problems), pytrace=False) from None
