"""A command to run, and the ways in which it can end."""

import errno
import signal
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import IO

from preflight_tui.common.blockers import Blocker, Kind
from preflight_tui.common.record import Record
from preflight_tui.common.text import shown

Sink = Callable[[bytes], object]
"""Takes a command's output, a chunk at a time."""


def discard(chunk: bytes) -> None:
    """The sink for output that nobody wants."""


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
    is_unwanted: Callable[[], bool] = lambda: False
    """Once this is true, the command is ended as at its deadline."""
    stdin: IO[bytes] | None = None
    includes_background: bool = False
    """Whether what it leaves running has until the deadline to finish. Otherwise that is ended when it exits."""
    ending_signal: int = signal.SIGTERM
    """What its processes are sent to end them. SIGKILL follows."""


class Exit(Record):
    code: int | None = None
    """This is None if the command did not end by itself, and 128+n if signal n killed it."""
    timed_out: bool = False
    was_sandboxed: bool | None = None
    """Whether the command found itself in an operating-system sandbox. Only a rehearsal looks."""
    environment: Mapping[str, str] | None = None
    """The variables that the agent's shell had for the command, before the check's own. Only a rehearsal looks."""
    rewritten: str = ""
    """The line that ran in the command's place, if a hook of the agent's rewrote it."""


class StoppedError(Exception):
    """The attempt was paused or interrupted. The command's processes are gone."""


class StartError(Exception):
    """The program could not be started. `number` is the system's error number, if it gave one."""

    def __init__(self, program: str, number: int | None, cause: str) -> None:
        kind = Kind.NOT_STARTED
        if number == errno.ENOENT:
            kind, cause = Kind.PROGRAM_NOT_FOUND, "not found"
        elif number == errno.EACCES:
            kind = Kind.NOT_EXECUTABLE
        reason = f"could not start {shown(program)} ({cause})"
        super().__init__(reason)
        self.blocker = Blocker(kind, reason, subjects=(program,), quoted=cause)
