"""The journal's events, and the fold that turns them into the latest result of everything."""

from collections.abc import Iterable

from msgspec import field

from preflight_tui.agents.worker import Facts
from preflight_tui.common.record import Record
from preflight_tui.common.status import Phase, Status
from preflight_tui.state.results import Result

INCIDENTS = ("source", "worker")
"""Gates that have a result only while they block, so each attempt starts without them."""

RAN_TO_END = Status.READY
"""How the journal stores that an attempt was neither paused nor interrupted. It is no verdict."""


class Progress(Record):
    """How a phase's latest attempt went as a process."""

    attempt: int
    status: Status


class RunState(Record):
    attempt: int = 0
    started: float = 0.0
    trigger: str = ""
    phases: dict[Phase, Progress] = {}
    results: dict[str, Result] = {}
    workers: dict[str, Facts] = {}

    @property
    def is_open(self) -> bool:
        return any(progress.status is Status.RUNNING for progress in self.phases.values())


class Started(Record, tag_field="event", tag="started"):
    """It carries the earlier results forward, so that the newest journal alone tells the whole state."""

    state: RunState = field(name="ledger")


class Reported(Record, tag_field="event", tag="reported"):
    result: Result


class Inspected(Record, tag_field="event", tag="inspected"):
    worker: str
    facts: Facts


class Ended(Record, tag_field="event", tag="ended"):
    status: Status


Event = Started | Reported | Inspected | Ended


def fold(state: RunState, events: Iterable[Event]) -> RunState:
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
