"""Which checkout a store serves, so that the approval, the pause and the launches follow a project that is moved.

A store is named after its project's path. It holds a note for each checkout that has used it, named after that
checkout's identity. A project whose own store has no such note looks for one in the other stores.
"""

import fcntl
import os
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from preflight_tui.common.descriptors import close_private, open_private
from preflight_tui.common.errors import UnusableError
from preflight_tui.common.files import real_path, write_atomically
from preflight_tui.common.record import Record
from preflight_tui.state.approval import APPROVAL, HISTORY, LAST_INHERITED, has_approval
from preflight_tui.state.launches import move_launches
from preflight_tui.state.pause import PAUSE, read_pause, write_pause
from preflight_tui.state.secret_marks import MARKS
from preflight_tui.state.steps import StepStore
from preflight_tui.state.store import Store
from preflight_tui.workspace.project import Repository

NOTES = "checkouts"


class Location(Record):
    """Where a project was when it last used a store."""

    root: str
    prefix: str
    inode: int
    main_root: str | None = None
    """In a linked worktree, the same project in the main checkout."""


class Checkout(Record):
    """A project in one checkout of its repository. Only `adopt` and `register` write."""

    root: Path
    prefix: str
    identity: str
    state_dir: Path
    main_root: Path | None = None

    @cached_property
    def store(self) -> Store:
        return Store.of(self.root, self.state_dir)

    @property
    def current_store(self) -> Store:
        """The store that it last used, which is the former one until that is adopted."""
        return self._former_store() or self.store

    @property
    def approval_store(self) -> Store:
        """The store that holds its approval."""
        current = self.current_store
        return current if current is self.store or has_approval(current) else self.store

    def is_paused(self) -> bool:
        # The former store is read first, because adoption moves the pause from there to here.
        return any(read_pause(store).paused for store in (self._former_store(), self.store) if store)

    def adopt(self) -> None:
        """If the project was moved, bring its approval, pause and launches along. Call this before changing any."""
        if not self._former_store():
            return
        self.store.create()
        descriptor = open_private(self.store.folder, os.O_RDONLY)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX)  # a second adoption would undo what was decided after the first
            if former := self._former_store():
                self._take_over(former)
        finally:
            close_private(descriptor)

    def register(self) -> None:
        """Leave the note by which the store is found after a move."""
        location = self._location()
        if location and self.store.read_if_intact(self._note, Location) != location:
            self.store.write(self._note, location, durable=True)

    @property
    def _note(self) -> str:
        return f"{NOTES}/{self.identity}.json"

    def _location(self) -> Location | None:
        """None where a worktree has a project that its main checkout lacks."""
        if not self.root.is_dir():
            return None
        main_root = str(self.main_root) if self.main_root else None
        return Location(str(self.root), self.prefix, self.root.stat().st_ino, main_root)

    def _is_registered(self) -> bool:
        return os.path.exists(self.store.folder / self._note)

    def _former_store(self) -> Store | None:
        return self._found if self._found and not self._is_registered() else None

    @cached_property
    def _found(self) -> Store | None:
        """The store that the project left behind. The search is made once, since the pause is polled."""
        if self._is_registered() or not (here := self._location()):
            return None
        same_folder, same_prefix = [], []
        for note in sorted(self.state_dir.glob(f"*/{self._note}")):
            store = Store(note.parent.parent)
            there = store.read_if_intact(self._note, Location)
            if there and there.inode == here.inode and self._has_left(there):
                same_folder.append(store)
            elif there and there.prefix == here.prefix and self._has_left(there):
                same_prefix.append(store)  # a move to another file system, or else a copy that has since been removed
        if has_approval(self.store) and not self.store.names(NOTES):
            same_prefix = []  # 0.2.0 left no notes, and a removed copy must not displace what it stored
        return max(same_folder or same_prefix, key=lambda store: read_pause(store).paused, default=None)

    def _has_left(self, location: Location) -> bool:
        """If the checkout is still there, this one is a copy of it, and so a project of its own."""
        root = Path(location.root)
        if not os.path.isdir(root) or root.resolve() != root:
            return True
        try:
            return Repository.around(root).identity != self.identity
        except UnusableError:
            return True

    def _take_over(self, former: Store) -> None:
        """Records are copied as bytes, so a damaged one goes on blocking. If this is cut short, it is done again."""
        if has_approval(former):
            for name in (*(f"{HISTORY}/{name}" for name in former.names(HISTORY)), APPROVAL):
                _mirror(name, former, self.store)
        marks = (f"{MARKS}/{name}" for name in former.names(MARKS))
        for name in (LAST_INHERITED, *StepStore(former, self.identity).names, *marks):
            _mirror(name, former, self.store)
        move_launches(former, self.store, self.identity)
        if read_pause(former).paused:
            write_pause(self.store, paused=True)
        self.register()
        (former.folder / self._note).unlink(missing_ok=True)
        if not former.names(NOTES):
            (former.folder / PAUSE).unlink(missing_ok=True)


def was_left_behind(store: Store) -> bool:
    """Whether every checkout that used the store has taken its note elsewhere."""
    return os.path.isdir(store.folder / NOTES) and not store.names(NOTES)


def moved_worktree(store: Store, location: Location) -> Path | None:
    """Where `git worktree move` has taken the project that left its note here, if it has not been used there yet."""
    if not location.main_root:
        return None
    with suppress(UnusableError, OSError):  # the main checkout may have gone too
        common_dir = Repository.around(Path(location.main_root)).common_dir
        for pointer in common_dir.glob("worktrees/*/gitdir"):
            top = real_path(pointer.parent / os.fsdecode(pointer.read_bytes()).removesuffix("\n")).parent
            identity = Repository(top, pointer.parent, common_dir).identity
            if f"{identity}.json" in store.names(NOTES) and (top / location.prefix).is_dir():
                return top / location.prefix
    return None


def last_location(store: Store) -> Location | None:
    """None if no checkout has left a note. Raises `DamagedError` if there are notes, and none can be read."""
    names = [f"{NOTES}/{name}" for name in store.names(NOTES) if name.endswith(".json")]
    names.sort(key=lambda name: (store.folder / name).stat().st_mtime_ns, reverse=True)
    for name in names:
        if location := store.read_if_intact(name, Location):
            return location
    return store.read(names[0], Location) if names else None


def _mirror(name: str, source: Store, target: Store) -> None:
    if (source.folder / name).exists():
        write_atomically(target.folder / name, (source.folder / name).read_bytes(), durable=True)
    else:
        (target.folder / name).unlink(missing_ok=True)
