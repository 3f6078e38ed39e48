"""Judging a run from its files and stored results. Nothing here writes a file or starts a probe."""
