"""The hooks around a whole run, whose tests may be spread over xdist's workers."""

from __future__ import annotations

import os
import shutil
import sys
import tempfile
import warnings
from collections import Counter
from collections.abc import Generator
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from streamvcr.plugin import settings

if TYPE_CHECKING:
    from streamvcr.plugin.trial import Trial

RUN: pytest.StashKey[Run] = pytest.StashKey()

_SILENT = ("used", "live", "ran", "incomplete", "skipped module", "has snapshots")
_NOT_RUNNING = ("collectonly", "setuponly", "setupplan", "showfixtures", "show_fixtures_per_test")
_COLOURS = {"recorded": "green", "updated": "green", "verified": "green", "unchanged": "light"}


class Run:
    def __init__(self, config: pytest.Config, options: dict[str, Any]) -> None:
        self.config, self.options = config, options
        self.cassette_folder = config.rootpath / config.getini("llm_cassette_dir")
        self.trial: Trial | None = None
        self.notes: Counter[tuple[str, str, str]] = Counter()
        """(kind, path, detail). A worker sends its notes to the controller."""
        self._collected = 0
        self._misspelt: list[str] = []

    def note(self, kind: str, path: Path | str = "", detail: str = "") -> None:
        self.notes[kind, str(path), detail] += 1

    def noted(self, kind: str) -> set[Path]:
        return {Path(path) for noted, path, _ in self.notes if noted == kind}

    def claim(self, skipped: pytest.Item) -> None:
        """A skipped test keeps its cassette."""
        if self.cassette_folder.is_dir():
            from streamvcr.plugin import leftovers

            for path in leftovers.claims_of(skipped, self.cassette_folder):
                self.note("used", path, "skipped")

    def end_trial(self, passed: bool) -> None:
        trial, self.trial = self.trial, None
        if trial:
            trial.end(passed)

    @cached_property
    def shared_folder(self) -> Path:
        """Where the run's processes note what they have recorded."""
        if given := getattr(self.config, "workerinput", {}).get("streamvcr_folder"):
            return Path(given)
        folder = tempfile.mkdtemp(prefix="streamvcr-")
        self.config.add_cleanup(lambda: shutil.rmtree(folder, ignore_errors=True))
        return Path(folder)

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        node.workerinput["streamvcr_folder"] = str(self.shared_folder)

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        lost = [("incomplete", "", "")]  # Without a worker's notes, nothing may be deleted.
        notes = getattr(node, "workeroutput", {}).get("streamvcr_notes", lost)
        self.notes.update(map(tuple, notes))

    def pytest_warning_recorded(self, warning_message: warnings.WarningMessage) -> None:
        if warning_message.category is pytest.PytestConfigWarning:
            self._misspelt += filter(None, [settings.misspelt(str(warning_message.message))])

    @pytest.hookimpl(wrapper=True)
    def pytest_runtestloop(self) -> Generator[None, object, object]:
        if self._misspelt and not hasattr(self.config, "workerinput"):
            raise pytest.UsageError(*self._misspelt)
        try:
            return (yield)
        except BaseException:  # pytest.exit can give any status.
            self.note("incomplete")
            raise

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if not report.passed:
            module = self.config.rootpath / report.fspath
            self.note("skipped module", module)
            folder = module.parent / self.config.getoption("snapshot_dirname", "__snapshots__")
            if any((folder / module.stem).glob("*.jsonl")):
                self.note("has snapshots")

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        self._collected += 1
        if "llm_snapshot" in getattr(item, "fixturenames", ()):
            self.note("has snapshots")

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        if len(session.items) < self._collected:
            self.note("incomplete")
        for module in {item.path for item in session.items}:
            self.note("ran", module)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> Generator[None, None, None]:
        self.end_trial(passed=False)  # Ctrl-C skips a test's teardown.
        if files := sys.modules.get("streamvcr.cassettes.files"):
            while files.opened:
                self.note("used", files.opened.pop())
        idle = any(self.config.getoption(option, None) for option in _NOT_RUNNING)
        stopped = idle or session.shouldstop or session.shouldfail or self.noted("incomplete")
        sound = session.exitstatus == pytest.ExitCode.OK and not (stopped or session.testsfailed)
        verifying = self.config.getoption("llm_record") == "verify"
        if self.noted("has snapshots") and (verifying or not sound or self.noted("skipped module")):
            # syrupy would take the snapshots of tests that did not get to assert for unused.
            self.config.option.no_cleanup = True
        if hasattr(self.config, "workeroutput"):
            self.config.workeroutput["streamvcr_notes"] = list(self.notes.elements())
        elif self.cassette_folder.is_dir():
            from streamvcr.plugin import leftovers

            leftovers.review(self, sound)
        return (yield)

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        # Of the tests that share a cassette, some may change it and some not.
        overtaken = {("unchanged", str(path), "") for path in self.noted("recorded")}
        shown = sorted(note for note in self.notes.keys() - overtaken if note[0] not in _SILENT)
        if shown:
            terminalreporter.section("streamvcr")
        for kind, path, detail in shown:
            place = os.path.relpath(path, self.config.invocation_params.dir) if path else ""
            if live := not detail and self.notes["live", path, ""]:
                detail = f"{live} live request{'s' * (live > 1)}"
            line = " ".join(filter(None, [f"{kind:<12}", place, detail and f"({detail})"]))
            terminalreporter.write_line(line, **{_COLOURS.get(kind, "yellow"): True})
