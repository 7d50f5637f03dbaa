"""pytest-recording's fixtures, markers and hook, for suites that set `llm_adopt_vcr`.

It is registered after the installed plugins and before any conftest.py, so its fixtures take the
place of pytest-recording's, and a suite's own take the place of these.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import pytest

from streamvcr.plugin.run import RUN

if TYPE_CHECKING:
    from streamvcr.plugin.adopted import VcrView

_MARKERS = (
    "vcr(*more_cassettes, **settings): play this test's requests from its vcrpy cassette",
    "default_cassette(name): the name of this test's vcrpy cassette",
    "block_network: a cassette's replay blocks the network with or without this",
)


class _Hooks:
    @pytest.hookspec
    def pytest_recording_configure(self, config: pytest.Config, vcr: Any) -> None:
        """Where a suite registers its matchers on a `vcr.VCR`."""


def pytest_addhooks(pluginmanager: pytest.PytestPluginManager) -> None:
    if not pluginmanager.has_plugin("recording"):
        pluginmanager.add_hookspecs(_Hooks)


def pytest_configure(config: pytest.Config) -> None:
    for rival in ("cassetter", "vcr"):
        if config.pluginmanager.has_plugin(rival):
            raise pytest.UsageError(
                f"llm_adopt_vcr and the plugin {rival!r} would both take the tests that are "
                f"marked vcr. Turn one off, such as with `-p no:{rival}`."
            )
    if not _beside_recording(config):
        for marker in _MARKERS:
            config.addinivalue_line("markers", marker)
    elif (mode := config.getoption("llm_record")) not in (None, "none"):
        # Otherwise its --block-network would block our recording.
        config.option.record_mode = "all" if mode == "verify" else mode


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item: pytest.Item) -> None:
    if adopts(item) and hasattr(item, "fixturenames"):
        item.fixturenames = list(dict.fromkeys(["llm_cassette", *item.fixturenames]))
    elif item.get_closest_marker("block_network") and not _beside_recording(item.config):
        why = "without pytest-recording, block_network needs the vcr marker"
        item.config.stash[RUN].note("not blocked", item.path, why)


def _beside_recording(config: pytest.Config) -> bool:
    return config.pluginmanager.has_plugin("recording")


def adopts(item: pytest.Item) -> bool:
    config = item.config
    is_on = config.getini("llm_adopt_vcr") and not config.getoption("disable_recording", False)
    return bool(is_on) and item.get_closest_marker("vcr") is not None


def natural_name(item: pytest.Item) -> str:
    owner = getattr(item, "cls", None)
    name = f"{owner.__name__}.{item.name}" if owner else item.name
    return "".join("-" if character in "<>?%*:|\"'/\\" else character for character in name)


@pytest.fixture
def vcr(request: pytest.FixtureRequest) -> VcrView | None:
    """What a test can read of a vcrpy cassette. None unless the test is marked vcr."""
    if not adopts(request.node):
        return None
    from streamvcr.plugin.adopted import VcrView

    return VcrView(request.getfixturevalue("llm_cassette"))


@pytest.fixture
def vcr_config() -> dict[str, Any]:
    """Override this to give vcrpy's settings to the tests that are marked vcr."""
    return {}


@pytest.fixture(scope="module")
def vcr_cassette_dir(request: pytest.FixtureRequest) -> str:
    """The folder of this module's vcrpy cassettes."""
    return str(request.path.parent / "cassettes" / request.path.stem)


@pytest.fixture
def default_cassette_name(request: pytest.FixtureRequest) -> str:
    """The name of this test's vcrpy cassette."""
    marker = request.node.get_closest_marker("default_cassette")
    return str(marker.args[0]) if marker else natural_name(request.node)


@pytest.fixture(scope="session")
def record_mode(pytestconfig: pytest.Config) -> str:
    """The record mode that the command line asks for."""
    given = pytestconfig.getoption("llm_record") or pytestconfig.getoption("record_mode", None)
    return str(given or "none")


@pytest.fixture(scope="session")
def disable_recording(pytestconfig: pytest.Config) -> bool:
    """Whether pytest-recording's --disable-recording was given."""
    return bool(pytestconfig.getoption("disable_recording", False))
