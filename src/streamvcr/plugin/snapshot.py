"""`llm_snapshot`: our text in syrupy's files, with writes held back until the test has passed."""

from collections.abc import Hashable
from functools import partial
from pathlib import Path
from typing import Any, ClassVar, Self

from syrupy.assertion import SnapshotAssertion
from syrupy.data import SnapshotCollection
from syrupy.extensions.single_file import SingleFileSnapshotExtension, WriteMode
from syrupy.location import PyTestLocation
from syrupy.types import PropertyFilter, PropertyMatcher, SnapshotIndex

from streamvcr.cassettes import files
from streamvcr.cassettes.names import portable
from streamvcr.cassettes.options import unknown_name
from streamvcr.errors import StreamvcrError, UsageError
from streamvcr.plugin.trial import Trial
from streamvcr.snapshots import text
from streamvcr.snapshots.values import plain


class PartsExtension(SingleFileSnapshotExtension):
    file_extension = "jsonl"
    _write_mode = WriteMode.TEXT
    view = "parts"
    trial: ClassVar[Trial]
    """The running test's. syrupy writes through the class, so no instance can hold it."""
    _stored: bytes | None = None
    _stored_text: str | None = None
    _location = ""

    @classmethod
    def get_snapshot_name(cls, *, test_location: PyTestLocation, index: SnapshotIndex = 0) -> str:
        name = test_location.snapshot_name
        # syrupy finds a snapshot's test by the part before any parameters.
        stem = portable(name, keep=len(name.partition("[")[0]))
        return stem + (
            f"[{portable(index)}]" if isinstance(index, str) else f".{index}" * bool(index)
        )

    @classmethod
    def matches_test_location(
        cls, *, test_location: PyTestLocation, snapshot_location: str
    ) -> bool:
        path, name = Path(snapshot_location), cls.get_snapshot_name(test_location=test_location)
        return path.name.startswith((f"{name}.", f"{name}[")) and path.parent == Path(
            cls.dirname(test_location=test_location)
        )

    def read_snapshot_data_from_location(
        self, *, snapshot_location: str, snapshot_name: str, session_id: str
    ) -> str | None:
        path = Path(snapshot_location)
        data = self.trial.snapshots.get(path)
        if data is None and path.exists():
            data = files.read_text_bytes(path)
        self._stored, self._location = data, snapshot_location
        self._stored_text = None if data is None else data.decode(errors="replace")
        return self._stored_text

    @classmethod
    def write_snapshot_collection(
        cls, *, snapshot_collection: SnapshotCollection, name_order: dict[str, int] | None = None
    ) -> None:
        for snapshot in snapshot_collection:
            cls.trial.snapshots[Path(snapshot_collection.location)] = str(snapshot.data).encode()

    def serialize(
        self,
        data: Any,
        *,
        exclude: PropertyFilter | None = None,
        include: PropertyFilter | None = None,
        matcher: PropertyMatcher | None = None,
    ) -> str:
        edits = exclude or include or matcher
        edit = (
            partial(_edited, exclude=exclude, include=include, matcher=matcher) if edits else None
        )
        return text.render(data, self.view, self.trial.redactor, edit, self._stored_text)

    def matches(self, *, serialized_data: Any, snapshot_data: Any) -> bool:
        try:
            return text.same(snapshot_data, serialized_data)
        except (ValueError, RecursionError):
            return False

    def explain(self, stored: str, received: str) -> list[str]:
        remedy = "Restore it from version control, or write it again with --snapshot-update."
        if damage := files.common_damage(self._stored or b""):
            return [f"{self._location}: {damage}"]
        try:
            return text.explain(stored, received)
        except (ValueError, RecursionError) as problem:
            return [f"{self._location}: it is not JSON: {problem}. {remedy}"]


class MergedExtension(PartsExtension):
    view = "merged"


class ShapeExtension(PartsExtension):
    view = "shape"


_EXTENSIONS = {each.view: each for each in (PartsExtension, MergedExtension, ShapeExtension)}


class LlmSnapshot(SnapshotAssertion):
    @classmethod
    def beside(cls, snapshot: SnapshotAssertion, trial: Trial) -> Self:
        PartsExtension.trial = trial
        return cls(
            session=snapshot.session,
            extension_class=PartsExtension,
            test_location=snapshot.test_location,
            update_snapshots=snapshot.update_snapshots,
            update_new_snapshots_only=snapshot.update_new_snapshots_only,
        )

    def __call__(self, view: str | None = None, **options: Any) -> SnapshotAssertion:
        """`view` and syrupy's own options hold for the next comparison."""
        if view is not None:
            if view not in _EXTENSIONS:
                raise UsageError(unknown_name("view", view, list(_EXTENSIONS)))
            options["extension_class"] = _EXTENSIONS[view]
        return super().__call__(**options)

    def __repr__(self) -> str:
        """syrupy's holds the whole snapshot."""
        return "llm_snapshot"

    def _serialize(self, data: Any) -> Any:
        self._last_extension = extension = self.extension
        # syrupy wraps the matcher even when there is none, which would cost a walk of every part.
        return extension.serialize(
            data, exclude=self._exclude, include=self._include, matcher=self._matcher
        )

    def get_assert_diff(self, **options: Any) -> list[str]:
        result = self.executions[self.num_executions - 1]
        if isinstance(result.exception, StreamvcrError):
            return str(result.exception).splitlines()
        if (
            result.exception
            or result.success
            or not isinstance(self._last_extension, PartsExtension)
        ):
            return super().get_assert_diff(**options)
        if result.recalled_data is None:
            return [
                f"There is no snapshot {result.snapshot_location}",
                "Write it: --snapshot-update",
            ]
        return self._last_extension.explain(str(result.recalled_data), str(result.asserted_data))


def _edited(
    value: Any,
    path: tuple[tuple[Hashable, type], ...] = (),
    *,
    exclude: PropertyFilter | None,
    include: PropertyFilter | None,
    matcher: PropertyMatcher | None,
) -> Any:
    """syrupy's filters, with paths that start inside each part."""
    if matcher and (matched := matcher(data=value, path=path)) is not value:
        return (
            plain(matched)
            if isinstance(matched, str | int | float | dict | list | None)
            else repr(matched)
        )
    if not isinstance(value, dict | list):
        return value
    kept = {
        key: _edited(
            item, (*path, (key, type(item))), exclude=exclude, include=include, matcher=matcher
        )
        for key, item in (value.items() if isinstance(value, dict) else enumerate(value))
        if not (exclude and exclude(prop=key, path=path))
        and (not include or include(prop=key, path=path))
    }
    return kept if isinstance(value, dict) else list(kept.values())
