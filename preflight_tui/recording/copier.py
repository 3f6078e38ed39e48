"""The copier: the process that carries a recorded command's output to its streams and to its log.

It lives for as long as anything writes to those streams, whatever becomes of the recorder. So neither a killed
recorder nor the command's own exit cuts off a process that is still writing. It can also pass on to the command the
SIGKILL that the recorder can't.
"""

import errno
import fcntl
import os
import select
import signal
import socket
import stat
import threading
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from pathlib import Path

from preflight_tui.recording.log import LaunchLog
from preflight_tui.recording.terminal import OutputTerminal

_RESIZING_SIGNALS = (signal.SIGWINCH, signal.SIGCONT)
"""A job that is stopped is not told when its terminal is resized."""
_CATCH_UP, _CLOSE_LOG, _TIE = b"c", b"e", b"t"
_PID_BYTES = 4
_DONE = b"\n"
"""The answer to either of the first two requests is an empty line. Any other line is a note."""


class Copier:
    """The recorder's side. Making one starts the process."""

    def __init__(self, passages: Sequence["OutputTee"], log: Path, secrets: Collection[str]) -> None:
        self.connection, theirs = socket.socketpair()
        self._unanswered = 0
        self._received = b""
        self.has_gone = False
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        try:
            if os.fork() == 0:
                try:
                    _Copying(passages, theirs).serve(log, secrets)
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


class _Copying:
    """The copier's side. It is in the command's process group, and blocks every signal that would end it."""

    def __init__(self, passages: Sequence["OutputTee"], recorder: socket.socket) -> None:
        self._passages, self._recorder = passages, recorder
        self._noted: set[str] = set()

    def serve(self, path: Path, secrets: Collection[str]) -> None:
        own = (descriptor for passage in self._passages for descriptor in (passage.reader, *passage.streams))
        _close_all_but({self._recorder.fileno(), *own})
        log = LaunchLog(path, secrets, self._note)
        # A thread for each, so that a reader who is slow on one stream does not hold up the other.
        threads = [threading.Thread(target=passage.carry, args=(log, self._note)) for passage in self._passages]
        for thread in threads:
            thread.start()
        for number in _RESIZING_SIGNALS:
            signal.signal(number, lambda *_: self._resize())
        signal.pthread_sigmask(signal.SIG_UNBLOCK, _RESIZING_SIGNALS)
        if abandoned := self._answer_recorder(log):
            with suppress(OSError):
                os.kill(abandoned, signal.SIGKILL)
        for thread in threads:
            thread.join()
        log.close()

    def _answer_recorder(self, log: LaunchLog) -> int | None:
        """Returns when the recorder has gone, with the command's process id if that is to go with it."""
        tied = None
        with suppress(OSError):
            while request := self._recorder.recv(1):
                if request == _TIE:
                    tied = int.from_bytes(self._recorder.recv(_PID_BYTES, socket.MSG_WAITALL))
                    continue
                for passage in self._passages:
                    passage.catch_up(log, self._note)
                if request == _CLOSE_LOG:
                    tied = None
                    log.close()
                self._recorder.send(_DONE)
        return tied

    def _resize(self) -> None:
        """The command may have asked for the size before the stand-in had it, so it is told once more."""
        for passage in self._passages:
            if (terminal := passage.terminal) and terminal.follow_size():
                os.killpg(0, signal.SIGWINCH)

    def _note(self, note: str) -> None:
        if note not in self._noted:
            self._noted.add(note)
            with suppress(OSError):
                self._recorder.sendall(note.encode(errors="replace") + b"\n")


def _close_all_but(kept: set[int]) -> None:
    """A descriptor that stayed open here could hold a lock, or keep a pipe from ending."""
    for descriptor in set(map(int, os.listdir("/dev/fd"))) - kept:
        with suppress(OSError):
            os.close(descriptor)


_CHUNK_BYTES = 1 << 16
_MOST_BUFFERED_BYTES = 1 << 20
"""A command can't make its pipe hold more than this."""
_TERMINAL_POLL_MILLISECONDS = 50
_READER_HAS_GONE = (errno.EPIPE, errno.ECONNRESET)


class OutputTee:
    """A pipe or, if the streams lead to a terminal, a stand-in for that."""

    def __init__(self, streams: list[int]) -> None:
        self.streams, self._target = streams, streams[0]
        self.terminal = OutputTerminal(self._target) if os.isatty(self._target) else None
        self.reader, self.writer = (self.terminal.reader, self.terminal.writer) if self.terminal else os.pipe()
        os.set_blocking(self.reader, False)
        self._guard = threading.Lock()
        self._is_open = True

    def carry(self, log: LaunchLog, on_note: Callable[[str], object]) -> None:
        """Copy until the last writer closes the passage, or the target's reader goes away. Then close both ends."""
        events = select.poll()
        events.register(self.reader, select.POLLIN)
        if stat.S_ISFIFO(os.fstat(self._target).st_mode):
            events.register(self._target, 0)  # this reports only that its reader has gone
        while self._is_open:
            ready = dict(events.poll(_TERMINAL_POLL_MILLISECONDS if self.terminal else None))
            with self._guard:
                self._copy_chunk(log, on_note)
                if self._target in ready and self._is_open:
                    self._close_for_lack_of_reader(on_note)
        with self._guard:
            self.terminal = None
            for descriptor in (self.reader, *self.streams):
                os.close(descriptor)

    def catch_up(self, log: LaunchLog, on_note: Callable[[str], object]) -> None:
        """Copy all that was written before now, without following for ever a process that is still writing."""
        with self._guard:
            room = _MOST_BUFFERED_BYTES
            if self._is_open and not self.terminal and hasattr(fcntl, "F_GETPIPE_SZ"):
                room = fcntl.fcntl(self.reader, fcntl.F_GETPIPE_SZ)
            while room > 0 and (size := self._copy_chunk(log, on_note)):
                room -= size

    def _copy_chunk(self, log: LaunchLog, on_note: Callable[[str], object]) -> int:
        if not self._is_open:
            return 0
        if self.terminal:
            self.terminal.pass_on_modes()
        try:
            chunk = os.read(self.reader, _CHUNK_BYTES)
        except BlockingIOError:
            return 0
        except OSError:  # this is how a terminal ends
            chunk = b""
        if not chunk:
            self._is_open = False
            return 0
        log.write(self._target, chunk, is_for_terminal=bool(self.terminal))
        try:
            _write_all(self._target, chunk)
        except OSError as error:
            if error.errno in _READER_HAS_GONE:
                self._close_for_lack_of_reader(on_note)
            else:
                cause = "its terminal was closed" if self.terminal else error.strerror
                on_note(f"Some of its output reached only its log: {cause}.")
        return len(chunk)

    def _close_for_lack_of_reader(self, on_note: Callable[[str], object]) -> None:
        """This gives the command SIGPIPE, as it would get without the recording."""
        self._is_open = False
        on_note("The program that read its output stopped reading, so the log of that output ends there.")


def output_streams() -> list[list[int]]:
    """The open ones, grouped by where they lead. Sharing a passage keeps the order of `2>&1`."""
    streams = [stream for stream in (1, 2) if was_inherited(stream)]
    if streams == [1, 2] and os.path.sameopenfile(1, 2):
        return [streams]
    return [[stream] for stream in streams]


def was_inherited(stream: int) -> bool:
    """False if the stream was closed when this process started, even if a file has since taken its number."""
    with suppress(OSError):
        return os.get_inheritable(stream)
    return False


def _write_all(descriptor: int, data: bytes) -> None:
    rest = memoryview(data)
    while rest:
        try:
            rest = rest[os.write(descriptor, rest) :]
        except BlockingIOError:  # another process that shares the stream has made it non-blocking
            select.select([], [descriptor], [])
