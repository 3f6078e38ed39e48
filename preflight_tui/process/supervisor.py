"""Running a command to its end or its deadline, and leaving none of its processes behind.

This is the executor's side. The commands are started by other processes, the keeper and its reapers: see `keeper`.
"""

import math
import os
import select
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import closing, suppress
from importlib.util import find_spec
from pathlib import Path

from preflight_tui.common.blockers import BlockedError, Kind
from preflight_tui.common.descriptors import close_private, make_private, no_forks, open_private, start_process
from preflight_tui.common.files import token
from preflight_tui.common.record import Record
from preflight_tui.common.text import listed, shown
from preflight_tui.process.channel import receive, send
from preflight_tui.process.command import Command, Exit, Sink, StartError, StoppedError

_START_KEEPER = "import sys; sys.path += sys.argv[1:]; from preflight_tui.process.keeper import main; main()"
_TICK_MILLISECONDS = 50


class Supervisor:
    """Any number of threads may call `run` at once. Call `close` after they have all returned."""

    def __init__(self, lock: int | None, stopped: Callable[[], bool]) -> None:
        """`lock` is the attempt lock's descriptor, if the commands are part of an attempt."""
        self._stopped = stopped
        self._keeper = _Keeper(lock)

    def run(self, command: Command, sink: Sink) -> Exit:
        """Run a command to its end or deadline, and return once all its processes are gone.

        Raises `BlockedError` if its exit status was not seen, or if one of its processes could not be ended.
        """
        self.raise_if_stopped()
        with closing(Output(command.fifo, sink)) as output:
            reaper, report = self._keeper.lend_reaper(), None
            try:
                report = self._follow(command, reaper, output)
            finally:
                if report and report.is_reaper_reusable:
                    self._keeper.take_back(reaper)
                else:
                    _dismiss(reaper)
            output.finish()
        if report.survivors is not None:
            raise survivors_error(report.survivors)
        if report.was_stopped:
            raise StoppedError
        if report.was_reaper_lost:
            raise _lost_reaper_error(command.argv[0])
        if report.code is None:
            return Exit(timed_out=True)
        return Exit(report.code if report.code >= 0 else 128 - report.code)

    def raise_if_stopped(self) -> None:
        """Raises `StoppedError` once the attempt has been paused or interrupted."""
        if self._stopped():
            raise StoppedError

    def remove_at_end(self, path: Path) -> None:
        """Have a file or folder removed after the last command has ended, even if this process is killed."""
        self._keeper.remove_at_end(path)

    def close(self) -> None:
        """Wait until the keeper and the reapers have exited, and so no longer hold the attempt lock."""
        self._keeper.close()

    def _follow(self, command: Command, reaper: socket.socket, output: "Output") -> "_Report":
        """Have the reaper start the command, and pass on its output until its processes have been ended."""
        # Each command's marker has a name of its own, so a Preflight inside a probe adds one and replaces none.
        marker = f"PREFLIGHT_PROBE_{token().upper()}"
        pid, deadline = None, math.inf
        was_stopped = was_asked_to_end = False
        events = select.poll()
        events.register(output.reader, select.POLLIN)
        events.register(reaper, select.POLLIN)
        try:
            _ask_to_start(reaper, command, marker, output)
            while True:
                ready = dict(events.poll(_TICK_MILLISECONDS))
                if output.reader in ready:
                    output.pass_on()
                if reaper.fileno() in ready:
                    match receive(reaper)[0]:
                        case "failed", file, number, cause:
                            raise StartError(os.fsdecode(file or command.argv[0]), number, cause)
                        case "started", pid:
                            deadline = time.monotonic() + command.timeout
                        case "ended", code, survivors:
                            is_reusable = survivors is None and not was_asked_to_end
                            return _Report(code, survivors, was_stopped, is_reaper_reusable=is_reusable)
                if not was_asked_to_end:
                    was_stopped = self._stopped()
                    if was_stopped or time.monotonic() >= deadline or command.is_unwanted():
                        was_asked_to_end = True
                        with suppress(OSError):  # If the reaper has died, the next read shows it.
                            reaper.shutdown(socket.SHUT_WR)
        except ConnectionError:
            from preflight_tui.process.marked_tree import MarkedTree  # It loads psutil.

            survivors = MarkedTree(marker).end(pid, command.ending_signal)
            return _Report(None, survivors, was_stopped, was_reaper_lost=True)


class _Report(Record):
    code: int | None
    """The exit code, or the negated number of a signal. It is None if the command had to be ended."""
    survivors: list[tuple[int, str]] | None
    """As `Tree.end` returns them."""
    was_stopped: bool
    was_reaper_lost: bool = False
    is_reaper_reusable: bool = False


def _ask_to_start(reaper: socket.socket, command: Command, marker: str, output: "Output") -> None:
    environment = {**command.environment, "PWD": str(command.folder), marker: "1"}
    request = {
        "argv": [os.fsencode(word) for word in command.argv],
        "folder": os.fsencode(command.folder.absolute()),
        "environment": {os.fsencode(name): os.fsencode(value) for name, value in environment.items() if name},
        "marker": marker,
        "includes_background": command.includes_background,
        "ending_signal": int(command.ending_signal),
    }
    streams = [file.fileno() if file else output.writer for file in (command.stdout, command.stderr)]
    if command.stdin:
        streams.append(command.stdin.fileno())
    send(reaper, request, streams)


def survivors_error(survivors: list[tuple[int, str]]) -> BlockedError:
    names = listed([f"{shown(program)} (process {pid})" for pid, program in survivors], 5)
    return BlockedError(
        Kind.PROCESS_LOST,
        f"the probe left {names or 'a hidden process'} running, and Preflight could not end it",
        "End it yourself, with `sudo kill -9` if it runs as another user. "
        "Then make the check stop what it starts, or start that service before checking.",
        subjects=tuple(program for _, program in survivors),
    )


def _lost_reaper_error(program: str) -> BlockedError:
    return BlockedError(
        Kind.PROCESS_LOST,
        f"the exit status of {shown(program)} was not seen, "
        "because the process that Preflight started to watch it has died",
        "Check again. If it happens again, look for what kills Python processes, such as `pkill` in a check "
        "or a lack of memory.",
        subjects=(program,),
    )


class Output:
    """A pipe, or a named pipe at `fifo`, whose content is passed on to `sink`."""

    def __init__(self, fifo: Path | None, sink: Sink) -> None:
        self._sink = sink
        self._failure: OSError | None = None
        # The writing end stays open here too, so the pipe never reads as ended. The reaper says when a command has.
        if fifo:
            os.mkfifo(fifo, 0o600)
            self.reader = open_private(fifo, os.O_RDONLY | os.O_NONBLOCK)
            self.writer = open_private(fifo, os.O_WRONLY)
        else:
            with no_forks():
                self.reader, self.writer = map(make_private, os.pipe())
            os.set_blocking(self.reader, False)

    def pass_on(self) -> bool:
        """Give the sink one chunk of what has come, and return whether there was any."""
        try:
            chunk = os.read(self.reader, 1 << 16)
        except BlockingIOError:
            return False
        if not self._failure:
            try:
                self._sink(chunk)
            except OSError as error:  # A full disk is reported by `finish`, once the processes have ended.
                self._failure = error
        return True

    def finish(self) -> None:
        """Pass on what the pipe still holds, without following for ever a writer that could not be ended."""
        for _ in range(64):
            if not self.pass_on():
                break
        if self._failure:
            raise self._failure

    def close(self) -> None:
        close_private(self.reader)
        close_private(self.writer)


class _Keeper:
    """Starts the keeper without waiting for it, and lends each of its reapers to one thread at a time."""

    def __init__(self, lock: int | None) -> None:
        self._guard = threading.Lock()
        self._idle_reapers: list[socket.socket] = []
        self._connection, theirs = _socket_pair()
        try:
            send(self._connection, "lock", [] if lock is None else [lock])
            # It is isolated from Python's variables and from site-packages, and is told where its imports are.
            self._process = start_process(
                [sys.executable, "-I", "-S", "-c", _START_KEEPER, *_import_folders()],
                cwd="/",
                stdin=theirs,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )
        except BaseException:
            _close(self._connection)
            raise
        finally:
            _close(theirs)

    def lend_reaper(self) -> socket.socket:
        """Return a connection to a reaper that has no command. If the keeper has died, it reads as closed."""
        with self._guard:
            if self._idle_reapers:
                return self._idle_reapers.pop()
            ours, theirs = _socket_pair()
            with suppress(OSError):
                send(self._connection, "reaper", [theirs.fileno()])
                receive(self._connection)  # macOS may lose a socket that is closed before it has been received.
            _close(theirs)
            return ours

    def take_back(self, reaper: socket.socket) -> None:
        """Keep a reaper for a later command. It must have no process left."""
        with self._guard:
            self._idle_reapers.append(reaper)

    def remove_at_end(self, path: Path) -> None:
        with self._guard, suppress(OSError):  # If the keeper has died, the next command shows it.
            send(self._connection, os.fsencode(path.absolute()))

    def close(self) -> None:
        with self._guard:
            while self._idle_reapers:
                _close(self._idle_reapers.pop())
            _close(self._connection)
        self._process.wait()


def _dismiss(reaper: socket.socket) -> None:
    """Have a reaper end any command that it is running, and wait until it has exited."""
    try:
        with suppress(OSError):
            reaper.shutdown(socket.SHUT_WR)
            while reaper.recv(1 << 16):
                pass
    finally:
        _close(reaper)


def _import_folders() -> list[str]:
    """The folders that hold this package and psutil, found without loading psutil."""
    specs = map(find_spec, ("preflight_tui", "psutil"))
    return [str(Path(spec.origin).absolute().parent.parent) for spec in specs if spec and spec.origin]


def _socket_pair() -> tuple[socket.socket, socket.socket]:
    with no_forks():
        ends = socket.socketpair()
        for end in ends:
            make_private(end.fileno())
            end.setblocking(True)  # The program that we are part of may have set a default timeout.
    return ends


def _close(end: socket.socket) -> None:
    close_private(end.detach())
