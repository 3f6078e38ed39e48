"""A project, and the Git repository that it is in."""

import os
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from preflight_tui.common.errors import UnusableError
from preflight_tui.common.files import digest
from preflight_tui.common.record import Record
from preflight_tui.workspace.git import GitCall


class Repository(Record):
    """One checkout: the main one, or a linked worktree."""

    top: Path
    git_dir: Path
    common_dir: Path

    @classmethod
    def around(cls, folder: Path) -> "Repository":
        answer = GitCall(folder, "rev-parse", "--show-toplevel", "--git-dir", "--git-common-dir").output()
        paths = answer.removesuffix("\n").split("\n")
        if len(paths) != 3:
            raise UnusableError(f"{str(folder)!r} has a line break in its path. Rename the folder.")
        return cls(*((folder / path).resolve() for path in paths))

    @property
    def main_checkout(self) -> Path | None:
        """Where this is a linked worktree, the checkout that it was made from."""
        if self.git_dir == self.common_dir:
            return None
        if self.common_dir.name == ".git":
            return self.common_dir.parent
        moved = GitCall(self.top, "config", "--file", str(self.common_dir / "config"), "core.worktree")
        return (self.common_dir / moved.output(may_fail=True).strip()).resolve()

    @cached_property
    def identity(self) -> str:
        """What tells this checkout from others, wherever it is moved. A copy that keeps file times shares it."""
        return self.main_identity if self.git_dir == self.common_dir else _worktree_identity(self.git_dir)

    @cached_property
    def main_identity(self) -> str:
        """The main checkout's identity. Git writes `description` once, unless its template has none."""
        try:
            return digest(["made", (self.common_dir / "description").stat().st_mtime_ns])
        except FileNotFoundError:
            return digest(["inode", self.common_dir.stat().st_ino])

    def is_gone(self) -> bool:
        """A new worktree in the same place is not this one."""
        try:
            is_replaced = self.git_dir != self.common_dir and _worktree_identity(self.git_dir) != self.identity
        except OSError:
            return True
        return is_replaced or not os.path.isdir(self.top)

    def linked_worktrees(self) -> tuple[str, ...]:
        """The identities of the worktrees that were made from this checkout."""
        identities = []
        for git_dir in sorted(self.git_dir.glob("worktrees/*")):
            with suppress(OSError):  # Git may be adding or removing it
                identities.append(_worktree_identity(git_dir))
        return tuple(identities)

    def all_checkouts(self) -> list[Path]:
        """The tops of this checkout, the main one and every linked worktree that Git knows of."""
        lines = GitCall(self.top, "worktree", "list", "--porcelain").output().split("\n")
        listed = (Path(line.removeprefix("worktree ")) for line in lines if line.startswith("worktree "))
        return list(dict.fromkeys([self.top, *listed]))

    @property
    def worktree_made(self) -> float:
        """When this linked worktree was added."""
        return (self.git_dir / "commondir").stat().st_mtime

    def branch(self) -> str:
        """The branch that is checked out, else the commit."""
        name = GitCall(self.top, "branch", "--show-current").output().strip()
        return name or GitCall(self.top, "rev-parse", "--short", "HEAD").output(may_fail=True).strip()

    def ignored(self) -> list[str]:
        """The ignored files, with a wholly ignored folder as one path that ends in a slash."""
        call = GitCall(self.top, "ls-files", "-zoi", "--exclude-standard", "--directory")
        return call.output().split("\0")[:-1]


class Project(Record):
    """A folder in a repository, which need not be its top."""

    root: Path
    repository: Repository

    @cached_property
    def prefix(self) -> str:
        """What turns a path in the project into one in the repository."""
        return "".join(f"{part}/" for part in self.root.relative_to(self.repository.top).parts)

    @cached_property
    def main_root(self) -> Path | None:
        """In a linked worktree, the same project in the main checkout."""
        main = self.repository.main_checkout
        return main / self.prefix if main else None

    @property
    def checkouts(self) -> list[Path]:
        return [self.root, self.main_root] if self.main_root else [self.root]

    @property
    def lineage(self) -> list[Path]:
        """The folders from the top of the repository down to the project."""
        folders = (*reversed(self.root.parents), self.root)
        return [folder for folder in folders if folder.is_relative_to(self.repository.top)]


def kept_files(folder: Path) -> list[str]:
    """The tracked files below a folder and the untracked, unignored ones, relative to it."""
    return GitCall(folder, "ls-files", "-zco", "--exclude-standard").output().split("\0")[:-1]


def _worktree_identity(git_dir: Path) -> str:
    """Git reuses a removed worktree's name, but writes `commondir` only when it adds one."""
    return digest(["worktree", git_dir.name, (git_dir / "commondir").stat().st_mtime_ns])
