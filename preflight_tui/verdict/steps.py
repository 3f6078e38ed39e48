"""Whether a setup step is due, and why."""

from collections.abc import Iterator

from preflight_tui.common.files import digest
from preflight_tui.common.record import Record
from preflight_tui.common.status import Status
from preflight_tui.common.text import listed, shown
from preflight_tui.manifest.definition import Definition
from preflight_tui.manifest.settings import Step
from preflight_tui.state.results import Result
from preflight_tui.state.steps import StepRecord, StepRecords
from preflight_tui.verdict.run import Run
from preflight_tui.verdict.snapshot import Snapshot
from preflight_tui.workspace.source import differing, matching, unmatched

HOW_PATHS_MATCH = "Patterns start from the project's folder, and match no file that Git ignores."


class StepStatus(Record):
    """A step as the workspace is now, beside its record."""

    step: Step
    now: StepRecord
    last: StepRecord | None
    is_created: bool
    may_be_adopted: bool
    unmatched: tuple[str, ...]
    """The entries of its `paths` that match no source file."""

    @property
    def changed_files(self) -> list[str]:
        return differing(self.last.files, self.now.files) if self.last else []

    @property
    def due_because(self) -> tuple[str, ...]:
        """Why it must run. It is empty if the step is done, or is to be adopted."""
        return tuple(self._reasons())

    @property
    def mark(self) -> str:
        """A value that changes with anything that decides whether the step is due, apart from its record."""
        return digest([self.step.data(), self.now.files, self.is_created])

    def changes_since(self, result: Result) -> list[str]:
        """What makes a READY result stale, or what is new since a BLOCKED one."""
        reasons = [*self.due_because, *(f"{pattern!r} matches no source file" for pattern in self.unmatched)]
        if result.status is Status.READY:
            return reasons
        return [] if result.bindings.get("step") == self.mark else reasons or ["it no longer needs to run"]

    def _reasons(self) -> Iterator[str]:
        if self.step.creates and not self.is_created:
            yield f"{shown(self.step.creates)} is missing"
        elif not (self.last.is_done if self.last else self.may_be_adopted):
            yield "it has not finished here"
        if self.last and self.last.command != self.now.command:
            yield "its command changed"
        if changed := self.changed_files:
            yield f"its paths changed: {listed(changed)}"


def step_status(step: Step, snapshot: Snapshot, records: StepRecords) -> StepStatus:
    last = records.by_id.get(step.id)
    source = _project_files(snapshot) if step.paths else {}
    listing = digest([step.paths, "\0".join(source)])
    if last and last.listing == listing:  # matching is slow, and would give the same names
        names, strays = list(last.files), []
    else:
        names, strays = matching(step.paths, source), unmatched(step.paths, source)
    command = digest([step.argv, step.cwd, step.creates])
    now = StepRecord(command, step.creates or "", {name: source[name] for name in names}, "" if strays else listing)
    # A step that failed under another id may have made the same path.
    is_suspect = any(other.creates == step.creates and not other.is_done for other in records.by_id.values())
    return StepStatus(
        step=step,
        now=now,
        last=last,
        is_created=not step.lacks_result(snapshot.project.root),
        may_be_adopted=bool(step.creates) and not (is_suspect or records.is_damaged),
        unmatched=tuple(strays),
    )


def unmatched_step_paths(run: Run, definition: Definition) -> Iterator[str]:
    """A message for each entry of a step's `paths` that matches no source file."""
    snapshot = Snapshot.of(run, definition)
    for index, step in enumerate(definition.settings.setup):
        for pattern in step_status(step, snapshot, StepRecords()).unmatched:
            place = f"{definition.settings_path}: setup[{index}].paths"
            yield f"{place}: {pattern!r} matches no source file. Correct or remove it. {HOW_PATHS_MATCH}"


def _project_files(snapshot: Snapshot) -> dict[str, str]:
    prefix, files = snapshot.project.prefix, snapshot.named("source").entries
    return {path.removeprefix(prefix): identity for path, identity in files.items() if path.startswith(prefix)}
