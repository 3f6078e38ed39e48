"""The run as it stands. Nothing here writes a file or starts a probe."""
