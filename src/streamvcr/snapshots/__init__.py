"""Snapshots as text: one JSON value a line. The plugin hands that text to syrupy."""
