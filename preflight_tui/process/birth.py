"""Telling a process from a later one with the same id."""

import sys
from contextlib import suppress


def birth(pid: int) -> str:
    """A live process's start time, or nothing. Linux counts it from boot, so setting the clock can't move it."""
    if sys.platform == "linux":
        with suppress(OSError), open(f"/proc/{pid}/stat", "rb") as file:
            fields = file.read().rpartition(b")")[2].split()
            return "" if fields[0] == b"Z" else fields[19].decode()
    else:
        import psutil

        with suppress(psutil.Error):
            process = psutil.Process(pid)
            return "" if process.status() == psutil.STATUS_ZOMBIE else f"{process.create_time():.0f}"
    return ""
