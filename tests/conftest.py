import importlib
import os
import pkgutil
import shutil
from pathlib import Path
from textwrap import dedent

import pytest
from support.provider import Provider

os.environ["AWS_EC2_METADATA_DISABLED"] = "true"


@pytest.fixture
def provider(monkeypatch):
    server = Provider()
    monkeypatch.setenv("PROVIDER_URL", server.url)
    yield server
    server.stop()


class Suite:
    """A user's project, run through pytester. Its modules may import `support`."""

    HEADER = "import pytest, streamvcr\nfrom support.chat import *\n"

    def __init__(self, pytester):
        self.pytester = pytester
        self.path = pytester.path

    def write(self, source, name="test_a"):
        path = self.path / f"{name}.py"
        path.parent.mkdir(exist_ok=True)
        # Bytecode is checked by the second, and a test rewrites its module sooner than that.
        shutil.rmtree(path.parent / "__pycache__", ignore_errors=True)
        path.write_text(self.HEADER + dedent(source), encoding="utf-8")

    def run(self, *args, subprocess=False, **outcomes):
        """Checks the outcomes, if any are given."""
        run = (
            self.pytester.runpytest_subprocess if subprocess else self.pytester.runpytest_inprocess
        )
        result = run(
            "-p", "no:cacheprovider", "-p", "no:faker", "-Wignore:The configuration option", *args
        )
        if outcomes:
            result.assert_outcomes(**outcomes)
        return result

    def files(self):
        """Every cassette and snapshot, by its path from the root."""
        found = (p for p in self.path.rglob("*") if {"cassettes", "__snapshots__"} & set(p.parts))
        return {p.relative_to(self.path).as_posix(): p.read_bytes() for p in found if p.is_file()}


@pytest.fixture(scope="session")
def preloaded():
    """pytester forgets what an in-process run imports, and a second import is slow or breaks."""
    import support.chat

    import streamvcr

    support.chat.preload()
    for name in ("filelock", "httpcore2", "vcr"):
        importlib.import_module(name)

    for module in pkgutil.walk_packages(streamvcr.__path__, "streamvcr."):
        if not module.name.endswith("__main__"):
            importlib.import_module(module.name)


@pytest.fixture
def suite(preloaded, pytester, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parent))
    for name in ("PYTHONDONTWRITEBYTECODE", "PYTEST_XDIST_WORKER", "PYTEST_XDIST_WORKER_COUNT"):
        monkeypatch.delenv(name, raising=False)
    return Suite(pytester)
