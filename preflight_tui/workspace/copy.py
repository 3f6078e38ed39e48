"""The source copy: what a clean checkout of the work in progress would hold."""

import fcntl
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from preflight_tui.common.blockers import BlockedError, Kind
from preflight_tui.common.descriptors import close_private, open_private
from preflight_tui.common.files import FileCopier, naming, real_path
from preflight_tui.common.status import PLACES
from preflight_tui.common.text import shown
from preflight_tui.workspace.history import borrow_history
from preflight_tui.workspace.identity import FOLDER, LINK, UNREADABLE, Identities, is_file
from preflight_tui.workspace.neighbours import branches, common_parent
from preflight_tui.workspace.packages import PackageTrees
from preflight_tui.workspace.project import Repository
from preflight_tui.workspace.room import BLOCK, Room
from preflight_tui.workspace.source import Listing, Scanner, Source, differing, is_below

_EXCLUDING_LINES = b"\n# Preflight removes these two lines when its check ends.\n.preflight/\n"


class Copy:
    def __init__(
        self, source: Source, slot: Path, packages: Sequence[str], shared: Sequence[str], neighbours: Sequence[Path]
    ) -> None:
        """It is made in the empty folder `slot`. It gets its own `packages`, and a symlink for each `shared` path."""
        self.source, self._slot, self._shared, self._neighbours = source, slot, shared, neighbours
        self._origin = source.top
        self._common_parent = common_parent(self._origin, neighbours)
        self.top = slot / self._origin.relative_to(self._common_parent)
        self.packages = packages
        """The installed folders and files of which it has its own, relative to `top`."""
        self.guard = slot / ".guard"
        """A folder for the files with which toolchains keep the workspace from answering for the copy."""
        self._ignore_file = slot.parent / ".gitignore"
        self._copier = FileCopier()
        self._trees = PackageTrees(source.heads[""].repository, self.top, slot)
        self._identities = Identities()
        self._scanner = Scanner(self._identities, source.files)
        self._expected: dict[str, str] = {}
        self._guards: dict[str, str] = {}
        self._size = 0

    def make(self, stopped: Callable[[], bool]) -> None:
        with naming(self.top):
            for folder in sorted(self.source.folders):
                os.makedirs(f"{self.top}/{folder}", exist_ok=True)
            for path, identity in self._without_packages(self.source.files).items():
                if stopped():
                    return
                self._place(path, identity)
            self._trees.place(self.packages, self._shared, stopped)
            self._link_shared_paths()
            for branch in branches(self._origin, self._neighbours):
                self._link_neighbour(branch)
            self._make_repositories()
            self.guard.mkdir()

    def keep_packages(self) -> None:
        """Call this after the last probe, so that the next attempt need not copy them again."""
        self._trees.keep()

    @property
    def room(self) -> Room:
        """A little more than it took, apart from the packages, which stay on the disk."""
        entries = len(self.source.files) + len(self.source.folders) + 32 * len(self.source.heads)
        return Room(PLACES["copy"], str(self._origin), self._size + entries * BLOCK, entries)

    def remember_guards(self) -> None:
        """Call this once the toolchains have written theirs."""
        self._guards = self._identities.of_trees([str(self.guard), str(self._ignore_file)])

    def lost_guards(self) -> list[str]:
        """The files that keep the copy apart from the workspace and from Git, and that are no longer as written."""
        return [path for path, identity in self._guards.items() if self._identities.of(path) != identity]

    def changes(self) -> list[str]:
        """The source paths that are no longer as they were copied."""
        now = self._scanner.scan(Listing(Repository(self.top, self.top / ".git", self.top / ".git")))
        return differing(self._expected | self.source.commits, self._without_packages(now.files) | now.commits)

    def _without_packages(self, files: dict[str, str]) -> dict[str, str]:
        """Git may list a symlink to installed packages as source."""
        listed = files.keys() & self.packages
        return {path: each for path, each in files.items() if path not in listed} if listed else files

    def _link_shared_paths(self) -> None:
        for path in self._shared:
            if not is_below(path, self.packages):
                (self.top / path).parent.mkdir(parents=True, exist_ok=True)
                (self.top / path).symlink_to(self._origin / path)

    def _link_neighbour(self, path: Path) -> None:
        """What seems to be beside the repository may be a symlink back into it."""
        real = real_path(path)
        target = self.top / real.relative_to(self._origin) if real.is_relative_to(self._origin) else path
        (self._slot / path.relative_to(self._common_parent)).symlink_to(target)

    def _make_repositories(self) -> None:
        ignored = [*self.packages, *self._shared]
        for prefix, head in self.source.heads.items():
            own = [path.removeprefix(prefix) for path in ignored if path.startswith(prefix)]
            borrow_history(head, self.top / prefix, own)
        # Git stops at this file. It would otherwise find the operator's repository, once a probe removed the copy's.
        (self._slot / ".git").write_text("gitdir: outside-the-source-copy\n")

    def _place(self, path: str, identity: str) -> None:
        if is_file(identity):
            try:
                status = self._copier.copy(f"{self._origin}/{path}", f"{self.top}/{path}")
            except FileNotFoundError:
                raise BlockedError(
                    Kind.COPY_FAILED,
                    f"{shown(path)} vanished while it was being copied",
                    "Check again.",
                    subjects=(path,),
                ) from None
            self._identities.assume(status, identity)
            self._size += status.st_size
        elif identity == FOLDER:
            (self.top / path).mkdir(exist_ok=True)
        elif identity.startswith(LINK):
            target = self._retarget(path, identity.removeprefix(LINK))
            (self.top / path).symlink_to(target)
            identity = LINK + target
        elif identity == UNREADABLE:
            raise BlockedError(
                Kind.COPY_FAILED,
                f"{shown(path)} can't be read, so the source can't be copied",
                "Make it readable, or add it to .gitignore.",
                subjects=(path,),
            )
        else:
            return
        self._expected[path] = identity

    def _retarget(self, path: str, target: str) -> str:
        """Keep a link into the workspace inside the copy, and let any other lead where it did."""
        destination = Path(os.path.realpath(self._origin / path))
        spelled = os.path.normpath(os.path.join(os.path.dirname(path), target))
        if not spelled.startswith(("/", "../")) and spelled != "..":
            return target
        # As spelled comes first: a way through the workspace must not work unless the copy has it too.
        for place in (Path(os.path.normpath(self._origin / spelled)), destination):
            if place.is_relative_to(self._origin):
                return os.path.relpath(place, (self._origin / path).parent)
        return target if os.path.isabs(target) else str(destination)


@contextmanager
def hidden_from_git(repository: Repository) -> Iterator[None]:
    """Keep Git from seeing the copy, even if `.preflight/.gitignore` goes.

    `git clean -x` removes that file but spares the copy, which is a repository, and `git add -A` would then stage it.
    So while a copy exists, the repository's `info/exclude` has a line for it too. If that file can't be written, then
    Git can't stage anything either.

    Worktrees share the file. Each holder has a shared lock on it, and the last to leave restores it.
    """
    path, descriptor = repository.common_dir / "info/exclude", None
    with suppress(OSError):
        path.parent.mkdir(exist_ok=True)
        descriptor = open_private(path, os.O_RDWR | os.O_CREAT | os.O_APPEND, mode=0o666)
        fcntl.flock(descriptor, fcntl.LOCK_SH)
        if _EXCLUDING_LINES not in path.read_bytes():
            os.write(descriptor, _EXCLUDING_LINES)
    try:
        yield
    finally:
        if descriptor is not None:
            with suppress(OSError):
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                _remove_excluding_lines(path)
            close_private(descriptor)


def _remove_excluding_lines(path: Path) -> None:
    """This is done in place, so that the file keeps its owner, its mode and any link to it."""
    with path.open("r+b") as file:
        before, _, after = file.read().partition(_EXCLUDING_LINES)
        after = after.replace(_EXCLUDING_LINES, b"")
        if after and not before.endswith(b"\n"):  # the operator added a line meanwhile
            after = b"\n" + after
        file.seek(len(before))
        file.write(after)
        file.truncate()
