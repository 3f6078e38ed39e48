"""The source copy's own installed packages, which are kept between attempts."""

import os
import stat
from array import array
from collections.abc import Callable, Container, Mapping, Sequence
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path

from preflight_tui.common.files import FileCopier, digest, token, write_atomically
from preflight_tui.workspace import scratch
from preflight_tui.workspace.identity import is_settled
from preflight_tui.workspace.project import Repository
from preflight_tui.workspace.room import Room


class PackageTrees:
    """Each tree is moved into the copy, made equal to the workspace's, and moved out again after the probes.

    Nothing about a kept tree is trusted, so a kill at any moment costs only the time to copy it again.
    """

    def __init__(self, repository: Repository, top: Path, slot: Path) -> None:
        """`top` is that of the copy, which is in `slot`."""
        self._repository, self._top, self._slot = repository, top, slot
        self._kept = scratch.kept_packages(slot)
        # pytest never enters the first of these folders, however it is configured, and JavaScript's tools skip the
        # second. Most other tools skip `.preflight` for its dot.
        self._shelf = self._kept / "__pycache__/node_modules"
        self._placed: list[str] = []
        self._size = 0

    def place(self, paths: Sequence[str], shared: Sequence[str], stopped: Callable[[], bool]) -> None:
        """Any of the `shared` paths that is inside a tree becomes a symlink to the workspace."""
        origin, trash = self._repository.top, self._slot / ".trash"
        if paths and _is_direct(self._shelf):
            self._take_kept(paths)
        known = self._known_pairs()
        scratch.remove_if_there(self._kept)  # what is left is no longer installed
        if not paths:
            return
        trash.mkdir()
        symlinks = {f"{self._top}/{path}": f"{origin}/{path}" for path in shared}
        mirror = _Mirror(known, trash, symlinks, stopped)
        for path in paths:
            self._placed.append(path)
            (self._top / path).parent.mkdir(parents=True, exist_ok=True)
            tree = os.path.realpath(origin / path)
            mirror.refresh(tree, f"{self._top}/{path}", partial(self._retarget, path, tree))
        self._size = mirror.size
        write_atomically(self._kept / "pairs", array("q", mirror.pairs).tobytes())

    def keep(self) -> None:
        """A tree that can't be kept is removed with the copy. So are all, if the disk has less room than they take."""
        if not Room("packages", str(self._slot), self._size, files=1).is_free():
            return
        for path in self._placed:
            # A probe may have put a symlink on the way, and then this would move somebody else's folder.
            if _is_direct(self._top / path) and _is_direct(self._shelf):
                with suppress(OSError):
                    self._shelf.mkdir(parents=True, exist_ok=True)
                    os.rename(self._top / path, self._shelf / digest(path))

    def _take_kept(self, paths: Sequence[str]) -> None:
        for path in paths:
            with suppress(OSError):
                (self._top / path).parent.mkdir(parents=True, exist_ok=True)
                os.rename(self._shelf / digest(path), self._top / path)

    def _known_pairs(self) -> set[int]:
        try:
            return set(array("q", (self._kept / "pairs").read_bytes()))
        except (OSError, ValueError):
            return set()

    def _retarget(self, path: str, tree: str, link: str, target: str) -> str:
        """Keep a link into the tree or the workspace inside the copy, and let any other lead where it did.

        The packages at `path` are really in `tree`, which is elsewhere if `path` is a symlink.
        """
        spelled = os.path.normpath(os.path.join(os.path.dirname(link), target))
        is_relative, top = not os.path.isabs(target), str(self._repository.top)
        if is_relative and spelled.startswith(f"{tree}/") and not target.startswith(_way_out(tree, link)):
            return target
        twins = {tree: f"{top}/{path}", top: top}
        if is_relative and self._main_checkout and Path(tree).is_relative_to(self._main_checkout):
            twins[str(self._main_checkout)] = top  # a worktree that borrows its packages has the same members
        for destination in map(Path, (spelled, os.path.realpath(link))):
            for folder, twin in twins.items():
                if destination.is_relative_to(folder):
                    start = os.path.dirname(twins[tree] + link.removeprefix(tree))
                    return os.path.relpath(twin / destination.relative_to(folder), start)
        return spelled if is_relative else target

    @cached_property
    def _main_checkout(self) -> Path | None:
        return self._repository.main_checkout


def _way_out(tree: str, link: str) -> str:
    """How a link's target begins if it leaves the tree, even to come back."""
    return "../" * link.removeprefix(tree).count("/")


def _is_direct(path: Path) -> bool:
    return os.path.realpath(path) == str(path)


_Retarget = Callable[[str, str], str]
"""Gives the target for a symlink's twin, from the original's path and target."""


class _Mirror:
    """Makes one tree equal to another, by changing only what differs.

    A file is left alone only if neither it nor its original, whose *twin* it is, has been touched since it was copied.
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

    def refresh(self, origin: str, twin: str, retarget: _Retarget) -> None:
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
        self, origin: str, twin: str, old: os.stat_result | None, retarget: _Retarget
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
