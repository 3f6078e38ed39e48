"""The source copy: what a clean checkout of the work in progress would hold."""

import json
import os
import re
import shutil
import stat
from collections.abc import Callable, Sequence
from pathlib import Path

from preflight_tui.common.errors import BlockedError
from preflight_tui.common.files import naming
from preflight_tui.common.status import PLACES
from preflight_tui.common.text import shown
from preflight_tui.workspace.git import GitCall
from preflight_tui.workspace.identity import FOLDER, LINK, UNREADABLE, Identities, is_file
from preflight_tui.workspace.repository import Repository
from preflight_tui.workspace.room import BLOCK, Room
from preflight_tui.workspace.source import Head, Listing, Source, differing, scan


class Copy:
    def __init__(self, source: Source, folder: Path) -> None:
        self._source = source
        self._origin = source.heads[""].repository.top
        self._identities = Identities()
        self._expected: dict[str, str] = {}
        self.top = folder / "source" / self._origin.name
        self._ignore_file = folder.parent / ".gitignore"
        self.guard = folder / "guard"
        """A folder for the files with which toolchains keep the workspace from answering for the copy."""
        self._guards: dict[str, str] = {}
        self._size = 0

    def make(self, links: Sequence[str], stopped: Callable[[], bool]) -> None:
        with naming(self.top):
            for folder in sorted(self._source.folders):
                os.makedirs(f"{self.top}/{folder}", exist_ok=True)
            for path, identity in self._source.files.items():
                if stopped():
                    return
                self._place(path, identity)
            for path in links:
                (self.top / path).parent.mkdir(parents=True, exist_ok=True)
                (self.top / path).symlink_to(self._origin / path)
            for prefix, head in self._source.heads.items():
                own_links = [path.removeprefix(prefix) for path in links if path.startswith(prefix)]
                _borrow_history(head, self.top / prefix / ".git", own_links)
            self.guard.mkdir()

    @property
    def room(self) -> Room:
        """A little more than it took."""
        entries = len(self._source.files) + len(self._source.folders) + 32 * len(self._source.heads)
        return Room(PLACES["copy"], str(self._origin), self._size + entries * BLOCK, entries)

    def remember_guards(self) -> None:
        """Call this once the toolchains have written theirs."""
        self._guards = self._identities.of_trees([str(self.guard), str(self._ignore_file)])

    def lost_guards(self) -> list[str]:
        """The files that keep the copy apart from the workspace and from Git, and that are no longer as written."""
        return [path for path, identity in self._guards.items() if self._identities.of(path) != identity]

    def changes(self) -> list[str]:
        """The source paths that are no longer as they were copied."""
        now = scan(Listing(Repository(self.top, self.top / ".git", self.top / ".git")), self._identities)
        return differing(self._expected | self._source.commits, now.files | now.commits)

    def _place(self, path: str, identity: str) -> None:
        if is_file(identity):
            status = _copy_file(f"{self._origin}/{path}", f"{self.top}/{path}")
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
                f"{shown(path)} can't be read, so the source can't be copied",
                "Make it readable, or add it to .gitignore.",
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


def _copy_file(origin: str, destination: str) -> os.stat_result:
    """Like `shutil.copy2`, in a third of the system calls: this is most of a large project's wait."""
    try:
        reader = os.open(origin, os.O_RDONLY | os.O_NONBLOCK)
    except FileNotFoundError:
        raise BlockedError(f"{shown(origin)} vanished while it was being copied", "Check again.") from None
    try:
        status = os.fstat(reader)
        writer = os.open(destination, os.O_WRONLY | os.O_CREAT | os.O_EXCL, status.st_mode & 0o777)
        try:
            left = status.st_size
            while left > 0 and (chunk := os.read(reader, min(left, 1 << 20))):
                left -= len(chunk)
                while chunk:
                    chunk = chunk[os.write(writer, chunk) :]
            os.utime(writer, ns=(status.st_atime_ns, status.st_mtime_ns))
            if (copied := os.fstat(writer)).st_mode == status.st_mode:
                return copied
            os.fchmod(writer, stat.S_IMODE(status.st_mode))  # for the bits that the umask took
            return os.fstat(writer)
        finally:
            os.close(writer)
    finally:
        os.close(reader)


def _borrow_history(head: Head, git_dir: Path, links: Sequence[str]) -> None:
    """A repository of its own that reads the original's objects.

    `git worktree` would change the operator's repository, and `git clone` would add a remote that leads there.
    """
    origin = head.repository
    refs = GitCall(origin.top, "for-each-ref", "--format=%(objectname) %(refname)")
    for folder in ("objects/info", "refs", "info"):
        (git_dir / folder).mkdir(parents=True)
    exclude = origin.common_dir / "info/exclude"
    patterns = [os.fsdecode(exclude.read_bytes())] if exclude.is_file() else []
    patterns += ["/" + re.sub(r"([\\*?\[ ])", r"\\\1", path) for path in links]
    files = {
        "HEAD": head.commit if head.ref == "HEAD" else f"ref: {head.ref or 'refs/heads/unborn'}",
        "config": _config(origin, head),
        "objects/info/alternates": str(origin.common_dir / "objects"),
        "info/exclude": "\n".join(patterns),
        "packed-refs": refs.output().rstrip("\n"),
    }
    for name, content in files.items():
        if content:
            (git_dir / name).write_bytes(os.fsencode(content + "\n"))
    for file in (origin.git_dir / "index", origin.common_dir / "shallow", *origin.git_dir.glob("sharedindex.*")):
        if file.exists():
            shutil.copy2(file, git_dir)


def _config(origin: Repository, head: Head) -> str:
    algorithm = "sha256" if len(head.commit) == 64 else "sha1"
    return (
        f"[include]\npath = {json.dumps(str(origin.common_dir / 'config'), ensure_ascii=False)}\n"
        "[core]\nrepositoryformatversion = 1\nbare = false\nfsmonitor = false\nuntrackedCache = false\n"
        f"[extensions]\nobjectFormat = {algorithm}"
    )
