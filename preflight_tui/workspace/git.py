"""Questions for Git. None of them writes to the repository."""

import os
import re
import subprocess
from collections.abc import Mapping
from pathlib import Path

from preflight_tui.common.errors import UnusableError
from preflight_tui.common.record import Record

# Git sets these for its hooks. They would point Git in the copy back at the workspace.
LOCATION_VARIABLES = frozenset(
    {"GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY", "GIT_PREFIX"}
)
CONFIG_VARIABLE = re.compile(r"GIT_CONFIG_(?:COUNT|KEY_\d+|VALUE_\d+)")


def complete_config(inherited: Mapping[str, str]) -> set[str]:
    """Git refuses to run with part of a `GIT_CONFIG_*` set, so it is kept whole or not at all."""
    count = inherited.get("GIT_CONFIG_COUNT", "")
    if not count.isdecimal() or int(count) > len(inherited):
        return set()
    names = {f"GIT_CONFIG_{part}_{index}" for part in ("KEY", "VALUE") for index in range(int(count))}
    return names | {"GIT_CONFIG_COUNT"} if names <= inherited.keys() else set()


class Question:
    """A Git command that runs while its caller does something else."""

    def __init__(self, folder: Path, *arguments: str) -> None:
        self._folder = folder
        environment = {name: value for name, value in os.environ.items() if name not in LOCATION_VARIABLES}
        if not complete_config(environment):
            environment.pop("GIT_CONFIG_COUNT", None)
        try:
            self._process = subprocess.Popen(
                ["git", "-C", folder, "-c", "core.fsmonitor=false", *arguments],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                env={**environment, "LC_ALL": "C", "GIT_OPTIONAL_LOCKS": "0"},
                start_new_session=True,  # ctrl+c is for the executor to handle
            )
        except FileNotFoundError:
            raise UnusableError("Git is not installed, or not on PATH. Install it.") from None

    def answer(self, *, may_fail: bool = False) -> str:
        output, complaint = map(os.fsdecode, self._process.communicate())
        if self._process.returncode == 0:
            return output
        if may_fail:
            return ""
        if "not a git repository" in complaint:
            raise UnusableError(
                f"{self._folder} is not in a Git repository, and Git decides what is source. "
                "Run `git init` there, or name the project with -C."
            )
        raise UnusableError(f"Git failed in {self._folder}: {complaint.strip()}")


class Repository(Record):
    top: Path
    git_dir: Path
    common_dir: Path

    @classmethod
    def around(cls, folder: Path) -> "Repository":
        answer = Question(folder, "rev-parse", "--show-toplevel", "--git-dir", "--git-common-dir").answer()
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
        moved = Question(self.top, "config", "--file", str(self.common_dir / "config"), "core.worktree")
        return (self.common_dir / moved.answer(may_fail=True).strip()).resolve()

    @property
    def worktree_made(self) -> float:
        """When this linked worktree was added."""
        return (self.git_dir / "commondir").stat().st_mtime

    def ignored(self) -> list[str]:
        """The ignored files, with a wholly ignored folder as one path that ends in a slash."""
        question = Question(self.top, "ls-files", "-zoi", "--exclude-standard", "--directory")
        return question.answer().split("\0")[:-1]


def kept_files(folder: Path) -> list[str]:
    """The tracked files below a folder and the untracked, unignored ones, relative to it."""
    return Question(folder, "ls-files", "-zco", "--exclude-standard").answer().split("\0")[:-1]
