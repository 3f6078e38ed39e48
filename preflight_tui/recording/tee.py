"""Copying a recorded command's output both to where it would have gone and to its log."""

import errno
import fcntl
import os
import select
import stat
import threading
from contextlib import suppress

from preflight_tui.recording.log import LaunchLog
from preflight_tui.recording.terminal import OutputTerminal

_CHUNK_BYTES = 1 << 16
_MOST_BUFFERED_BYTES = 1 << 20
"""A command can't make its pipe hold more than this."""
_TERMINAL_POLL_MILLISECONDS = 50
_READER_HAS_GONE = (errno.EPIPE, errno.ECONNRESET)


class OutputTee:
    """The command writes to a pipe or, if the streams lead to a terminal, to an `OutputTerminal`."""

    def __init__(self, streams: list[int]) -> None:
        self.streams, self._target = streams, streams[0]
        self.terminal = OutputTerminal(self._target) if os.isatty(self._target) else None
        self.reader, self.writer = (self.terminal.reader, self.terminal.writer) if self.terminal else os.pipe()
        os.set_blocking(self.reader, False)
        self._guard = threading.Lock()
        self._is_open = True

    def carry(self, log: LaunchLog) -> None:
        """Copy until the last writer closes the tee, or the target's reader goes away. Then close both ends."""
        events = select.poll()
        events.register(self.reader, select.POLLIN)
        if stat.S_ISFIFO(os.fstat(self._target).st_mode):
            events.register(self._target, 0)  # this reports only that its reader has gone
        while self._is_open:
            ready = dict(events.poll(_TERMINAL_POLL_MILLISECONDS if self.terminal else None))
            with self._guard:
                self._copy_chunk(log)
                if self._target in ready and self._is_open:
                    self._close_for_lack_of_reader(log)
        with self._guard:
            self.terminal = None
            for descriptor in (self.reader, *self.streams):
                os.close(descriptor)

    def catch_up(self, log: LaunchLog) -> None:
        """Copy all that was written before now, without following for ever a process that is still writing."""
        with self._guard:
            room = _MOST_BUFFERED_BYTES
            if self._is_open and not self.terminal and hasattr(fcntl, "F_GETPIPE_SZ"):
                room = fcntl.fcntl(self.reader, fcntl.F_GETPIPE_SZ)
            while room > 0 and (size := self._copy_chunk(log)):
                room -= size

    def _copy_chunk(self, log: LaunchLog) -> int:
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
                self._close_for_lack_of_reader(log)
            else:
                cause = "its terminal was closed" if self.terminal else error.strerror
                log.note(f"Some of its output reached only its log: {cause}.")
        return len(chunk)

    def _close_for_lack_of_reader(self, log: LaunchLog) -> None:
        """This gives the command SIGPIPE, as it would get without the recording."""
        self._is_open = False
        log.note("The program that read its output stopped reading, so the log of that output ends there.")


def output_streams() -> list[list[int]]:
    """The open ones, grouped by where they lead. Sharing a tee keeps the order of `2>&1`."""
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
