import re
import subprocess
import sys
from pathlib import Path

import pytest

from streamvcr import Stream, UnknownDialectError, UsageError, register_dialect
from streamvcr.dialects import BUILT_IN, Dialect

PAGE = Path(__file__).parents[2] / "docs" / "add-a-provider.md"


def test_the_documented_example_runs():
    module, usage = re.findall(r"```python\n(.*?)```", PAGE.read_text(encoding="utf-8"), re.DOTALL)
    # In a process of its own, as registering is for good.
    result = subprocess.run([sys.executable, "-c", module + usage], capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")


def test_an_unknown_dialect_keeps_its_bytes_and_says_how_to_register():
    stream = Stream.from_bytes(b'data: {"mystery": 1}\n\n')
    assert stream.to_bytes() == b'data: {"mystery": 1}\n\n'
    with pytest.raises(UnknownDialectError, match="register_dialect"):
        stream.chunks()


def test_an_incomplete_dialect_or_a_taken_name_is_refused():
    with pytest.raises(UsageError, match="decoder"):
        register_dialect(type("Bare", (Dialect,), {"name": "bare"}))
    with pytest.raises(UsageError, match="built-in"):
        register_dialect(type(BUILT_IN[0]))
