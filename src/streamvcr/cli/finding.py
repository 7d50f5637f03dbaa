"""Which files in a folder are cassettes or snapshots, including damaged ones."""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

import click

from streamvcr import jsonio
from streamvcr.cassettes import files
from streamvcr.errors import CassetteError

paths_argument = click.argument(
    "paths", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path)
)

_SUFFIX = re.compile(r"\.(json|ya?ml|toml)(\.gz)?$")
_CASSETTE_FOLDER = re.compile(r"cassette|(^|[-_.])vcr", re.IGNORECASE)
_CERTAIN = re.compile(rb'"streamvcr"\s*:\s*\d|interactions:\s*- request:|\[interactions\.request\]')
_LIST = re.compile(rb'(interactions|requests)"?\s*:\s*[-\[]')
_OPENING = re.compile(rb'\W*(version\W+\d\W+)?interactions"?:')
_URI = re.compile(rb'uri"?\s*:')


def is_snapshot(path: Path) -> bool:
    return path.suffix == ".jsonl"


def expand(paths: Iterable[Path]) -> list[Path]:
    """A file that is named counts, whatever it holds."""
    found = (file for path in paths for file in (_walk(path) if path.is_dir() else [path]))
    return list(dict.fromkeys(found))


def _walk(top: Path) -> Iterator[Path]:
    def refuse(problem: OSError) -> None:
        raise problem

    in_snapshots = "__snapshots__" in top.resolve().parts
    # Above the working folder, a name says nothing about these files.
    whole = Path(os.path.abspath(top))
    base = Path.cwd() if whole.is_relative_to(Path.cwd()) else whole
    for folder, subfolders, names in os.walk(top, onerror=refuse):
        is_environment = "pyvenv.cfg" in names or "conda-meta" in subfolders
        subfolders[:] = sorted(
            name for name in subfolders if not (is_environment or name in (".git", "node_modules"))
        )
        steps = (top.resolve().name, *Path(os.path.abspath(folder)).relative_to(base).parts)
        expected = any(map(_CASSETTE_FOLDER.search, steps))
        for path in (Path(folder, name) for name in sorted(names)):
            if is_snapshot(path):
                yield from [path] * (in_snapshots or "__snapshots__" in steps)
            elif _SUFFIX.search(path.name):
                yield from [path] * _is_cassette(path, expected)
            elif expected and path.is_file():  # vcrpy takes any name.
                with path.open("rb") as file:
                    yield from [path] * bool(_OPENING.match(file.read(64)))


def _is_cassette(path: Path, expected: bool) -> bool:
    """Where cassettes are `expected`, a file too damaged to tell counts as one."""
    try:
        text = files.unpacked(files.read_text_bytes(path), path)
    except CassetteError:
        return expected
    if _CERTAIN.search(text) or (_LIST.search(text) and _URI.search(text)):
        return True
    if not expected:
        return False
    broken_json = ".json" in path.suffixes and jsonio.loads_or_none(text) is None
    begun = b"interactions" in text[:64]
    return bool(broken_json or begun or not text.strip() or files.common_damage(text))
