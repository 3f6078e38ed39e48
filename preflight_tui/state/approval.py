"""The approval: what the operator has agreed may run. Any process may replace it.

A linked worktree may *inherit* its main checkout's approval. It may use the current one, and each earlier one that was
replaced while the worktree existed. Once it has used one, it can't go back to those before it.
"""

import math
import time
from collections.abc import Collection

from preflight_tui.common.record import Record
from preflight_tui.common.release import __version__
from preflight_tui.manifest.definition import Definition
from preflight_tui.state.store import DamagedError, Store

APPROVAL = "approval.json"
HISTORY = "approvals"
LAST_INHERITED = "inherited.json"
_CHOICES = "choices.json"


class Approval(Record):
    """0.2.0 stored only the first two fields."""

    at: float
    definition: Definition
    checkout: str | None = None
    """The identity of the checkout that it was given in."""
    number: int = 0
    """Its name in the history. Each is higher than the last, whatever the clock does."""
    replaces: int | None = None
    """The number of the approval before it."""
    worktrees: tuple[str, ...] = ()
    """The identities of the checkout's linked worktrees when it was given."""
    release: str | None = None
    """The release that it was given in. Those before 0.4.0 stored none, and filled in other defaults."""


def has_approval(store: Store) -> bool:
    """Whether there has ever been one, even if it can no longer be read."""
    return (store.folder / APPROVAL).exists() or bool(store.names(HISTORY))


def read_approval(store: Store) -> Approval | None:
    """None only if there has never been one. Raises `DamagedError` if it is lost or unreadable."""
    had_one = bool(store.names(HISTORY))
    approval = store.read(APPROVAL, Approval)
    if had_one and not approval:
        raise DamagedError(f"{store.folder / APPROVAL} is missing")
    return approval


def write_approval(store: Store, definition: Definition, checkout: str, worktrees: tuple[str, ...]) -> None:
    stems = (name.removesuffix(".json") for name in store.names(HISTORY))
    highest = max((int(stem) for stem in stems if stem.isdecimal()), default=0)
    previous = store.read_if_intact(APPROVAL, Approval)
    replaces = (previous.number or highest) if previous else None
    number = max(time.time_ns(), highest + 1, (replaces or 0) + 1)
    approval = Approval(time.time(), definition, checkout, number, replaces, worktrees, __version__)
    store.write(APPROVAL, approval, durable=True)
    store.write(f"{HISTORY}/{number}.json", approval)


def approval_mark(store: Store) -> bytes:
    """The record's first bytes, which hold its time: enough to notice a new one."""
    try:
        with (store.folder / APPROVAL).open("rb") as file:
            return file.read(64)
    except OSError:
        return b""


class _LastInherited(Record):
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
        approval = _read_earlier_approval(main, approval.replaces)
    return approvals


def mark_inherited(own: Store, worktree: str, number: int) -> None:
    """Record that the worktree has used the main checkout's approval with that number."""
    oldest = _oldest_allowed(own, worktree)
    if number > oldest or oldest == math.inf:
        own.write(LAST_INHERITED, _LastInherited(worktree, number), durable=True)


def _oldest_allowed(own: Store, worktree: str) -> float:
    try:
        last = own.read(LAST_INHERITED, _LastInherited)
    except DamagedError:
        return math.inf
    return last.number if last and last.worktree == worktree else 0


def _read_earlier_approval(store: Store, number: int) -> Approval | None:
    approval = store.read_if_intact(f"{HISTORY}/{number}.json", Approval)
    return approval.but(number=number) if approval else None


class Choices(Record):
    """The choices that the files of an approval from before 0.4.0 were seen to make. See `manifest.upgrade`.

    They are kept so that a later edit which needs no approval, such as to a comment, does not lose them.
    """

    approved_at: float
    """The time of the approval that they belong to."""
    made: tuple[str, ...]


def read_choices(stores: Collection[Store], approved_at: float) -> set[str]:
    records = (store.read_if_intact(_CHOICES, Choices) for store in stores)
    current = (choices for choices in records if choices and choices.approved_at == approved_at)
    return {choice for choices in current for choice in choices.made}


def write_choices(store: Store, choices: Choices) -> None:
    store.write(_CHOICES, choices)
