"""File names that survive Windows and case-insensitive disks."""

import hashlib
import re
from pathlib import Path, PurePath

from streamvcr.errors import UsageError

FOREIGN_SUFFIXES = (".yaml", ".yml", ".gz", ".toml")

_MAX_LENGTH = 80
_UNSAFE = re.compile(r"[^A-Za-z0-9_.,=+\[\]-]+|^\.|\.$")
_RESERVED = re.compile(r"^(con|prn|aux|nul|com\d|lpt\d)(?=\.|$)", re.IGNORECASE)


def portable(name: str, keep: int = 0, *, capitals: bool = False) -> str:
    """`name` if it is safe as it is; otherwise something like it, with its hash.

    The first `keep` characters stay as they are. Capitals are unsafe unless allowed,
    as two names may differ by nothing else.
    """
    safe = name[:keep] + _UNSAFE.sub("_", _RESERVED.sub(r"\1_", name[keep:]))
    if safe == name and len(name) <= _MAX_LENGTH and (capitals or name == name.lower()):
        return name
    digest = hashlib.sha256(name.encode(errors="surrogatepass")).hexdigest()[:8]
    return f"{safe[: max(keep, _MAX_LENGTH - 9)]}~{digest}"


def own_path(folder: Path, module: PurePath, test: str) -> Path:
    """`module` is relative to pytest's root."""
    steps = ["_parent" if step == ".." else step for step in module.with_suffix("").parts]
    return folder.joinpath(*steps, f"{portable(test)}.json")


def named_path(folder: Path, name: str) -> Path:
    """A name with a file's suffix is a path, and is taken as it is."""
    if name.endswith((".json", *FOREIGN_SUFFIXES)):
        return folder / name
    steps = name.split("/")
    if not all(steps) or ".." in steps:
        raise UsageError(f"{name!r} is not a cassette name; it must stay inside {folder}")
    return folder / ("/".join(portable(step, capitals=True) for step in steps) + ".json")
