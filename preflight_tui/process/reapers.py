"""The executor's connections to its keeper and reapers, which `keeper` describes."""

import os
import socket
import subprocess
import sys
import threading
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

from preflight_tui.common.files import close_private, make_private, no_forks, start_process
from preflight_tui.process.channel import receive, send

_START_KEEPER = "import sys; sys.path += sys.argv[1:]; from preflight_tui.process.keeper import main; main()"


class Reapers:
    """Starts the keeper without waiting for it, and lends each reaper to one thread at a time."""

    def __init__(self, lock: int | None) -> None:
        self._guard = threading.Lock()
        self._idle: list[socket.socket] = []
        self._keeper, theirs = _connection()
        try:
            send(self._keeper, "lock", [] if lock is None else [lock])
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
            _close(self._keeper)
            raise
        finally:
            _close(theirs)

    def take(self) -> socket.socket:
        """Return a connection to a reaper that has no command. If the keeper has died, it reads as closed."""
        with self._guard:
            if self._idle:
                return self._idle.pop()
            ours, theirs = _connection()
            with suppress(OSError):
                send(self._keeper, "reaper", [theirs.fileno()])
                receive(self._keeper)  # macOS may lose a socket that is closed before it has been received.
            _close(theirs)
            return ours

    def remove_at_end(self, path: Path) -> None:
        with self._guard, suppress(OSError):  # If the keeper has died, the next command shows it.
            send(self._keeper, os.fsencode(path.absolute()))

    def give_back(self, reaper: socket.socket) -> None:
        """Keep a reaper for a later command. It must have no process left."""
        with self._guard:
            self._idle.append(reaper)

    def dismiss(self, reaper: socket.socket) -> None:
        """Have a reaper end any command that it is running, and wait until it has exited."""
        try:
            with suppress(OSError):
                reaper.shutdown(socket.SHUT_WR)
                while reaper.recv(1 << 16):
                    pass
        finally:
            _close(reaper)

    def close(self) -> None:
        """Wait until the keeper and the reapers have exited, and so no longer hold the attempt lock."""
        with self._guard:
            while self._idle:
                _close(self._idle.pop())
            _close(self._keeper)
        self._process.wait()


def _import_folders() -> list[str]:
    """The folders that hold this package and psutil, found without loading psutil."""
    specs = map(find_spec, ("preflight_tui", "psutil"))
    return [str(Path(spec.origin).absolute().parent.parent) for spec in specs if spec and spec.origin]


def _connection() -> tuple[socket.socket, socket.socket]:
    with no_forks():
        ends = socket.socketpair()
        for end in ends:
            make_private(end.fileno())
            end.setblocking(True)  # The program that we are part of may have set a default timeout.
    return ends


def _close(end: socket.socket) -> None:
    close_private(end.detach())
