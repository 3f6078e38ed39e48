"""Finding the files that this process's output goes to."""

import fcntl
import os
import stat
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path


def own_outputs(descriptors: Iterable[int] = (1, 2), *, also: Path | None = None) -> frozenset[str]:
    """The files that this process's output is redirected to, and `also` the report that it will write."""
    found = {os.path.realpath(also)} if also else set()
    for descriptor in descriptors:
        with suppress(OSError):
            if stat.S_ISREG(os.fstat(descriptor).st_mode):
                found.add(_path_of(descriptor))
    return frozenset(found)


def _path_of(descriptor: int) -> str:
    if get_path := getattr(fcntl, "F_GETPATH", None):  # macOS
        return os.fsdecode(fcntl.fcntl(descriptor, get_path, bytes(1024)).rstrip(b"\0"))
    return os.readlink(f"/proc/self/fd/{descriptor}")
