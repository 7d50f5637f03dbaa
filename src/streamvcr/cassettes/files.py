"""Reading cassettes as people keep them, and writing files so that none is left half done."""

import codecs
import os
import re
import uuid
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

import msgspec

from streamvcr import limits
from streamvcr.cassettes import codings, format
from streamvcr.cassettes.model import Cassette
from streamvcr.cassettes.names import FOREIGN_SUFFIXES
from streamvcr.errors import CassetteError

if TYPE_CHECKING:
    from streamvcr.cassettes.foreign.document import Form

opened: set[str] = set()
"""Every cassette that this process has read, so that none of them is pruned."""

_CONFLICT = re.compile(rb"^(?:<{7}|>{7})(?: |\r?$)", re.MULTILINE)
# No JSON string holds a line break, so this never matches inside one.
_TRAILING_COMMA = re.compile(rb",(?=[ \t]*\r?\n\s*[\]}])")
_JSON_OBJECT = re.compile(rb"\s*\{")
_OUR_VERSION = re.compile(rb'"streamvcr"\s*:')
_FOREIGN = re.compile(
    rb'\A\x1f\x8b|^(?:interactions:|requests:|\[\[interactions)|"uri"\s*:', re.MULTILINE
)
_REMEDY = "Restore it from version control, or record it again with --llm-record=all."


def load(path: str | os.PathLike[str]) -> Cassette:
    """Reads a cassette of ours, of vcrpy's or of cassetter's."""
    opened.add(os.path.abspath(path))
    data = read_text_bytes(path)
    try:
        cassette = _load_foreign(data, path)[0] if _is_foreign(data, path) else _parse(data)
    except (ValueError, RecursionError) as problem:
        raise CassetteError(f"{path}: {_diagnose(data, problem)}") from None
    for number, request in enumerate(cassette.requests):
        try:
            urlsplit(request.url)
        except ValueError:
            raise CassetteError(f"{path}: request {number} has no valid URL. {_REMEDY}") from None
    return cassette


def read_text_bytes(path: str | os.PathLike[str]) -> bytes:
    """A UTF-8 file's bytes, without any byte-order mark."""
    try:
        with open(path, "rb", buffering=0) as file:
            if os.fstat(file.fileno()).st_size > limits.FILE_BYTES:
                raise CassetteError(
                    f"{path}: it is over the limit of {limits.FILE_BYTES >> 20} MiB"
                )
            return file.read().removeprefix(codecs.BOM_UTF8)
    except OSError as problem:
        raise CassetteError(f"{path}: {problem.strerror}") from None


def is_ours(data: bytes) -> bool:
    return bool(_JSON_OBJECT.match(data) and _OUR_VERSION.search(data))


def _is_foreign(data: bytes, path: str | os.PathLike[str]) -> bool:
    """By content first, since the other tools write any format under any name."""
    if is_ours(data):
        return False
    return os.fspath(path).endswith(FOREIGN_SUFFIXES) or bool(_FOREIGN.search(data))


def unpacked(data: bytes, path: str | os.PathLike[str]) -> bytes:
    """The text of a file that may be gzipped."""
    if not data.startswith(codings.GZIP):
        return data
    try:
        return codings.gunzip(data).removeprefix(codecs.BOM_UTF8)
    except ValueError as problem:
        raise CassetteError(f"{path}: {problem}.") from None


def _load_foreign(data: bytes, path: str | os.PathLike[str]) -> tuple[Cassette, "Form"]:
    from streamvcr.cassettes.foreign import document

    text = unpacked(data, path)
    # Inside a quoted body, conflict markers are valid YAML.
    if b"<<<<<<<" in text and (damage := common_damage(text)):
        raise CassetteError(f"{path}: {damage}")
    try:
        return document.parse(text, gzipped=text is not data)
    except (ValueError, RecursionError) as problem:
        cause = _plain_damage(text, problem) or f"{problem}. {_REMEDY}"
        raise CassetteError(f"{path}: {cause}") from None


def _parse(data: bytes) -> Cassette:
    try:
        return format.parse(data)
    except msgspec.DecodeError:
        # Deleting a list's last line leaves a comma behind. A blank keeps positions as they are.
        mended, count = _TRAILING_COMMA.subn(b" ", data)
        if not count:
            raise
        return format.parse(mended)


def common_damage(data: bytes) -> str | None:
    """What version control and editors do to any text file."""
    if data.startswith(b"version https://git-lfs"):
        return "it is a Git LFS pointer. Run `git lfs pull`."
    if conflict := _CONFLICT.search(data):
        return f"{place(data, conflict.start())}: it has merge-conflict markers. Resolve them."
    try:
        data.decode()
    except UnicodeDecodeError as problem:
        return f"{place(data, problem.start)}: it is not UTF-8. Save it as UTF-8."
    return None


def place(data: bytes, offset: int) -> str:
    line, column = data.count(b"\n", 0, offset) + 1, offset - data.rfind(b"\n", 0, offset)
    return f"line {line}, column {column}"


def _plain_damage(data: bytes, problem: Exception) -> str | None:
    if damage := common_damage(data):
        return damage
    if isinstance(problem, RecursionError):
        return f"it is nested more than {limits.NESTING} levels deep."
    return None if data.strip() else f"it is empty. {_REMEDY}"


def _diagnose(data: bytes, problem: Exception) -> str:
    if damage := _plain_damage(data, problem):
        return damage
    if isinstance(problem, msgspec.ValidationError):
        try:
            version = format.version_of(_TRAILING_COMMA.sub(b" ", data))
        except (ValueError, RecursionError) as deeper:
            return _diagnose(data, deeper)
        if version is None:
            return 'it is not a cassette: it has no "streamvcr" version.'
        if version != format.VERSION:
            return (
                f"`$.streamvcr` says format version {version!r}, but this release reads version "
                f"{format.VERSION}. Upgrade pytest-streamvcr, or record it with --llm-record=all."
            )
        return f"{problem}. {_REMEDY}"
    cause, _, offset = str(problem).partition(" (byte ")
    return f"{place(data, int(offset[:-1]) if offset else len(data))}: {cause}. {_REMEDY}"


def render(cassette: Cassette, path: Path) -> bytes:
    """The content of `path`, in the format that it has or that its name asks for."""
    data = read_text_bytes(path) if path.is_file() else b""
    if is_ours(data) or not (cassette.foreign or _is_foreign(data, path)):
        return format.render(cassette)
    from streamvcr.cassettes.foreign import document

    try:
        form = _load_foreign(data, path)[1]
    except CassetteError:  # It is new, or it is damaged and has been recorded again.
        form = document.Form.named_by(path)
    try:
        return document.render(cassette, form)
    except ValueError as problem:
        raise CassetteError(f"{path}: {problem}.") from None


def write_together(contents: Mapping[Path, bytes | None]) -> None:
    """Replaces the files only once every new one is whole on disk. None deletes."""
    staged: dict[Path, Path] = {}
    try:
        for path, content in contents.items():
            if content is not None:
                path.parent.mkdir(parents=True, exist_ok=True)
                staged[path] = path.resolve().with_name(f".{uuid.uuid4().hex}.tmp")
                with staged[path].open("wb") as file:
                    file.write(content)
                    file.flush()
                    os.fsync(file.fileno())
        for path in contents:
            if path in staged:
                if path.exists():
                    staged[path].chmod(path.stat().st_mode)
                staged[path].replace(path.resolve())
            else:
                path.unlink(missing_ok=True)
    finally:
        for temporary in staged.values():
            temporary.unlink(missing_ok=True)
