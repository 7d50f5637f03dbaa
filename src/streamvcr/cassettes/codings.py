"""Compressed files and bodies. Each function raises `ValueError` for damage or excess."""

import gzip
import io
import zlib
from collections.abc import Sequence
from importlib import import_module
from typing import Any

from streamvcr import limits

GZIP = b"\x1f\x8b"
_ZSTD = b"\x28\xb5\x2f\xfd"


def gunzip(data: bytes) -> bytes:
    try:
        return _within_limit(gzip.GzipFile(fileobj=io.BytesIO(data)).read(_room()))
    except (OSError, EOFError, zlib.error) as problem:
        raise ValueError(f"its gzip data is damaged ({problem})") from None


def decoded(body: bytes, headers: dict[str, str]) -> bytes:
    """The body decides, since some versions of vcrpy decode it and leave the header in place."""
    coding = headers.get("content-encoding", "").lower()
    labelled_text = any(word in headers.get("content-type", "") for word in ("json", "text/"))
    if body.startswith(GZIP) and (coding or labelled_text):
        return gunzip(body)
    if body.startswith(_ZSTD) and coding:
        return _unzstd(body)
    if coding not in ("br", "deflate") or _is_text(body):
        return body
    return _unbrotli(body) if coding == "br" else b"".join(inflate([body]))


def inflate(reads: Sequence[bytes]) -> list[bytes]:
    """gzip or deflate, read by read: boundaries are kept, and a cut body gives what it has."""
    head = b"".join(reads[:2])[:2]
    has_header = head == GZIP or (head[:1] == b"x" and int.from_bytes(head) % 31 == 0)
    inflater = zlib.decompressobj(zlib.MAX_WBITS | 32 if has_header else -zlib.MAX_WBITS)
    size, inflated = 0, []
    for read in reads:
        try:
            inflated.append(_within_limit(inflater.decompress(read, _room() - size), size))
        except zlib.error as problem:
            raise ValueError(f"its deflate data is damaged ({problem})") from None
        size += len(inflated[-1])
    return inflated


def _unbrotli(body: bytes) -> bytes:
    brotli = _library("brotli")
    try:
        return _within_limit(brotli.Decompressor().process(body, output_buffer_limit=_room()))
    except brotli.error:
        raise ValueError("its brotli data is damaged") from None


def _unzstd(body: bytes) -> bytes:
    zstandard = _library("zstandard")
    reader = zstandard.ZstdDecompressor().stream_reader(body, read_across_frames=True)
    try:
        return _within_limit(reader.read(_room()))
    except zstandard.ZstdError:
        raise ValueError("its zstd data is damaged") from None


def _library(name: str) -> Any:
    """A client asks for these codings only where their libraries are installed."""
    try:
        return import_module(name)
    except ImportError:
        raise ValueError(f"it is compressed; `pip install {name}` to read it") from None


def _is_text(body: bytes) -> bool:
    return body.decode(errors="ignore").encode() == body


def _room() -> int:
    return limits.DECOMPRESSED_BYTES + 1


def _within_limit(data: bytes, earlier: int = 0) -> bytes:
    if earlier + len(data) > limits.DECOMPRESSED_BYTES:
        raise ValueError(f"it expands to over the limit of {limits.DECOMPRESSED_BYTES >> 20} MiB")
    return data
