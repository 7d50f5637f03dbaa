"""Other plugins that intercept requests. Two on one test would hide each other's misses."""

import pytest

from streamvcr.cassettes.options import Options
from streamvcr.errors import UsageError
from streamvcr.taps.active import mock_conflict

_RECORDERS = {"recording": "pytest-recording", "cassetter": "cassetter", "vcr": "pytest-vcr"}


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
    # The httpx tap looks out for respx, which needs no fixture.
    if "httpx_mock" in getattr(item, "fixturenames", ()) and not options.passthrough:
        raise UsageError(mock_conflict("pytest-httpx (the httpx_mock fixture)"))
