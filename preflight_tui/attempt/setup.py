"""An attempt's setup steps: settling those that are done, and running the others in order."""

import os
from collections.abc import Iterator, Sequence

from preflight_tui.attempt.base import Attempt
from preflight_tui.attempt.explain import Explainer
from preflight_tui.attempt.gates import file_gates
from preflight_tui.attempt.probers import Probers
from preflight_tui.attempt.tasks import Site, StepTask
from preflight_tui.common.blockers import Blocker, Kind
from preflight_tui.common.errors import UnusableError
from preflight_tui.common.status import Phase, Status
from preflight_tui.common.text import listed, shown
from preflight_tui.manifest.definition import Definition
from preflight_tui.manifest.settings import Step
from preflight_tui.process.supervisor import Supervisor
from preflight_tui.state.launches import read_launches
from preflight_tui.state.results import ADOPTED, Result
from preflight_tui.verdict.run import Run
from preflight_tui.verdict.snapshot import Snapshot, describe_change
from preflight_tui.verdict.steps import HOW_PATHS_MATCH, StepStatus, step_status
from preflight_tui.workspace.project import kept_files

_MUST_NOT_CHANGE = ("source", "HEAD")


def set_up(attempt: Attempt, supervisor: Supervisor) -> bool:
    """Run the steps that are due. Returns whether all of them are done."""
    steps = attempt.definition.settings.setup
    if not steps:
        return True
    phase = next(filter(attempt.review.allows, attempt.workers), None)  # any will do, since all phases share a step
    if not phase:
        return False
    # Adoption comes before any step runs, since one step may make the path that a later one names.
    statuses = [_status(attempt, step) for step in steps]
    for status in statuses:
        attempt.report(_settled(attempt, status, phase))
    if not any(status.due_because or status.unmatched for status in statuses):
        return True
    if any(status.unmatched for status in statuses):
        return False
    # A step may run a pinned script. Runtime files are left until later, since a step may install them.
    if any(gate.name == "inputs" and gate.blockers for gate in file_gates(attempt.snapshot, [phase])):
        return False
    return all(
        _bring_up_to_date(attempt, step, steps[index + 1 :], phase, supervisor) for index, step in enumerate(steps)
    )


def announce_launch(run: Run, definition: Definition) -> None:
    """Call this once a launch's record says that it is running, and before its process starts.

    The launch no longer holds the attempt lock. A step is recorded before it looks for launches, and a launch before
    it looks at the steps, so at least one of the two sees the other.
    """
    if not definition.settings.setup:
        return
    run.step_store.note_launch()
    records = run.step_store.read().by_id
    for step in definition.settings.setup:
        if step.id not in records or not records[step.id].is_done:
            raise UnusableError(f"The setup step {step.id} began after this launch was admitted. Launch it again.")


def _status(attempt: Attempt, step: Step) -> StepStatus:
    return step_status(step, attempt.snapshot, attempt.run.step_store.read())


def _pending(status: StepStatus, phase: Phase) -> Result:
    result = Result(kind="step", name=status.step.id, phase=phase, status=Status.PENDING)
    return result.but(ran_because=status.due_because, bindings={"step": status.mark})


def _blocked(result: Result, blockers: Sequence[Blocker]) -> Result:
    return result.but(status=Status.BLOCKED, blockers=tuple(blockers), ran_because=())


def _settled(attempt: Attempt, status: StepStatus, phase: Phase) -> Result:
    """The step's result before any step has run. One that is not due is stored as done."""
    result = _pending(status, phase)
    if faults := list(_faults_in_settings(status, attempt.definition)):
        return _blocked(result, faults)
    if status.due_because:
        return result
    record = status.now.but(is_done=True, is_adopted=not status.last or status.last.is_adopted)
    if record != status.last:
        attempt.run.step_store.update({status.step.id: record})
    result = result.but(status=Status.READY, summary=ADOPTED if record.is_adopted else "done")
    earlier = attempt.before.results.get(result.key)
    if earlier and earlier.status is Status.READY and earlier.probes and not record.is_adopted:
        return result.but(probes=earlier.probes, reused_from=earlier.reused_from or earlier.attempt)
    return result


def _bring_up_to_date(
    attempt: Attempt, step: Step, later: Sequence[Step], phase: Phase, supervisor: Supervisor
) -> bool:
    """Run the step if it is due now. An earlier one may have removed what it made. Returns whether it is done."""
    status = _status(attempt, step)
    if not status.due_because:
        return True
    attempt.raise_if_stopped()
    result = _pending(status, phase)
    if not (refusals := list(_reasons_not_to_run(attempt, status))):
        _record_start(attempt, status, later)
        refusals = list(_running_launches(status, attempt.run))  # see `announce_launch`
    if refusals:
        attempt.report(_blocked(result, refusals))
        return False
    result = _run(attempt, step, result, supervisor)
    if not result.blockers:
        attempt.run.step_store.update({step.id: status.now.but(is_done=True)})
    attempt.report(result.but(bindings={"step": _status(attempt, step).mark}))
    return not result.blockers


def _record_start(attempt: Attempt, status: StepStatus, later: Sequence[Step]) -> None:
    """Until it succeeds the step is not done, whatever it makes. Nor is a later step that is due."""
    records = {status.step.id: status.now}
    for other in (_status(attempt, step) for step in later):
        if other.last and other.due_because:
            records[other.step.id] = other.last.but(is_done=False)
        elif other.due_because:
            # If it may not run, its files must not pass for ones that the operator has accepted.
            is_refused = any(_reasons_not_to_run(attempt, other))
            records[other.step.id] = other.now.but(files={}, listing="") if is_refused else other.now
    attempt.run.step_store.update(records)


def _run(attempt: Attempt, step: Step, result: Result, supervisor: Supervisor) -> Result:
    """Returns the step's verdict, for the caller to report once it is stored."""
    before = attempt.snapshot
    attempt.has_run_a_step = True
    attempt.snapshot = after = before.again()  # nothing is read into it until the step has ended
    for name in _MUST_NOT_CHANGE:
        before.named(name)
    probers = Probers(attempt.run, attempt.definition, attempt.request.environment)
    task, job = StepTask(result, probers.step_runner), probers.step_job(step)
    attempt.report_facts("", task.prober.facts)
    finished = task.probe(result, Site(attempt, supervisor, "workspace", attempt.run.root, job))

    has_failed = bool(finished.outcome.blockers)
    faults = tuple(_faults_in_workspace(step, before, after, has_failed=has_failed))
    result = finished.result
    if has_failed:
        result = Explainer(after, probers.toolchains).explained(task, finished, job.folder)
    recovery = (
        f"Mend what stopped it, and check again. The step is under `setup` in {attempt.definition.settings_path}."
    )
    blockers = (*(each.but(recovery=each.recovery or recovery) for each in result.blockers), *faults)
    status = Status.BLOCKED if blockers else Status.READY
    return result.but(status=status, blockers=blockers, probes=(result.probes[0].but(status=status),))


def _faults_in_workspace(step: Step, before: Snapshot, after: Snapshot, *, has_failed: bool) -> Iterator[Blocker]:
    project, path = before.project, before.definition.settings_path
    if not has_failed and step.creates and step.lacks_result(project.root):
        yield Blocker(
            Kind.CONTRACT_BROKEN,
            f"it ended with exit 0, but did not make {shown(step.creates)}",
            f"Correct its argv or its creates in {path}, and approve. `creates` is relative to the "
            "project, whatever the step's cwd.",
            file=path,
        )
    for name in _MUST_NOT_CHANGE:
        old, new = before.named(name), after.named(name)
        if old.entries != new.entries:
            yield Blocker(
                Kind.SOURCE_CHANGED,
                f"while it ran, {describe_change(name, old, new, project).text}",
                "Nothing was reverted. If the step did that, add what it installs to .gitignore, and give "
                "it the option that leaves the lock file as it is. Then check again.",
            )


# Why a step may not run. It can remove packages, and it runs install scripts outside any sandbox.


def _faults_in_settings(status: StepStatus, definition: Definition) -> Iterator[Blocker]:
    for pattern in status.unmatched:
        yield Blocker(
            Kind.BAD_PATH,
            f"its paths entry {pattern!r} matches no source file",
            f"Correct or remove it in {definition.settings_path}, and approve. {HOW_PATHS_MATCH}",
            file=definition.settings_path,
        )


def _reasons_not_to_run(attempt: Attempt, status: StepStatus) -> Iterator[Blocker]:
    run, definition = attempt.run, attempt.definition
    if cwd := status.step.cwd:
        folder, path = run.root / cwd, definition.settings_path
        if not folder.is_dir() or not folder.resolve().is_relative_to(run.root):
            reason = f"its cwd {shown(cwd)} is not a folder inside the project"
            yield Blocker(Kind.BAD_PATH, reason, f"Make that folder, or correct cwd in {path} and approve.", path)
    yield from _running_launches(status, run)
    if not attempt.request.by_operator and (edited := _edited_since_a_launch(status, run, definition)):
        yield Blocker(
            Kind.UNREVIEWED_CHANGE,
            f"{listed(edited, 20)} changed since an agent was launched here",
            "The step runs outside any sandbox, so read those changes first. Then run `preflight check` or "
            "`preflight resume`, or press r in the console.",
            file=edited[0],
            subjects=tuple(edited[:20]),
        )


def _running_launches(status: StepStatus, run: Run) -> Iterator[Blocker]:
    for launch in read_launches(run.store):
        if launch.state == "running":
            yield Blocker(
                Kind.AGENT_RUNNING,
                f"it must run ({'; '.join(status.due_because)}), but {launch.worker.role} is running in "
                f"this checkout as process {launch.pid}",
                "A step could remove packages that the agent is using. Let the agent finish or end it, and "
                "then check again. Or work in another worktree.",
            )


def _edited_since_a_launch(status: StepStatus, run: Run, definition: Definition) -> list[str]:
    launched_at = _first_launch(run)
    if launched_at is None:
        return []
    if status.last and (status.is_created or status.changed_files):
        return status.changed_files
    if status.last:
        # An agent can make a step due by removing what it creates, and an install script can be any file.
        names = sorted(set(kept_files(run.root)) - {definition.manifest_path, definition.settings_path})
        present = (name for name in names if os.path.lexists(run.root / name))
        return [name for name in present if (run.root / name).lstat().st_ctime > launched_at]
    # The step is newer than the launch, so the files' times are all that there is to go by.
    paths = {name: run.root / name for name in status.now.files}
    return [name for name, path in paths.items() if not os.path.lexists(path) or path.lstat().st_ctime > launched_at]


def _first_launch(run: Run) -> float | None:
    """A launch from before the project had steps left only its own record."""
    made = run.project.repository.worktree_made if run.project.main_root else 0.0
    times = [each.at for each in read_launches(run.store) if each.state in ("running", "ended") and each.at >= made]
    if (noted := run.step_store.first_launch()) is not None:
        times.append(noted)
    return min(times, default=None)
