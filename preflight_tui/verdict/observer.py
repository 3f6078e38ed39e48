"""Gathers the evidence for a verdict, without running or writing anything."""

import os
from collections.abc import Collection, Hashable, Mapping, Sequence
from functools import cache

from preflight_tui.common.errors import UnusableError, problems_of
from preflight_tui.common.record import Record
from preflight_tui.common.status import Status
from preflight_tui.manifest.definition import Definition
from preflight_tui.state.caches import load_identities
from preflight_tui.state.journal import JournalReader, RunState
from preflight_tui.state.launches import launches_if_readable, read_launches
from preflight_tui.state.outputs import own_outputs, read_outputs
from preflight_tui.state.results import Result
from preflight_tui.state.secret_marks import SecretMarks
from preflight_tui.verdict.judge import judge_run
from preflight_tui.verdict.review import Review, review
from preflight_tui.verdict.run import Run
from preflight_tui.verdict.snapshot import BindingChange, Snapshot
from preflight_tui.verdict.steps import StepStatus, step_status
from preflight_tui.verdict.verdict import Evidence
from preflight_tui.verdict.view import PhaseView, RunView, view_of

_NOT_COMPARED = BindingChange("", "not yet compared with the files")


def gather_evidence(
    run: Run, state: RunState, reviewed: Review, snapshot: Snapshot, ignoring: Collection[str] = ()
) -> Evidence:
    """`ignoring` names the bindings whose change is to make no result stale."""
    marks = SecretMarks.of(run.launch_store)

    @cache
    def status_of(step_id: str) -> StepStatus:
        step = next(step for step in snapshot.definition.settings.setup if step.id == step_id)
        return step_status(step, snapshot, run.step_store.read())

    def changes_since(result: Result) -> list[BindingChange]:
        if state.is_open and result.attempt == state.attempt:
            return []  # the result is newer than the snapshot, and its executor is watching for changes
        if result.kind == "step":
            changes = [BindingChange("step", text) for text in status_of(result.name).changes_since(result)]
        else:
            changes = snapshot.changes_since(result, run.store, ignoring)
        return [change.but(text=marks.masked(change.text), names=marks.masked(change.names)) for change in changes]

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
            view = RunView(run.root, run.store.folder, Status.BLOCKED, errors=problems_of(error), launches=launches)
            return view.but(faulty_file=error.file) if isinstance(error, UnusableError) else view

    @property
    def snapshot(self) -> Snapshot | None:
        return self._seen[1] if self._seen else None


def _outputs(run: Run) -> dict[str, str]:
    """A reader records nothing, so the file for its own output is left out only while it is empty."""
    empty = [path for path in own_outputs() if os.path.isfile(path) and not os.path.getsize(path)]
    return read_outputs(run.store) | dict.fromkeys(empty, "")


class Comparison(Record):
    """How some results' bindings differed from the files, when those were last looked at.

    With it a run can be judged again and again without a snapshot, which takes too long to wait for, and too much
    memory to keep, for fifty projects at once.
    """

    definition: Definition | None = None
    changes: Mapping[Hashable, Sequence[BindingChange]] = {}


def compare(evidence: Evidence) -> Comparison:
    changes: dict[Hashable, Sequence[BindingChange]] = {}

    def noting(result: Result) -> Sequence[BindingChange]:
        found = evidence.changes_since(result)
        if not (evidence.state.is_open and result.attempt == evidence.state.attempt):  # those are taken on trust
            changes[_identity(result)] = found
        return found

    view_of(judge_run(evidence.but(changes_since=noting)))
    return Comparison(evidence.review.definition, changes)


def view_by(comparison: Comparison, run: Run, state: RunState) -> RunView:
    """The run as it is stored now. A result that the comparison does not cover is STALE, and so never READY.

    Raises `UnusableError` if the manifest or the settings can't be used.
    """
    reviewed = review(run)
    changes = comparison.changes if comparison.definition == reviewed.definition else {}

    def changes_since(result: Result) -> Sequence[BindingChange]:
        return changes.get(_identity(result), (_NOT_COMPARED,))

    launches = read_launches(run.launch_store)
    # With no digests, the view does not say whose edits made a phase STALE.
    evidence = Evidence(run, state, reviewed, run.paused_in(), launches, changes_since, digest_of=lambda binding: "")
    return view_of(judge_run(evidence))


def awaits_comparison(phase: PhaseView) -> bool:
    """Whether a phase from `view_by` is STALE, but may turn out to be READY."""
    return phase.status is Status.STALE and any(_NOT_COMPARED in item.changes for item in phase.items)


def _identity(result: Result) -> Hashable:
    return result.key, result.attempt, frozenset(result.bindings.items())
