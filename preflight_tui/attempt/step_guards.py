"""Why a setup step may not run. It can remove packages, and it runs install scripts outside any sandbox."""

import os
from collections.abc import Iterator

from preflight_tui.common.blockers import Blocker, Kind
from preflight_tui.common.errors import UnusableError
from preflight_tui.common.text import listed, shown
from preflight_tui.manifest.definition import Definition
from preflight_tui.state.launches import read_launches
from preflight_tui.verdict.run import Run
from preflight_tui.verdict.steps import HOW_PATHS_MATCH, StepStatus
from preflight_tui.workspace.project import kept_files


def faults_in_settings(standing: StepStatus, definition: Definition) -> Iterator[Blocker]:
    for pattern in standing.unmatched:
        yield Blocker(
            Kind.BAD_PATH,
            f"its paths entry {pattern!r} matches no source file",
            f"Correct or remove it in {definition.settings_path}, and approve. {HOW_PATHS_MATCH}",
            file=definition.settings_path,
        )


def reasons_not_to_run(
    standing: StepStatus, run: Run, definition: Definition, *, by_operator: bool
) -> Iterator[Blocker]:
    if cwd := standing.step.cwd:
        folder, path = run.root / cwd, definition.settings_path
        if not folder.is_dir() or not folder.resolve().is_relative_to(run.root):
            reason = f"its cwd {shown(cwd)} is not a folder inside the project"
            yield Blocker(Kind.BAD_PATH, reason, f"Make that folder, or correct cwd in {path} and approve.", path)
    yield from running_launches(standing, run)
    if not by_operator and (edited := _edited_since_a_launch(standing, run, definition)):
        yield Blocker(
            Kind.UNREVIEWED_CHANGE,
            f"{listed(edited, 20)} changed since an agent was launched here",
            "The step runs outside any sandbox, so read those changes first. Then run `preflight check` or "
            "`preflight resume`, or press r in the console.",
            file=edited[0],
        )


def running_launches(standing: StepStatus, run: Run) -> Iterator[Blocker]:
    for launch in read_launches(run.store):
        if launch.state == "running":
            yield Blocker(
                Kind.AGENT_RUNNING,
                f"it must run ({'; '.join(standing.due_because)}), but {launch.worker.role} is running in "
                f"this checkout as process {launch.pid}",
                "A step could remove packages that the agent is using. Let the agent finish or end it, and "
                "then check again. Or work in another worktree.",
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


def _edited_since_a_launch(standing: StepStatus, run: Run, definition: Definition) -> list[str]:
    launched_at = _first_launch(run)
    if launched_at is None:
        return []
    if standing.last and (standing.is_created or standing.changed_files):
        return standing.changed_files
    if standing.last:
        # An agent can make a step due by removing what it creates, and an install script can be any file.
        names = sorted(set(kept_files(run.root)) - {definition.manifest_path, definition.settings_path})
        present = (name for name in names if os.path.lexists(run.root / name))
        return [name for name in present if (run.root / name).lstat().st_ctime > launched_at]
    # The step is newer than the launch, so the files' times are all that there is to go by.
    paths = {name: run.root / name for name in standing.now.files}
    return [name for name, path in paths.items() if not os.path.lexists(path) or path.lstat().st_ctime > launched_at]


def _first_launch(run: Run) -> float | None:
    """A launch from before the project had steps left only its own record."""
    made = run.project.repository.worktree_made if run.project.main_root else 0.0
    times = [each.at for each in read_launches(run.store) if each.state in ("running", "ended") and each.at >= made]
    if (noted := run.step_store.first_launch()) is not None:
        times.append(noted)
    return min(times, default=None)
