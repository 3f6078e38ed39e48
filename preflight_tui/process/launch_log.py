"""A recorded command's output on its way to its log. No fault here reaches the command."""

import threading
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

from preflight_tui.process.full_screen import FullScreenFilter
from preflight_tui.process.log import Log
from preflight_tui.process.redaction import Redactor

FULL_SCREEN_NOTE = "What it drew on the whole terminal is not stored, since secrets can't be masked there for sure."


class LaunchLog:
    """One log for both streams, in the order in which their output comes. Each stream's thread may write to it."""

    def __init__(self, path: Path, secrets: Collection[str], on_note: Callable[[str], object]) -> None:
        self._on_note = on_note
        self._guard = threading.Lock()
        self._screen = FullScreenFilter()
        # The other stream may write between two halves of a secret.
        self._redactors = {stream: Redactor(secrets) for stream in (1, 2)}
        self._log: Log | None = None
        with self._giving_up_on_a_fault():
            self._log = Log(path, Redactor(()))

    def write(self, stream: int, chunk: bytes, *, is_for_terminal: bool) -> None:
        with self._guard, self._giving_up_on_a_fault():
            if self._log:
                lines = self._screen.without_drawing(stream, chunk, is_for_terminal=is_for_terminal)
                self._log.append(self._redactors[stream].feed(lines))
                if len(lines) < len(chunk):
                    self._on_note(FULL_SCREEN_NOTE)

    def close(self) -> None:
        """Later output is not kept."""
        with self._guard, self._giving_up_on_a_fault():
            log, self._log = self._log, None
            if log:
                log.append(b"".join(redactor.flush() for redactor in self._redactors.values()))
                log.close()

    @contextmanager
    def _giving_up_on_a_fault(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self._log = None
            cause = error.strerror if isinstance(error, OSError) else repr(error)
            self._on_note(f"Its log is incomplete: {cause}.")
