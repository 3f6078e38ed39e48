"""The end of a log, as reports quote it."""

import os
from pathlib import Path

from preflight_tui.contracts.result_lines import NOTE, starts_with_collection

_MOST_BYTES = 16_384
_BLOCK_BYTES = 1 << 16


def log_tail(path: Path, lines: int) -> str:
    try:
        with path.open("rb", buffering=0) as file:
            return b"\n".join(_last_lines(file.fileno(), lines)).decode(errors="replace").rstrip()
    except OSError:
        return ""


def _last_lines(log: int, count: int) -> list[bytes]:
    """It goes back a line at a time, since the collection helper's result may alone be longer than the whole tail."""
    found: list[bytes] = []
    end, room = os.fstat(log).st_size, _MOST_BYTES
    while end > 0 and room > 0 and len(found) < count:
        start = _start_of_line(log, end)
        size = min(end - start, room)
        line = NOTE.encode() if starts_with_collection(os.pread(log, 100, start)) else os.pread(log, size, end - size)
        if found or line.strip():
            found.insert(0, line)
        end, room = start - 1, room - len(line) - 1
    return found


def _start_of_line(log: int, end: int) -> int:
    while end > 0:
        start = max(end - _BLOCK_BYTES, 0)
        if (newline := os.pread(log, end - start, start).rfind(b"\n")) >= 0:
            return start + newline + 1
        end = start
    return 0
