"""Probing an attempt's tasks: start the agents, probe everything in the workspace, and then in the source copy."""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from functools import partial
from itertools import chain, groupby
from pathlib import Path

from preflight_tui.agents.base import Job, WorkerProber
from preflight_tui.agents.credentials import asked_warnings
from preflight_tui.agents.roles import has_worker_probes
from preflight_tui.attempt.agent_shell import AgentShell
from preflight_tui.attempt.base import Attempt
from preflight_tui.attempt.changes import ChangeDetector, hooks_of, with_reinstall_warnings
from preflight_tui.attempt.copy import make_copy
from preflight_tui.attempt.explain import Explainer, hints_about_start
from preflight_tui.attempt.places import cwd_blockers_in_copy
from preflight_tui.attempt.plan import Planner
from preflight_tui.attempt.probers import Probers
from preflight_tui.attempt.tasks import AgentGateTask, CheckTask, FinishedProbe, NeedTask, Outcome, Site, Task
from preflight_tui.common.blockers import BlockedError, Blocker, Kind
from preflight_tui.common.record import Record
from preflight_tui.common.status import Context, Status
from preflight_tui.common.text import listed
from preflight_tui.process.command import StartError
from preflight_tui.process.log import Log
from preflight_tui.process.redaction import Redactor
from preflight_tui.process.supervisor import Supervisor
from preflight_tui.state.journal import attempt_folder
from preflight_tui.state.receipts import save_receipt, withdraw_receipt
from preflight_tui.state.results import Probe, Result
from preflight_tui.verdict.review import gate
from preflight_tui.verdict.snapshot import Snapshot, describe_change
from preflight_tui.verdict.verdict import AGENT_GATE, WORKER_GATE
from preflight_tui.workspace.copy import Copy


def probe_all(planner: Planner, supervisor: Supervisor) -> bool:
    """Plan, and probe what is left. Returns whether anything was. The attempt then has a snapshot from after that."""
    attempt, tasks = planner.attempt, planner.plan()
    if not tasks:
        return False
    attempt.snapshot.named("source")  # as it was before any agent started
    with ExitStack() as stack:
        agents = _StartedAgents(supervisor, stack)
        agents.start(tasks)
        if edited := _after_start_up_edits(agents.running, attempt):
            attempt.snapshot = edited
            tasks = planner.plan()
            agents.start(tasks)
        for prober in agents.running:  # a script may have given its agent another sandbox or model
            attempt.report_facts(prober.worker.id, prober.facts)

        tasks = list(map(_with_warnings_of_worker, tasks))
        for worker_id, blocker in agents.failures.items():
            if stopped := [task for task in tasks if task.result.worker == worker_id]:
                _report_failed_start(stopped, blocker, planner)
        tasks = [task for task in tasks if task.result.worker not in agents.failures]

        detector = ChangeDetector(attempt.snapshot, attempt.store, agents.running)
        _Probing(attempt, planner.probers, supervisor, detector).probe(tasks)

    if any(prober.facts.is_rehearsed for prober in agents.running):
        detector.scan_workspace()  # an agent may edit files as it ends
    asked = [check.paths for check in attempt.definition.manifest.checks if attempt.request.scope.selects(check)]
    if change := detector.workspace_blocker([*asked, *(task.source_paths for task in tasks)]):
        for phase in attempt.workers:
            attempt.report(gate("source", phase, (change,)))
    attempt.snapshot = detector.latest
    return True


# Starting the agents


class _StartedAgents:
    """Starts each worker's prober once. They last until the stack closes."""

    def __init__(self, supervisor: Supervisor, stack: ExitStack) -> None:
        self._supervisor, self._stack = supervisor, stack
        self.running: list[WorkerProber] = []
        self.failures: dict[str, Blocker] = {}
        """Why a prober could not start, by worker id."""

    def start(self, tasks: Sequence[Task]) -> None:
        for prober in filter(None, (task.worker_prober for task in tasks)):
            if prober in self.running or prober.worker.id in self.failures:
                continue
            try:
                self._stack.enter_context(prober.started(self._supervisor))
            except BlockedError as error:
                self.failures[prober.worker.id] = error.blocker
            except StartError as error:
                not_found = error.blocker.but(kind=Kind.AGENT_NOT_FOUND, recovery="Install the agent again.")
                self.failures[prober.worker.id] = not_found
            else:
                self.running.append(prober)


def _after_start_up_edits(started: Sequence[WorkerProber], attempt: Attempt) -> Snapshot | None:
    """A new snapshot, if an agent edited a bound file as it started. Probes must begin from what it left."""
    if not (edits := {prober.start_up_edit for prober in started} - {""}):
        return None
    before, after = attempt.snapshot, attempt.snapshot.again()
    if before.named("source").digest != after.named("source").digest:
        change = describe_change("source", before.named("source"), after.named("source"), before.project)
        hooks = hooks_of(started)
        suspects = f" Hooks that ran: {listed(hooks)}." if hooks else ""
        attempt.listener.note(f"{' and '.join(sorted(edits))}, so {change.text}.{suspects}")
        return after
    results = (result for result in attempt.results.values() if result.kind != "step")
    return after if any(after.changes_since(result, attempt.store) for result in results) else None


def _with_warnings_of_worker(task: Task) -> Task:
    """They are put on the result, so that its receipt keeps them."""
    if not (prober := task.worker_prober) or isinstance(task, NeedTask):
        return task
    warnings = map(Redactor(prober.environment.secrets).text, [*prober.warnings, *asked_warnings(prober.environment)])
    return task.but(result=task.result.but(warnings=tuple(warnings)))


def _report_failed_start(stopped: Sequence[Task], blocker: Blocker, planner: Planner) -> None:
    """Say on one gate why a worker's agent did not start. `stopped` is all that it was to probe."""
    attempt, prober = planner.attempt, stopped[0].worker_prober
    assert prober
    worker, blocker = prober.worker, blocker.masked(Redactor(prober.environment.secrets).text)
    own_gate = gate(WORKER_GATE, worker.phase, ()).but(worker=worker.id, role=worker.role)
    if worker.rehearsed:
        planned_gate = planner.gate_task(AGENT_GATE, worker)
        attempt.save_fingerprints(planned_gate.fingerprints)
        own_gate = next((task for task in stopped if isinstance(task, AgentGateTask)), planned_gate).result
    for result in (own_gate, *(task.result for task in stopped)):
        withdraw_receipt(attempt.store, result)

    has_needs = bool(worker.needs.entries or (worker.rehearsed and worker.rehearsed.edits))
    if blocker.launch_may_work and not has_needs and not has_worker_probes(attempt.definition, worker.phase):
        warning = f"The launch can't be rehearsed, so nothing shows that its agent will start: {blocker.reason}."
        attempt.report(
            own_gate.but(status=Status.READY, summary="not rehearsed", warnings=(*own_gate.warnings, warning))
        )
        return
    hints = hints_about_start(blocker, worker, attempt.run.project)
    attempt.report(own_gate.but(status=Status.BLOCKED, blockers=(blocker,), hints=hints))
    for result in (task.result for task in stopped if task.result.key != own_gate.key):
        attempt.report(result.but(status=Status.BLOCKED, blockers=(blocker,), stopped_by=own_gate.name))


# Probing


class _Probing(Record):
    attempt: Attempt
    probers: Probers
    supervisor: Supervisor
    detector: ChangeDetector

    def probe(self, tasks: Sequence[Task]) -> None:
        """Tool checks come last, since a call that hangs can be ended only along with its agent."""
        tasks = [task for task in tasks if not self._settle_by_asking(task)]
        self._in_both_places([task for task in tasks if not _is_tool_check(task)])
        for task in filter(_is_tool_check, tasks):
            self._in_workspace(task)

    def _in_both_places(self, tasks: Sequence[Task]) -> None:
        # A group is one check for all its workers. Those run one after another, since they may want the same port.
        groups = [list(group) for _, group in groupby(tasks, lambda task: (task.result.phase, task.result.name))]
        self._side_by_side(groups, self._in_workspace)

        groups = [group for group in groups if self._needs_copy(group[0])]
        if not groups:
            return
        with ExitStack() as stack:
            try:
                copy = make_copy(self.detector.latest, self.probers.toolchains, self.attempt.stop, stack)
            except BlockedError as error:
                for task in chain.from_iterable(groups):
                    self.attempt.report(_with(self._latest(task), [error.blocker]).but(status=Status.BLOCKED))
                return
            self.detector.begin_copy()
            self._side_by_side(groups, partial(self._in_copy, copy))

    def _side_by_side(self, groups: Sequence[Sequence[Task]], work: Callable[[Task], None]) -> None:
        """Groups start in order. After an error no more start, and it is raised once those that had have ended."""

        def work_through(group: Sequence[Task]) -> None:
            for task in group:
                work(task)

        jobs = self.attempt.request.jobs or self.attempt.definition.settings.jobs
        with ThreadPoolExecutor(jobs, thread_name_prefix="probe") as pool:
            for is_alone, neighbours in groupby(groups, self._runs_alone):
                if is_alone:
                    work_through(list(chain.from_iterable(neighbours)))
                else:
                    list(pool.map(work_through, neighbours))

    def _runs_alone(self, group: Sequence[Task]) -> bool:
        first = group[0]
        if not isinstance(first, CheckTask):
            return True
        is_disturbing = any(task.worker_prober and task.worker_prober.must_run_alone for task in group)
        return is_disturbing or first.check.is_browser or first.check.id in self.attempt.definition.settings.exclusive

    def _needs_copy(self, task: Task) -> bool:
        has_failed = any(probe.status is Status.BLOCKED for probe in self._latest(task).probes)
        return task.needs_copy and not (self.attempt.request.is_retry and has_failed)

    def _latest(self, task: Task) -> Result:
        return self.attempt.results[task.result.key]

    def _in_workspace(self, task: Task) -> None:
        with task.prober.turn():
            self.attempt.raise_if_stopped()
            withdraw_receipt(self.attempt.store, task.result)
            result = self._probe(task, task.result, None)
        if not self._needs_copy(task):
            self._conclude(task, result, None)
        elif isinstance(task, CheckTask) and (changed := self.detector.source_blockers(task.source_paths, None)):
            self.attempt.report(_with(result, changed))

    def _in_copy(self, copy: Copy, task: Task) -> None:
        result = self._latest(task)
        if isinstance(task, CheckTask) and (missing := list(cwd_blockers_in_copy(task.check, self.probers.root(copy)))):
            result = _with(result, missing)
        else:
            with task.prober.turn():
                self.attempt.raise_if_stopped()
                result = self._probe(task, result, copy)
        self._conclude(task, result.but(room=(*result.room, copy.room)), copy)

    def _probe(self, task: Task, result: Result, copy: Copy | None) -> Result:
        """Run one probe, and report the result with all that it has shown."""
        root = self.probers.root(copy)
        job = None
        if isinstance(task, CheckTask) and not task.check.tool:
            job = self.probers.job(task.check, task.prober, copy)
        site = Site(self.attempt, self.supervisor, "copy" if copy else "workspace", root, job)
        with self.detector.running(result.name):
            finished = task.probe(result, site)
        shell = None
        if not copy:
            finished = finished.but(result=with_reinstall_warnings(task, finished.result, root))
            if job and task.worker_prober and (variables := finished.outcome.ending.environment):
                shell = AgentShell(task.worker_prober, job, variables)
        if finished.outcome.blockers:
            return self.attempt.report(self._explainer.explained(task, finished, root, shell))
        # A check may pass in the agent with another release of a tool than the operator means.
        warnings = map(str, shell.other_programs() if shell else ())
        return self.attempt.report(finished.result.but(warnings=(*finished.result.warnings, *warnings)))

    def _conclude(self, task: Task, result: Result, copy: Copy | None) -> None:
        """Give a task its verdict, now that its last probe has ended."""
        # A need runs nothing, so it is spared a scan of its own. The scan after the last probe covers it.
        changed = [] if isinstance(task, NeedTask) else self.detector.source_blockers(task.source_paths, copy)
        result = _with(result, changed or self.detector.binding_blockers(result))
        result = result.but(status=Status.BLOCKED if result.blockers else Status.READY)
        if result.status is Status.READY:
            if self.detector.is_reusable(result):
                save_receipt(self.attempt.store, result)
            result = result.but(warnings=(*result.warnings, *self.detector.warnings()))
        self.attempt.report(result)

    def _settle_by_asking(self, task: Task) -> bool:
        """Reuse the task's receipt if the agent still agrees to each of its commands, or else block.

        Returns False if it has none, or if that can't tell what the commands were, as when a secret in one was masked.
        """
        if not (isinstance(task, CheckTask) and task.receipt):
            return False
        job = self.probers.job(task.check, task.prober)
        if task.receipt.probes[0].argv != tuple(job.argv):
            return False
        for probe in task.receipt.probes:
            if refused := self._ask(task, probe.context, job.but(argv=probe.argv, folder=Path(probe.folder))):
                withdraw_receipt(self.attempt.store, task.result)
                result = self._explainer.explained(task, refused, self.attempt.run.root)
                self.attempt.report(result.but(status=Status.BLOCKED))
                return True
        self.attempt.report(task.receipt)
        return True

    def _ask(self, task: Task, context: Context, job: Job) -> FinishedProbe | None:
        """Only a refusal counts as a probe."""
        self.attempt.raise_if_stopped()
        prober, redactor = task.worker_prober, Redactor(task.prober.environment.secrets)
        assert prober
        log_name = f"{attempt_folder(self.attempt.number)}/{task.log_name(context)}"
        probe = Probe(context, tuple(job.argv), log_name, time.time(), folder=str(job.folder))
        log = Log(self.attempt.store.folder / log_name, redactor)
        try:
            with closing(log), prober.turn(), self.detector.running(task.result.name):
                prober.require_permitted(job, log.write)
        except BlockedError as error:
            outcome = Outcome((error.blocker,)).masked(redactor)
            probe = outcome.applied_to(probe, time.time() - probe.started)
            return FinishedProbe(task.result.but(probes=(probe,)), outcome, log)
        return None

    @property
    def _explainer(self) -> Explainer:
        return Explainer(
            self.attempt.snapshot, self.probers.toolchains, can_be_fixed=self.attempt.request.trigger != "try"
        )


def _is_tool_check(task: Task) -> bool:
    return isinstance(task, CheckTask) and bool(task.check.tool)


def _with(result: Result, blockers: Sequence[Blocker]) -> Result:
    return result.but(blockers=tuple(dict.fromkeys([*result.blockers, *blockers])))
