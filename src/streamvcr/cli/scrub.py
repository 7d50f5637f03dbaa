import sys
from collections import Counter
from dataclasses import asdict
from pathlib import Path

import click

from streamvcr.cassettes import files
from streamvcr.cli.finding import expand, paths_argument
from streamvcr.cli.inspection import Finding, Inspection, Kind, inspect
from streamvcr.cli.terminal import count, json_option, print_json, with_progress


@click.command()
@paths_argument
@json_option
def scrub(paths: tuple[Path, ...], as_json: bool) -> None:
    """Remove secrets from cassettes and snapshots, in place.

    PATHS are files or folders. Each file keeps its format, and a clean one is not touched.
    """
    found = expand(paths)
    findings = [finding for path in with_progress(found, "Scrubbing") for finding in _scrub(path)]
    kinds = Counter(finding.kind for finding in findings)
    failed = bool(kinds["secret"] or kinds["damage"])
    if as_json:
        print_json({"ok": not failed, "files": len(found), "findings": list(map(asdict, findings))})
    else:
        for finding in findings:
            finding.print()
        click.echo(f"Scrubbed {kinds['scrubbed']} of {count(len(found), 'file')}.")
    sys.exit(int(failed))


def _scrub(path: Path) -> list[Finding]:
    def rewrite(file: Inspection, leaks: list[str]) -> list[tuple[Kind, str]]:
        if not leaks:
            return []
        files.write_together({path: file.scrubbed()})
        return [("scrubbed", "; ".join(leaks))]

    findings = inspect(path, rewrite)
    if findings and findings[0].kind == "scrubbed":
        findings += inspect(path, lambda _, leaks: [("secret", f"{at} remains") for at in leaks])
    return findings
