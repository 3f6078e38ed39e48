"""Gathers the evidence for a verdict, without running or writing anything."""

import os
from collections.abc import Collection
from functools import cache

from preflight_tui.common.errors import UnusableError, problems_of
from preflight_tui.common.status import Status
from preflight_tui.state.caches import load_identities
from preflight_tui.state.journal import JournalReader, RunState
from preflight_tui.state.launches import launches_if_readable, read_launches
from preflight_tui.state.outputs import own_outputs, read_outputs
from preflight_tui.state.results import Result
from preflight_tui.state.secret_marks import SecretMarks
from preflight_tui.verdict.judge import judge_run
from preflight_tui.verdict.review import Review, review
from preflight_tui.verdict.run import Run
from preflight_tui.verdict.snapshot import Snapshot
from preflight_tui.verdict.steps import StepStatus, standing_of
from preflight_tui.verdict.verdict import Evidence
from preflight_tui.verdict.view import RunView, view_of


def gather_evidence(
    run: Run, state: RunState, reviewed: Review, snapshot: Snapshot, ignoring: Collection[str] = ()
) -> Evidence:
    """`ignoring` names the bindings whose change is to make no result stale."""
    marks = SecretMarks.of(run.launch_store)

    @cache
    def standing(step_id: str) -> StepStatus:
        step = next(step for step in snapshot.definition.settings.setup if step.id == step_id)
        return standing_of(step, snapshot, run.step_store.read())

    def changes_since(result: Result) -> list[str]:
        if state.is_open and result.attempt == state.attempt:
            return []  # the result is newer than the snapshot, and its executor is watching for changes
        if result.kind == "step":
            return list(map(marks.masked, standing(result.name).changes_since(result)))
        return list(map(marks.masked, snapshot.changes_since(result, run.store, ignoring)))

    def digest_of(binding: str) -> str:
        return snapshot.named(binding).digest

    return Evidence(run, state, reviewed, run.paused_in(), read_launches(run.launch_store), changes_since, digest_of)


class Observer:
    """Follows the journal, which is cheap. It takes a new snapshot when told to, or when an attempt starts or ends."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._reader = JournalReader(run.store)
        self._identities = load_identities(run.store)
        self._seen: tuple[Review, Snapshot] | None = None
        self._progress: tuple[int, bool] | None = None

    def evidence(self, *, look_again: bool = True) -> Evidence:
        """Raises `UnusableError` if the manifest or the settings can't be used."""
        run, state = self._run, self._reader.latest()
        progress = (state.attempt, state.is_open)
        if look_again or progress != self._progress or not self._seen:
            self._progress, self._seen = progress, None
            reviewed = review(run)
            self._seen = reviewed, Snapshot(run.project, reviewed.definition, self._identities, lambda: _outputs(run))
        return gather_evidence(run, state, *self._seen)

    def view(self, *, look_again: bool = True) -> RunView:
        """The run as it stands, or else why it can't be judged."""
        try:
            return view_of(judge_run(self.evidence(look_again=look_again)))
        except (UnusableError, OSError) as error:
            run, launches = self._run, launches_if_readable(self._run.launch_store)  # one may have broken the files
            return RunView(run.root, run.store.folder, Status.BLOCKED, errors=problems_of(error), launches=launches)

    @property
    def snapshot(self) -> Snapshot | None:
        return self._seen[1] if self._seen else None


def _outputs(run: Run) -> dict[str, str]:
    """A reader records nothing, so the file for its own output is left out only while it is empty."""
    empty = [path for path in own_outputs() if os.path.isfile(path) and not os.path.getsize(path)]
    return read_outputs(run.store) | dict.fromkeys(empty, "")
