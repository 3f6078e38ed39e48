"""The stand-in: a shell script that takes the agent's place in a launch command, and then does as it is told.

It reports how it was called, and never returns to its caller. So the agent can be started in its place any number of
times, inside all that the launch's wrappers and scripts have set up, while nothing that follows the agent is run.
"""

import math
import os
import select
import shlex
import tempfile
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import psutil

from preflight_tui.common.files import token, write_atomically
from preflight_tui.common.record import Record
from preflight_tui.common.text import plain
from preflight_tui.common.waiting import never
from preflight_tui.process.command import Command, Exit, discard
from preflight_tui.process.marked_tree import MarkedTree
from preflight_tui.process.supervisor import Output, Supervisor

Changes = Mapping[str, str | None]
"""Changes to an environment. None unsets a variable."""

_TICK_SECONDS = 0.02
_MOST_ENDINGS = 20

# If a script starts several agents at once, the first takes the turn and the others stand still.
_PROGRAM = """\
#!/bin/sh
preflight_folder={folder}
set -C
if true 2>/dev/null >"$preflight_folder/turn"; then
    set +C
    {{ printf '%s\\0' "$$" "$#" "$@"; /usr/bin/env -0; }} >"$preflight_folder/arrival"
    echo arrived >"$preflight_folder/replies"
    while read -r preflight_request <"$preflight_folder/requests"; do . "$preflight_folder/$preflight_request"; done
elif [ ! -w "$preflight_folder" ]; then
    echo "Preflight's state folder can't be written to from here." >&2
fi
while :; do kill -STOP "$$"; done
"""


class Arrival(Record):
    """How the stand-in was called."""

    words: Sequence[str]
    environment: Mapping[str, str]


class StandIn:
    """Only one thread at a time may use it."""

    _run: Future[Exit]

    def __init__(self, folder: Path, supervisor: Supervisor, ending_signal: int) -> None:
        self._folder, self._supervisor, self._ending_signal = folder, supervisor, ending_signal
        self.program = folder / "stand-in"
        """It takes the command that it stands for as its arguments."""
        write_atomically(self.program, os.fsencode(_PROGRAM.format(folder=shlex.quote(str(folder)))), mode=0o700)
        self._received = bytearray()
        self._environment: Mapping[str, str] = {}
        self._first: psutil.Process | None = None
        self._has_script = False

    @contextmanager
    def running(self, argv: Sequence[str], root: Path, environment: Mapping[str, str], given: str) -> Iterator[None]:
        """Run a command that leads to the stand-in, for as long as the block lasts. `given` is its input."""
        is_over = False
        write_atomically(self._folder / "input", given.encode())
        with (
            closing(Output(self._folder / "replies", self._received.extend)) as self._replies,
            closing(Output(self._folder / "requests", discard)) as self._requests,
            (self._folder / "input").open("rb") as stdin,
            tempfile.TemporaryFile() as self._printed,
            ThreadPoolExecutor(1) as pool,
        ):
            command = Command(argv, root, environment, math.inf, self._printed, self._printed, stdin=stdin)
            command = command.but(is_unwanted=lambda: is_over, ending_signal=self._ending_signal)
            self._run = pool.submit(self._supervisor.run, command, discard)
            self._run.add_done_callback(lambda _: os.write(self._replies.writer, b"\n"))
            try:
                yield
            finally:
                is_over = True
                self._dismiss()

    @property
    def ending(self) -> Exit | None:
        """How the command ended, if it has. After a pause, this raises `StoppedError`."""
        return self._run.result() if self._run.done() else None

    def printed(self) -> str:
        """The end of what the wrappers and scripts have printed."""
        size = os.fstat(self._printed.fileno()).st_size
        return plain(os.pread(self._printed.fileno(), 1 << 16, max(size - (1 << 16), 0)).decode(errors="replace"))

    def await_arrival(self, seconds: float, is_futile: Callable[[], bool] = never) -> Arrival | None:
        """It is None if the command ended first, the time ran out, or `is_futile` came true."""
        if not self._await_reply(seconds, is_futile):
            return None
        path = self._folder / "arrival"
        pid, count, *fields = os.fsdecode(path.read_bytes()).split("\0")
        path.unlink()  # it holds the prompt and secrets
        self._environment = variables_listed(fields[int(count) :])
        self._first = self._first or psutil.Process(int(pid))
        if self._has_script:
            self._stop_callers()
        return Arrival(fields[: int(count)], self._environment)

    def become(self, argv: Sequence[str], environment: Mapping[str, str], *, is_script: bool) -> None:
        """Have the stand-in replace itself with a command that should lead to the stand-in again."""
        self._has_script |= is_script
        (self._folder / "turn").unlink()
        self._request(f"{self._setting(environment)}exec {shlex.join(argv)}\n")

    def run(
        self,
        argv: Sequence[str],
        environment: Mapping[str, str],
        streams: tuple[Path, Path, Path],
        seconds: float,
        is_unwanted: Callable[[], bool],
        must_be_killed: bool,
    ) -> Exit:
        """Run a command in the stand-in's place. `streams` are the files for its input, its output and its errors.

        If it is cut short, it gets the chance to tidy up unless it `must_be_killed`.
        """
        marker = f"PREFLIGHT_PROBE_{token().upper()}"
        tree = MarkedTree(marker, is_before_start=True)
        given, output, errors = (shlex.quote(str(path)) for path in streams)
        # macOS hides the environment of its own programs, so the command gets a parent whose command line is marked.
        marked = ["/bin/sh", "-c", f'"$@"; exit #{marker}', "sh", *argv]
        starting = f"{self._setting({**environment, marker: '1'})}exec {shlex.join(marked)}"
        self._request(f'({starting}) <{given} >{output} 2>{errors}\necho "$?" >"$preflight_folder/replies"\n')
        if status := self._await_reply(seconds, is_unwanted):
            return Exit(int(status))
        if ending := self.ending:
            return ending
        # The command may not have begun yet. The stand-in may never reply, as when its folder was removed.
        for _ in range(_MOST_ENDINGS):
            if must_be_killed:
                _kill(tree.members())
            tree.end(None, self._ending_signal)
            if self._await_reply(0.1, never) or self.ending:
                break
        return Exit(timed_out=True)

    def processes(self) -> list[psutil.Process]:
        """The process in which the stand-in first ran, and its descendants."""
        with suppress(psutil.Error):
            return [self._first, *self._first.children(recursive=True)] if self._first else []
        return []

    def _setting(self, environment: Mapping[str, str]) -> str:
        """Shell that turns the stand-in's own environment into this one."""
        own = self._environment
        lines = [f"unset {name}\n" for name in own if name not in environment and name.isidentifier()]
        for name, value in environment.items():
            if value != own.get(name) and name.isidentifier():
                lines.append(f"export {name}={shlex.quote(value)}\n")
        return "".join(lines)

    def _request(self, script: str) -> None:
        name = f"request-{token()}"
        write_atomically(self._folder / name, os.fsencode(script))
        os.write(self._requests.writer, f"{name}\n".encode())

    def _await_reply(self, seconds: float, is_futile: Callable[[], bool]) -> str:
        """The stand-in's next line. It is empty if there will be none in time."""
        deadline = time.monotonic() + seconds
        while b"\n" not in self._received:
            if self._run.done() or is_futile() or time.monotonic() > deadline:
                return ""
            poll = select.poll()
            poll.register(self._replies.reader, select.POLLIN)
            if poll.poll(_TICK_SECONDS * 1000):
                self._replies.pass_on()
        line, _, self._received[:] = self._received.partition(b"\n")
        return line.decode()

    def _stop_callers(self) -> None:
        """A stopped script can't go on, and can't run its traps when the attempt is paused or killed."""
        processes = self.processes()
        for process in processes:
            with suppress(psutil.Error):
                if str(self.program) in process.cmdline()[:2]:
                    for caller in set(process.parents()).intersection(processes):
                        caller.suspend()

    def _dismiss(self) -> None:
        """A script must not run its traps. Whatever else is left is the supervisor's to end."""
        if self._has_script:
            _kill(self.processes())
        elif self._first:
            with suppress(psutil.Error):
                self._first.terminate()


def variables_listed(entries: Iterable[str]) -> dict[str, str]:
    """The variables in what `env -0` printed, once that is split at each NUL."""
    return dict(entry.split("=", 1) for entry in entries if "=" in entry)


def changed(environment: Mapping[str, str], changes: Changes) -> dict[str, str]:
    return {name: value for name, value in {**environment, **changes}.items() if value is not None}


def _kill(processes: Collection[psutil.Process]) -> None:
    """All are stopped first, so that none acts on the end of another."""
    for end in (psutil.Process.suspend, psutil.Process.kill):
        for process in processes:
            with suppress(psutil.Error):
                end(process)
