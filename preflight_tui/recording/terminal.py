"""The terminal that a recorded command writes to in the place of the real one, and the state of the real one."""

import os
import termios
from contextlib import suppress

_OUTPUT_MODES, _LOCAL_MODES = 1, 3
"""The positions of those flags among a terminal's attributes."""


class OutputTerminal:
    """It takes output only. The real terminal stays the command's input and its controlling terminal.

    So typing, ctrl+c, ctrl+z and job control never pass through Preflight.
    """

    def __init__(self, real: int) -> None:
        self._real = real
        self._modes = termios.tcgetattr(real)
        self._modes[_OUTPUT_MODES] &= ~termios.OPOST  # the real terminal will translate the line ends
        self.reader, self.writer = os.openpty()
        termios.tcsetattr(self.writer, termios.TCSANOW, self._modes)
        self._modes = termios.tcgetattr(self.writer)
        # A pager such as `less` opens its error stream's terminal to read keys, and turns to /dev/tty if it can't.
        os.fchmod(self.writer, 0o200)
        self.follow_size()

    def follow_size(self) -> bool:
        """Take the real terminal's size, and return whether that was a change."""
        with suppress(termios.error):
            if (size := termios.tcgetwinsize(self._real)) != termios.tcgetwinsize(self.reader):
                termios.tcsetwinsize(self.reader, size)
                return True
        return False

    def pass_on_modes(self) -> None:
        """Curses sets the keyboard's modes through its output, so a change here is meant for the real terminal."""
        with suppress(termios.error):
            modes = termios.tcgetattr(self.reader)
            if modes != self._modes and is_in_foreground(self._real):
                self._modes = list(modes)
                modes[_OUTPUT_MODES] = termios.tcgetattr(self._real)[_OUTPUT_MODES]
                termios.tcsetattr(self._real, termios.TCSANOW, modes)


def is_in_foreground(descriptor: int) -> bool:
    """Whether the descriptor is our controlling terminal, and our job has its keyboard."""
    try:
        return os.tcgetpgrp(descriptor) == os.getpgrp()
    except OSError:
        return False


def reads_single_keys() -> bool:
    """Whether our job has the keyboard, and has it deliver keys without waiting for the end of a line."""
    try:
        with open(os.open("/dev/tty", os.O_RDONLY | os.O_NONBLOCK), "rb", buffering=0) as terminal:
            if not is_in_foreground(terminal.fileno()):
                return False
            return not termios.tcgetattr(terminal)[_LOCAL_MODES] & termios.ICANON
    except (OSError, termios.error):  # there is no terminal
        return False
