import importlib
import os
import pkgutil
import sys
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
        path.write_text(self.HEADER + dedent(source), encoding="utf-8")

    def run(self, *args, subprocess=False, **outcomes):
        """Checks the outcomes, if any are given."""
        run = (
            self.pytester.runpytest_subprocess if subprocess else self.pytester.runpytest_inprocess
        )
        result = run("-p", "no:cacheprovider", *args)
        if outcomes:
            result.assert_outcomes(**outcomes)
        return result

    def files(self):
        """Every cassette and snapshot, by its path from the root."""
        found = (p for p in self.path.rglob("*") if {"cassettes", "__snapshots__"} & set(p.parts))
        return {p.relative_to(self.path).as_posix(): p.read_bytes() for p in found if p.is_file()}


@pytest.fixture
def suite(pytester, monkeypatch):
    # pytester forgets what an in-process run imports, and these do not bear a second import.
    import support.chat  # noqa: F401
    import vcr  # noqa: F401

    import streamvcr

    for module in pkgutil.walk_packages(streamvcr.__path__, "streamvcr."):
        if not module.name.endswith("__main__"):
            importlib.import_module(module.name)
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parent))
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    return Suite(pytester)
