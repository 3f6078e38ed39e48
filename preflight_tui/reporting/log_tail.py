"""The end of a log, as reports quote it."""

import mmap
from pathlib import Path

from preflight_tui.contracts.collection import NOTE, starts_with_result

_MOST_BYTES = 16_384


def log_tail(path: Path, lines: int) -> str:
    try:
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as log:
            return b"\n".join(_last_lines(log, lines)).decode(errors="replace").rstrip()
    except (OSError, ValueError):  # an empty file can't be mapped
        return ""


def _last_lines(log: mmap.mmap, count: int) -> list[bytes]:
    """It goes back a line at a time, since the collection helper's result may alone be longer than the whole tail."""
    found: list[bytes] = []
    end, room = len(log), _MOST_BYTES
    while end > 0 and room > 0 and len(found) < count:
        start = log.rfind(b"\n", 0, end) + 1
        line = NOTE.encode() if starts_with_result(log[start : start + 100]) else log[max(start, end - room) : end]
        if found or line.strip():
            found.insert(0, line)
        end, room = start - 1, room - len(line) - 1
    return found
