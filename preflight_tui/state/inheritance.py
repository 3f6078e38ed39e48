"""Which of its main checkout's approvals a linked worktree may use.

It may use the current one, and each earlier one that was replaced while the worktree existed. Once it has used one,
it can't go back to those before it.
"""

import math

from preflight_tui.common.record import Record
from preflight_tui.state.approval import Approval, read_approval, read_earlier_approval
from preflight_tui.state.store import DamagedError, Store

LAST_INHERITED = "inherited.json"


class LastInherited(Record):
    worktree: str
    number: int


def inheritable(main: Store, own: Store, worktree: str) -> list[Approval]:
    """Newest first. Raises `DamagedError` if the main checkout's current approval can't be read."""
    oldest = _oldest_allowed(own, worktree)
    approvals = []
    approval = read_approval(main)
    while approval:
        approvals.append(approval)
        if worktree not in approval.worktrees or approval.replaces is None or approval.replaces < oldest:
            break
        approval = read_earlier_approval(main, approval.replaces)
    return approvals


def mark_inherited(own: Store, worktree: str, number: int) -> None:
    """Record that the worktree has used the main checkout's approval with that number."""
    oldest = _oldest_allowed(own, worktree)
    if number > oldest or oldest == math.inf:
        own.write(LAST_INHERITED, LastInherited(worktree, number), durable=True)


def _oldest_allowed(own: Store, worktree: str) -> float:
    try:
        last = own.read(LAST_INHERITED, LastInherited)
    except DamagedError:
        return math.inf
    return last.number if last and last.worktree == worktree else 0
