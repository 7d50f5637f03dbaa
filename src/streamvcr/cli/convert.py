import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import click

from streamvcr.cassettes import audit, credentials, files, format
from streamvcr.cassettes.foreign import document
from streamvcr.cassettes.model import Cassette
from streamvcr.cassettes.names import FOREIGN_SUFFIXES
from streamvcr.cli.finding import expand, is_snapshot
from streamvcr.cli.terminal import json_option, print_json, say, with_progress
from streamvcr.errors import CassetteError, UsageError
from streamvcr.jsonio import Json


@click.command()
@click.argument("source", type=click.Path(exists=True, path_type=Path))
@click.argument("target", required=False, type=click.Path(path_type=Path))
@click.option(
    "--to",
    type=click.Choice(["streamvcr", "vcrpy"]),
    help="The format to write. By default, the one that SOURCE is not in.",
)
@click.option("--force", is_flag=True, help="Replace a TARGET that exists.")
@json_option
def convert(source: Path, target: Path | None, to: str | None, force: bool, as_json: bool) -> None:
    """Convert cassettes from or to vcrpy's format, without secrets.

    SOURCE is a file or a folder, and is never changed. By default TARGET lies beside it, as .json
    for streamvcr and .yaml for vcrpy. A folder's cassettes become streamvcr's unless --to is given.
    """
    results = []
    if source.is_dir():
        sources = [path for path in expand([source]) if not is_snapshot(path)]
        to, inputs = to or "streamvcr", set(map(_identity, sources))
        for path in with_progress(sources, "Converting"):
            try:
                cassette = files.load(path)
                if cassette.foreign == (to == "streamvcr"):
                    new = _renamed((target or source) / path.relative_to(source), to)
                    _refuse_to_replace(new, inputs, force)
                    results.append(_write(cassette, path, new, to))
                    inputs.add(_identity(new))  # a.yaml and a.yml would both become a.json.
            except (CassetteError, UsageError) as problem:
                results.append({"source": str(path), "error": str(problem)})
    else:
        cassette = files.load(source)
        names_vcrpy = target and target.name.endswith(FOREIGN_SUFFIXES)
        to = to or ("streamvcr" if cassette.foreign and not names_vcrpy else "vcrpy")
        if target is None or target.is_dir():
            target = _renamed((target or source.parent) / source.name, to)
        _refuse_to_replace(target, {_identity(source)}, force)
        results.append(_write(cassette, source, target, to))
    if as_json:
        print_json(results)
    else:
        _print(results)
    sys.exit(int(any("error" in result for result in results)))


def _renamed(path: Path, to: str) -> Path:
    plain = path.with_name(path.name.removesuffix(".gz"))
    return plain.with_suffix(".json" if to == "streamvcr" else ".yaml")


def _identity(path: Path) -> tuple[int, int]:
    """Links and case-insensitive disks give one file several names."""
    status = path.stat()
    return status.st_dev, status.st_ino


def _refuse_to_replace(target: Path, inputs: set[tuple[int, int]], force: bool) -> None:
    if not target.exists():
        return
    if _identity(target) in inputs:
        raise UsageError(f"{target} is an input or another result of this run; name another TARGET")
    if not force:
        raise UsageError(f"{target} exists; --force replaces it")


def _write(cassette: Cassette, source: Path, target: Path, to: str) -> Json:
    # A replay makes up the answer to a token exchange, so ours would never be played.
    kept = [
        i for i in cassette.interactions if to == "vcrpy" or not credentials.token_answer(i.request)
    ]
    clean = replace(cassette, interactions=audit.redacted(kept))
    try:
        form = document.Form.named_by(target)
        data = format.render(clean) if to == "streamvcr" else document.render(clean, form)
    except ValueError as problem:
        raise CassetteError(f"{target}: {problem}.") from None
    files.write_together({target: data})
    notes = list(_losses(cassette, len(kept), to))
    return {"source": str(source), "target": str(target), "format": to, "notes": notes}


def _losses(cassette: Cassette, kept: int, to: str) -> Iterator[str]:
    if left_out := len(cassette.interactions) - kept:
        yield f"{left_out} token exchange(s) are left out; a replay needs none"
    for number, interaction in enumerate(cassette.interactions if to == "vcrpy" else ()):
        if (ending := interaction.response.ending) != "complete":
            yield f"response {number} ends as {ending!r}, but vcrpy plays it as complete"


def _print(results: list[Json]) -> None:
    for result in results:
        if "error" in result:
            say("failed", "red", result["error"])
            continue
        say("wrote", "green", f"{result['target']} (from {result['source']})")
        for note in result["notes"]:
            say("note", "yellow", note)
    if not results:
        click.echo("There is nothing to convert.")
