"""The approval: what the operator has agreed may run. Any process may replace it."""

import time

from preflight_tui.common.record import Record
from preflight_tui.manifest.definition import Definition
from preflight_tui.state.store import DamagedError, Store

APPROVAL = "approval.json"


class Approval(Record):
    at: float
    definition: Definition


def read_approval(store: Store) -> Approval | None:
    """None only if there has never been one. Raises `DamagedError` if it is lost or unreadable."""
    had_one = bool(store.names("approvals"))
    approval = store.read(APPROVAL, Approval)
    if had_one and not approval:
        raise DamagedError(f"{store.folder / APPROVAL} is missing")
    return approval


def write_approval(store: Store, definition: Definition) -> None:
    approval = Approval(at=time.time(), definition=definition)
    store.write(APPROVAL, approval, durable=True)
    store.write(f"approvals/{time.time_ns()}.json", approval)


def approval_mark(store: Store) -> bytes:
    """The record's first bytes, which hold its time: enough to notice a new one."""
    try:
        with (store.folder / APPROVAL).open("rb") as file:
            return file.read(64)
    except OSError:
        return b""
