"""Telling what a recorded command draws on a terminal from the lines that it prints.

A drawing wraps text, frames it and repaints parts of it, so a secret in it may be in any number of pieces.
"""

import os
import re
import termios

from preflight_tui.process.stand_in import is_in_foreground

_SIGNS = re.compile(
    rb"\x1b\[(?:\?(?:1049|1047|47)(?P<screen>[hl])"  # entering or leaving the alternate screen
    rb"|\?u|\?2004h"  # asking about the keyboard, or for marks around pasted text
    rb"|\d+;\d+H)"  # putting the cursor somewhere
)
_LONGEST_SIGN = 16
_LOCAL_MODES = 3
"""The position of the local flags among a terminal's attributes."""


class FullScreenFilter:
    """An unattended agent may pass on any of the signs from a tool, and that must not cost it the rest of its log.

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
        if signs and _reads_single_keys():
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


def _reads_single_keys() -> bool:
    """Whether our job has the keyboard, and has it deliver keys without waiting for the end of a line."""
    try:
        with open(os.open("/dev/tty", os.O_RDONLY | os.O_NONBLOCK), "rb", buffering=0) as terminal:
            return (
                is_in_foreground(terminal.fileno()) and not termios.tcgetattr(terminal)[_LOCAL_MODES] & termios.ICANON
            )
    except (OSError, termios.error):  # there is no terminal
        return False
