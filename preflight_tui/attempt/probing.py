"""Carrying out an attempt's probes: first all in the workspace, then all in the source copy."""

import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import partial
from itertools import chain, groupby
from pathlib import Path

from preflight_tui.agents.base import Job, WorkerProber
from preflight_tui.attempt.adapters import StartedAdapters, add_warnings, hooks_of, report_refusal
from preflight_tui.attempt.change_detector import ChangeDetector
from preflight_tui.attempt.check_places import cwd_blockers_in_copy
from preflight_tui.attempt.copy_making import make_copy
from preflight_tui.attempt.differences import Comparison
from preflight_tui.attempt.explaining import explained, with_program_warnings
from preflight_tui.attempt.planned_check import PlannedCheck
from preflight_tui.attempt.planning import Planner
from preflight_tui.attempt.probe import Outcome, outcome_of, probe_check, read_design, try_launch
from preflight_tui.attempt.probers import Probers
from preflight_tui.attempt.recorder import Recorder
from preflight_tui.attempt.reinstalling import with_reinstall_warnings
from preflight_tui.attempt.request import AttemptRequest
from preflight_tui.attempt.schedule import side_by_side
from preflight_tui.common.blockers import BlockedError, Blocker
from preflight_tui.common.status import Context, Status, Table
from preflight_tui.common.text import listed
from preflight_tui.process.command import StoppedError
from preflight_tui.process.log import Log
from preflight_tui.process.redaction import Redactor
from preflight_tui.process.supervisor import Supervisor
from preflight_tui.state.journal import Inspected, attempt_folder
from preflight_tui.state.receipts import save_receipt, withdraw_receipt
from preflight_tui.state.results import Probe, Result
from preflight_tui.state.secret_marks import mark_secrets
from preflight_tui.verdict.review import gate
from preflight_tui.verdict.snapshot import Snapshot, describe_change
from preflight_tui.workspace.copy import Copy


def probe_all(
    to_probe: list[PlannedCheck],
    planner: Planner,
    snapshot: Snapshot,
    request: AttemptRequest,
    stopped: Callable[[], bool],
    host: Supervisor,
) -> Snapshot:
    """Probe the checks and report their results. Returns the snapshot that was taken after the last probe."""
    recorder = planner.recorder
    snapshot.named("source")  # as it was before any agent started
    with ExitStack() as stack:
        adapters = StartedAdapters(host, stack)
        adapters.start(to_probe)
        if edited := _after_start_up_edits(adapters.running, snapshot, recorder, request):
            snapshot, to_probe = edited, planner.plan(edited)
            adapters.start(to_probe)
        for adapter in adapters.running:  # a script may have given its agent another sandbox or model
            recorder.journal.append(Inspected(worker=adapter.worker.id, facts=adapter.facts))
        for planned in to_probe:
            add_warnings(planned)
        for worker_id, error in adapters.refusals.items():
            if own := [planned for planned in to_probe if planned.result.worker == worker_id]:
                report_refusal(own, error, planner, snapshot)
        detector = ChangeDetector(snapshot, recorder.store, adapters.running)
        if to_probe := [planned for planned in to_probe if planned.result.worker not in adapters.refusals]:
            jobs = request.jobs or snapshot.definition.settings.jobs
            probing = _Probing(snapshot, planner.probers, recorder, host, detector, jobs, stopped, request)
            probing.carry_out(to_probe)
    if any(adapter.facts.is_rehearsed for adapter in adapters.running):
        detector.scan_workspace()  # an agent may edit files as it ends
    asked = [check.paths for check in snapshot.definition.manifest.checks if planner.scope.selects(check)]
    if blocker := detector.workspace_blocker([*asked, *(planned.source_paths for planned in to_probe)]):
        for phase in planner.workers:
            recorder.report(gate("source", phase, (blocker,)))
    return detector.latest


def _after_start_up_edits(
    started: Sequence[WorkerProber], before: Snapshot, recorder: Recorder, request: AttemptRequest
) -> Snapshot | None:
    """A new snapshot, if an agent edited a bound file as it started. Probes must begin from what it left."""
    if not (edits := {adapter.start_up_edit for adapter in started} - {""}):
        return None
    after = before.again()
    if before.named("source").digest != after.named("source").digest:
        change = describe_change("source", before.named("source"), after.named("source"), before.project)
        hooks = hooks_of(started)
        suspects = f" Hooks that ran: {listed(hooks)}." if hooks else ""
        request.on_note(f"{' and '.join(sorted(edits))}, so {change.text}.{suspects}")
        return after
    results = (result for result in recorder.results.values() if result.kind != "step")
    return after if any(after.changes_since(result, recorder.store) for result in results) else None


@dataclass
class _Probing:
    snapshot: Snapshot
    probers: Probers
    recorder: Recorder
    host: Supervisor
    detector: ChangeDetector
    jobs: int
    stopped: Callable[[], bool]
    request: AttemptRequest

    def carry_out(self, to_probe: Sequence[PlannedCheck]) -> None:
        to_probe = [planned for planned in to_probe if not (planned.receipt and self._settle_by_asking(planned))]
        # A task is one check for all its workers. Those run one after another, since they may want the same port.
        tasks = [list(group) for _, group in groupby(to_probe, lambda each: (each.result.phase, each.result.name))]
        side_by_side(tasks, self._in_workspace, self.jobs, self._runs_alone)
        tasks = [task for task in tasks if self._needs_copy(task[0])]
        if not tasks:
            return
        with ExitStack() as stack:
            try:
                copy = make_copy(self.detector.latest, self.probers.toolchains, self.stopped, stack)
            except BlockedError as error:
                for planned in chain.from_iterable(tasks):
                    self._report(planned, _with(planned.result, [error.blocker]).but(status=Status.BLOCKED))
                return
            self.detector.begin_copy()
            side_by_side(tasks, partial(self._in_copy, copy), self.jobs, self._runs_alone)

    def _settle_by_asking(self, planned: PlannedCheck) -> bool:
        """Reuse the receipt if the agent still agrees to each of its commands, or else block.

        Returns False if the receipt can't tell what those were, as when a secret in one was masked.
        """
        receipt, check = planned.receipt, planned.check
        assert receipt
        assert check
        job = self.probers.job(check, planned.prober)
        if receipt.probes[0].argv != tuple(job.argv):
            return False
        for probe in receipt.probes:
            self._ask(planned, probe.context, job.but(argv=probe.argv, folder=Path(probe.folder)))
            if planned.result.blockers:
                withdraw_receipt(self.recorder.store, planned.result)
                self._report(planned, planned.result.but(status=Status.BLOCKED))
                return True
        self._report(planned, receipt)
        return True

    def _ask(self, planned: PlannedCheck, context: Context, job: Job) -> None:
        """Only a refusal leaves a probe on the check's result."""
        if self.stopped():
            raise StoppedError
        adapter, redactor = planned.adapter, Redactor(planned.prober.environment.secrets)
        assert adapter
        probe = Probe(context, tuple(job.argv), self._log_name(planned, context), time.time(), folder=str(job.folder))
        log = Log(self.recorder.store.folder / probe.log, redactor)
        try:
            with closing(log), adapter.turn(), self.detector.running(planned.result.name):
                adapter.require_permitted(job, log.write)
        except BlockedError as error:
            outcome = Outcome((error.blocker,)).masked(redactor)
            planned.result = planned.result.but(probes=(outcome.applied_to(probe, time.time() - probe.started),))
            root = self.snapshot.project.root
            planned.result = explained(planned, outcome.blockers, log, root, self.snapshot, self.probers.toolchains)

    def _needs_copy(self, planned: PlannedCheck) -> bool:
        has_failed = any(probe.status is Status.BLOCKED for probe in planned.result.probes)
        return planned.needs_copy and not (self.request.is_retry and has_failed)

    def _runs_alone(self, task: list[PlannedCheck]) -> bool:
        if any(planned.adapter and planned.adapter.must_run_alone for planned in task):
            return True
        check = task[0].check
        return not check or check.is_browser or check.id in self.snapshot.definition.settings.exclusive

    def _in_workspace(self, task: list[PlannedCheck]) -> None:
        for planned in task:
            with planned.prober.turn():
                self._probe(planned, None)
            if not self._needs_copy(planned):
                self._conclude(planned, None)
            elif planned.check and (changed := self.detector.source_blockers(planned.source_paths, None)):
                self._report(planned, _with(planned.result, changed))

    def _in_copy(self, copy: Copy, task: list[PlannedCheck]) -> None:
        room, root = copy.room, copy.top / self.snapshot.project.prefix
        for planned in task:
            if planned.check and (missing := list(cwd_blockers_in_copy(planned.check, root))):
                planned.result = _with(planned.result, missing)
            else:
                with planned.prober.turn():
                    self._probe(planned, copy)
            planned.result = planned.result.but(room=(*planned.result.room, room))
            self._conclude(planned, copy)

    def _conclude(self, planned: PlannedCheck, copy: Copy | None) -> None:
        """Give a check its result, now that its last probe has ended."""
        changed = self.detector.source_blockers(planned.source_paths, copy)
        result = _with(planned.result, changed or self.detector.binding_blockers(planned.result))
        result = result.but(status=Status.BLOCKED if result.blockers else Status.READY)
        if result.status is Status.READY and self.detector.is_reusable(result):
            save_receipt(self.recorder.store, result)
        if result.status is Status.READY:
            result = result.but(warnings=(*result.warnings, *self.detector.warnings()))
        self._report(planned, result)

    def _probe(self, planned: PlannedCheck, copy: Copy | None) -> None:
        if self.stopped():
            raise StoppedError
        if not copy:
            withdraw_receipt(self.recorder.store, planned.result)
        project, definition, check = self.snapshot.project, self.snapshot.definition, planned.check
        context: Context = "copy" if copy else "workspace"
        folder = copy.top / project.prefix if copy else project.root
        job = self.probers.job(check, planned.prober, copy) if check else None
        earlier, redactor = planned.result.probes, Redactor(planned.prober.environment.secrets)
        mark_secrets(self.recorder.store, planned.prober.environment.secrets)
        probe = Probe(
            context=context,
            argv=tuple(map(redactor.text, job.argv if job else ())),
            log=self._log_name(planned, context),
            started=time.time(),
            timeout=job.timeout if job else None,
            folder=str(job.folder) if job else "",
        )
        began = time.monotonic()
        log = Log(self.recorder.store.folder / probe.log, redactor)
        with closing(log), self.detector.running(planned.result.name):
            self._report(planned, planned.result.but(status=Status.RUNNING, probes=(*earlier, probe)))
            if check and job:
                work = partial(probe_check, definition, check, planned.prober, job, self.host, log)
            elif planned.is_agent_gate:
                assert planned.adapter
                work = partial(try_launch, planned.adapter, log)
            else:
                assert planned.adapter
                progress = partial(self._report_progress, planned)
                work = partial(read_design, definition, planned.adapter, folder, self.host, self.jobs, log, progress)
            outcome = outcome_of(work).masked(redactor)
        probe = outcome.applied_to(probe, time.monotonic() - began)
        planned.result = planned.result.but(probes=(*earlier, probe))
        result = planned.result = planned.result if copy else with_reinstall_warnings(planned, project.root)
        comparison = None
        if job and planned.adapter and outcome.ending.environment and not copy:
            comparison = Comparison(planned.adapter, job, outcome.ending.environment)
        if outcome.blockers:
            toolchains = self.probers.toolchains
            result = explained(planned, outcome.blockers, log, folder, self.snapshot, toolchains, comparison)
        else:
            result = with_program_warnings(result, comparison)
        self._report(planned, result)

    def _log_name(self, planned: PlannedCheck, context: Context) -> str:
        result = planned.result
        parts = (result.name, None if planned.check else result.phase, result.role, result.worker[:6] or "runner")
        return f"{attempt_folder(self.recorder.attempt)}/{'.'.join(filter(None, parts))}.{context}.log"

    def _report_progress(self, planned: PlannedCheck, summary: str, table: Table) -> None:
        *earlier, running = planned.result.probes
        self._report(planned, planned.result.but(summary=summary, probes=(*earlier, running.but(table=table))))

    def _report(self, planned: PlannedCheck, result: Result) -> None:
        planned.result = self.recorder.report(result)


def _with(result: Result, blockers: Sequence[Blocker]) -> Result:
    return result.but(blockers=tuple(dict.fromkeys([*result.blockers, *blockers])))
