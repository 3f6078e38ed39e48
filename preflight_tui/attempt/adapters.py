"""Starting the adapters whose workers have something to probe."""

from collections.abc import Sequence
from contextlib import ExitStack

from preflight_tui.advice.failure import Failure
from preflight_tui.agents.base import WorkerProber
from preflight_tui.agents.credentials import asked_warnings
from preflight_tui.agents.roles import has_worker_probes
from preflight_tui.attempt.explaining import hints_about
from preflight_tui.attempt.planned_check import PlannedCheck, plan_worker_gate
from preflight_tui.attempt.planning import Planner
from preflight_tui.common.blockers import BlockedError, Kind
from preflight_tui.common.status import Status
from preflight_tui.process.command import StartError
from preflight_tui.process.redaction import Redactor
from preflight_tui.process.supervisor import Supervisor
from preflight_tui.state.receipts import withdraw_receipt
from preflight_tui.verdict.review import gate
from preflight_tui.verdict.snapshot import Snapshot
from preflight_tui.verdict.verdict import AGENT_GATE, WORKER_GATE


class StartedAdapters:
    """Starts each adapter once. They last until the stack closes."""

    def __init__(self, host: Supervisor, stack: ExitStack) -> None:
        self._host, self._stack = host, stack
        self._tried: set[str] = set()
        self.running: list[WorkerProber] = []
        self.refusals: dict[str, BlockedError] = {}
        """Why an adapter could not start, by worker id."""

    def start(self, to_probe: Sequence[PlannedCheck]) -> None:
        for planned in to_probe:
            worker_id = planned.result.worker
            if not planned.adapter or worker_id in self._tried:
                continue
            self._tried.add(worker_id)
            try:
                self._stack.enter_context(planned.adapter.started(self._host))
            except BlockedError as error:
                self.refusals[worker_id] = error
            except StartError as error:
                self.refusals[worker_id] = BlockedError(Kind.AGENT_NOT_FOUND, str(error), "Install the agent again.")
            else:
                self.running.append(planned.adapter)


def hooks_of(adapters: Sequence[WorkerProber]) -> list[str]:
    """The hooks that have run in their rehearsals, fit to be shown."""
    return [Redactor(adapter.environment.secrets).text(hook) for adapter in adapters for hook in adapter.hooks]


def add_warnings(planned: PlannedCheck) -> None:
    """Put a started adapter's warnings on the check's result, so that its receipt keeps them."""
    if planned.adapter:
        redactor = Redactor(planned.adapter.environment.secrets)
        warnings = [*planned.adapter.warnings, *asked_warnings(planned.adapter.environment)]
        planned.result = planned.result.but(warnings=tuple(map(redactor.text, warnings)))


def report_refusal(stopped: Sequence[PlannedCheck], error: BlockedError, planner: Planner, snapshot: Snapshot) -> None:
    """Say on one gate why a worker's adapter did not start. `stopped` is all that it was to probe."""
    recorder, adapter = planner.recorder, stopped[0].adapter
    assert adapter
    worker = adapter.worker
    blocker = error.blocker.masked(Redactor(adapter.environment.secrets).text)
    own_gate = gate(WORKER_GATE, worker.phase, ()).but(worker=worker.id, role=worker.role)
    if worker.rehearsed:
        (planned_gate,) = plan_worker_gate(AGENT_GATE, worker.phase, [worker], planner.probers, snapshot)
        recorder.keep(planned_gate.fingerprints)
        own_gate = next((each for each in stopped if each.is_agent_gate), planned_gate).result
    for result in (own_gate, *(planned.result for planned in stopped)):
        withdraw_receipt(recorder.store, result)
    needs_rehearsal = has_worker_probes(snapshot.definition, worker.phase) or (
        worker.rehearsed and worker.rehearsed.edits
    )
    if error.blocker.launch_may_work and not needs_rehearsal:
        warning = f"The launch can't be rehearsed, so nothing shows that its agent will start: {blocker.reason}."
        recorder.report(
            own_gate.but(status=Status.READY, summary="not rehearsed", warnings=(*own_gate.warnings, warning))
        )
        return
    hints = hints_about(Failure(blocker.reason, snapshot.project, (blocker,)), stopped[0])
    recorder.report(own_gate.but(status=Status.BLOCKED, blockers=(blocker,), hints=hints))
    for result in (planned.result for planned in stopped if planned.result.key != own_gate.key):
        recorder.report(result.but(status=Status.BLOCKED, blockers=(blocker,), stopped_by=own_gate.name))
