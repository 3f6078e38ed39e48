"""Finding a command's processes when no reaper has adopted them, as on macOS."""

import os
import time
from collections import defaultdict
from contextlib import suppress

import psutil

from preflight_tui.process.tree import Tree

_MOST_LOOKS = 10


class MarkedTree(Tree):
    """The processes in the command's session or with its marker in their environment, and their descendants.

    This misses a daemon that has left the session and has also cleared or hidden its environment.
    """

    def __init__(self, marker: str, *, is_before_start: bool = False) -> None:
        super().__init__()
        self._marker = marker
        # Processes that are older than the command need no look, until enough time passes for ids to be reused.
        self._older = psutil.pids() if is_before_start else []
        self._older_expires = time.monotonic() + 1
        self._known: set[psutil.Process] = set()
        self._signalled: set[tuple[psutil.Process, int]] = set()

    def members(self) -> set[psutil.Process]:
        # Earlier finds are kept, since a process that was found through its parent may have lost that parent.
        found = set(filter(_is_alive, self._known))
        children: defaultdict[int, list[psutil.Process]] = defaultdict(list)
        seen = set(self._older) if time.monotonic() < self._older_expires else set()
        for _ in range(_MOST_LOOKS):  # A daemon may fork and exit between the listing and the look at it.
            new = set(psutil.pids()) - seen
            if not new:
                break
            seen |= new
            for pid in new:
                with suppress(psutil.Error, OSError):
                    process = psutil.Process(pid)
                    children[process.ppid()].append(process)
                    if os.getsid(pid) == self._session or self._is_marked(process):
                        found.add(process)
        parents = list(found)
        while parents:
            descendants = children.pop(parents.pop().pid, [])
            found.update(descendants)
            parents += descendants
        self._known = set(filter(_is_alive, found))
        return self._known

    def _is_marked(self, process: psutil.Process) -> bool:
        return self._marker in environment_of(process)

    def _is_gone(self) -> bool:
        return not any(map(_is_alive, self._known)) and not self.members()

    def _signal_the_rest(self, number: int) -> None:
        # One by one, since a server that was handed the marker may have put it on a process in its own group.
        for process in sorted(self.members(), key=lambda process: process.pid):
            with suppress(psutil.Error, OSError):
                if (process, number) not in self._signalled and os.getpgid(process.pid) not in self._groups:
                    self._signalled.add((process, number))
                    process.send_signal(number)


def environment_of(process: psutil.Process) -> dict[str, str]:
    """Read a process's environment, waiting if it is in the middle of `exec`, when Linux shows none."""
    for _ in range(_MOST_LOOKS):
        if (found := process.environ()) or not os.getsid(process.pid):  # Kernel threads have no session.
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
