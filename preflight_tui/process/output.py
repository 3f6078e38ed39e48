"""The pipe that carries a command's output to the executor."""

import os
from pathlib import Path

from preflight_tui.common.files import close_private, make_private, no_forks, open_private
from preflight_tui.process.command import Sink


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
