"""Each attempt's journal: one writer appends events, and any number of readers follow.

Folding the events gives the `RunState`, which is the latest result of everything.
"""

import os
import threading
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import field

from preflight_tui.agents.worker import Facts
from preflight_tui.common.blockers import Blocker
from preflight_tui.common.descriptors import close_private, is_held, open_private, try_lock
from preflight_tui.common.files import naming, token
from preflight_tui.common.record import Record
from preflight_tui.common.status import Phase, Status
from preflight_tui.state.results import Result
from preflight_tui.state.store import Store, seal, unseal

INCIDENTS = ("source", "worker")
"""Gates that have a result only while they block, so each attempt starts without them."""

RAN_TO_END = Status.READY
"""How the journal stores that an attempt was neither paused nor interrupted. It is no verdict."""


class PhaseProgress(Record):
    """How a phase's latest attempt went as a process."""

    attempt: int
    status: Status


class RunState(Record):
    attempt: int = 0
    started: float = 0.0
    trigger: str = ""
    phases: dict[Phase, PhaseProgress] = {}
    results: dict[str, Result] = {}
    workers: dict[str, Facts] = {}

    @property
    def is_open(self) -> bool:
        return any(progress.status is Status.RUNNING for progress in self.phases.values())


class Started(Record, tag_field="event", tag="started"):
    """It carries the earlier results forward, so that the newest journal alone tells the whole state."""

    state: RunState = field(name="ledger")  # this is its name in stored journals


class Reported(Record, tag_field="event", tag="reported"):
    result: Result


class Inspected(Record, tag_field="event", tag="inspected"):
    worker: str
    facts: Facts


class Ended(Record, tag_field="event", tag="ended"):
    status: Status


Event = Started | Reported | Inspected | Ended


class Journal:
    """The writer's end. It keeps the file locked, which is how readers know that it lives."""

    def __init__(self, store: Store, opening: RunState) -> None:
        self.store, self.attempt = store, opening.attempt
        self._path = _journal_path(store, opening.attempt)
        self._guard = threading.Lock()
        self._events: list[Event] = []
        # It appears whole, locked and with its first line, or not at all.
        draft = store.folder / "attempts" / f".{token()}.draft"
        draft.mkdir(parents=True)
        self._descriptor = open_private(draft / self._path.name, os.O_WRONLY | os.O_CREAT | os.O_APPEND)
        try:
            try_lock(self._descriptor)
            self.append(Started(state=opening))
            draft.rename(self._path.parent)
        except OSError:
            self.close()
            raise

    def append(self, event: Event) -> None:
        line = seal(event.data())
        with self._guard, naming(self._path):
            while line:
                line = line[os.write(self._descriptor, line) :]
            self._events.append(event)

    def state_after(self, event: Event) -> RunState:
        return _fold(RunState(), [*self._events, event])

    def close(self) -> None:
        close_private(self._descriptor)


class JournalReader:
    """The reader's end. Each call reads only what has been added since the last."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._opening = b""
        self._offset = 0
        self._state = RunState()

    def latest(self) -> RunState:
        numbers = attempt_numbers(self._store)
        return self.read(numbers[-1]) if numbers else RunState()

    def read(self, number: int) -> RunState:
        path = _journal_path(self._store, number)
        is_live = is_held(path)  # asked first, so that a dead writer's last line is read
        try:
            with path.open("rb") as file:
                # The first bytes hold its number and time. A number alone comes again after `clean`.
                if (opening := file.read(128)) != self._opening:
                    self._opening, self._offset, self._state = opening, 0, RunState(attempt=number)
                file.seek(self._offset)
                if events := list(self._events(file)):
                    self._state = _fold(self._state, events)
        except FileNotFoundError:
            return RunState(attempt=number)
        if self._state.is_open and not is_live:
            self._state = _fold(self._state, [Ended(status=Status.INTERRUPTED)])
        return self._state

    def _events(self, lines: Iterator[bytes]) -> Iterator[Event]:
        """Up to the first line that is unfinished or damaged."""
        with suppress(ValueError):
            for line in lines:
                if not line.endswith(b"\n"):
                    return
                event: Event = msgspec.convert(unseal(line), Event)
                self._offset += len(line)
                yield event


def _fold(state: RunState, events: Iterable[Event]) -> RunState:
    """The state after those events."""
    phases, results, workers = dict(state.phases), dict(state.results), dict(state.workers)
    for event in events:
        match event:
            case Started():
                state = event.state
                phases, results, workers = dict(state.phases), dict(state.results), dict(state.workers)
            case Reported():
                results[event.result.key] = event.result
            case Inspected():
                workers[event.worker] = event.facts
            case Ended():
                unfinished = Status.PENDING if event.status is RAN_TO_END else event.status
                results = {key: result.cut_short(unfinished) for key, result in results.items()}
                phases = {
                    phase: progress.but(status=event.status) if progress.status is Status.RUNNING else progress
                    for phase, progress in phases.items()
                }
    return state.but(phases=phases, results=results, workers=workers)


class PhaseReceipt(Record):
    """What one attempt established for a phase."""

    phase: Phase
    status: Status
    blockers: tuple[Blocker, ...]
    results: tuple[Result, ...]


def phase_receipt_name(attempt: int, phase: Phase) -> str:
    return f"{attempt_folder(attempt)}/{phase}.receipt.json"


def attempt_folder(number: int) -> str:
    return f"attempts/{number:06d}"


def attempt_numbers(store: Store) -> list[int]:
    return sorted(int(name) for name in store.names("attempts") if name.isdecimal())


def _journal_path(store: Store, number: int) -> Path:
    return store.folder / attempt_folder(number) / "journal.jsonl"
