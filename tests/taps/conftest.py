import os
import socket
from functools import partial

import pytest
from taps.clients import PATH

import streamvcr


@pytest.fixture(autouse=True)
def _no_proxies(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "cassette.json"


@pytest.fixture
def cassette(path):
    """`cassette("once")` records, and `cassette()` replays. Neither lets anything slip past."""
    return partial(streamvcr.use_cassette, path, allow_loopback=False)


@pytest.fixture
def url(provider):
    return provider.url + PATH


@pytest.fixture
def refusing_url():
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{reserved.getsockname()[1]}{PATH}"
