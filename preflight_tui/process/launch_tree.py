"""Finding all that a recorded command started, to end it at its deadline."""

import os

import psutil

from preflight_tui.process.keeper import adopt_orphans
from preflight_tui.process.marked_tree import MarkedTree, environment_of


class LaunchTree(MarkedTree):
    """Make it just before the command starts. The command shares our process group, so no group is signalled.

    It holds our later children, among which Linux puts each orphan, and all that inherited the variable `marker`.
    """

    def __init__(self, marker: str, value: str) -> None:
        super().__init__(marker)
        self._value = value
        self._spared = set(psutil.Process().children(recursive=True))
        adopt_orphans()

    def _is_marked(self, process: psutil.Process) -> bool:
        if process.ppid() == os.getpid():
            return process not in self._spared
        return environment_of(process).get(self._marker) == self._value
