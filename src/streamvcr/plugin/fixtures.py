"""The fixtures. Each imports what it needs, so that a run without them pays nothing."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import pytest

from streamvcr.plugin.lifecycle import trial_of

if TYPE_CHECKING:
    from faker import Faker
    from syrupy.assertion import SnapshotAssertion

    from streamvcr.cassettes.deck import Deck
    from streamvcr.chaos.injector import Injector
    from streamvcr.chaos.sweep import Chaos
    from streamvcr.plugin.snapshot import LlmSnapshot
    from streamvcr.taps.server import Server


@pytest.fixture(scope="session")
def llm_config() -> dict[str, Any]:
    """Override this to give cassette options to a module or a folder."""
    return {}


@pytest.fixture
def llm_cassette(request: pytest.FixtureRequest, llm_config: dict[str, Any]) -> Iterator[Deck]:
    """Records or replays this test's requests, and shows what was sent and received."""
    __tracebackhide__ = True
    trial = trial_of(request.node)
    trial.configure(llm_config)
    deck = trial.start_cassette(request)
    yield deck
    deck.suspended = True  # What wider fixtures send while they end is no part of this test.


@pytest.fixture
def llm_snapshot(
    request: pytest.FixtureRequest, snapshot: SnapshotAssertion, llm_config: dict[str, Any]
) -> LlmSnapshot:
    """A snapshot with one part or chunk a line. Call it for view="merged" or "shape"."""
    from streamvcr.plugin.snapshot import LlmSnapshot

    trial = trial_of(request.node)
    trial.configure(llm_config)
    return LlmSnapshot.beside(snapshot, trial)


@pytest.fixture
def llm_faults(llm_cassette: Deck) -> Injector:
    """Injects faults into this test's traffic."""
    from streamvcr.chaos.injector import Injector

    return Injector(llm_cassette)


@pytest.fixture
def llm_chaos(llm_cassette: Deck) -> Chaos:
    """Sweeps every fault over every position, and judges what a function made of it."""
    from streamvcr.chaos.sweep import Chaos

    return Chaos(llm_cassette)


@pytest.fixture
def llm_server(llm_cassette: Deck) -> Iterator[Server]:
    """This test's cassette and faults at a loopback `.url`, for other processes and languages."""
    from streamvcr.taps.server import Server

    with Server(llm_cassette) as server:
        yield server


@pytest.fixture
def llm_faker(request: pytest.FixtureRequest) -> Faker:
    """A Faker, seeded by the test's name, whose .stream() makes synthetic streams."""
    from faker import Faker

    from streamvcr.plugin.paths import name_of
    from streamvcr.streams.faker import StreamProvider

    faker = Faker()
    faker.add_provider(StreamProvider)
    faker.seed_instance(f"{request.node.path.stem}.{name_of(request.node)}")
    return faker
