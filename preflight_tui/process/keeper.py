"""The keeper: a small process that starts an attempt's commands on the executor's behalf.

The executor may be part of a program that ignores SIGCHLD or reaps every child, and it may be killed at any moment.
So it is never the parent of a command. It starts one keeper for each attempt, and the keeper forks a *reaper* for each
command that runs at the same time. A reaper runs one command after another. It sees the true exit status, and ends
all that the command started: when the command exits, when the executor asks, or when the executor dies.

The keeper and the reapers share the attempt lock, so the next executor waits until they have finished.

The first probe waits for the keeper to start. So this module and those that it imports avoid all that loads `enum`,
`collections` or `typing`, which would double that wait. They use `_signal` and `_socket`, which are `signal` and
`socket` without the enums, and they do without `contextlib`.
"""

import ctypes
import os
import select
import sys
from _socket import socket

from preflight_tui.common.waiting import wait_for
from preflight_tui.process.channel import receive, send
from preflight_tui.process.tree import AdoptedTree, Tree

TYPE_CHECKING = False
if TYPE_CHECKING:
    import signal
else:
    import _signal as signal

_PR_SET_CHILD_SUBREAPER = 36
_BACKGROUND_POLL_SECONDS = 0.02
_SETTABLE_SIGNALS = signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP}


def main() -> None:
    """Serve the executor on standard input, until it closes that.

    A message with a connection asks for a reaper. Any other is a path to remove at the end.
    """
    signal.pthread_sigmask(signal.SIG_SETMASK, [])
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    # If every process is told to end, the keeper and the reapers must stay to clean up.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)
    executor = socket(fileno=0)
    temporary: list[bytes] = []
    try:
        receive(executor)  # This brings the attempt lock, which stays open until the process ends.
        while True:
            message, descriptors = receive(executor)
            if not descriptors:
                temporary.append(message)
                continue
            (connection,) = descriptors
            if os.fork() == 0:
                try:
                    executor.close()
                    _Reaper(socket(fileno=connection)).serve()
                finally:
                    os._exit(0)
            os.close(connection)
            send(executor, "forked")
    except ConnectionError:
        _exit_after_reapers(temporary)


def _exit_after_reapers(temporary: list[bytes]) -> None:
    try:
        while True:
            os.wait()
    except ChildProcessError:
        if left := [path for path in temporary if os.path.lexists(path)]:
            os.execve("/bin/rm", [b"rm", b"-rf", b"--", *left], {})
        os._exit(0)  # The executor is waiting, and the interpreter has nothing to tidy.


def adopt_orphans() -> bool:
    """Ask Linux to make this process the parent of each descendant whose own parent exits."""
    if sys.platform != "linux":
        return False
    arguments = map(ctypes.c_ulong, (1, 0, 0, 0))
    return bool(ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, *arguments) == 0)


class _Reaper:
    """Runs the commands that come over one connection.

    It answers a command with "failed" if that can't be started. Otherwise it sends "started" at once, and "ended"
    when the command's processes are gone. To have a command ended early, the executor closes its side of the
    connection, which also happens when it dies.
    """

    def __init__(self, executor: socket) -> None:
        self._executor = executor
        self._adopts_orphans = adopt_orphans()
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
                send(self._executor, ("failed", error.filename, error.errno, error.strerror))
                continue
            except ValueError as error:  # A word holds a NUL, or the program's name is empty.
                send(self._executor, ("failed", None, None, str(error)))
                continue
            tree.lead_by(pid)
            try:
                send(self._executor, ("started", pid))
                code = self._wait(pid, tree)
                if code is not None and request["includes_background"] and not self._wait_for_the_rest(tree):
                    code = None
            finally:
                survivors = tree.end(None, request["ending_signal"])
            send(self._executor, ("ended", code, survivors))

    def _wait(self, pid: int, tree: Tree) -> int | None:
        """Return the command's exit code, or None if the executor wants it ended first."""
        while True:
            ready, _, _ = select.select([self._child_exits, self._executor.fileno()], [], [], tree.keep_track())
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

    def _wait_for_the_rest(self, tree: Tree) -> bool:
        """Return whether what the command left running has ended before the executor wants it ended."""
        wait_for(lambda: tree.is_gone() or self._is_asked_to_end(), interval=_BACKGROUND_POLL_SECONDS)
        return tree.is_gone()

    def _is_asked_to_end(self) -> bool:
        readable, _, _ = select.select([self._executor.fileno()], [], [], 0)
        return bool(readable)

    def _new_tree(self, marker: str) -> Tree:
        if self._adopts_orphans:
            return AdoptedTree()
        from preflight_tui.process.marked_tree import MarkedTree  # It loads psutil.

        return MarkedTree(marker, is_before_start=True)


def _spawn(argv: list[bytes], folder: bytes, environment: dict[bytes, bytes], streams: list[int]) -> int:
    """Start a command in a session of its own, with every signal at its default.

    `streams` are its output, its error and, if it has any, its input. They are closed here.
    """
    stdout, stderr, *stdin = streams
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
                (os.POSIX_SPAWN_DUP2, stdin[0], 0) if stdin else (os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDWR, 0),
            ],
            setsid=True,
            setsigdef=_SETTABLE_SIGNALS,
        )
    finally:
        os.chdir("/")
        for descriptor in streams:
            os.close(descriptor)
