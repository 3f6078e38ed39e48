"""Finding a command's processes when no reaper has adopted them, as on macOS."""

import os
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import psutil

from preflight_tui.common.waiting import wait_for
from preflight_tui.process.tree import Tree

_MOST_LOOKS = 10
_TRACKING_SECONDS = 0.25
_EXEC_SECONDS = 0.2
_EXEC_POLL_SECONDS = 0.001


class _Seen(NamedTuple):
    process: psutil.Process
    parent: int
    leaders: set[int]
    """The ids of its process group and its session."""


class MarkedTree(Tree):
    """A command's processes, found by all the signs that there are, since macOS hides many an environment.

    They are those in the command's session, those with its marker in their environment or their command line, the
    orphans in each group or session that was begun for them, and the descendants of all these. This misses a daemon
    that hides its environment, and that began a session and lost its parent between two looks.
    """

    def __init__(self, marker: str, *, is_before_start: bool = False) -> None:
        super().__init__()
        self._marker = marker
        self._older = set(psutil.pids() if is_before_start else ())
        # Processes that are older than the command need no look, until enough time passes for ids to be reused.
        self._older_expires = time.monotonic() + 1
        self._known: set[psutil.Process] = set()
        self._leaders: set[int] = set()
        """The groups and sessions whose orphans are the command's."""
        self._next_look = time.monotonic() + _TRACKING_SECONDS
        self._signalled: set[tuple[psutil.Process, int]] = set()

    def include_orphans_of(self, leader: int) -> None:
        """Take in the orphans of that group or session, unless it is older than the command."""
        if self._older and leader not in self._older:
            self._leaders.add(leader)

    def keep_track(self) -> float:
        began = time.monotonic()
        if began >= self._next_look:
            self.members()
            ended = time.monotonic()
            self._next_look = ended + max(_TRACKING_SECONDS, 20 * (ended - began))  # a busy machine is spared
        return max(self._next_look - time.monotonic(), 0)

    def members(self) -> set[psutil.Process]:
        seen, marked = self._survey()
        # An id is not given to another process while a group or a session has it, but afterwards it may be.
        in_use = {leader for each in seen.values() for leader in each.leaders}
        self._leaders = {leader for leader in self._leaders if leader in in_use or leader in self._older}
        children: defaultdict[int, list[psutil.Process]] = defaultdict(list)
        for each in seen.values():
            children[each.parent].append(each.process)
        found: set[psutil.Process] = set()
        # Earlier finds are kept, since a process that was found through its parent may have lost that parent.
        new = {*filter(_is_alive, self._known), *marked, *self._orphans(seen)}
        while new:
            found |= new
            for process in new:
                for leader in seen[process.pid].leaders if process.pid in seen else ():
                    self.include_orphans_of(leader)
            descendants = (child for process in new for child in children[process.pid])
            new = {*descendants, *self._orphans(seen)} - found
        self._known = set(filter(_is_alive, found))
        return self._known

    def _survey(self) -> tuple[dict[int, _Seen], list[psutil.Process]]:
        """The machine's processes by their ids, and those that are the command's on their own evidence."""
        seen, marked = {}, []
        listed = set(self._older) if time.monotonic() < self._older_expires else set()
        for _ in range(_MOST_LOOKS):  # A daemon may fork and exit between the listing and the look at it.
            new = set(psutil.pids()) - listed
            if not new:
                break
            listed |= new
            for pid in new:
                with suppress(psutil.Error, OSError):
                    process = psutil.Process(pid)
                    seen[pid] = _Seen(process, process.ppid(), _leaders_of(pid))
                    if os.getsid(pid) == self._session or self._is_marked(process):
                        marked.append(process)
        return seen, marked

    def _orphans(self, seen: dict[int, _Seen]) -> Iterator[psutil.Process]:
        """The leader itself and its living family may be the agent's shell, which has yet to report the end."""
        for pid, each in seen.items():
            shared = each.leaders & self._leaders
            is_candidate = shared and pid not in each.leaders and pid not in self._older
            if is_candidate and shared.isdisjoint(_leaders_of(each.parent)):
                yield each.process

    def _is_marked(self, process: psutil.Process) -> bool:
        return any(self._marker in word for word in process.cmdline()) or self._marker in environment_of(process)

    def is_gone(self) -> bool:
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
        time.sleep(_EXEC_POLL_SECONDS)
        wait_for(process.cmdline, seconds=_EXEC_SECONDS, interval=_EXEC_POLL_SECONDS)
    return process.environ()


def _leaders_of(pid: int) -> set[int]:
    with suppress(OSError):
        return {os.getpgid(pid), os.getsid(pid)}
    return set()


def _is_alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False
