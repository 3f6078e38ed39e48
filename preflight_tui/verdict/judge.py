"""The pure functions from evidence to a verdict."""

from collections.abc import Iterator, Sequence

from preflight_tui.agents.roles import configured_workers, has_worker_probes
from preflight_tui.agents.worker import Worker
from preflight_tui.common.record import Record
from preflight_tui.common.status import PHASES, Phase, Status, overall
from preflight_tui.contracts.design import is_visual
from preflight_tui.manifest.definition import Definition
from preflight_tui.manifest.manifest import Check
from preflight_tui.state.journal import RAN_TO_END, phase_receipt_name
from preflight_tui.state.launches import Launch
from preflight_tui.state.results import Result, ResultKind, result_key
from preflight_tui.verdict.snapshot import BindingChange
from preflight_tui.verdict.verdict import (
    AGENT_GATE,
    DESIGN_READS_GATE,
    WORKER_GATE,
    Evidence,
    Item,
    PhaseVerdict,
    Scope,
    Verdict,
)


def judge_run(evidence: Evidence, stopped: Status | None = None) -> Verdict:
    """The run as it stands: every phase that has been attempted, the approval, and any held launch.

    `stopped` says why a command that was asked for an attempt did not make one.
    """
    phases = tuple(_judge_phase(evidence, phase, None) for phase in PHASES)
    statuses = [phase.status for phase in phases if phase.is_attempted]
    is_unapproved = evidence.review.blockers and not evidence.review.is_first_use
    if is_unapproved or any(launch.state == "held" for launch in evidence.launches):
        statuses.append(Status.BLOCKED)
    return Verdict(stopped or _unless_paused(overall(statuses), evidence), phases, evidence)


def judge_attempt(evidence: Evidence, scope: Scope, stopped: Status | None = None) -> Verdict:
    """What the latest attempt was asked for. Only what it probed or reused itself counts towards READY."""
    phases = tuple(_judge_phase(evidence, phase, scope if phase in scope.phases else None) for phase in PHASES)
    statuses = [_status_of_what_was_asked(phase, evidence, scope) for phase in phases if phase.phase in scope.phases]
    return Verdict(stopped or _unless_paused(overall(statuses), evidence), phases, evidence)


def phase_workers(definition: Definition, phase: Phase, launches: Sequence[Launch]) -> list[Worker]:
    """The phase's workers in the settings or, if it has none there, the worker of its latest launch."""
    launched = [launch.worker for launch in launches if launch.worker.phase == phase][-1:]
    if not has_worker_probes(definition, phase):  # the agent gate of a past launch must not block what needs no agent
        launched = [worker for worker in launched if not worker.rehearsed]
    return configured_workers(definition, phase) or launched


def _judge_phase(evidence: Evidence, phase: Phase, scope: Scope | None) -> PhaseVerdict:
    if scope and scope.worker:
        workers = [scope.worker]
    else:
        workers = phase_workers(evidence.review.definition, phase, evidence.launches)
    maker = PhaseItems(evidence, phase, is_latest_only=bool(scope))
    shared = (*maker.review_gates(), *maker.file_gates(), *maker.steps())
    items = (*shared, *maker.worker_gates(workers), *maker.checks(workers))
    progress, receipt = evidence.state.phases.get(phase), None
    if progress and progress.status is RAN_TO_END:
        receipt = evidence.run.store.folder / phase_receipt_name(progress.attempt, phase)
    own_status = maker.after_resume(progress.status) if progress else Status.PENDING
    status = _unless_paused(overall([own_status, *(item.status for item in items)]), evidence)
    return PhaseVerdict(phase, status, items, tuple(workers), bool(progress), receipt)


def _status_of_what_was_asked(phase: PhaseVerdict, evidence: Evidence, scope: Scope) -> Status:
    progress = evidence.state.phases.get(phase.phase)
    if progress and progress.attempt == evidence.state.attempt:
        return overall([progress.status, *(item.status for item in phase.items if _is_asked(item, scope))])
    # An attempt at some checks leaves out the phases that have none of them.
    is_left_out = scope.only and not any(_is_asked(item, scope) for item in phase.checks)
    return Status.READY if is_left_out else Status.PENDING


def _is_asked(item: Item, scope: Scope) -> bool:
    if item.check:
        return scope.selects(item.check)
    if item.blockers:  # an agent that does not start blocks its gate, whatever it was started for
        return True
    return not item.is_probed_gate or scope.selects_worker_gate(item.name)


def _unless_paused(status: Status, evidence: Evidence) -> Status:
    return Status.PAUSED if evidence.paused_in else status


class PhaseItems(Record):
    """Joins the stored results of one phase into items, and finds those that are out of date."""

    evidence: Evidence
    phase: Phase
    is_latest_only: bool = False
    """Whether results from before the latest attempt are left out."""
    launch: Launch | None = None
    """If there is one, only the results of its own attempts count."""

    def review_gates(self) -> Iterator[Item]:
        review = self.evidence.review
        for gate in review.gates(self.phase):
            if gate.name == "approval" and review.is_first_use and self.phase not in self.evidence.state.phases:
                yield Item("gate", gate.name, self.phase, Status.PENDING)  # the first check will approve
            else:
                yield Item("gate", gate.name, self.phase, gate.status, (gate,))

    def file_gates(self) -> Iterator[Item]:
        definition = self.evidence.review.definition
        if definition.manifest.inputs:
            yield self._item("gate", "inputs")
        if definition.manifest.runtime_files:
            yield self._item("gate", "runtime-files")
        if is_visual(definition):
            yield self._item("gate", "design")
        if self._result("gate", "source", ""):
            yield self._item("gate", "source")

    def steps(self) -> Iterator[Item]:
        for step in self.evidence.review.definition.settings.setup:
            yield self._item("step", step.id).but(step=step)

    def worker_gates(self, workers: Sequence[Worker]) -> Iterator[Item]:
        if faulty := [worker for worker in workers if self._result("gate", WORKER_GATE, worker.id)]:
            yield self._item("gate", WORKER_GATE, faulty)
        if rehearsed := [worker for worker in workers if worker.rehearsed]:
            yield self._item("gate", AGENT_GATE, rehearsed)
        for need in dict.fromkeys(need for worker in workers for need in worker.needs.entries):
            needing = [worker for worker in workers if need in worker.needs.entries]
            yield self._item("gate", need.gate, needing).but(need=need)
        if workers and self.evidence.review.definition.manifest.design:
            yield self._item("gate", DESIGN_READS_GATE, workers)

    def checks(self, workers: Sequence[Worker]) -> Iterator[Item]:
        for check in self.evidence.review.definition.manifest.checks:
            if check.phase == self.phase:
                yield self._item("check", check.id, workers if check.execution == "worker" else (), check)

    def after_resume(self, status: Status) -> Status:
        """Once a pause is lifted, what it cut short is simply still to do."""
        return Status.PENDING if status is Status.PAUSED and not self.evidence.paused_in else status

    def _item(self, kind: ResultKind, name: str, workers: Sequence[Worker] = (), check: Check | None = None) -> Item:
        results: list[Result] = []
        statuses: list[Status] = []
        changed: dict[BindingChange, None] = {}
        for worker_id in [worker.id for worker in workers] or [""]:
            result = self._result(kind, name, worker_id)
            if not result:
                statuses.append(Status.PENDING)
                continue
            if result.stopped_by:
                results.append(result)
                statuses.append(Status.PENDING)
                continue
            changes = self.evidence.changes_since(result) if result.status in (Status.READY, Status.BLOCKED) else ()
            is_stale = changes and result.status is Status.READY
            results.append(result)
            statuses.append(Status.STALE if is_stale else self.after_resume(result.status))
            changed |= dict.fromkeys(changes)
        status = overall(statuses)
        return Item(kind, name, self.phase, status, tuple(results), tuple(changed), check, workers=tuple(workers))

    def _result(self, kind: ResultKind, name: str, worker_id: str) -> Result | None:
        state = self.evidence.state
        result = state.results.get(result_key(self.phase, kind, name, worker_id))
        if result and self.is_latest_only and result.attempt != state.attempt:
            return None
        if result and self.launch and not _belongs_to(result, self.launch):
            return None
        return result


def _belongs_to(result: Result, launch: Launch) -> bool:
    """A result from before 0.4.0 names no launch, but an admitted launch names its attempt."""
    return result.launch == launch.id or result.attempt == max(launch.attempts or [0])
