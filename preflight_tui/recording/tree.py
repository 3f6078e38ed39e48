"""Finding all that a recorded command started, to end it at its deadline."""

import math
import os

import psutil

from preflight_tui.process.keeper import adopt_orphans
from preflight_tui.process.marked_tree import MarkedTree, environment_of


class LaunchTree(MarkedTree):
    """Make it just before the command starts. The command may share our process group, so no group is signalled.

    It holds our later children, among which Linux puts each orphan, and all that inherited the variable `marker`.
    Other systems leave an orphan only its group to be known by.
    """

    def __init__(self, marker: str, value: str) -> None:
        super().__init__(marker, is_before_start=True)
        self._value = value
        self._spared = set(psutil.Process().children(recursive=True))
        self._adopts_orphans = adopt_orphans()
        self._leads_group = os.getpgrp() == os.getpid()

    @property
    def needs_own_group(self) -> bool:
        """The group of a script that started us may hold other launches. Only that group can read the keyboard."""
        return not (self._adopts_orphans or self._leads_group or os.isatty(0))

    def begin(self, command: int) -> None:
        self._leaders.add(os.getpid() if self._leads_group else command)

    def keep_track(self) -> float:
        return math.inf if self._adopts_orphans else super().keep_track()

    def _is_marked(self, process: psutil.Process) -> bool:
        if process.ppid() == os.getpid():
            return process not in self._spared
        return environment_of(process).get(self._marker) == self._value
