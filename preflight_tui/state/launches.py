"""A record for each launch. Only its own process writes it; others may leave a request to cancel."""

import math
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Literal

from preflight_tui.agents.debrief import Debrief
from preflight_tui.agents.worker import Worker
from preflight_tui.common.blockers import Blocker
from preflight_tui.common.files import write_atomically
from preflight_tui.common.record import Record
from preflight_tui.process.birth import birth
from preflight_tui.state.store import DamagedError, Store

Cause = Literal["blocked", "paused", "unapproved", "invalid", "cancelled", "timeout"]
LaunchState = Literal["checking", "held", "refused", "running", "ended"]
Outcome = Literal["succeeded", "failed", "timed out", "lost", "unknown"]
"""How a launch ended. It is `lost` if its recorder did not see the end, and `unknown` if it had no recorder."""


class Recording(Record):
    """What is known of a launch only because Preflight stayed as its parent."""

    pid: int
    """The recorder's own process, which outlasts the agent's by a moment."""
    born: str
    log: str | None = None
    """Where the output is, in the store."""
    notes: tuple[str, ...] = ()
    """What is missing from the record, and why."""
    ended: float | None = None
    exit_code: int | None = None
    """As a shell would give it: 128 and the signal's number after a signal, and 124 after a timeout."""
    signal: str | None = None
    timed_out: bool | None = None
    head_before: str | None = None
    head_after: str | None = None
    changed_files: tuple[str, ...] | None = None
    """The first of them, if there are very many."""
    unlisted_files: int = 0
    """How many more it changed."""
    source_before: str | None = None
    """The digest of the source as the agent found it."""
    left: dict[str, str] = {}
    """The digests of the source, HEAD and Git's index as the agent left them, by the names of those bindings."""
    session: str = ""
    """The id or the tag of the agent's session, if that was known at the start."""
    debrief: Debrief | None = None
    """While the agent runs, it is stored only once something has been denied."""
    debrief_notes: tuple[str, ...] = ()
    """Why there is no debrief, or what it may lack."""
    ended_for_denials: bool = False
    """Whether it was ended because of `--max-denials`."""

    @property
    def all_notes(self) -> tuple[str, ...]:
        return (*self.notes, *self.debrief_notes)

    @property
    def changed_count(self) -> int | None:
        return None if self.changed_files is None else len(self.changed_files) + self.unlisted_files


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
    started: float | None = None
    recording: Recording | None = None
    warnings: tuple[str, ...] = ()
    """How its notifier failed."""
    checkout: str | None = None
    """The identity of the checkout that it was made in. 0.3.0 did not store it."""

    @property
    def is_live(self) -> bool:
        return self.state in ("checking", "held", "running")

    @property
    def has_failed(self) -> bool:
        return self.outcome in ("failed", "timed out", "lost")

    @property
    def debrief(self) -> Debrief | None:
        return self.recording.debrief if self.recording else None

    @property
    def debrief_notes(self) -> tuple[str, ...]:
        return self.recording.debrief_notes if self.recording else ()

    @property
    def denials(self) -> int:
        return self.debrief.denied_count if self.debrief else 0

    @property
    def needs_attention(self) -> bool:
        return self.has_failed or self.denials > 0

    @property
    def outcome(self) -> Outcome | None:
        """None unless it ran and has ended."""
        if self.state != "ended":
            return None
        if not self.recording:
            return "unknown"
        if self.recording.exit_code is None:
            return "lost"
        if self.recording.timed_out:
            return "timed out"
        return "failed" if self.recording.exit_code else "succeeded"


def write_launch(store: Store, launch: Launch) -> None:
    store.write(f"launches/{launch.id}.json", launch)


def read_launches(store: Store) -> list[Launch]:
    """Oldest first, and as they stand now."""
    names = (name for name in store.names("launches") if name.endswith(".json"))
    records = (store.read_if_intact(f"launches/{name}", Launch) for name in names)
    return sorted((_settled(store, launch) for launch in records if launch), key=lambda launch: launch.at)


def launches_if_readable(store: Store) -> tuple[Launch, ...]:
    try:
        return tuple(read_launches(store))
    except OSError:
        return ()


def reread(store: Store, launch: Launch) -> Launch:
    store = store_holding(store, launch.id)
    return _settled(store, store.read_if_intact(f"launches/{launch.id}.json", Launch) or launch)


def _settled(store: Store, launch: Launch) -> Launch:
    """A process that has gone may have stored its last word since the record was read."""
    if as_it_stands(launch) is launch:
        return launch
    return as_it_stands(store.read_if_intact(f"launches/{launch.id}.json", Launch) or launch)


def as_it_stands(launch: Launch) -> Launch:
    processes = (launch, launch.recording or launch)
    if not launch.is_live or any(each.born and birth(each.pid) == each.born for each in processes):
        return launch
    return launch.but(state="ended") if launch.state == "running" else launch.but(state="refused", cause="cancelled")


def damaged_records(store: Store, intact: Iterable[Launch]) -> list[str]:
    """The ids of the launches whose records can't be read. Those that are known to be `intact` are not read again."""
    names = {name for name in store.names("launches") if name.endswith(".json")}
    damaged = []
    for name in sorted(names - {f"{launch.id}.json" for launch in intact}):
        try:
            store.read(f"launches/{name}", Launch)
        except DamagedError:
            damaged.append(name.removesuffix(".json"))
    return damaged


def launch_named(launches: Sequence[Launch], name: str) -> Launch | None:
    """The one with that id, or else that role's latest, by choice one that was not refused."""
    named = [launch for launch in launches if name in (launch.id, launch.worker.role)]
    return max(named, key=lambda launch: (launch.id == name, launch.state != "refused", launch.at), default=None)


def current_launches(launches: Sequence[Launch]) -> list[Launch]:
    """The live ones, each role's latest in each phase, and each that needs attention until its role starts again."""
    return [launch for launch in launches if launch.is_live or not _is_superseded(launch, launches)]


def _is_superseded(launch: Launch, launches: Sequence[Launch]) -> bool:
    role = launch.worker.phase, launch.worker.role
    of_role = [other for other in launches if (other.worker.phase, other.worker.role) == role]
    if of_role[-1] is launch:
        return False
    if launch.needs_attention:
        _, ended = _span(launch)
        return any(other.started and other.started >= ended for other in of_role if other is not launch)
    return True


def alongside(launch: Launch, launches: Iterable[Launch]) -> list[Launch]:
    """The others that are known to have run at some moment when this one did."""
    start, end = _span(launch)
    others = (other for other in launches if other.id != launch.id and other.started)
    return [other for other in others if _span(other)[0] <= end and _span(other)[1] >= start]


def _span(launch: Launch) -> tuple[float, float]:
    start = launch.started or launch.at
    if launch.state == "running":
        return start, math.inf
    return start, (launch.recording and launch.recording.ended) or start


def log_name(launch_id: str) -> str:
    return f"launches/{launch_id}.log"


def calls_name(launch_id: str) -> str:
    return f"launches/{launch_id}.calls"


def request_cancel(store: Store, launch_id: str) -> None:
    write_atomically(store.folder / f"launches/{launch_id}.cancel", b"")


def is_cancelled(store: Store, launch_id: str) -> bool:
    return (store.folder / f"launches/{launch_id}.cancel").exists()


def store_holding(store: Store, launch_id: str) -> Store:
    """The store that has the launch's record now. A record follows its project when that is moved."""
    name = f"launches/{launch_id}.json"
    if (store.folder / name).exists():
        return store
    return next((Store(path.parent.parent) for path in store.folder.parent.glob(f"*/{name}")), store)


def move_launches(source: Store, target: Store, checkout: str) -> None:
    """Move all but those of another checkout. Each record goes last, so that this can be cut short and done again."""
    others = {launch.id for launch in read_launches(source) if launch.checkout not in (None, checkout)}
    for name in sorted(source.names("launches"), key=lambda name: name.endswith(".json")):
        if name.partition(".")[0] not in others:
            (target.folder / "launches").mkdir(exist_ok=True)
            with suppress(FileNotFoundError):  # a launch that has just ended gives up its reserve
                (source.folder / "launches" / name).replace(target.folder / "launches" / name)
