"""Other plugins that intercept requests. Two on one test would hide each other's misses."""

import pytest

from streamvcr.cassettes.options import Options
from streamvcr.errors import UsageError

_RECORDERS = {"recording": "pytest-recording", "cassetter": "cassetter", "vcr": "pytest-vcr"}
_MOCKS = {"respx_mock": "respx", "httpx_mock": "pytest-httpx"}


def check(item: pytest.Item, options: Options) -> None:
    config = item.config
    is_off = config.getini("llm_adopt_vcr") or config.getoption("disable_recording", False)
    if item.get_closest_marker("vcr") and not is_off:
        for plugin in filter(config.pluginmanager.has_plugin, _RECORDERS):
            raise UsageError(
                f"Both {_RECORDERS[plugin]} (the vcr marker) and streamvcr would intercept this "
                "test's requests. Remove the marker, or set llm_adopt_vcr = true to let streamvcr "
                "play the tests that have it."
            )
    for fixture, library in _MOCKS.items():
        if fixture in getattr(item, "fixturenames", ()) and not options.passthrough:
            raise UsageError(
                f"Both {library} (the {fixture} fixture) and streamvcr would intercept this test's "
                f"requests. Use one of them, or name the hosts that are {library}'s in the "
                "cassette option passthrough."
            )
