"""What an attempt can settle without a probe: gates, refusals and reuse."""

from collections.abc import Iterator, Mapping, Sequence

from preflight_tui.admission import gates
from preflight_tui.admission.probers import PlannedCheck, Probers
from preflight_tui.admission.recorder import Recorder
from preflight_tui.admission.reuse import Reuse
from preflight_tui.common.errors import BlockedError
from preflight_tui.common.record import Record
from preflight_tui.common.status import Phase, Status
from preflight_tui.observe.compose import Scope
from preflight_tui.observe.review import Review, gate
from preflight_tui.observe.snapshot import Snapshot
from preflight_tui.providers.worker import Worker
from preflight_tui.state.results import Result
from preflight_tui.state.run_state import Inspected


class Planner(Record):
    review: Review
    scope: Scope
    workers: Mapping[Phase, Sequence[Worker]]
    """For each phase that is attempted."""
    probers: Probers
    reuse: Reuse
    recorder: Recorder

    def plan(self, snapshot: Snapshot) -> list[PlannedCheck]:
        """Report all that can be settled without a probe, and return the rest."""
        pending = []
        for unit in self._units(snapshot):
            self.recorder.keep(unit.fingerprints)
            if receipt := self.reuse.receipt(unit):
                self.recorder.report(receipt)
                continue
            status = Status.BLOCKED if unit.result.blockers else Status.PENDING
            unit.result = self.recorder.report(unit.result.but(status=status, ran_because=self.reuse.why_not(unit)))
            pending += [unit] * (status is Status.PENDING)
        for worker_id, adapter in self.probers.adapters.items():
            self.recorder.journal.append(Inspected(worker=worker_id, facts=adapter.facts))
        self.recorder.journal.append(Inspected(worker="", facts=self.probers.runner.facts))
        return pending

    def _units(self, snapshot: Snapshot) -> Iterator[PlannedCheck]:
        for result in (result for phase in self.workers for result in self.review.gates(phase)):
            self.recorder.report(result)
        phases = [phase for phase in self.workers if self.review.allows(phase)]
        if not phases:
            return
        files = [self._report_gate(result, snapshot) for result in gates.file_gates(snapshot, phases)]
        designs = [self._report_gate(result, snapshot) for result in gates.design_gates(snapshot, phases)]
        for phase in phases if not self.scope.runner_only else ():
            self._inspect_workers(phase)
        if any(result.blockers and not (result.name == "inputs" and snapshot.lacks_only_in_copy) for result in files):
            return
        for result in designs if self.scope.selects(None) else ():
            if not result.blockers:
                yield from self.probers.units(None, result.phase, self.workers[result.phase], snapshot)
        for check in self.review.definition.manifest.checks:
            if check.phase in phases and self.scope.selects(check):
                yield from self.probers.units(check, check.phase, self.workers[check.phase], snapshot)

    def _report_gate(self, result: Result, snapshot: Snapshot) -> Result:
        if result.name == "design" and not result.blockers and not self.workers[result.phase]:
            result = result.but(summary=f"{result.summary}; no worker, so reads are skipped")
        fingerprints = {name: snapshot.own(name) for name in gates.BOUND_TO[result.name]}
        return self.recorder.report(result.but(bindings=self.recorder.keep(fingerprints)))

    def _inspect_workers(self, phase: Phase) -> None:
        for worker in self.workers[phase]:
            try:
                self.probers.adapter(worker)
            except BlockedError as error:
                self.recorder.report(gate("worker", phase, (error.blocker,)).but(worker=worker.id, role=worker.role))
