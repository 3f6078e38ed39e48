"""Descriptors and locks that end with their process.

Preflight may run in a thread of a program that forks, as a process pool does. A fork copies every descriptor, and
while the copy is open a lock stays held and a pipe never ends. A *private* descriptor is one that no fork keeps.
"""

import fcntl
import os
import subprocess
import threading
from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

_fork_guard = threading.RLock()
_private_descriptors: set[int] = set()


def no_forks() -> AbstractContextManager[object]:
    """Make `os.fork` in other threads wait until the block ends. Keep the block short."""
    return _fork_guard


def start_process(argv: Sequence[str | Path], **options: Any) -> "subprocess.Popen[bytes]":
    """Call `subprocess.Popen`, which makes pipes and waits for one to end, while no other thread can fork."""
    with no_forks():
        return subprocess.Popen(argv, **options)


def make_private(descriptor: int) -> int:
    """Keep a descriptor from forked processes. Open it and call this in one `no_forks` block."""
    _private_descriptors.add(descriptor)
    return descriptor


def open_private(path: Path, flags: int, mode: int = 0o600) -> int:
    """Open a path with a descriptor that forked processes don't keep. Close it with `close_private`."""
    with no_forks():
        return make_private(os.open(path, flags, mode))


def close_private(descriptor: int) -> None:
    with no_forks():
        _private_descriptors.discard(descriptor)
        os.close(descriptor)


def _drop_private_descriptors() -> None:
    """In a forked process, point them at the null device. If they were closed, their owners might close them again."""
    _fork_guard.release()
    if _private_descriptors:
        null = os.open(os.devnull, os.O_RDWR)
        while _private_descriptors:
            os.dup2(null, _private_descriptors.pop(), inheritable=False)
        os.close(null)


os.register_at_fork(
    before=_fork_guard.acquire,
    after_in_parent=_fork_guard.release,
    after_in_child=_drop_private_descriptors,
)


def try_lock(descriptor: int, kind: int = fcntl.LOCK_EX) -> bool:
    """Lock an open file or folder until every copy of the descriptor is closed."""
    try:
        fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def is_held(path: Path) -> bool:
    """Whether a live process has locked the path. Unlike a process id, this can't outlive its owner."""
    try:
        descriptor = open_private(path, os.O_RDONLY | os.O_NONBLOCK)
    except FileNotFoundError:
        return False
    try:
        return not try_lock(descriptor, fcntl.LOCK_SH)
    finally:
        close_private(descriptor)
