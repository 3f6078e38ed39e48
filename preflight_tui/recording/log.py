"""A recorded command's output on its way to its log. No fault here reaches the command."""

import re
import threading
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

from preflight_tui.process.log import Log
from preflight_tui.process.redaction import Redactor
from preflight_tui.recording.terminal import reads_single_keys

FULL_SCREEN_NOTE = "What it drew on the whole terminal is not stored, since secrets can't be masked there for sure."
_SIGNS = re.compile(
    rb"\x1b\[(?:\?(?:1049|1047|47)(?P<screen>[hl])"  # entering or leaving the alternate screen
    rb"|\?u|\?2004h"  # asking about the keyboard, or for marks around pasted text
    rb"|\d+;\d+H)"  # putting the cursor somewhere
)
_LONGEST_SIGN = 16


class LaunchLog:
    """One log for both streams, in the order in which their output comes. Each stream's thread may write to it."""

    def __init__(self, path: Path, secrets: Collection[str], on_note: Callable[[str], object]) -> None:
        self._on_note = on_note
        self._noted: set[str] = set()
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
                    self.note(FULL_SCREEN_NOTE)

    def note(self, note: str) -> None:
        """Tell the recorder, once, of a fault in the recording."""
        if note not in self._noted:
            self._noted.add(note)
            self._on_note(note)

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
            self.note(f"Its log is incomplete: {cause}.")


class FullScreenFilter:
    """Tells what a command draws on a terminal from the lines that it prints.

    A drawing wraps text, frames it and repaints parts of it, so a secret in it may be in any number of pieces.

    An unattended agent may pass on any sign of drawing from a tool, and that must not cost it the rest of its log.
    So only a command that also reads single keys is taken for interactive, and nothing more of it is kept. Of any
    other, only what goes to the alternate screen is left out.
    """

    def __init__(self) -> None:
        self._is_interactive = False
        self._is_on_alternate_screen = False
        self._endings: dict[int, bytes] = {}
        """The last bytes of each stream, in case a sign is split over two writes."""

    def without_drawing(self, stream: int, chunk: bytes, *, is_for_terminal: bool) -> bytes:
        if self._is_interactive:
            return b""
        ending = self._endings.get(stream, b"")
        data = ending + chunk
        self._endings[stream] = data[-_LONGEST_SIGN:]
        signs = [sign for sign in _SIGNS.finditer(data) if sign.end() > len(ending)] if b"\x1b" in data else []
        if signs and reads_single_keys():
            self._is_interactive = True
            return b"" if self._is_on_alternate_screen else data[len(ending) : signs[0].start()]
        if not is_for_terminal:
            return chunk
        kept, start = [], len(ending)
        for sign in signs:
            if sign["screen"]:
                if not self._is_on_alternate_screen:
                    kept.append(data[start : sign.end()])
                self._is_on_alternate_screen, start = sign["screen"] == b"h", sign.end()
        if not self._is_on_alternate_screen:
            kept.append(data[start:])
        return b"".join(kept)
