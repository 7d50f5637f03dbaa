"""What is wrong with one cassette or snapshot, and the file without its secrets."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from streamvcr import chunks, jsonio
from streamvcr.cassettes import files
from streamvcr.cassettes.audit import Audit
from streamvcr.cassettes.model import Cassette
from streamvcr.cli.finding import is_snapshot
from streamvcr.cli.terminal import say
from streamvcr.errors import CassetteError
from streamvcr.streams.chunker import Chunker
from streamvcr.streams.decoding import decode
from streamvcr.streams.response import Response

Kind = Literal["secret", "damage", "note", "scrubbed"]
_COLOURS = {"secret": "red", "damage": "red", "note": "yellow", "scrubbed": "green"}


@dataclass(frozen=True)
class Finding:
    kind: Kind
    path: str
    message: str

    def print(self) -> None:
        say(self.kind, _COLOURS[self.kind], f"{self.path}: {self.message}")


class Inspection:
    """Raises `CassetteError` for a damaged file."""

    def __init__(self, path: Path, audit: Audit) -> None:
        self._path, self._audit = path, audit
        self._text = files.unpacked(files.read_text_bytes(path), path)
        self._cassette = Cassette()
        self.scrubbed: Callable[[], bytes]
        if is_snapshot(path):
            lines = self._clean_lines()
            self.scrubbed = lambda: audit.data(b"".join(lines))
        else:
            self._cassette = audit.cassette(files.load(path))
            self.scrubbed = self._render
        if not audit.leaks:  # A comment, say, or a field that nothing reads.
            text = self._text.decode(errors="replace")
            starts = {start for find in audit.secrets.finders for start, _ in find(text)}
            numbers = {text.count("\n", 0, start) + 1 for start in starts}
            audit.leaks += [f"line {number}" for number in sorted(numbers)]

    def notes(self) -> Iterator[str]:
        if self._cassette.unfinished:
            yield "it is unfinished: the test that recorded it failed"
        for number, interaction in enumerate(self._cassette.interactions):
            yield from (f"response {number}: {note}" for note in _oddities(interaction.response))

    def _render(self) -> bytes:
        data = files.render(self._cassette, self._path)
        return data if self._cassette.foreign else self._audit.data(data)

    def _clean_lines(self) -> list[bytes]:
        if damage := files.common_damage(self._text):
            raise CassetteError(f"{self._path}: {damage}")
        lines, values = self._text.splitlines(keepends=True), []
        for number, line in enumerate(lines, 1):
            try:
                values.append(jsonio.loads(line) if line.strip() else None)
            except ValueError:
                raise CassetteError(f"{self._path}: line {number}: it is not JSON.") from None
        for index, line in enumerate(lines if self._audit.values(values) else ()):
            if values[index] != jsonio.loads_or_none(line):
                self._audit.leaks.append(f"line {index + 1}")
                lines[index] = jsonio.dumps(values[index]) + line[len(line.rstrip()) :]
        return lines


def inspect(
    path: Path, judge: Callable[[Inspection, list[str]], list[tuple[Kind, str]]]
) -> list[Finding]:
    """`judge` takes the file and the places of its secrets. No finding shows a secret."""
    audit = Audit()
    try:
        found = judge(Inspection(path, audit), audit.leaks)
    except CassetteError as problem:
        found = [("damage", str(problem).removeprefix(f"{path}: "))]
    return [Finding(kind, audit.text(str(path)), audit.text(message)) for kind, message in found]


def _oddities(response: Response) -> Iterator[str]:
    if response.ending != "complete":
        yield f"its recorded ending is {response.ending!r}"
    if not response.streamed:
        return
    if not response.dialect:
        yield "it is in no known dialect"
        return
    decode(response, out := Chunker())
    if out.unknowns:
        yield f"unknown {', '.join(out.unknowns)}"
    errors = (c for c in out.chunks if isinstance(c, chunks.StreamError | chunks.DecodeError))
    if response.ending == "complete" and (error := next(errors, None)):
        yield f"it has an error: {error.message[:200]}"
