"""Files by content, without reading any of them twice."""

import hashlib
import marshal
import os
import stat
import time
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from itertools import repeat
from pathlib import Path

MISSING = "missing"
FOLDER = "folder"
UNREADABLE = "unreadable"
LINK = "link to "

_SPARE = 5_000
"""How many hashes to keep that this process had no use for, such as another worker's binary."""


class Identities:
    """Names each file as `MODE SHA256`, remembering the answer by the file's full `stat`."""

    def __init__(self, recall: Callable[[], dict[bytes, str]] = dict) -> None:
        self._recall = recall
        self._used: set[bytes] = set()
        self.has_news = False

    @cached_property
    def _remembered(self) -> dict[bytes, str]:
        return self._recall()

    def of(self, path: str, *, follow: bool = False) -> str:
        try:
            status = os.stat(path) if follow else os.lstat(path)
            if known := self._remembered.get(stamp := _stamp(status)):
                self._used.add(stamp)
                return known
            return self._read(path, status)
        except (FileNotFoundError, NotADirectoryError):
            return MISSING
        except OSError:
            return UNREADABLE

    def of_each(self, folder: Path, paths: Sequence[str], stamps: Sequence[bytes]) -> tuple[dict[str, str], list[str]]:
        """As `of`, for many paths in a folder, given `stamps_of` them. Also returns those that had to be looked at."""
        self._used.update(stamps)
        found = dict(zip(paths, map(self._remembered.get, stamps, repeat("")), strict=True))
        unknown = [path for path, identity in found.items() if not identity]
        found.update((path, self.of(f"{folder}/{path}")) for path in unknown)
        return found, unknown

    def of_trees(self, paths: Iterable[str]) -> dict[str, str]:
        """The named files, and all that is in the named folders but bytecode."""
        found = {}
        for path in paths:
            found[path] = self.of(path, follow=True)
            if found[path] != FOLDER:
                continue
            for folder, folders, files in os.walk(path):
                folders[:] = [name for name in folders if name not in ("__pycache__", ".git")]
                for name in files:
                    found[f"{folder}/{name}"] = self.of(f"{folder}/{name}", follow=True)
                for name in folders:  # a symlink is not walked, as it may lead back up, so its target stands for it
                    found[f"{folder}/{name}"] = self.of(f"{folder}/{name}")
        return found

    def derived(self, path: str, work_out: Callable[[], str]) -> str:
        """A value that follows from a file's content. It is worked out again only when the file has changed."""
        try:
            status = os.stat(path)
        except FileNotFoundError:
            return work_out()
        stamp = b"derived" + _stamp(status)
        self._used.add(stamp)
        if known := self._remembered.get(stamp):
            return known
        was_settled, value = is_settled(status), work_out()
        if was_settled and _stamp(os.stat(path)) == _stamp(status):
            self._remembered[stamp], self.has_news = value, True
        return value

    def assume(self, status: os.stat_result, identity: str) -> None:
        self._remembered[_stamp(status)] = identity

    def worth_keeping(self) -> dict[bytes, str]:
        spare = [stamp for stamp in self._remembered if stamp not in self._used][-_SPARE:]
        return {stamp: self._remembered[stamp] for stamp in (*spare, *self._used & self._remembered.keys())}

    def _read(self, path: str, status: os.stat_result) -> str:
        if stat.S_ISLNK(status.st_mode):
            return LINK + os.readlink(path)
        if not stat.S_ISREG(status.st_mode):
            return FOLDER if stat.S_ISDIR(status.st_mode) else "special"
        was_settled = is_settled(status)
        content = hashlib.sha256()
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
        try:
            while chunk := os.read(descriptor, min(status.st_size + 1, 1 << 20)):
                content.update(chunk)
            is_same_file = _stamp(os.fstat(descriptor)) == _stamp(status)
        finally:
            os.close(descriptor)
        identity = f"{stat.S_IMODE(status.st_mode):04o} {content.hexdigest()}"
        if was_settled and is_same_file:
            self.assume(status, identity)
            self._used.add(_stamp(status))
            self.has_news = True
        return identity


def is_file(identity: str) -> bool:
    return identity[0].isdigit()


def stamps_of(folder: Path, paths: Iterable[str]) -> list[bytes]:
    """For each path, a value that changes whenever its file does. It is empty if there is no such file."""
    stamps, descriptor = [], os.open(folder, os.O_RDONLY)
    for path in paths:
        try:
            stamps.append(_stamp(os.lstat(path, dir_fd=descriptor)))
        except OSError:
            stamps.append(b"")
    os.close(descriptor)
    return stamps


def _stamp(s: os.stat_result) -> bytes:
    """Quicker to make than text, and smaller than a tuple. Version 2 spells equal numbers alike."""
    return marshal.dumps((s.st_dev, s.st_ino, s.st_mode, s.st_size, s.st_mtime_ns, s.st_ctime_ns), 2)


def is_settled(status: os.stat_result) -> bool:
    """A second write within one tick of the file system's clock would leave `stat` as it is."""
    tick = 2_000_000_000 if status.st_ctime_ns % 1_000_000_000 == 0 else 50_000_000
    return time.time_ns() - status.st_ctime_ns > tick
