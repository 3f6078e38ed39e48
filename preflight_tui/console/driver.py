"""Textual's terminal driver, made to cope with input that is not UTF-8 and with a terminal that closes."""

import codecs
import io
import os
import select
import signal
from contextlib import suppress

from textual._xterm_parser import XTermParser
from textual.drivers.linux_driver import LinuxDriver


class TerminalDriver(LinuxDriver):
    def start_application_mode(self) -> None:
        assert self._file
        self._file = io.TextIOWrapper(_Output(), self._file.encoding, errors="replace")
        super().start_application_mode()  # type: ignore[no-untyped-call]
        if not os.isatty(self.fileno):
            _report_closed_terminal()

    def write(self, data: str) -> None:
        """Textual starts no writer if it can't set the terminal up, and would then wait for ever on a full queue."""
        if self._writer_thread and self._writer_thread.is_alive():
            super().write(data)

    def run_input_thread(self) -> None:
        """Turn input into events. Textual's own loop fails on a byte that is not UTF-8, and spins at end of file."""
        parser = XTermParser()
        decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        while not self.exit_event.is_set():
            if select.select([self.fileno], [], [], 0.1)[0]:
                data = _read(self.fileno)
                if not data:
                    _report_closed_terminal()
                    return
                if text := decoder.decode(data):
                    for message in parser.feed(text):
                        self.process_message(message)
            for message in parser.tick():
                self.process_message(message)


class _Output(io.FileIO):
    """Standard error, where Textual draws. A failed write is dropped, or it would end the writer and hang the app."""

    def __init__(self) -> None:
        super().__init__(2, "w", closefd=False)

    def write(self, data: bytes) -> int:  # type: ignore[override]
        rest = memoryview(data)
        with suppress(OSError):
            while rest:
                rest = rest[os.write(self.fileno(), rest) :]
        return len(data)


def _report_closed_terminal() -> None:
    """The system sends SIGHUP to the login shell, and not every shell passes it on to its jobs."""
    os.kill(os.getpid(), signal.SIGHUP)


def _read(descriptor: int) -> bytes:
    """A closed terminal gives either an error or end of file, and both are returned as no bytes."""
    try:
        return os.read(descriptor, 4096)
    except OSError:
        return b""
