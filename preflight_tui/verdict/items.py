"""Joining stored results into items, and finding those that are out of date."""

from collections.abc import Iterator, Sequence

from preflight_tui.agents.worker import Worker
from preflight_tui.common.record import Record
from preflight_tui.common.status import Phase, Status, overall
from preflight_tui.contracts.frames import is_visual
from preflight_tui.manifest.manifest import Check
from preflight_tui.state.launches import Launch
from preflight_tui.state.results import Result, ResultKind, result_key
from preflight_tui.verdict.verdict import Evidence, Item

DESIGN_READS_GATE = "design-reads"
AGENT_GATE = "agent"
WORKER_GATE = "worker"


def with_agent_gate(workers: Sequence[Worker]) -> list[Worker]:
    return [each for each in workers if each.rehearsed]


class PhaseItems(Record):
    """Makes the items of one phase."""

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
        if rehearsed := with_agent_gate(workers):
            yield self._item("gate", AGENT_GATE, rehearsed)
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
        changed: dict[str, None] = {}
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
