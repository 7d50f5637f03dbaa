"""Which file is a test's cassette."""

import os
from pathlib import Path
from typing import Any

import pytest

from streamvcr.cassettes import names
from streamvcr.errors import UsageError


def name_of(item: pytest.Item) -> str:
    """Not from the node id, to which xdist may add a group."""
    classes = [node.name for node in item.listchain() if isinstance(node, pytest.Class)]
    return ".".join([*classes, item.name])


def module_of(item: pytest.Item) -> Path:
    return Path(os.path.relpath(item.path, item.config.rootpath))


def marked(item: pytest.Item) -> tuple[str | None, dict[str, Any]]:
    """The name and options of the markers. The closest has the last word."""
    options: dict[str, Any] = {}
    for marker in reversed(list(item.iter_markers("llm_cassette"))):
        if len(marker.args) > 1:
            raise UsageError("the llm_cassette marker takes one name, then options by keyword")
        options |= dict(zip(["name"], marker.args, strict=False)) | dict(marker.kwargs)
    name = options.pop("name", None)
    if not (name is None or isinstance(name, str | os.PathLike)):
        raise UsageError(f"a cassette's name is a string, not {name!r}")
    return None if name is None else str(name), options


def cassette_path(item: pytest.Item, folder: Path, name: str | None) -> Path:
    if name is not None:
        return names.named_path(folder, name)
    return names.own_path(folder, module_of(item), name_of(item))
