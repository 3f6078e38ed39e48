"""The keeper: a small process that starts an attempt's commands on the executor's behalf.

The executor may be part of a program that ignores SIGCHLD or reaps every child, and it may be killed at any moment.
So it is never the parent of a command. It starts one keeper for each attempt, and the keeper forks a *reaper* for each
command that runs at the same time. A reaper runs one command after another. It sees the true exit status, and ends
all that the command started: when the command exits, when the executor asks, or when the executor dies.

The keeper and the reapers share the attempt lock, so the next executor waits until they have finished.
The first probe waits for this module to load, so it imports as little as it can.
"""

import ctypes
import os
import select
import signal
import socket
import sys
from contextlib import suppress

from preflight_tui.common.signals import ENDING_SIGNALS
from preflight_tui.process.channel import receive, send
from preflight_tui.process.tree import AdoptedTree, Tree

_PR_SET_CHILD_SUBREAPER = 36
_SETTABLE_SIGNALS = signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP}


def main() -> None:
    """Fork a reaper for each connection that the executor sends to standard input, until it closes that."""
    signal.pthread_sigmask(signal.SIG_SETMASK, [])
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    for number in ENDING_SIGNALS:  # If every process is told to end, these must stay to clean up.
        signal.signal(number, signal.SIG_IGN)
    with suppress(ConnectionError), socket.socket(fileno=0) as executor:
        receive(executor)  # This brings the attempt lock, which stays open until the process ends.
        while True:
            _, (connection,) = receive(executor)
            if os.fork() == 0:
                try:
                    executor.close()
                    Reaper(socket.socket(fileno=connection)).serve()
                finally:
                    os._exit(0)
            os.close(connection)
            send(executor, "forked")
    with suppress(ChildProcessError):
        while True:
            os.wait()
    os._exit(0)  # The executor is waiting, and the interpreter has nothing to tidy.


def _adopt_orphans() -> bool:
    """Ask Linux to make this process the parent of each descendant whose own parent exits."""
    if sys.platform != "linux":
        return False
    arguments = map(ctypes.c_ulong, (1, 0, 0, 0))
    return bool(ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, *arguments) == 0)


class Reaper:
    """Runs the commands that come over one connection.

    It answers a command with `{"error", "file"}` if it can't be started. Otherwise it sends `{"pid"}` at once, and
    `{"code", "survivors"}` when it has ended the command's processes. To have a command ended early, the executor
    closes its side of the connection, which also happens when it dies.
    """

    def __init__(self, executor: socket.socket) -> None:
        self._executor = executor
        self._adopts_orphans = _adopt_orphans()
        # Each SIGCHLD writes a byte to this pipe, so that one `select` can wait for a child and for the executor.
        self._child_exits, writer = os.pipe()
        os.set_blocking(writer, False)
        signal.set_wakeup_fd(writer, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)

    def serve(self) -> None:
        """Run commands until the executor closes the connection, which raises `ConnectionError`."""
        while True:
            request, streams = receive(self._executor)
            tree = self._new_tree(request["marker"])
            try:
                pid = _spawn(request["argv"], request["folder"], request["environment"], streams)
            except OSError as error:
                cause = "not found" if isinstance(error, FileNotFoundError) else error.strerror
                send(self._executor, {"error": cause, "file": error.filename})
                continue
            except ValueError as error:  # A word holds a NUL, or the program's name is empty.
                send(self._executor, {"error": str(error), "file": None})
                continue
            try:
                send(self._executor, {"pid": pid})
                code = self._wait(pid)
            finally:
                survivors = tree.end(pid)
            send(self._executor, {"code": code, "survivors": survivors})

    def _wait(self, pid: int) -> int | None:
        """Return the command's exit code, or None if the executor wants it ended first."""
        while True:
            ready, _, _ = select.select([self._child_exits, self._executor.fileno()], [], [])
            if self._child_exits in ready:
                os.read(self._child_exits, 1 << 16)
            while True:
                child, status = os.waitpid(-1, os.WNOHANG)
                if child == pid:
                    return os.waitstatus_to_exitcode(status)
                if child == 0:
                    break
            if self._executor.fileno() in ready:
                return None

    def _new_tree(self, marker: str) -> Tree:
        if self._adopts_orphans:
            return AdoptedTree()
        from preflight_tui.process.marked_tree import MarkedTree

        return MarkedTree(marker, is_before_start=True)


def _spawn(argv: list[bytes], folder: bytes, environment: dict[bytes, bytes], streams: list[int]) -> int:
    """Start a command in a session of its own, with no input and every signal at its default. Closes `streams`."""
    stdout, stderr = streams
    try:
        os.chdir(folder)
        os.putenv(b"PATH", environment.get(b"PATH", os.defpath))  # `posix_spawnp` searches the caller's PATH.
        return os.posix_spawnp(
            argv[0],
            argv,
            environment,
            file_actions=[
                (os.POSIX_SPAWN_DUP2, stdout, 1),
                (os.POSIX_SPAWN_DUP2, stderr, 2),
                (os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDWR, 0),
            ],
            setsid=True,
            setsigdef=_SETTABLE_SIGNALS,
        )
    finally:
        os.chdir("/")
        os.close(stdout)
        os.close(stderr)
