"""One cassette file in one test: what may be played, whether to go live, and what to write."""

import hashlib
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path

from streamvcr.cassettes import files
from streamvcr.cassettes.matching import Matcher, Shelf
from streamvcr.cassettes.model import Cassette, Interaction
from streamvcr.cassettes.options import Options
from streamvcr.errors import CassetteError

Writes = dict[Path, bytes | None]


@dataclass(frozen=True)
class Take:
    """What one test leaves for its cassette."""

    passed: bool
    used: list[Interaction]
    """Played and new ones, in the order of their requests."""
    new: list[Interaction]
    keep_unplayed: bool


class Tape:
    shared = False

    def __init__(
        self,
        path: Path,
        options: Options,
        *,
        test: str | None = None,
        command: str = 'record="{mode}"',
        fallback: Matcher | None = None,
    ) -> None:
        """`command` tells the user how to record in `{mode}`. `fallback` is for `Shelf`."""
        self.path, self.options, self.fallback = path, options, fallback
        self._command = command
        self._blank = Cassette(test=test)
        self.stored: Cassette | None = None
        self.playable: list[Interaction] = []
        self.live = self.replacing = self.expired = False

    @contextmanager
    def opened(self) -> Iterator[None]:
        mode = self.options.record
        try:
            self.stored = files.load(self.path)
        except CassetteError:
            if mode != "all" and self.path.exists():
                raise
        self.expired = bool(self.options.max_age) and any(map(self._is_old, self._old))
        self.replacing = mode == "all" or (mode == "once" and self.expired)
        self.live = (
            self.replacing or mode == "new_episodes" or (mode == "once" and self._open_ended)
        )
        self.playable = [] if self.replacing else self._old
        yield

    def command(self, mode: str) -> str:
        return self._command.replace("{mode}", mode)

    def shelf(self, interactions: list[Interaction]) -> Shelf:
        matcher = None
        if self.options.match_on:
            from streamvcr.cassettes import vcr_bridge

            matcher = vcr_bridge.matcher(self.options.match_on)
        ignore, repeats = self.options.ignore, self.options.allow_repeats
        return Shelf(interactions, ignore, repeats=repeats, matcher=matcher, fallback=self.fallback)

    def writes(self, take: Take) -> Writes:
        """Nothing, if the file would say what it says already."""
        if not self.live:
            return {}
        if not take.passed:
            return self._salvage(take)
        if self.replacing and not take.new and take.keep_unplayed:
            return {}
        kept = self._reuse(take.used)
        if take.keep_unplayed and not self.replacing:
            kept = [*self._old, *take.new]
        elif not take.new and len(kept) == len(self._old):
            kept = self._old  # Concurrent requests may come in any order.
        return self._write(kept, unfinished=False)

    @property
    def _old(self) -> list[Interaction]:
        return self.stored.interactions if self.stored else []

    @property
    def _open_ended(self) -> bool:
        return self.stored.unfinished if self.stored else not self.path.exists()

    def _is_old(self, interaction: Interaction) -> bool:
        limit, when = self.options.age_limit, interaction.recorded_at
        return limit is not None and when is not None and datetime.now(UTC) - when > limit

    def _salvage(self, take: Take) -> Writes:
        """A failed test's good responses cost money, but they never replace a passing test's."""
        if not (take.new and self._open_ended):
            return {}
        return self._write([*self.playable, *take.new], unfinished=True)

    def _reuse(self, interactions: list[Interaction]) -> list[Interaction]:
        """The old copy of whatever has not changed, so that new timing alone makes no diff."""
        if not self.replacing:
            return interactions
        same: dict[object, list[Interaction]] = {}
        for old in reversed(self._old):
            same.setdefault(old.content(), []).extend([] if self._is_old(old) else [old])
        return [(same.get(new.content()) or [new]).pop() for new in interactions]

    def _write(self, interactions: list[Interaction], unfinished: bool) -> Writes:
        if not interactions:
            return {self.path: None} if self.path.exists() else {}
        if self.stored and (interactions, unfinished) == (self._old, self.stored.unfinished):
            return {}
        cassette = replace(self._blank, interactions=interactions, unfinished=unfinished)
        return {self.path: files.render(cassette, self.path)}


class SharedTape(Tape):
    """A named cassette. Its tests may run in any order, in any of a run's processes.

    What the run has recorded so far is noted in `run_folder`, under a lock.
    """

    shared = True

    def __init__(
        self, path: Path, options: Options, *, name: str, run_folder: Path | None, command: str
    ) -> None:
        super().__init__(path, options, command=command)
        self._blank = Cassette(name=name)
        self._notes = run_folder and notes_path(run_folder, path)
        self._fresh = Cassette()

    @contextmanager
    def opened(self) -> Iterator[None]:
        if not self._notes or self.options.record in ("none", "verify"):
            with super().opened():
                yield
            return
        from filelock import FileLock

        with FileLock(self._notes.with_suffix(".lock")), super().opened():
            if self._notes.exists():
                self._fresh = files.load(self._notes)
            if self._open_ended:
                self._notes.with_suffix(".open").touch()
            if self.replacing:
                self._notes.with_suffix(".replacing").touch()
            self.replacing = self._notes.with_suffix(".replacing").exists()
            self.live |= self.replacing or self._open_ended
            playable = self._fresh.interactions if self.replacing else self._old
            self.playable = _without(playable, self._cut_short)
            yield

    def writes(self, take: Take) -> Writes:
        if not (self.live and self._notes and (take.passed or self._open_ended)):
            return {}
        new = self._reuse(take.new)
        shorter = self._outdone(new)
        unfinished = self._fresh.unfinished or not take.passed
        notes = Cassette(_without([*self._fresh.interactions, *new], shorter), unfinished)
        kept = _without(self._merged(new), shorter)
        writes = self._write(kept, unfinished) if kept else {}
        return writes | {self._notes: files.render(notes, self._notes)}

    @property
    def _cut_short(self) -> list[Interaction]:
        """Earlier tests stopped reading these. This test may read on, so it asks again."""
        return [i for i in self._fresh.interactions if i.response.ending == "closed"]

    def _outdone(self, new: list[Interaction]) -> list[Interaction]:
        """Of two answers to one request, the one that was read less far."""

        def reach(interaction: Interaction) -> tuple[bool, int]:
            return interaction.response.ending != "closed", len(interaction.response.frames())

        shelf = Shelf(self._cut_short, self.options.ignore)
        return [min(i, earlier, key=reach) for i in new if (earlier := shelf.take(i.request))]

    @property
    def _open_ended(self) -> bool:
        """It stays so for the whole run, so that each test can add what it needs."""
        was_open = self._notes and self._notes.with_suffix(".open").exists()
        return was_open or super()._open_ended

    def _merged(self, new: list[Interaction]) -> list[Interaction]:
        """Each new one takes the place of its forerunner. Other tests' requests stay."""
        if not self.replacing:
            return [*self._old, *new]
        fresh = {interaction.content() for interaction in self._fresh.interactions}
        stale = [old for old in self._old if old.content() not in fresh]
        shelf, added = Shelf(stale, self.options.ignore), []
        successors: dict[Interaction, Interaction] = {}
        for interaction in new:
            if forerunner := shelf.take(interaction.request):
                successors[forerunner] = interaction
            else:
                added.append(interaction)
        return [*(successors.get(old, old) for old in self._old), *added]


def _without(interactions: list[Interaction], unwanted: list[Interaction]) -> list[Interaction]:
    """By content, since the notes and the cassette each have a copy."""
    left = Counter(interaction.content() for interaction in unwanted)
    kept = []
    for interaction in interactions:
        if left and left[content := interaction.content()]:
            left[content] -= 1
        else:
            kept.append(interaction)
    return kept


def notes_path(run_folder: Path, cassette: Path) -> Path:
    return run_folder / f"{hashlib.sha256(bytes(cassette.resolve())).hexdigest()}.json"


def drop_stale(run_folder: Path, path: Path) -> int:
    """After a whole run has recorded a named cassette again, drops what no test asked for."""
    notes = notes_path(run_folder, path)
    if not (notes.with_suffix(".replacing").exists() and notes.exists() and path.exists()):
        return 0
    fresh = {interaction.content() for interaction in files.load(notes).interactions}
    cassette = files.load(path)
    kept = [interaction for interaction in cassette.interactions if interaction.content() in fresh]
    if not 0 < len(kept) < len(cassette.interactions):
        return 0
    files.write_together({path: files.render(replace(cassette, interactions=kept), path)})
    return len(cassette.interactions) - len(kept)
