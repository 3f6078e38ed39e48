"""A command to run, and how it ended."""

import errno
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import IO, Protocol

from preflight_tui.common.blockers import Blocker, Kind
from preflight_tui.common.record import Record
from preflight_tui.common.text import shown

Sink = Callable[[bytes], object]


class Command(Record):
    argv: Sequence[str]
    folder: Path
    environment: Mapping[str, str]
    timeout: float
    stdout: IO[bytes] | None = None
    """Where a launcher's own output goes, to keep it apart from the probe's."""
    stderr: IO[bytes] | None = None
    fifo: Path | None = None
    """A named pipe that carries the probe's output, in place of the standard streams."""
    is_unwanted: Callable[[], bool] = bool
    """Once this is true, the command is ended as at its deadline."""
    stdin: IO[bytes] | None = None
    includes_background: bool = False
    """Whether what it leaves running has until the deadline to finish. Otherwise that is ended when it exits."""


class Exit(Record):
    code: int | None = None
    """This is None if the command did not end by itself, and 128+n if signal n killed it."""
    timed_out: bool = False
    was_sandboxed: bool | None = None
    """Whether the command found itself in an operating-system sandbox. Only a rehearsal looks."""
    environment: Mapping[str, str] | None = None
    """The variables that the agent's shell had for the command, before the check's own. Only a rehearsal looks."""


class StoppedError(Exception):
    """The attempt was paused or interrupted. The command's processes are gone."""


class StartError(Exception):
    """The program could not be started. `cause` is in the system's words."""

    def __init__(self, program: str, cause: str) -> None:
        super().__init__(f"could not start {shown(program)} ({cause})")
        kinds = {"not found": Kind.PROGRAM_NOT_FOUND, os.strerror(errno.EACCES): Kind.NOT_EXECUTABLE}
        self.blocker = Blocker(kinds.get(cause, Kind.NOT_STARTED), str(self), subjects=(program,), quoted=cause)


class Host(Protocol):
    def run(self, command: Command, sink: Sink) -> Exit:
        """Run a command to its end or deadline, and return once all its processes are gone.

        Raises `BlockedError` if its exit status was not seen, or if one of its processes could not be ended.
        Several threads may call this at once.
        """

    def raise_if_stopped(self) -> None:
        """Raises `StoppedError` once the attempt has been paused or interrupted."""

    def remove_at_end(self, path: Path) -> None:
        """Have a file or folder removed after the last command has ended, even if this process is killed."""
