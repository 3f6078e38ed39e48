"""An attempt's setup steps: settling those that are done, and running the others in order."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass

from preflight_tui.attempt import gates
from preflight_tui.attempt.recorder import Recorder
from preflight_tui.attempt.request import AttemptRequest
from preflight_tui.attempt.step_guards import faults_in_settings, reasons_not_to_run, running_launches
from preflight_tui.common.blockers import Blocker
from preflight_tui.common.status import Phase, Status
from preflight_tui.manifest.settings import Step
from preflight_tui.process.command import StoppedError
from preflight_tui.state.journal import RunState
from preflight_tui.state.results import Result
from preflight_tui.verdict.run import Run
from preflight_tui.verdict.snapshot import Snapshot
from preflight_tui.verdict.steps import StepStatus, step_status


@dataclass
class SettingUp:
    run: Run
    request: AttemptRequest
    recorder: Recorder
    before: RunState
    snapshot: Snapshot
    """It is replaced after each step that runs."""
    stopped: Callable[[], bool]
    lock: int
    has_run_a_step: bool = False

    def carry_out(self, phase: Phase) -> bool:
        """Returns whether every step is done. `phase` is any of those that are attempted."""
        steps = self.snapshot.definition.settings.setup
        # Adoption comes before any step runs, since one step may make the path that a later one names.
        standings = [self._standing(step) for step in steps]
        for standing in standings:
            self._settle(standing, phase)
        if not any(standing.due_because or standing.unmatched for standing in standings):
            return True
        if any(standing.unmatched for standing in standings) or self._is_an_input_wrong(phase):
            return False
        return all(self._bring_up_to_date(steps[index:], phase) for index in range(len(steps)))

    def _standing(self, step: Step) -> StepStatus:
        return step_status(step, self.snapshot, self.run.step_store.read())

    def _settle(self, standing: StepStatus, phase: Phase) -> None:
        result = _pending(standing, phase)
        if faults := tuple(faults_in_settings(standing, self.snapshot.definition)):
            self._block(result, faults)
        elif standing.due_because:
            self.recorder.report(result)
        else:
            record = standing.now.but(is_done=True, is_adopted=not standing.last or standing.last.is_adopted)
            if record != standing.last:
                self.run.step_store.update({standing.step.id: record})
            result = result.but(status=Status.READY, summary="adopted" if record.is_adopted else "done")
            earlier = self.before.results.get(result.key)
            if earlier and earlier.status is Status.READY and earlier.probes and not record.is_adopted:
                result = result.but(probes=earlier.probes, reused_from=earlier.reused_from or earlier.attempt)
            self.recorder.report(result)

    def _is_an_input_wrong(self, phase: Phase) -> bool:
        """A step may run a pinned script. Runtime files are left until later, since a step may install them."""
        return any(gate.name == "inputs" and gate.blockers for gate in gates.file_gates(self.snapshot, [phase]))

    def _bring_up_to_date(self, remaining: Sequence[Step], phase: Phase) -> bool:
        """Run the first of the steps if it is due now. An earlier step may have removed what it made."""
        standing = self._standing(remaining[0])
        if not standing.due_because:
            return True
        result = _pending(standing, phase)
        if self.stopped():
            raise StoppedError
        if refusals := self._refusals(standing):
            self._block(result, refusals)
            return False
        self._record_start(standing, map(self._standing, remaining[1:]))
        if refusals := list(running_launches(standing, self.run)):  # see `announce_launch`
            self._block(result, refusals)
            return False
        result = self._run_step(standing.step, result)
        if not result.blockers:
            self.run.step_store.update({standing.step.id: standing.now.but(is_done=True)})
        self.recorder.report(result.but(bindings={"step": self._standing(standing.step).mark}))
        return not result.blockers

    def _record_start(self, standing: StepStatus, later: Iterable[StepStatus]) -> None:
        """Until it succeeds the step is not done, whatever it makes. Nor is a later step that is due."""
        records = {standing.step.id: standing.now}
        for other in later:
            if other.last and other.due_because:
                records[other.step.id] = other.last.but(is_done=False)
            elif other.due_because:
                # If it may not run, its files must not pass for ones that the operator has accepted.
                records[other.step.id] = other.now.but(files={}, listing="") if self._refusals(other) else other.now
        self.run.step_store.update(records)

    def _refusals(self, standing: StepStatus) -> list[Blocker]:
        definition = self.snapshot.definition
        return list(reasons_not_to_run(standing, self.run, definition, by_operator=self.request.by_operator))

    def _run_step(self, step: Step, result: Result) -> Result:
        # These are imported here, so that an attempt whose steps are all done does not pay for them.
        from preflight_tui.attempt.step_run import StepRun
        from preflight_tui.process.supervisor import Supervisor

        self.has_run_a_step, before = True, self.snapshot
        self.snapshot = before.again()  # nothing is read into it until the step has ended
        with closing(Supervisor(self.lock, self.stopped)) as host:
            return StepRun(step, before, self.snapshot, self.request.environment, self.recorder, host).carry_out(result)

    def _block(self, result: Result, blockers: Sequence[Blocker]) -> None:
        self.recorder.report(result.but(status=Status.BLOCKED, blockers=tuple(blockers), ran_because=()))


def _pending(standing: StepStatus, phase: Phase) -> Result:
    result = Result(kind="step", name=standing.step.id, phase=phase, status=Status.PENDING)
    return result.but(ran_because=standing.due_because, bindings={"step": standing.mark})
