"""A record for each launch. Only its own process writes it; others may leave a request to cancel."""

import sys
from contextlib import suppress
from typing import Literal

from preflight_tui.common.files import write_atomically
from preflight_tui.common.record import Record
from preflight_tui.common.status import Blocker
from preflight_tui.providers.worker import Worker
from preflight_tui.state.store import Store

Cause = Literal["blocked", "paused", "unapproved", "invalid", "cancelled", "timeout"]
LaunchState = Literal["checking", "held", "refused", "running", "ended"]


class Launch(Record):
    id: str
    at: float
    worker: Worker
    pid: int
    born: str
    """When that process started, which tells it from a later one with its id."""
    state: LaunchState = "checking"
    cause: Cause | None = None
    blockers: tuple[Blocker, ...] = ()
    has_own_command: bool = False
    resume_seen: float = 0.0
    """For a held launch, the latest resume that came before its last attempt."""
    attempts: tuple[int, ...] | None = None
    """The attempts that its hand-off rests on, once it is admitted. 0.2.0 did not store them."""

    @property
    def is_live(self) -> bool:
        return self.state in ("checking", "held", "running")


def birth(pid: int) -> str:
    """A live process's start time, or nothing. Linux counts it from boot, so setting the clock can't move it."""
    if sys.platform == "linux":
        with suppress(OSError), open(f"/proc/{pid}/stat", "rb") as file:
            fields = file.read().rpartition(b")")[2].split()
            return "" if fields[0] == b"Z" else fields[19].decode()
    else:
        import psutil

        with suppress(psutil.Error):
            process = psutil.Process(pid)
            return "" if process.status() == psutil.STATUS_ZOMBIE else f"{process.create_time():.0f}"
    return ""


def write_launch(store: Store, launch: Launch) -> None:
    store.write(f"launches/{launch.id}.json", launch)


def read_launches(store: Store) -> list[Launch]:
    """Oldest first, and as they stand now."""
    names = (name for name in store.names("launches") if name.endswith(".json"))
    records = (store.read_if_intact(f"launches/{name}", Launch) for name in names)
    return sorted(map(as_it_stands, filter(None, records)), key=lambda launch: launch.at)


def as_it_stands(launch: Launch) -> Launch:
    if not launch.is_live or (launch.born and birth(launch.pid) == launch.born):
        return launch
    return launch.but(state="ended") if launch.state == "running" else launch.but(state="refused", cause="cancelled")


def request_cancel(store: Store, launch_id: str) -> None:
    write_atomically(store.folder / f"launches/{launch_id}.cancel", b"")


def is_cancelled(store: Store, launch_id: str) -> bool:
    return (store.folder / f"launches/{launch_id}.cancel").exists()
