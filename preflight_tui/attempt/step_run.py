"""One run of a setup step, from its start to its verdict."""

import time
from collections.abc import Iterator, Mapping
from contextlib import closing
from functools import partial

from preflight_tui.attempt.explaining import explained
from preflight_tui.attempt.planned_check import PlannedCheck
from preflight_tui.attempt.probe import Outcome, outcome_of, probe_command
from preflight_tui.attempt.probers import Probers
from preflight_tui.attempt.recorder import Recorder
from preflight_tui.attempt.runner import Runner
from preflight_tui.common.blockers import Blocker, Kind
from preflight_tui.common.record import Record
from preflight_tui.common.status import Status
from preflight_tui.common.text import shown
from preflight_tui.manifest.definition import Definition
from preflight_tui.manifest.settings import Step
from preflight_tui.process.command import Command
from preflight_tui.process.log import Log
from preflight_tui.process.redaction import Redactor
from preflight_tui.process.supervisor import Supervisor
from preflight_tui.state.journal import Inspected, attempt_folder
from preflight_tui.state.results import Probe, Result
from preflight_tui.state.secret_marks import mark_secrets
from preflight_tui.verdict.run import Run
from preflight_tui.verdict.snapshot import Snapshot, describe_change
from preflight_tui.workspace.environment import scrub

_MUST_NOT_CHANGE = ("source", "HEAD")


def _runner(definition: Definition, inherited: Mapping[str, str]) -> Runner:
    """No toolchain adds to a step's environment. In a new worktree it would point at the main checkout's packages."""
    return Runner(scrub(inherited, definition.settings.pass_env))


def step_by_hand(step: Step, run: Run, definition: Definition, inherited: Mapping[str, str], *, shell: bool) -> Command:
    """The step's command, or a shell, where and as the step runs."""
    job = Probers(run.project, run.store.folder, definition, inherited).step_job(step)
    return _runner(definition, inherited).by_hand(job.but(argv=[inherited.get("SHELL", "/bin/sh")]) if shell else job)


class StepRun(Record):
    step: Step
    before: Snapshot
    after: Snapshot
    inherited: Mapping[str, str]
    recorder: Recorder
    host: Supervisor

    def carry_out(self, result: Result) -> Result:
        """Reports the start, and returns the verdict for the caller to report once it is stored."""
        project, definition = self.before.project, self.before.definition
        for name in _MUST_NOT_CHANGE:
            self.before.named(name)
        runner = _runner(definition, self.inherited)
        self.recorder.journal.append(Inspected(worker="", facts=runner.facts))
        probers = Probers(project, self.recorder.store.folder, definition, self.inherited)
        redactor = Redactor(runner.environment.secrets)
        mark_secrets(self.recorder.store, runner.environment.secrets)
        job = probers.step_job(self.step)
        log_name = f"{attempt_folder(self.recorder.attempt)}/{self.step.id}.setup.log"
        argv = tuple(map(redactor.text, job.argv))
        probe = Probe("workspace", argv, log_name, time.time(), job.timeout, folder=str(job.folder))
        began = time.monotonic()
        with closing(Log(self.recorder.store.folder / log_name, redactor)) as log:
            self.recorder.report(result.but(status=Status.RUNNING, probes=(probe,)))
            outcome = outcome_of(partial(probe_command, runner, job, self.host, log)).masked(redactor)
        duration, faults = time.monotonic() - began, tuple(self._faults_in_workspace(outcome))
        probe = outcome.but(blockers=(*outcome.blockers, *faults)).applied_to(probe, duration)
        result = result.but(status=probe.status, probes=(probe,))
        if outcome.blockers:
            planned = PlannedCheck(result, None, runner, None)
            result = explained(planned, outcome.blockers, log, job.folder, self.after, probers.toolchains)
        recovery = f"Mend what stopped it, and check again. The step is under `setup` in {definition.settings_path}."
        failures = (each.but(recovery=each.recovery or recovery) for each in result.blockers)
        return result.but(blockers=(*failures, *faults))

    def _faults_in_workspace(self, outcome: Outcome) -> Iterator[Blocker]:
        project, path = self.before.project, self.before.definition.settings_path
        if not outcome.blockers and self.step.creates and self.step.lacks_result(project.root):
            yield Blocker(
                Kind.CONTRACT_BROKEN,
                f"it ended with exit 0, but did not make {shown(self.step.creates)}",
                f"Correct its argv or its creates in {path}, and approve. `creates` is relative to the "
                "project, whatever the step's cwd.",
                file=path,
            )
        for name in _MUST_NOT_CHANGE:
            old, new = self.before.named(name), self.after.named(name)
            if old.entries != new.entries:
                yield Blocker(
                    Kind.SOURCE_CHANGED,
                    f"while it ran, {describe_change(name, old, new, project).text}",
                    "Nothing was reverted. If the step did that, add what it installs to .gitignore, and give "
                    "it the option that leaves the lock file as it is. Then check again.",
                )
