"""Puts real output into the README: the sweep's report, and the picture of `streamvcr show`."""

import io
import os
import re
import subprocess
import sys
from pathlib import Path

from rich.console import Console
from rich.text import Text

import streamvcr
from streamvcr.chaos.sweep import Chaos

ROOT = Path(__file__).parent.parent
SHOW = ["show", "cassettes/anthropic.json"]


def sweep_report():
    from test_tinyllm import careless

    with streamvcr.use_cassette(ROOT / "cassettes" / "openai-chat.json") as cassette:
        report = Chaos(cassette).sweep(careless, allow=["swallowed"])
    report.allowed = ()
    return str(report)


def picture():
    environment = os.environ | {"FORCE_COLOR": "1", "TERM": "xterm-256color", "COLUMNS": "88"}
    command = [sys.executable, "-m", "streamvcr", *SHOW]
    shown = subprocess.check_output(command, cwd=ROOT, env=environment, encoding="utf-8")
    console = Console(record=True, width=88, file=io.StringIO())
    console.print(Text.from_ansi(shown.rstrip()))
    svg = console.export_svg(title=" ".join(["streamvcr", *SHOW]))
    svg = svg.replace("Fira Code, monospace", "monospace")
    return re.sub(r"@font-face \{.*?\}\s*", "", svg, flags=re.DOTALL)  # It would load a web font.


if __name__ == "__main__":
    sys.path.insert(0, str(ROOT / "tests" / "examples"))
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    start = readme.index("```text\n") + len("```text\n")
    readme = readme[:start] + sweep_report() + readme[readme.index("\n```", start) :]
    (ROOT / "README.md").write_text(readme, encoding="utf-8")
    (ROOT / "docs" / "show.svg").write_text(picture(), encoding="utf-8")
