"""What is known about a failed probe."""

from collections.abc import Sequence
from functools import cached_property

from preflight_tui.advice.diagnostics import searchable
from preflight_tui.common.record import Record
from preflight_tui.workspace.project import Project


class Failure(Record):
    reason: str
    project: Project
    output: str = ""
    argv: Sequence[str] = ()
    is_only_in_copy: bool = False
    """Whether the same check passed in the workspace."""
    is_in_worker: bool = False
    sandbox: str | None = None
    """The name of the worker's operating-system sandbox, if it has one."""
    has_network: bool = False
    """Whether that sandbox lets sockets be made."""
    withheld: Sequence[str] = ()
    links: Sequence[str] = ()
    """The ignored paths that the source copy has too."""

    @cached_property
    def text(self) -> str:
        """What the rules search: the reason, and then the output."""
        return f"{self.reason}\n{searchable(self.output)}"

    @property
    def program(self) -> str:
        return self.argv[0] if self.argv else ""
