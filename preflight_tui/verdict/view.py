"""A verdict with all that the console, the commands and the reports show beside it. It decides nothing."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import msgspec
from msgspec import field

from preflight_tui.agents.worker import Facts
from preflight_tui.common.record import Record
from preflight_tui.common.status import Phase, Status
from preflight_tui.state.launches import Launch, alongside, calls_name, current_launches, damaged_records
from preflight_tui.verdict.judge import PhaseItems
from preflight_tui.verdict.review import Review
from preflight_tui.verdict.snapshot import GIT_BINDINGS
from preflight_tui.verdict.verdict import Evidence, Item, PhaseVerdict, Verdict

EDITABLE_BINDINGS = ("source", *GIT_BINDINGS)
"""The bindings that change when an agent edits, stages and commits."""

_LAUNCH_STATUS = {
    "checking": Status.RUNNING,
    "held": Status.BLOCKED,
    "refused": Status.BLOCKED,
    "running": Status.READY,
    "succeeded": Status.READY,
    "failed": Status.BLOCKED,
    "timed out": Status.BLOCKED,
    "lost": Status.INTERRUPTED,
    "unknown": Status.PENDING,
}


class PhaseView(PhaseVerdict):
    launches: tuple[Item, ...] = ()
    """Each launch, followed by its own results if its worker is not one of the phase's."""
    staled_by: Launch | None = None
    """The launch whose own edits are all that made the phase STALE."""


class RunView(Record):
    root: Path
    folder: Path
    """Where the run's state is."""
    status: Status
    phases: tuple[PhaseView, ...] = ()
    review: Review | None = None
    errors: tuple[str, ...] = ()
    """Why the manifest or the settings can't be used."""
    faulty_file: str | None = None
    """The file that the first of those is about."""
    paused_in: Path | None = None
    attempt: int = 0
    is_running: bool = False
    facts: Mapping[str, Facts] = field(default_factory=dict)
    launches: tuple[Launch, ...] = ()
    launch_folder: Path | None = None
    """Where the launches are kept. It differs from `folder` just after a move."""
    damaged_launches: tuple[str, ...] = ()
    """The ids of those whose records can't be read."""

    @property
    def items(self) -> Iterator[Item]:
        return (item for phase in self.phases for item in phase.items)

    @property
    def rows(self) -> list[Item]:
        return [item for phase in self.phases for item in (*phase.items, *phase.launches)]

    def withheld(self, item: Item) -> list[str]:
        """The names that were kept from the item's probes."""
        known = (self.facts[result.worker] for result in item.results if result.probes and result.worker in self.facts)
        return sorted({name for facts in known for name in facts.withheld})

    def log_of(self, launch: Launch) -> Path | None:
        """Where a recorded launch's output is, unless it could not be kept or has been removed to save room."""
        folder = self.launch_folder or self.folder
        path = folder / launch.recording.log if launch.recording and launch.recording.log else None
        return path if path and path.exists() else None

    def calls_of(self, launch: Launch) -> Path | None:
        """Where the list of its agent's calls is, once its transcript has been found."""
        path = (self.launch_folder or self.folder) / calls_name(launch.id)
        return path if path.exists() else None

    def phase(self, phase: Phase) -> PhaseView:
        return next(view for view in self.phases if view.phase == phase)


def view_of(verdict: Verdict) -> RunView:
    evidence = verdict.evidence
    return RunView(
        root=evidence.run.root,
        folder=evidence.run.store.folder,
        status=verdict.status,
        phases=tuple(
            PhaseView(
                **msgspec.structs.asdict(phase),
                launches=tuple(_launch_rows(phase, evidence)),
                staled_by=_staled_by(phase, evidence),
            )
            for phase in verdict.phases
        ),
        review=evidence.review,
        paused_in=evidence.paused_in,
        attempt=evidence.state.attempt,
        is_running=evidence.state.is_open,
        facts=evidence.state.workers,
        launches=tuple(evidence.launches),
        launch_folder=evidence.run.launch_store.folder,
        damaged_launches=tuple(damaged_records(evidence.run.launch_store, evidence.launches)),
    )


def view_with_launches(verdict: Verdict, launches: Sequence[Launch]) -> RunView:
    """The verdict's view, beside the launches as they have become since."""
    return view_of(verdict.but(evidence=verdict.evidence.but(launches=launches)))


def launch_status(launch: Launch) -> Status:
    """The status of the launch's row. Once it has ended, only a success that was seen, with no denial, is READY."""
    if launch.denials and not launch.has_failed:
        return Status.INTERRUPTED
    return _LAUNCH_STATUS[launch.outcome or launch.state]


def _launch_rows(phase: PhaseVerdict, evidence: Evidence) -> Iterator[Item]:
    """The phase's live launches, and the latest launch of each role."""
    launches = [launch for launch in current_launches(evidence.launches) if launch.worker.phase == phase.phase]
    for launch in launches:
        worker = launch.worker
        is_paused = launch.state == "held" and evidence.paused_in
        status = Status.PAUSED if is_paused else launch_status(launch)
        yield Item("launch", worker.role, phase.phase, status, launch=launch, workers=(worker,))
        if launch.state == "refused" and launch.cause == "unapproved":
            continue  # no check decided this refusal
        if worker.id not in [other.id for other in phase.workers]:
            maker = PhaseItems(evidence, phase.phase, launch=launch)
            own = (*maker.worker_gates([worker]), *maker.checks([worker]))
            yield from (item.but(launch=launch) for item in own if item.workers and item.results)


def _staled_by(phase: PhaseVerdict, evidence: Evidence) -> Launch | None:
    """The phase's latest recorded launch, if all that made the phase STALE happened while that ran."""
    launches = [each for each in evidence.launches if each.recording and each.worker.phase == phase.phase]
    if phase.status is not Status.STALE or not launches:
        return None
    launch = launches[-1]
    assert launch.recording
    if alongside(launch, evidence.launches):  # the edits may be another agent's
        return None
    stale = [item for item in phase.items if item.status is Status.STALE]
    if not all(change.binding in EDITABLE_BINDINGS for item in stale for change in item.changes):
        return None
    admitted_in, before, left = max(launch.attempts or [0]), launch.recording.source_before, launch.recording.left
    results = (result for item in stale for result in item.results)
    held_at_start = all(result.attempt >= admitted_in or result.bindings.get("source") == before for result in results)
    is_as_left = bool(left) and all(evidence.digest_of(name) == digest for name, digest in left.items())
    return launch if held_at_start and (launch.state == "running" or is_as_left) else None


def unusable_view(problems: tuple[str, ...]) -> RunView:
    """For a request that failed before there was a run to look at."""
    try:
        here = Path.cwd()
    except FileNotFoundError:  # it has been deleted
        here = Path()
    return RunView(here, Path(), Status.BLOCKED, errors=problems)
