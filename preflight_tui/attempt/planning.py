"""What an attempt can settle without a probe: gates, refusals and reuse."""

from collections.abc import Iterator, Mapping, Sequence

from preflight_tui.agents.worker import Worker
from preflight_tui.attempt import gates
from preflight_tui.attempt.planned_check import PlannedCheck, plan_check, plan_worker_gate
from preflight_tui.attempt.probers import Probers
from preflight_tui.attempt.recorder import Recorder
from preflight_tui.attempt.reuse import Reuse
from preflight_tui.common.blockers import BlockedError
from preflight_tui.common.record import Record
from preflight_tui.common.status import Phase, Status
from preflight_tui.state.journal import Inspected
from preflight_tui.state.results import Result
from preflight_tui.verdict.review import Review, gate
from preflight_tui.verdict.snapshot import MAY_CHANGE_DURING_PROBES, Snapshot
from preflight_tui.verdict.verdict import AGENT_GATE, DESIGN_READS_GATE, WORKER_GATE, Scope


class _Allowed(Record):
    """The phases in which the gates let something be probed."""

    checks: Sequence[Phase] = ()
    design_reads: Sequence[Phase] = ()


class Planner(Record):
    review: Review
    scope: Scope
    workers: Mapping[Phase, Sequence[Worker]]
    """The workers of each phase that is attempted."""
    probers: Probers
    reuse: Reuse
    recorder: Recorder
    is_set_up: bool = True
    """Whether every setup step is done. If not, only the gates are reported."""

    def plan(self, snapshot: Snapshot) -> list[PlannedCheck]:
        """Report all that can be settled without a probe, and return the checks that need one."""
        to_probe = []
        for planned in self._checks(snapshot, self._report_gates(snapshot)):
            if self._is_proven(planned, snapshot):
                continue
            self.recorder.keep(planned.fingerprints)
            receipt = self.reuse.take_or_withdraw(planned)
            if receipt and not self.reuse.must_ask(planned):
                self.recorder.report(receipt)
                continue
            planned.receipt = receipt
            status = Status.BLOCKED if planned.result.blockers else Status.PENDING
            result = planned.result.but(status=status, ran_because=() if receipt else self.reuse.why_not(planned))
            planned.result = self.recorder.report(result)
            if status is Status.PENDING:
                to_probe.append(planned)
        for worker_id, prober in (*self.probers.adapters.items(), ("", self.probers.runner)):
            self.recorder.journal.append(Inspected(worker=worker_id, facts=prober.facts))
        return to_probe

    def _is_proven(self, planned: PlannedCheck, snapshot: Snapshot) -> bool:
        """Whether this very attempt has already probed it, and that pass still holds."""
        own = self.recorder.results.get(planned.result.key)
        if not own or own.status is not Status.READY or own.reused_from:
            return False
        return not snapshot.changes_since(own, self.recorder.store, MAY_CHANGE_DURING_PROBES)

    def _report_gates(self, snapshot: Snapshot) -> _Allowed:
        for phase in self.workers:
            for result in self.review.gates(phase):
                self.recorder.report(result)
        phases = [phase for phase in self.workers if self.review.allows(phase)]
        if not phases:
            return _Allowed()
        files = [self._report_gate(result, snapshot) for result in gates.file_gates(snapshot, phases)]
        designs = [self._report_gate(result, snapshot) for result in gates.design_gates(snapshot, phases)]
        if not self.scope.runner_only:
            self._make_adapters(phases)
        if not self.is_set_up or any(result.blockers for result in files):
            return _Allowed()
        return _Allowed(checks=phases, design_reads=[result.phase for result in designs if not result.blockers])

    def _checks(self, snapshot: Snapshot, allowed: _Allowed) -> Iterator[PlannedCheck]:
        for phase in allowed.checks if self.scope.selects_worker_gate(AGENT_GATE) else ():
            rehearsed = [w for w in self.workers[phase] if w.rehearsed]
            yield from plan_worker_gate(AGENT_GATE, phase, rehearsed, self.probers, snapshot)
        for phase in allowed.design_reads if self.scope.selects_worker_gate(DESIGN_READS_GATE) else ():
            yield from plan_worker_gate(DESIGN_READS_GATE, phase, self.workers[phase], self.probers, snapshot)
        for check in self.review.definition.manifest.checks:
            if check.phase in allowed.checks and self.scope.selects(check):
                yield from plan_check(check, self.workers[check.phase], self.probers, snapshot)

    def _report_gate(self, result: Result, snapshot: Snapshot) -> Result:
        if result.name == "design" and not result.blockers and not self.workers[result.phase]:
            result = result.but(summary=f"{result.summary}; no worker, so reads are skipped")
        fingerprints = {name: snapshot.named(name) for name in gates.BOUND_TO[result.name]}
        return self.recorder.report(result.but(bindings=self.recorder.keep(fingerprints)))

    def _make_adapters(self, phases: Sequence[Phase]) -> None:
        """A launch needs its adapter even if it has no check. A worker that can't have one blocks a gate."""
        for worker in (worker for phase in phases for worker in self.workers[phase]):
            try:
                self.probers.prober(worker)
            except BlockedError as error:
                result = gate(WORKER_GATE, worker.phase, (error.blocker,))
                self.recorder.report(result.but(worker=worker.id, role=worker.role))
