"""The pure function from a ledger and an observation to a view."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from preflight_tui.common.record import Record
from preflight_tui.common.status import PHASES, Phase, Status, overall
from preflight_tui.contracts.frames import is_visual
from preflight_tui.manifest.definition import Definition
from preflight_tui.manifest.manifest import Check
from preflight_tui.observe.review import Review
from preflight_tui.observe.view import Item, PhaseView, RunView
from preflight_tui.providers.worker import Worker, configured_workers
from preflight_tui.state.launches import Launch
from preflight_tui.state.receipts import phase_receipt_name
from preflight_tui.state.results import Kind, Result, result_key
from preflight_tui.state.run_state import RunState

DESIGN_READS = "design-reads"

_LAUNCH_STATUS = {
    "checking": Status.RUNNING,
    "held": Status.BLOCKED,
    "refused": Status.BLOCKED,
    "running": Status.READY,
    "ended": Status.READY,
}


class Scope(Record):
    """What an attempt is asked for."""

    phases: tuple[Phase, ...] = PHASES
    only: tuple[str, ...] = ()
    runner_only: bool = False
    worker: Worker | None = None
    """A launch's worker, in place of the phase's."""

    def selects(self, check: Check | None) -> bool:
        """None stands for the design reads, which need a worker and have no id."""
        if check is None:
            return not self.only and not self.runner_only
        is_named = not self.only or check.id in self.only
        return check.phase in self.phases and is_named and not (self.runner_only and check.execution == "worker")


class Observation(Record):
    root: Path
    folder: Path
    review: Review
    paused_in: Path | None
    launches: Sequence[Launch]
    drift: Callable[[Result], Sequence[str]]


def phase_workers(definition: Definition, phase: Phase, launches: Sequence[Launch]) -> list[Worker]:
    launched = [launch.worker for launch in launches if launch.worker.phase == phase]
    return configured_workers(definition.settings, phase) or launched[-1:]


def compose(state: RunState, seen: Observation, scope: Scope | None = None) -> RunView:
    """With a scope, it is the verdict of the ledger's last attempt, for which nothing older counts."""
    phases = tuple(_Phase(state, seen, phase, scope).view() for phase in PHASES)
    if scope:
        statuses = [_asked_status(view, state, scope) for view in phases if view.phase in scope.phases]
    else:
        statuses = [view.status for view in phases if view.is_attempted]
        statuses += [Status.BLOCKED for launch in seen.launches if launch.state == "held"]
        statuses += [Status.BLOCKED] * bool(seen.review.blockers and not seen.review.is_first_use)
    return RunView(
        root=seen.root,
        folder=seen.folder,
        status=Status.PAUSED if seen.paused_in else overall(statuses),
        phases=phases,
        review=seen.review,
        paused_in=seen.paused_in,
        attempt=state.attempt,
        is_running=state.is_open,
        facts=state.workers,
        launches=tuple(seen.launches),
    )


def _asked_status(view: PhaseView, state: RunState, scope: Scope) -> Status:
    progress = state.phases.get(view.phase)
    if not progress or progress.attempt != state.attempt:
        return Status.READY if scope.only and not any(scope.selects(i.check) for i in view.checks) else Status.PENDING
    asked = [i for i in view.items if (i.kind == "gate" and i.name != DESIGN_READS) or scope.selects(i.check)]
    return overall([progress.status, *(item.status for item in asked)])


class _Phase:
    def __init__(self, state: RunState, seen: Observation, phase: Phase, scope: Scope | None) -> None:
        self._state, self._seen, self._phase = state, seen, phase
        self._scope = scope if scope and phase in scope.phases else None
        self._definition = seen.review.definition

    def view(self) -> PhaseView:
        state, seen, phase = self._state, self._seen, self._phase
        own = self._scope and self._scope.worker
        workers = [own] if own else phase_workers(self._definition, phase, seen.launches)
        progress = state.phases.get(phase)
        items = [Item("gate", gate.name, phase, gate.status, (gate,)) for gate in seen.review.gates(phase)]
        if seen.review.is_first_use and not progress:
            items[0] = Item("gate", "approval", phase, Status.PENDING)
        items += self._gates()
        items += self._worker_gates(workers)
        items += (self._check(check, workers) for check in self._checks())
        status = overall([self._resumed(progress.status) if progress else Status.PENDING, *(i.status for i in items)])
        has_receipt = progress and progress.status is Status.READY
        return PhaseView(
            phase,
            Status.PAUSED if seen.paused_in else status,
            tuple(items),
            tuple(self._launches(workers)),
            tuple(workers),
            is_attempted=bool(progress),
            receipt=seen.folder / phase_receipt_name(progress.attempt, phase) if progress and has_receipt else None,
        )

    def _checks(self) -> list[Check]:
        return [check for check in self._definition.manifest.checks if check.phase == self._phase]

    def _gates(self) -> Iterator[Item]:
        manifest = self._definition.manifest
        needed = {
            "inputs": manifest.inputs,
            "runtime-files": manifest.runtime_files,
            "design": is_visual(self._definition),
        }
        yield from (self._item("gate", name) for name in needed if needed[name])
        if (item := self._item("gate", "source")).results:
            yield item

    def _worker_gates(self, workers: Sequence[Worker], launch: Launch | None = None) -> Iterator[Item]:
        if faulty := [worker for worker in workers if self._result("gate", "worker", worker.id)]:
            yield self._item("gate", "worker", faulty, launch=launch)
        if workers and self._definition.manifest.design:
            yield self._item("gate", DESIGN_READS, workers, launch=launch)

    def _check(self, check: Check, workers: Sequence[Worker], launch: Launch | None = None) -> Item:
        return self._item("check", check.id, workers if check.execution == "worker" else (), check, launch)

    def _launches(self, covered: Sequence[Worker]) -> Iterator[Item]:
        launches = [launch for launch in self._seen.launches if launch.worker.phase == self._phase]
        latest = {launch.worker.role: launch for launch in launches}
        for launch in launches:
            worker = launch.worker
            if launch.is_live or latest[worker.role] is launch:
                is_paused = launch.state == "held" and self._seen.paused_in
                status = Status.PAUSED if is_paused else _LAUNCH_STATUS[launch.state]
                yield Item("launch", worker.role, self._phase, status, launch=launch, workers=(worker,))
                if worker.id not in [other.id for other in covered]:
                    checks = (self._check(c, [worker], launch) for c in self._checks() if c.execution == "worker")
                    yield from (item for item in (*self._worker_gates([worker], launch), *checks) if item.results)

    def _item(
        self,
        kind: Kind,
        name: str,
        workers: Sequence[Worker] = (),
        check: Check | None = None,
        launch: Launch | None = None,
    ) -> Item:
        found = [self._result(kind, name, worker_id) for worker_id in [worker.id for worker in workers] or [""]]
        statuses: list[Status] = []
        changed: list[str] = []
        for result in found:
            is_settled = result and result.status in (Status.READY, Status.BLOCKED)
            drift = self._seen.drift(result) if result and is_settled else ()
            status = self._resumed(result.status) if result else Status.PENDING
            statuses.append(Status.STALE if drift and status is Status.READY else status)
            changed += drift
        results, changes = tuple(filter(None, found)), tuple(dict.fromkeys(changed))
        return Item(kind, name, self._phase, overall(statuses), results, changes, check, launch, tuple(workers))

    def _result(self, kind: Kind, name: str, worker_id: str) -> Result | None:
        result = self._state.results.get(result_key(self._phase, kind, name, worker_id))
        return None if result and self._scope and result.attempt != self._state.attempt else result

    def _resumed(self, status: Status) -> Status:
        """What a pause cut short is merely still to do, once the pause is lifted."""
        return Status.PENDING if status is Status.PAUSED and not self._seen.paused_in else status
