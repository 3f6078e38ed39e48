"""The copier: the process that carries a recorded command's output to its streams and to its log.

It lives for as long as anything writes to those streams, whatever becomes of the recorder. So neither a killed
recorder nor the command's own exit cuts off a process that is still writing. It can also pass on to the command the
SIGKILL that the recorder can't.
"""

import os
import signal
import socket
import threading
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path

from preflight_tui.recording.log import LaunchLog
from preflight_tui.recording.tee import OutputTee

_RESIZING_SIGNALS = (signal.SIGWINCH, signal.SIGCONT)
"""A job that is stopped is not told when its terminal is resized."""
_CATCH_UP, _CLOSE_LOG, _TIE = b"c", b"e", b"t"
_PID_BYTES = 4
_DONE = b"\n"
"""The answer to either of the first two requests is an empty line. Any other line is a note."""


class Copier:
    """The recorder's side. Making one starts the process."""

    def __init__(self, tees: Sequence[OutputTee], log: Path, secrets: Collection[str]) -> None:
        self.connection, theirs = socket.socketpair()
        self._unanswered = 0
        self._received = b""
        self.has_gone = False
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        try:
            if os.fork() == 0:
                try:
                    _serve(tees, theirs, log, secrets)
                finally:
                    os._exit(0)
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
            theirs.close()

    @property
    def is_behind(self) -> bool:
        return self._unanswered > 0 and not self.has_gone

    def ask_to_catch_up(self, *, close_log: bool = False) -> None:
        """It `is_behind` until it has passed on all that has been written so far."""
        with suppress(OSError):
            self.connection.send(_CLOSE_LOG if close_log else _CATCH_UP)
            self._unanswered += 1

    def tie_to_recorder(self) -> None:
        """Call this in the command's process. It is then killed if the recorder dies before it has closed the log."""
        with suppress(OSError):
            self.connection.send(_TIE + os.getpid().to_bytes(_PID_BYTES))

    def receive(self) -> list[str]:
        """Call this when the connection is readable. It returns any notes on what the log lacks."""
        try:
            data = self.connection.recv(1 << 12)
        except OSError:
            data = b""
        if not data:
            self.has_gone = True
            return ["The process that copied its output was killed, so some of that may be lost."]
        *lines, self._received = (self._received + data).split(b"\n")
        self._unanswered -= lines.count(b"")
        return [line.decode() for line in lines if line]


def _serve(tees: Sequence[OutputTee], recorder: socket.socket, path: Path, secrets: Collection[str]) -> None:
    """The copier's side. It is in the command's process group, and blocks every signal that would end it."""

    def send_note(note: str) -> None:
        with suppress(OSError):
            recorder.sendall(note.encode(errors="replace") + b"\n")

    own = (descriptor for tee in tees for descriptor in (tee.reader, *tee.streams))
    _close_all_but({recorder.fileno(), *own})
    log = LaunchLog(path, secrets, send_note)
    # A thread for each, so that a reader who is slow on one stream does not hold up the other.
    threads = [threading.Thread(target=tee.carry, args=[log]) for tee in tees]
    for thread in threads:
        thread.start()
    for number in _RESIZING_SIGNALS:
        signal.signal(number, lambda *_: _resize(tees))
    signal.pthread_sigmask(signal.SIG_UNBLOCK, _RESIZING_SIGNALS)
    if abandoned := _answer_recorder(recorder, tees, log):
        with suppress(OSError):
            os.kill(abandoned, signal.SIGKILL)
    for thread in threads:
        thread.join()
    log.close()


def _answer_recorder(recorder: socket.socket, tees: Sequence[OutputTee], log: LaunchLog) -> int | None:
    """Returns when the recorder has gone, with the command's process id if that is to go with it."""
    tied = None
    with suppress(OSError):
        while request := recorder.recv(1):
            if request == _TIE:
                tied = int.from_bytes(recorder.recv(_PID_BYTES, socket.MSG_WAITALL))
                continue
            for tee in tees:
                tee.catch_up(log)
            if request == _CLOSE_LOG:
                tied = None
                log.close()
            recorder.send(_DONE)
    return tied


def _resize(tees: Sequence[OutputTee]) -> None:
    """The command may have asked for the size before its terminal had it, so it is told once more."""
    for tee in tees:
        terminal = tee.terminal  # The tee's own thread may close it meanwhile.
        if terminal and terminal.follow_size():
            os.killpg(0, signal.SIGWINCH)


def _close_all_but(kept: set[int]) -> None:
    """A descriptor that stayed open here could hold a lock, or keep a pipe from ending."""
    for descriptor in set(map(int, os.listdir("/dev/fd"))) - kept:
        with suppress(OSError):
            os.close(descriptor)
