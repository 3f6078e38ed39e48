"""A project folder and its place in a repository."""

from functools import cached_property
from pathlib import Path

from preflight_tui.common.record import Record
from preflight_tui.workspace.repository import Repository


class Project(Record):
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
        return [f for f in (*reversed(self.root.parents), self.root) if f.is_relative_to(self.repository.top)]
