"""From bytes to chunks and parts, and back. Nothing here does I/O."""
