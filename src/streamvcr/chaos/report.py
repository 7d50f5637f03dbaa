"""What a sweep found."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby

from streamvcr.streams.script import Fault

MARKS = {
    "swallowed": "S",
    "changed": "C",
    "contract": "O",
    "leaked": "L",
    "hung": "H",
    "wrong-error": "W",
}


@dataclass(frozen=True)
class Finding:
    kind: str
    fault: Fault | None
    """None for the undisturbed run."""
    detail: str

    @property
    def line(self) -> str:
        """What to paste into a test to reproduce it."""
        return f"llm_faults.{self.fault}" if self.fault else "# no fault is needed"


@dataclass(frozen=True)
class Case:
    fault: Fault
    fired: bool
    """False if the code stopped reading before the fault, or the case was not run."""
    findings: Sequence[Finding] = ()

    @property
    def row(self) -> str:
        return row_of(self.fault)

    @property
    def mark(self) -> str:
        return "".join(MARKS[f.kind] for f in self.findings) or ("." if self.fired else "-")


def row_of(fault: Fault) -> str:
    """A fault without its place."""
    arguments = {k: v for k, v in fault.arguments.items() if k not in ("at", "request")}
    return repr(replace(fault, arguments=arguments)).removesuffix("()")


@dataclass
class Report:
    requests: list[str] = field(default_factory=list)
    """A few words on each request of the undisturbed run."""
    cases: list[Case] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    """Allowed ones too."""
    allowed: Sequence[str] = ()

    @property
    def passed(self) -> bool:
        return all(finding.kind in self.allowed for finding in self.findings)

    def __str__(self) -> str:
        runs = sum(case.fired for case in self.cases)
        lines = [f"The sweep made {len(self.findings)} finding(s) in {runs} faulted runs."]
        for number, title in enumerate(self.requests):
            cases = [case for case in self.cases if case.fault.request == number]
            tried = {case.fault.arguments.get("at") for case in cases} - {None}
            lines += ["", f"request {number}: {title}, {len(tried)} positions tried", *_grid(cases)]
        if any(not case.fired for case in self.cases):
            lines.append("  (- is a position that was not reached, or not waited for again)")
        for kind, mark in MARKS.items():
            if found := [finding for finding in self.findings if finding.kind == kind]:
                shown = _clearest(found)
                note = ", allowed" if kind in self.allowed else ""
                lines += [
                    "",
                    f"{mark} {kind} ({len(found)}{note}): {shown.detail}",
                    f"    {shown.line}",
                ]
        return "\n".join(lines)


def _clearest(found: list[Finding]) -> Finding:
    """From the middle of the first row, where part of the answer has arrived."""
    first = found[0].fault
    if first is None:
        return found[0]
    alike = [f for f in found if f.fault and row_of(f.fault) == row_of(first)]
    return alike[len(alike) // 2]


def _grid(cases: list[Case]) -> Iterator[str]:
    marks: dict[str, dict[object, str]] = {}
    for case in cases:
        marks.setdefault(case.row, {})[case.fault.arguments.get("at")] = case.mark
    whole = {row: cells.pop(None) for row, cells in marks.items() if None in cells}
    rows = {row: cells for row, cells in marks.items() if cells}
    positions = dict.fromkeys(at for cells in rows.values() for at in cells)
    # Neighbours with the same marks share a column.
    columns = []
    for column, run in groupby(positions, lambda at: [c.get(at, " ") for c in rows.values()]):
        first, *others = run
        columns.append([f"{first}-{others[-1]}" if others else str(first), *column])
    width = max(map(len, [*marks, "at"]))
    for n, label in enumerate(["at", *rows] if rows else []):
        cells = (column[n].ljust(max(map(len, column))) for column in columns)
        yield f"  {label:{width}}  {'  '.join(cells)}".rstrip()
    for row, mark in whole.items():
        yield f"  {row:{width}}  {mark}"


class SweepFailure(AssertionError):
    def __init__(self, report: Report) -> None:
        super().__init__(str(report))
        self.report = report
