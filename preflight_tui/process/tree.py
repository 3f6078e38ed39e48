"""Ending all the processes that a command started."""

import os
import time
from abc import ABC, abstractmethod

from preflight_tui.common.waiting import wait_for

# The keeper loads this module, and must start quickly. It needs psutil only if a command leaves something behind.
TYPE_CHECKING = False
if TYPE_CHECKING:
    import signal

    import psutil
else:
    import _signal as signal

_GRACE_SECONDS = 1.0
"""The time before SIGKILL. A sandbox needs a moment to remove the folders that it mounted over."""

_KILL_SECONDS = 5.0
"""How long to keep trying SIGKILL. It can't end another user's process, or one that is stuck in the kernel."""

_SURVEY_SECONDS = 0.05
_POLL_SECONDS = 0.002
_SECONDS_IN_AN_HOUR = 3600.0


class Tree(ABC):
    """A command's processes. The command is started as the leader of a new session and process group."""

    def __init__(self) -> None:
        self._session: int | None = None
        self._groups: set[int] = set()

    @abstractmethod
    def members(self) -> "set[psutil.Process]":
        """Survey the machine's processes for those of the command."""

    @abstractmethod
    def is_gone(self) -> bool:
        """Whether none of the command's processes is left."""

    @abstractmethod
    def _signal_the_rest(self, number: int) -> None:
        """Survey, and signal the members that are outside the known process groups."""

    def lead_by(self, leader: int) -> None:
        """`leader` is the command's own process id."""
        self._session = leader
        self._groups.add(leader)

    def keep_track(self) -> float:
        """Call this while the command runs, and again after the seconds that it returns."""
        return _SECONDS_IN_AN_HOUR

    def end(self, leader: int | None, first_signal: int = signal.SIGTERM) -> list[tuple[int, str]] | None:
        """End every process. `leader` is the command's own process id, if that is known.

        Returns None if they are all gone, and otherwise the id and program of each survivor that can be seen.
        """
        if leader:
            self.lead_by(leader)
        if self.is_gone():
            return None
        if self._end_with(first_signal, _GRACE_SECONDS) or self._end_with(signal.SIGKILL, _KILL_SECONDS):
            return None
        survivors = self._survivors()
        return None if self.is_gone() else survivors

    def _end_with(self, number: int, seconds: float) -> bool:
        """Signal the processes, and return whether they all went in that time.

        Whole groups are signalled before any survey. That takes one call however large a group is, and a process
        can't escape it by forking.
        """
        self._signal_groups(number)
        deadline = time.monotonic() + seconds

        def look() -> bool:
            is_gone = self.is_gone()
            self._signal_groups(0)  # This sends nothing, and forgets the groups that have emptied.
            return is_gone

        while not wait_for(look, seconds=_SURVEY_SECONDS, interval=_POLL_SECONDS):
            if time.monotonic() >= deadline:
                return False
            self._signal_the_rest(number)
        return True

    def _signal_groups(self, number: int) -> None:
        """Signal the known groups, and forget the empty ones, since their ids may be given to other processes."""
        for group in sorted(self._groups):
            try:
                os.killpg(group, number)
            except (ProcessLookupError, PermissionError):
                self._groups.remove(group)

    def _survivors(self) -> list[tuple[int, str]]:
        import psutil

        found = []
        for process in self.members():
            try:
                if process.status() != psutil.STATUS_ZOMBIE:
                    found.append((process.pid, process.name()))
            except psutil.Error:
                continue
        return sorted(found)


class AdoptedTree(Tree):
    """All descendants of this process, which must adopt orphans and run only the one command.

    No descendant can leave such a tree, so it is gone exactly when this process has no child.
    """

    def members(self) -> "set[psutil.Process]":
        import psutil

        return set(psutil.Process().children(recursive=True))

    def is_gone(self) -> bool:
        try:
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
        except ChildProcessError:
            return True
        return False

    def _signal_the_rest(self, number: int) -> None:
        # A group lies within one session, and each session here was begun by the command or by a descendant.
        # So a member's group holds no process from outside the tree.
        for process in self.members():
            try:
                group = os.getpgid(process.pid)
                if group not in self._groups and process.is_running():  # Its id has not passed to another process.
                    os.killpg(group, number)
                    self._groups.add(group)
            except (ProcessLookupError, PermissionError):
                continue
