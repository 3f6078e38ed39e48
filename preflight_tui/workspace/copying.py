"""Copying one file, which is most of a large project's wait."""

import fcntl
import os
import stat
import sys

_FICLONE = 0x40049409
"""Linux's request to share a file's blocks until either side is written. Python names it from 3.12."""


class FileCopier:
    """Like `shutil.copy2`, in a third of the system calls. It clones until the file system refuses."""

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
