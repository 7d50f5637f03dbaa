"""Compressed files and bodies. Each function raises `ValueError` for damage or excess."""

import gzip
import io
import zlib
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
    return _unbrotli(body) if coding == "br" else _inflate(body)


def _inflate(body: bytes) -> bytes:
    inflater = zlib.decompressobj(zlib.MAX_WBITS if body.startswith(b"x") else -zlib.MAX_WBITS)
    try:
        return _within_limit(inflater.decompress(body, _room()))
    except zlib.error as problem:
        raise ValueError(f"its deflate data is damaged ({problem})") from None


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


def _within_limit(data: bytes) -> bytes:
    if len(data) > limits.DECOMPRESSED_BYTES:
        raise ValueError(f"it expands to over the limit of {limits.DECOMPRESSED_BYTES >> 20} MiB")
    return data
