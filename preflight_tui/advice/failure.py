"""What is known about a failed probe."""

import os
import re
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path

from preflight_tui.advice.diagnostics import searchable
from preflight_tui.common.blockers import Blocker, Kind
from preflight_tui.common.record import Record
from preflight_tui.workspace.project import Project

_DENIED = r"(?i)read-only file system|EROFS|operation not permitted|permission denied"
_REFUSED_WRITE = (
    r"""(?i)(?:read-only file system|EROFS)[^\n'"]*['"]([^'"\n]+)['"]"""
    r"""|['‘"`]([^'’"`\n]+)['’"`]: read-only file system|([^\s:]*/[^\s:]*): read-only file system"""
)
DENIED_SOCKET = r"(?is)\b(?:socket|setsockopt|listen|spawnSync|bind|connect)\b.{0,300}(?:Operation not permitted|EPERM)"


class Cache(Record):
    """A folder outside the project that a tool writes to, and that a sandbox therefore denies."""

    title: str
    """Such as `Go's build cache`."""
    variable: str
    """The variable that moves it."""
    path: str
    """Where it is now."""
    signs: str = ""
    """A pattern for the tool's own words when it is denied, if those may not name the path."""
    value: str = "{folder}"
    """What to set the variable to, for a private folder."""
    needs_network: bool = False
    """Whether the tool needs sockets as well, if only to fill a private folder."""

    def is_blamed_in(self, output: str) -> bool:
        is_named = self.path in output and re.search(_DENIED, output)
        return bool(is_named or (self.signs and re.search(self.signs, output)))

    @property
    def private_value(self) -> str:
        """A value for a role's `env` that moves the cache into the project, where a sandbox lets it be written."""
        return self.value.replace("{folder}", f"{{cache}}/{self.variable.lower()}")


class Failure(Record):
    reason: str
    project: Project
    blockers: tuple[Blocker, ...] = ()
    output: str = ""
    key_line: str = ""
    """The line of the output that says the most."""
    name: str = ""
    """For a fix, the id of the check or gate."""
    argv: Sequence[str] = ()
    workspace_argv: Sequence[str] = ()
    """For a fix, the command as it runs in the workspace. `argv` may be the copy's, which has other paths."""
    copy_argv: Sequence[str] = ()
    """For a fix, the command as it would run in the source copy's first slot, if the check needs a copy."""
    environment: Mapping[str, str] = {}
    """For a fix, the operator's variables."""
    cwd: str = ""
    """Where the command started, relative to the project."""
    is_only_in_copy: bool = False
    """Whether the same check passed in the workspace."""
    folder: Path | None = None
    """The project's folder where the probe ran, which may be in the source copy."""
    is_in_worker: bool = False
    has_started: bool = True
    """Whether the agent started, if there is one."""
    sandbox: str | None = None
    """The name of the worker's operating-system sandbox, if it has one."""
    has_network: bool = False
    """Whether that sandbox lets sockets be made."""
    network_fix: str = ""
    """If it does not, how to make it."""
    withheld: Sequence[str] = ()
    links: Sequence[str] = ()
    """The ignored paths that the source copy has too."""
    caches: Sequence[Cache] = ()

    @cached_property
    def text(self) -> str:
        """What the rules search: the reason, and then the output."""
        return f"{self.reason}\n{searchable(self.output)}"

    def is_of(self, *kinds: Kind) -> bool:
        return any(blocker.kind in kinds for blocker in self.blockers)

    def subjects_of(self, *kinds: Kind) -> list[str]:
        return list(dict.fromkeys(name for each in self.blockers if each.kind in kinds for name in each.subjects))

    def shows(self, pattern: str) -> bool:
        return bool(re.search(pattern, self.text))

    @cached_property
    def refused_write(self) -> Path | None:
        """The path that the output says could not be written, since it is read-only."""
        if not (found := re.search(_REFUSED_WRITE, self.text)):
            return None
        start = (self.folder or self.project.root) / self.cwd
        return Path(os.path.normpath(start / next(filter(None, found.groups()))))

    @property
    def program(self) -> str:
        return self.argv[0] if self.argv else ""
