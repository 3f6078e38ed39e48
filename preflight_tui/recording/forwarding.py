"""Passing signals on to a recorded command, so that each reaches it once.

The command shares the recorder's process group, so it already has a signal that was sent to the group, as ctrl+c is.
A signal does not say whom it was sent to. So a third process in the group, the bystander, reports those that it gets.
"""

import os
import signal
import subprocess
import time
from contextlib import suppress

from preflight_tui.common.descriptors import start_process

_FORWARDED = (
    *(signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2, signal.SIGALRM),
    *(signal.SIGWINCH, signal.SIGTSTP, signal.SIGCONT),
)
# It is a shell so that `pkill -f preflight` does not reach it, which would look like a signal to the whole group.
_BYSTANDER = """
for number; do trap "echo $number; again=1" "$number"; done
echo; again=1
while [ "$again" ]; do again=; read -r line; done
"""
_REPORT_SECONDS = 0.1
"""How long the bystander has to report a signal."""


class Forwarding:
    """From its making on, no forwarded signal ends this process. Each of them, and SIGCHLD, wakes `descriptors`."""

    def __init__(self) -> None:
        self._ignored = [number for number in _FORWARDED if signal.getsignal(number) == signal.SIG_IGN]
        self._group: int | None = None
        self._own, writer = os.pipe()
        for end in (self._own, writer):
            os.set_blocking(end, False)
        signal.set_wakeup_fd(writer, warn_on_full_buffer=False)
        for number in (*_FORWARDED, signal.SIGCHLD):
            signal.signal(number, lambda *_: None)
        self._bystander = start_process(
            ["/bin/sh", "-c", _BYSTANDER, "sh", *(str(number.value) for number in _FORWARDED)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            cwd="/",
            env={},
        )
        assert self._bystander.stdout
        self._reports = self._bystander.stdout.fileno()
        os.read(self._reports, 1)  # its traps are set
        os.set_blocking(self._reports, False)
        self.descriptors = [self._own, self._reports]

    def ignore_as_before(self) -> None:
        """Call this in the command's process, which must inherit what `nohup` ignored."""
        for number in self._ignored:
            signal.signal(number, signal.SIG_IGN)

    def stand_for_group(self, group: int) -> None:
        """The command was given a group of its own, which must get what is sent to ours."""
        self._group = group

    def received(self) -> list[int]:
        """The signals that have come since the last look, apart from SIGCHLD."""
        with suppress(BlockingIOError):
            return [number for number in os.read(self._own, 1 << 12) if number != signal.SIGCHLD]
        return []

    def forward(self, pid: int) -> list[int]:
        """Send the command those of the signals received that it did not get itself, and return them all."""
        received, reported = self.received(), self._reported()
        if set(received) != reported:
            time.sleep(_REPORT_SECONDS)
            received += self.received()
            reported |= self._reported()
        with suppress(OSError):
            group = os.getpgid(pid)
            for number in received:
                if number in reported and group == self._group:
                    os.killpg(group, number)
                elif number not in reported or group != os.getpgrp():
                    os.kill(pid, number)
        return received

    def forget_reports(self) -> None:
        """Call this just before the command starts, since it missed whatever the group got until then."""
        self._reported()

    def dismiss_bystander(self) -> None:
        with self._bystander:
            self._bystander.kill()
        self.descriptors = [self._own]

    def _reported(self) -> set[int]:
        with suppress(BlockingIOError):
            if reports := os.read(self._reports, 1 << 12):
                return set(map(int, reports.split()))
            self.descriptors = [self._own]  # it was killed, so from now on every signal is forwarded
        return set()
