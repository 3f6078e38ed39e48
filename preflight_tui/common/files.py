"""Digests, atomic writes, and descriptors and locks that end with their process."""

import fcntl
import hashlib
import json
import os
import subprocess
import threading
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

_fork_guard = threading.RLock()
_private_descriptors: set[int] = set()


def digest(value: object) -> str:
    """A digest of any JSON value."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:32]


def token() -> str:
    return os.urandom(6).hex()


def real_path(path: Path) -> Path:
    """For a path that may not exist. Before Python 3.13, `Path.resolve` raises `RuntimeError` at a symlink loop."""
    return Path(os.path.realpath(path))


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """Give an error the path that it is about: a failed write, as on a full disk, names none."""
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error


def write_atomically(
    path: Path, content: bytes, *, mode: int = 0o600, owner: tuple[int, int] | None = None, durable: bool = False
) -> None:
    """Readers see the old content or the new. `durable` content also outlasts a power cut. `owner` has a group too."""
    draft = path.with_name(f".{token()}.draft")
    with naming(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with draft.open("xb") as file:
                if owner:
                    os.fchown(file.fileno(), *owner)
                os.fchmod(file.fileno(), mode)
                file.write(content)
                if durable:
                    file.flush()
                    os.fsync(file.fileno())
            draft.replace(path)
        except OSError:
            draft.unlink(missing_ok=True)
            raise


def no_forks() -> AbstractContextManager[object]:
    """Make `os.fork` in other threads wait until the block ends. Keep the block short.

    Preflight may run in a thread of a program that forks, as a process pool does. A fork copies every descriptor, and
    while the copy is open a lock stays held and a pipe never ends.
    """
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
