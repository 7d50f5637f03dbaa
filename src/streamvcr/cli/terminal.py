"""Output that is safe for a terminal, whatever a model or a file says."""

import json
import os
import re
import sys
from collections.abc import Iterator, Sequence
from typing import Any, TypeVar

import click

Item = TypeVar("Item")

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON, for scripts.")

# Controls, the characters that reorder or break lines, and halves of surrogate pairs.
_ACTIVE = re.compile(
    r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]"
)


def safe(text: str) -> str:
    """The escapes are JSON's, so a line of JSON keeps its value."""
    return _ACTIVE.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def say(label: str, colour: str, text: str) -> None:
    styled = label if os.environ.get("NO_COLOR") else click.style(label, fg=colour)
    gap = " " * max(10 - len(label), 1)
    click.echo(styled + gap + safe(text).replace("\n", "\n" + " " * 10))


def print_json(value: Any) -> None:
    click.echo(json.dumps(value, indent=2))


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def with_progress(items: Sequence[Item], doing: str) -> Iterator[Item]:
    if len(items) < 20 or not sys.stderr.isatty():
        yield from items
        return
    from rich.console import Console
    from rich.progress import track

    yield from track(items, doing, console=Console(stderr=True), transient=True)
