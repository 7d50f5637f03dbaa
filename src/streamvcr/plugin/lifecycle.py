"""The hooks around one test."""

from __future__ import annotations

from collections.abc import Generator
from typing import TYPE_CHECKING, Any

import pytest

from streamvcr.plugin.run import RUN, Run

if TYPE_CHECKING:
    from streamvcr.plugin.trial import Trial


def trial_of(item: pytest.Item) -> Trial:
    from streamvcr.plugin.trial import Trial

    run = item.config.stash[RUN]
    run.trial = run.trial or Trial(item, run)
    return run.trial


class Lifecycle:
    def __init__(self, run: Run) -> None:
        self.run = run

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        """The cassette comes first, since other fixtures may make clients and requests."""
        names = getattr(item, "fixturenames", None)
        if names is not None and (
            "llm_cassette" in names or item.get_closest_marker("llm_cassette")
        ):
            item.fixturenames = list(dict.fromkeys(["llm_cassette", *names]))  # type: ignore[attr-defined]

    @pytest.hookimpl(wrapper=True)
    def pytest_fixture_setup(self, fixturedef: pytest.FixtureDef[Any]) -> Generator[None, Any, Any]:
        __tracebackhide__ = True
        if not self.run.trial or fixturedef.scope == "function":
            return (yield)
        with self.run.trial.standing_aside(fixturedef):
            return (yield)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self) -> Generator[None, None, None]:
        """Failing here, and not in a fixture's teardown, makes the test FAILED and not ERROR."""
        __tracebackhide__ = True
        try:
            yield
        except BaseException as error:
            if self.run.trial and not isinstance(error, KeyboardInterrupt | pytest.exit.Exception):
                self.run.trial.blame_failures(error)
            raise
        if self.run.trial:
            self.run.trial.judge()

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_teardown(self) -> Generator[None, None, None]:
        __tracebackhide__ = True
        if not (trial := self.run.trial):
            return (yield)
        trial.start_teardown()
        passed = False
        try:
            yield
            if trial.passed:
                trial.judge()
            passed = trial.passed
        finally:
            self.run.end_trial(passed)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if self.run.trial:
            self.run.trial.observe(report)
        if report.skipped:
            self.run.claim(item)
        return report
