"""Making one tree equal to another, by changing only what differs."""

import os
import stat
from collections.abc import Callable, Container, Mapping
from pathlib import Path

from preflight_tui.common.files import token
from preflight_tui.workspace import scratch
from preflight_tui.workspace.copying import FileCopier
from preflight_tui.workspace.identity import is_settled

Retarget = Callable[[str, str], str]
"""Gives the target for a symlink's twin, from the original's path and target."""


class Mirror:
    """A file is left alone only if neither it nor its original has been touched since it was copied.

    A *pair* is a number made from the status of both at that moment. No program can set a file's ctime, so a pair that
    is out of date matches nothing, and an old list of pairs is as safe as none.
    """

    def __init__(
        self,
        known_pairs: Container[int],
        trash: Path,
        shared: Mapping[str, str],
        stopped: Callable[[], bool],
    ) -> None:
        """Unwanted folders are moved to `trash`. `shared` has the twins that must be symlinks, with their targets."""
        self._known_pairs, self._trash, self._shared, self._stopped = known_pairs, trash, shared, stopped
        self._copier = FileCopier()
        self.pairs: list[int] = []
        self.size = 0
        """The bytes in all the files that it has met."""

    def refresh(self, origin: str, twin: str, retarget: Retarget) -> None:
        """`origin` is a file or a folder. No symlink is followed, on either side."""
        pending = [(origin, twin, os.path.lexists(twin))]
        while pending and not self._stopped():
            origin, twin, exists = pending.pop()
            try:
                pending += self._refresh_entry(origin, twin, os.lstat(twin) if exists else None, retarget)
            except (FileNotFoundError, PermissionError) as error:
                if error.filename != origin:
                    raise
                if os.path.lexists(twin):  # the original has just gone, or no probe could read it either
                    self._discard(twin)

    def _refresh_entry(
        self, origin: str, twin: str, old: os.stat_result | None, retarget: Retarget
    ) -> list[tuple[str, str, bool]]:
        """Returns what is in a folder: each original, its twin, and whether that exists."""
        status = os.lstat(origin)
        if twin in self._shared:
            self._symlink(self._shared[twin], twin, old)
        elif stat.S_ISREG(status.st_mode):
            self._file(origin, status, twin, old)
        elif stat.S_ISDIR(status.st_mode):
            return self._folder(origin, status, twin, old)
        elif stat.S_ISLNK(status.st_mode):
            self._symlink(retarget(origin, os.readlink(origin)), twin, old)
        elif old:
            self._discard(twin)
        return []

    def _folder(
        self, origin: str, status: os.stat_result, twin: str, old: os.stat_result | None
    ) -> list[tuple[str, str, bool]]:
        names = [name for name in os.listdir(origin) if name != scratch.NAME]
        is_kept = old is not None and stat.S_ISDIR(old.st_mode)
        if not is_kept:
            if old:
                os.unlink(twin)
            os.mkdir(twin)
        mode = status.st_mode | stat.S_IRWXU  # or it could not be filled
        if not old or old.st_mode != mode:
            os.chmod(twin, stat.S_IMODE(mode))
        present = set(os.listdir(twin) if is_kept else ())
        for name in present.difference(names):
            self._discard(f"{twin}/{name}")
        return [(f"{origin}/{name}", f"{twin}/{name}", name in present) for name in names]

    def _file(self, origin: str, status: os.stat_result, twin: str, old: os.stat_result | None) -> None:
        self.size += status.st_size
        if old:
            if (pair := _pair(status, old)) in self._known_pairs:
                self.pairs.append(pair)
                return
            self._discard(twin)
        can_be_recognised = is_settled(status)
        copied = self._copier.copy(origin, twin)
        if can_be_recognised:
            self.pairs.append(_pair(status, copied))

    def _symlink(self, target: str, twin: str, old: os.stat_result | None) -> None:
        if old:
            if stat.S_ISLNK(old.st_mode) and os.readlink(twin) == target:
                return
            self._discard(twin)
        os.symlink(target, twin)

    def _discard(self, path: str) -> None:
        if stat.S_ISDIR(os.lstat(path).st_mode):
            os.chmod(path, stat.S_IRWXU)
            os.rename(path, self._trash / token())
        else:
            os.unlink(path)


def _pair(origin: os.stat_result, twin: os.stat_result) -> int:
    """Unlike that of text, the hash of numbers is the same in every process."""
    return hash(
        (
            *(origin.st_ino, origin.st_mode, origin.st_size, origin.st_mtime_ns, origin.st_ctime_ns),
            *(twin.st_ino, twin.st_mode, twin.st_size, twin.st_mtime_ns, twin.st_ctime_ns),
        )
    )
