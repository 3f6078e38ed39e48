"""Finding and ending all that a probe started."""

import os
import signal
import time
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass

import psutil

GRACE_SECONDS = 1.0
"""Codex needs a moment after SIGTERM to remove the folders that its sandbox mounted over."""

_MOST_LOOKS = 10


@dataclass(frozen=True)
class Tree:
    sessions: Collection[int]
    marker: str
    """The name of an environment variable that the probes carry."""
    value: str | None = None
    """Its value in one probe, or None for all of them."""
    strangers: Collection[int] = ()
    """Processes known to be older, which needn't be looked at."""

    def members(self) -> set[psutil.Process]:
        found: set[psutil.Process] = set()
        seen = set(self.strangers)
        for _ in range(_MOST_LOOKS):  # a daemon may fork and exit between the listing and the look
            if not (new := set(psutil.pids()) - seen):
                break
            seen |= new
            for pid in new:
                with suppress(psutil.Error, OSError):
                    process = psutil.Process(pid)
                    if process not in found and (os.getsid(pid) in self.sessions or self._marks(process)):
                        found.update([process, *process.children(recursive=True)])
        return set(filter(_is_alive, found))

    def end(self, meanwhile: Callable[[], object] = lambda: time.sleep(0.01)) -> None:
        """Ask, then insist, and look again in case one of them started another."""
        insist_at = time.monotonic() + GRACE_SECONDS
        give_up_at = insist_at + 5  # a process stuck in the kernel can't be ended by anyone
        while (alive := self.members()) and time.monotonic() < give_up_at:
            _send(alive, signal.SIGTERM)
            while (alive := set(filter(_is_alive, alive))) and time.monotonic() < give_up_at:
                if time.monotonic() >= insist_at:
                    _send(alive, signal.SIGKILL)
                meanwhile()

    def _marks(self, process: psutil.Process) -> bool:
        carried = _environment(process).get(self.marker)
        return carried is not None and self.value in (None, carried)


def _environment(process: psutil.Process) -> dict[str, str]:
    """Linux shows neither arguments nor an environment for a process in the middle of `exec`."""
    for _ in range(_MOST_LOOKS):
        if (found := process.environ()) or not os.getsid(process.pid):  # kernel threads have no session
            return found
        if process.status() not in (psutil.STATUS_RUNNING, psutil.STATUS_DISK_SLEEP):
            break
        deadline = time.monotonic() + 0.2
        time.sleep(0.001)
        while not process.cmdline() and time.monotonic() < deadline:
            time.sleep(0.001)
    return process.environ()


def _is_alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False


def _send(processes: Collection[psutil.Process], number: int) -> None:
    """By id, so as a rule parents first. A shell that outlives its child writes "Terminated" in the log."""
    for process in sorted(processes, key=lambda process: process.pid):
        with suppress(psutil.Error):
            process.send_signal(number)


if __name__ == "__main__":  # the watchdog's last act
    import sys

    Tree([int(session) for session in sys.argv[2:]], sys.argv[1]).end()
