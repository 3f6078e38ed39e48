"""Digests and names for files, and reading, writing and copying them."""

import fcntl
import hashlib
import json
import os
import stat
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_FICLONE = 0x40049409
"""Linux's request to share a file's blocks until either side is written. Python names it from 3.12."""


def digest(value: object) -> str:
    """A digest of any JSON value."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:32]


def token() -> str:
    """A random word, for a name that must not clash."""
    return os.urandom(6).hex()


def real_path(path: Path) -> Path:
    """For a path that may not exist. Before Python 3.13, `Path.resolve` raises `RuntimeError` at a symlink loop."""
    return Path(os.path.realpath(path))


def text_of(path: Path) -> str:
    """A project file's text. One that is missing or can't be read is for the project's own tools to report."""
    try:
        return path.read_text("utf-8-sig", "replace") if path.is_file() else ""
    except OSError:
        return ""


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


class FileCopier:
    """Like `shutil.copy2`, in a third of the system calls, since copying is most of a large project's wait.

    It clones files until the file system refuses.
    """

    def __init__(self) -> None:
        self._may_clone = sys.platform == "linux"

    def copy(self, origin: str, destination: str) -> os.stat_result:
        """Returns the status of the new file. Nothing may be at `destination` yet."""
        reader = os.open(origin, os.O_RDONLY | os.O_NONBLOCK)
        try:
            status = os.fstat(reader)
            writer = os.open(destination, os.O_WRONLY | os.O_CREAT | os.O_EXCL, status.st_mode & 0o777)
            try:
                if not self._clone(reader, writer):
                    _transfer(reader, writer, status.st_size)
                os.utime(writer, ns=(status.st_atime_ns, status.st_mtime_ns))
                if (copied := os.fstat(writer)).st_mode == status.st_mode:
                    return copied
                os.fchmod(writer, stat.S_IMODE(status.st_mode))  # for the bits that the umask took
                return os.fstat(writer)
            finally:
                os.close(writer)
        finally:
            os.close(reader)

    def _clone(self, reader: int, writer: int) -> bool:
        if self._may_clone:
            try:
                fcntl.ioctl(writer, _FICLONE, reader)
            except OSError:
                self._may_clone = False
        return self._may_clone


def _transfer(reader: int, writer: int, left: int) -> None:
    while left > 0 and (chunk := os.read(reader, min(left, 1 << 20))):
        left -= len(chunk)
        while chunk:
            chunk = chunk[os.write(writer, chunk) :]
