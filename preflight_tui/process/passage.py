"""The way from a recorded command's output stream to the place where that stream led without the recording."""

import errno
import fcntl
import os
import select
import stat
import threading
from collections.abc import Callable
from contextlib import suppress

from preflight_tui.process.launch_log import LaunchLog
from preflight_tui.process.stand_in import StandIn

_CHUNK_BYTES = 1 << 16
_MOST_BUFFERED_BYTES = 1 << 20
"""A command can't make its pipe hold more than this."""
_TERMINAL_POLL_MILLISECONDS = 50
_READER_HAS_GONE = (errno.EPIPE, errno.ECONNRESET)


class OutputTee:
    """A pipe or, if the streams lead to a terminal, a stand-in for that."""

    def __init__(self, streams: list[int]) -> None:
        self.streams, self._target = streams, streams[0]
        self.stand_in = StandIn(self._target) if os.isatty(self._target) else None
        self.reader, self.writer = (self.stand_in.reader, self.stand_in.writer) if self.stand_in else os.pipe()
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
            ready = dict(events.poll(_TERMINAL_POLL_MILLISECONDS if self.stand_in else None))
            with self._guard:
                self._copy_chunk(log, on_note)
                if self._target in ready and self._is_open:
                    self._close_for_lack_of_reader(on_note)
        with self._guard:
            self.stand_in = None
            for descriptor in (self.reader, *self.streams):
                os.close(descriptor)

    def catch_up(self, log: LaunchLog, on_note: Callable[[str], object]) -> None:
        """Copy all that was written before now, without following for ever a process that is still writing."""
        with self._guard:
            room = _MOST_BUFFERED_BYTES
            if self._is_open and not self.stand_in and hasattr(fcntl, "F_GETPIPE_SZ"):
                room = fcntl.fcntl(self.reader, fcntl.F_GETPIPE_SZ)
            while room > 0 and (size := self._copy_chunk(log, on_note)):
                room -= size

    def _copy_chunk(self, log: LaunchLog, on_note: Callable[[str], object]) -> int:
        if not self._is_open:
            return 0
        if self.stand_in:
            self.stand_in.pass_on_modes()
        try:
            chunk = os.read(self.reader, _CHUNK_BYTES)
        except BlockingIOError:
            return 0
        except OSError:  # this is how a terminal ends
            chunk = b""
        if not chunk:
            self._is_open = False
            return 0
        log.write(self._target, chunk, is_for_terminal=bool(self.stand_in))
        try:
            _write_all(self._target, chunk)
        except OSError as error:
            if error.errno in _READER_HAS_GONE:
                self._close_for_lack_of_reader(on_note)
            else:
                cause = "its terminal was closed" if self.stand_in else error.strerror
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
