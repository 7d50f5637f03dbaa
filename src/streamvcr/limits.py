"""The sizes beyond which input is refused. docs/limits.md states them for users."""

MEBIBYTE = 1 << 20

FILE_BYTES = 1024 * MEBIBYTE
DECOMPRESSED_BYTES = 512 * MEBIBYTE
EVENT_BYTES = 128 * MEBIBYTE
NESTING = 200
