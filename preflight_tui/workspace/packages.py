"""The source copy's own installed packages, which are kept between attempts."""

import os
from array import array
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path

from preflight_tui.common.files import digest, write_atomically
from preflight_tui.workspace import scratch
from preflight_tui.workspace.mirror import Mirror
from preflight_tui.workspace.repository import Repository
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
        mirror = Mirror(known, trash, symlinks, stopped)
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
