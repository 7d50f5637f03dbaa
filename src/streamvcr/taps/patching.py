"""Applies the taps while any cassette is in use. It imports no library that the test does not."""

import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from types import ModuleType
from typing import Any

from streamvcr.taps import TAPS

Patch = tuple[Any, str, Any]
"""An object, the name of its attribute, and the replacement."""


class _Patcher:
    """Also a finder on `sys.meta_path`, for a library that is first imported during a test."""

    def __init__(self) -> None:
        self._users = 0
        self._undo: list[Patch] = []
        self._prepared: dict[ModuleType, tuple[list[Patch], list[Patch] | None]] = {}
        self._patched: set[str] = set()
        self._lock = threading.RLock()
        self._finding: set[str] = set()

    @contextmanager
    def applied(self) -> Iterator[None]:
        with self._lock:
            self._users += 1
            if self._users == 1:
                sys.meta_path.insert(0, self)
        try:
            for name in TAPS:
                if library := sys.modules.get(name):
                    self._patch(name, library)
            yield
        finally:
            with self._lock:
                self._users -= 1
                if not self._users:
                    self._restore()

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name not in TAPS or name in self._finding:
            return None
        self._finding.add(name)
        try:
            spec = find_spec(name)
        finally:
            self._finding.discard(name)
        if spec and spec.loader:
            spec.loader = _PatchingLoader(spec.loader, self)  # type: ignore[assignment]
        return spec

    def _patch(self, name: str, library: ModuleType) -> None:
        patches, originals = self._prepared.get(library, ([], None))
        # A replacement calls what it replaced, so it serves again only while that is in place.
        if name not in self._patched and originals != _in_place(patches):
            patches = list(import_module(f"streamvcr.taps.{TAPS[name]}").patches(library))
            originals = _in_place(patches)
        with self._lock:
            if self._users and name not in self._patched and originals is not None:
                self._patched.add(name)
                self._prepared[library] = patches, originals
                self._undo += originals
                for owner, attribute, replacement in patches:
                    setattr(owner, attribute, replacement)

    def _restore(self) -> None:
        sys.meta_path[:] = [finder for finder in sys.meta_path if finder is not self]
        self._patched.clear()
        while self._undo:
            owner, attribute, original = self._undo.pop()
            if original is None:  # It was inherited.
                delattr(owner, attribute)
            else:
                setattr(owner, attribute, original)


def _in_place(patches: list[Patch]) -> list[Patch]:
    return [(owner, attribute, owner.__dict__.get(attribute)) for owner, attribute, _ in patches]


class _PatchingLoader:
    def __init__(self, loader: Any, patcher: _Patcher) -> None:
        self._loader, self._patcher = loader, patcher

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        assert module.__spec__
        module.__spec__.loader = module.__loader__ = self._loader
        self._loader.exec_module(module)
        self._patcher._patch(module.__name__, module)


applied = _Patcher().applied
