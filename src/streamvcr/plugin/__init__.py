"""The pytest plugin. This module loads in every run, so it imports the rest only on demand."""

import pytest

from streamvcr.plugin import settings
from streamvcr.plugin.fixtures import (
    llm_cassette,
    llm_chaos,
    llm_config,
    llm_faker,
    llm_faults,
    llm_server,
    llm_snapshot,
)
from streamvcr.plugin.lifecycle import Lifecycle
from streamvcr.plugin.run import RUN, Run
from streamvcr.plugin.settings import pytest_addoption

__all__ = [
    "llm_cassette",
    "llm_chaos",
    "llm_config",
    "llm_faker",
    "llm_faults",
    "llm_server",
    "llm_snapshot",
    "pytest_addoption",
]


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    if settings.adopts_vcr(early_config):
        early_config.pluginmanager.import_plugin("streamvcr.plugin.adoption")


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers",
        "llm_cassette(name=None, **options): play this test's requests from a cassette; "
        "tests that give the same name share one",
    )
    run = config.stash[RUN] = Run(config, settings.read(config))
    config.pluginmanager.register(run, "streamvcr-run")
    config.pluginmanager.register(Lifecycle(run), "streamvcr-lifecycle")
