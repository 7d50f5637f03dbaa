"""The cassette of a test that is marked `vcr`, found and set up as pytest-recording would."""

import hashlib
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import pytest
import vcr
from vcr import matchers

from streamvcr.cassettes import files, vcr_bridge
from streamvcr.cassettes.deck import Deck
from streamvcr.cassettes.matching import Matcher, Shelf
from streamvcr.cassettes.model import Interaction, Request
from streamvcr.cassettes.options import read_options
from streamvcr.cassettes.secrets import MARKER
from streamvcr.cassettes.tape import SharedTape, Tape
from streamvcr.errors import UsageError
from streamvcr.jsonio import Json
from streamvcr.plugin.adoption import natural_name
from streamvcr.plugin.run import RUN

_MODES = {"rewrite": "all", "any": "new_episodes"}
_UNSUPPORTED = ("custom_patches", "after_load_interaction", "before_save_interaction")
_LONGEST_NAME = 255


class _Adopted(Tape):
    extras: Sequence[Path] = ()
    """The files that the marker names. They are played and never written."""
    demands: Matcher | None = None
    """What the suite checks beyond our matching. Without it, a red test would turn green."""

    def adopt(self, config: Json, extras: Sequence[Path]) -> Tape:
        self.fallback, self.extras = _suites_matcher(config, config["match_on"]), extras
        more = [match for match in config["match_on"] if match not in vars(matchers).values()]
        more += [_recorded_headers] * (matchers.headers in config["match_on"])
        self.demands = _suites_matcher(config, more) if more else None
        self._blank = replace(self._blank, foreign=True)
        return self

    def shelf(self, interactions: list[Interaction]) -> Shelf:
        plain = super().shelf(interactions)
        if not (demands := self.demands):
            return plain
        owners = {id(interaction.request): interaction for interaction in interactions}

        def matcher(sent: Request, recorded: Request) -> bool:
            return plain.matches(sent, owners[id(recorded)]) and demands(sent, recorded)

        ignore, repeats = self.options.ignore, self.options.allow_repeats
        return Shelf(interactions, ignore, repeats=repeats, matcher=matcher, fallback=self.fallback)

    @contextmanager
    def opened(self) -> Iterator[None]:
        with super().opened():
            found = [files.load(path) for path in self.extras if path.exists()]
            if found and not self.replacing:
                self.playable = [*self.playable, *(i for c in found for i in c.interactions)]
                if self.stored is None:
                    self.stored = self._blank
                    self.live = self.options.record == "new_episodes"
            yield


class _SharedAdopted(_Adopted, SharedTape):
    pass


def tape_for(request: pytest.FixtureRequest, ours: Json, command: str) -> Tape:
    """`ours` are streamvcr's own options, which have the last word."""
    run, markers = request.config.stash[RUN], list(request.node.iter_markers("vcr"))
    settings = dict(request.getfixturevalue("vcr_config"))
    for marker in reversed(markers):
        settings |= marker.kwargs
    folder = Path(request.getfixturevalue("vcr_cassette_dir"))
    config = _vcr_config(request, settings, folder)
    mode = request.config.getoption("record_mode", None) or config["record_mode"].value
    theirs = {
        "record": _MODES.get(mode, mode),
        "allow_unplayed": True,
        "allow_repeats": bool(config["allow_playback_repeats"]),
        "filter_sensitive_data": config["filter_sensitive_data"],
        "before_record_request": config["before_record_request"],
        "before_record_response": config["before_record_response"],
    }
    hosts = [*ours.get("passthrough", ()), *settings.get("ignore_hosts", ())]
    options = read_options({**theirs, **ours, "passthrough": hosts})

    name = str(request.getfixturevalue("default_cassette_name"))
    path = Path(config["path_transformer"](_shortened(name, settings))).absolute()
    records = options.record not in ("none", "verify")
    if records and config["before_save_interaction"]:  # It may be what hides a secret.
        raise UsageError(
            "Cannot record: streamvcr does not run vcrpy's before_save_interaction. "
            "Move its work to before_record_request and before_record_response."
        )
    for setting in filter(config.get, _UNSUPPORTED):
        run.note("ignored", "", f"vcrpy's setting {setting}")
    tape: _Adopted
    if name == natural_name(request.node):
        tape = _Adopted(path, options, command=command)
    else:
        run_folder = run.shared_folder if records else None
        tape = _SharedAdopted(path, options, name=name, run_folder=run_folder, command=command)
    extras = dict.fromkeys((folder / extra).absolute() for m in markers for extra in m.args)
    return tape.adopt(config, [extra for extra in extras if extra != path])


def _vcr_config(request: pytest.FixtureRequest, settings: Json, folder: Path) -> Any:
    """vcrpy itself resolves the names of matchers, and chains the filters."""
    recorder = vcr.VCR(
        path_transformer=vcr.VCR.ensure_suffix(f".{settings.get('serializer', 'yaml')}"),
        cassette_library_dir=str(folder),
        record_mode="none",
    )
    request.config.hook.pytest_recording_configure(config=request.config, vcr=recorder)
    if settings.get("record_mode") == "rewrite":
        settings = settings | {"record_mode": "all"}
    try:
        return recorder.get_merged_config(**settings)
    except (KeyError, ValueError) as problem:
        raise UsageError(f"in vcr_config or the vcr marker: {problem.args[0]}") from None


def _shortened(name: str, settings: Json) -> str:
    room = _LONGEST_NAME - len(settings.get("serializer", ".yaml"))
    if len(name) <= room:
        return name
    ending = "..." + hashlib.md5(name.encode(), usedforsecurity=False).hexdigest()
    return name[: room - len(ending)] + ending


def _recorded_headers(sent: Any, recorded: Any) -> bool:
    """In place of vcrpy's `headers`, since a new recording keeps only some of them."""
    return all(
        sent.headers.get(name) == value or MARKER in value or "boundary=" in value
        for name, value in recorded.headers.items()
    )


def _suites_matcher(config: Json, match_on: Sequence[Any]) -> Matcher:
    """vcrpy filters recorded requests too, so a filter may be younger than the cassette."""
    matches = vcr_bridge.matcher(match_on)

    def matcher(sent: Request, recorded: Request) -> bool:
        filtered = config["before_record_request"](vcr_bridge.to_vcr_request(recorded))
        return filtered is not None and matches(sent, vcr_bridge.from_vcr_request(filtered))

    return matcher


class VcrView:
    """The parts of `vcr.cassette.Cassette` that tests read."""

    def __init__(self, deck: Deck) -> None:
        self._deck = deck
        self._path = str(deck.path)
        self.record_mode = deck.options.record
        self.write_protected = not deck.goes_live

    def __len__(self) -> int:
        return len(self._interactions())

    @property
    def requests(self) -> list[Any]:
        return [vcr_bridge.to_vcr_request(i.request) for i in self._interactions()]

    @property
    def responses(self) -> list[Json]:
        return [vcr_bridge.to_vcr_response(i.response) for i in self._interactions()]

    @property
    def data(self) -> list[tuple[Any, Json]]:
        return list(zip(self.requests, self.responses, strict=True))

    @property
    def play_counts(self) -> Counter[int]:
        shelf = self._deck.shelf
        played = (call.source for call in self._deck.calls if call.source in shelf.played)
        return Counter(shelf.interactions.index(source) for source in played)

    @property
    def play_count(self) -> int:
        return self.play_counts.total()

    @property
    def all_played(self) -> bool:
        return len(self.play_counts) == len(self)

    def _interactions(self) -> list[Interaction]:
        new = (self._deck.source_of(call) for call in self._deck.calls if call.recording)
        return [*self._deck.shelf.interactions, *filter(None, new if self._deck.tape.live else ())]
