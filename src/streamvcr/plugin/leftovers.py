"""Cassettes that no test uses. When in doubt, a file is kept."""

import os
from collections.abc import Iterator
from contextlib import suppress
from fnmatch import fnmatch
from pathlib import Path

import pytest

from streamvcr.errors import StreamvcrError
from streamvcr.plugin.run import Run

_SELECTING = ("keyword", "markexpr", "deselect", "ignore", "ignore_glob", "lf", "stepwise")


def claims_of(item: pytest.Item, folder: Path) -> Iterator[Path]:
    from streamvcr.plugin import paths

    with suppress(StreamvcrError):
        yield paths.cassette_path(item, folder, paths.marked(item)[0])


def review(run: Run, sound: bool) -> None:
    """`sound` is whether every selected test ran and none failed."""
    reviewed = sound and _asked_for_folders(run.config) and _review_if_full(run)
    if not reviewed and run.config.getoption("llm_prune"):
        run.note("not pruned", "", "--llm-prune needs a full run in which no test fails")


def _review_if_full(run: Run) -> bool:
    config = run.config
    recorded_again = [
        Path(p) for kind, p, detail in run.notes if (kind, detail) == ("used", "shared")
    ]
    used = {path.resolve() for path in run.noted("used")}
    suspects = [
        path
        for path in sorted(run.cassette_folder.rglob("*.json"))
        if path.resolve() not in used and _looks_like_ours(path)
    ]
    if not (suspects or recorded_again):
        return True
    ran = run.noted("ran")
    absent = [module for module in _test_modules(config) if module not in ran]
    if _left_out(config, absent):
        return False
    # A module that did not run may use any named cassette.
    names_known = not run.noted("skipped module") and not any(
        b"llm_" in module.read_bytes() for module in absent
    )
    from streamvcr.cassettes import tape

    for path in recorded_again if names_known else ():
        claimed = ("used", str(path), "skipped") in run.notes
        if not claimed and (dropped := tape.drop_stale(run.shared_folder, path)):
            run.note("updated", path, f"dropped {dropped} request(s) that no test makes")
    writing = config.getoption("llm_prune") and config.getoption("llm_record") != "verify"
    for path in filter(lambda path: _is_leftover(path, run, ran, names_known), suspects):
        if writing:
            path.unlink()
            with suppress(OSError):
                path.parent.rmdir()
        run.note(*(("pruned", path) if writing else ("unused", path, "--llm-prune deletes it")))
    return True


def _looks_like_ours(path: Path) -> bool:
    """Cheap, since the folder may be full of another tool's files. A formatter may sort keys."""
    if path.is_symlink() or not path.is_file():
        return False
    with path.open("rb") as file:
        head = file.read(64)
        file.seek(max(path.stat().st_size - 1024, 0))
        return b'"streamvcr"' in head + file.read()


def _is_leftover(path: Path, run: Run, ran: set[Path], names_known: bool) -> bool:
    """Only a file that this plugin recorded, and that still lies where it put it."""
    from streamvcr.cassettes import files, names

    try:
        cassette = files.load(path)
        files.opened.clear()  # Reading it here is no use of it.
        if cassette.name:
            return names_known and path == names.named_path(run.cassette_folder, cassette.name)
    except StreamvcrError:
        return False
    module, _, test = (cassette.test or "").partition("::")
    if not test or path != names.own_path(run.cassette_folder, Path(module), test):
        return False
    source = run.config.rootpath / module
    return source in ran or not source.exists()


def _asked(config: pytest.Config) -> list[Path]:
    """The paths that narrow the run. `testpaths` is the whole suite."""
    if config.args_source is pytest.Config.ArgsSource.TESTPATHS:
        return []
    return [(config.invocation_params.dir / argument).resolve() for argument in config.args]


def _asked_for_folders(config: pytest.Config) -> bool:
    """Cheap, so that running one test does not read the whole tree."""
    selecting = any(config.getoption(option, None) for option in _SELECTING)
    return not selecting and all(path.is_dir() for path in _asked(config))


def _left_out(config: pytest.Config, absent: list[Path]) -> bool:
    """Whether a module of the suite lies outside the folders that were asked for."""
    asked = _asked(config)
    suite = [config.rootpath / path for path in config.getini("testpaths") or ["."]]
    wanted = (module for module in absent if any(map(module.is_relative_to, suite)))
    return bool(asked) and not all(any(map(m.resolve().is_relative_to, asked)) for m in wanted)


def _test_modules(config: pytest.Config) -> Iterator[Path]:
    skipped, patterns = config.getini("norecursedirs"), config.getini("python_files")
    for folder, subfolders, names in os.walk(config.rootpath):
        if "pyvenv.cfg" in names or "conda-meta" in subfolders:
            subfolders.clear()
            continue
        subfolders[:] = [name for name in subfolders if not any(fnmatch(name, p) for p in skipped)]
        yield from (Path(folder, name) for name in names if any(fnmatch(name, p) for p in patterns))
