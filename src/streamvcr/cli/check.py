import sys
from collections import Counter
from dataclasses import asdict
from pathlib import Path

import click

from streamvcr.cli.finding import expand, paths_argument
from streamvcr.cli.inspection import Inspection, Kind, inspect
from streamvcr.cli.terminal import count, json_option, print_json, with_progress


@click.command()
@paths_argument
@click.option("--strict", is_flag=True, help="Fail on notes too.")
@json_option
def check(paths: tuple[Path, ...], strict: bool, as_json: bool) -> None:
    """Find secrets and damage in cassettes and snapshots.

    PATHS are files or folders. Unknown events and recorded broken endings are notes.
    """
    found = expand(paths)
    if not found:  # A check of the wrong folder must not pass.
        raise click.UsageError("there is no cassette or snapshot in these folders")
    findings = [f for path in with_progress(found, "Checking") for f in inspect(path, _judge)]
    kinds = Counter(finding.kind for finding in findings)
    failed = bool(kinds["secret"] or kinds["damage"] or (strict and kinds["note"]))
    if as_json:
        print_json({"ok": not failed, "files": len(found), "findings": list(map(asdict, findings))})
    else:
        for finding in findings:
            finding.print()
        totals = f"{count(kinds['secret'], 'secret')}, {kinds['damage']} damaged"
        click.echo(
            f"Checked {count(len(found), 'file')}: {totals}, {count(kinds['note'], 'note')}."
        )
        if kinds["secret"]:
            click.echo("`streamvcr scrub` removes the secrets. Revoke any key that was shared.")
    sys.exit(int(failed))


def _judge(file: Inspection, leaks: list[str]) -> list[tuple[Kind, str]]:
    secrets: list[tuple[Kind, str]] = [("secret", place) for place in leaks]
    return secrets + [("note", note) for note in file.notes()]
