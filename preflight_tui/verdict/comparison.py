"""Comparing a run's results with the files once, and judging it again and again without them.

A snapshot takes too long to wait for, and too much memory to keep, for fifty projects at once.
"""

from collections.abc import Hashable, Mapping, Sequence

from preflight_tui.common.record import Record
from preflight_tui.common.status import Status
from preflight_tui.manifest.definition import Definition
from preflight_tui.state.journal import RunState
from preflight_tui.state.launches import read_launches
from preflight_tui.state.results import Result
from preflight_tui.verdict.judge import judge_run
from preflight_tui.verdict.review import review
from preflight_tui.verdict.run import Run
from preflight_tui.verdict.verdict import Evidence
from preflight_tui.verdict.view import PhaseView, RunView, view_of

_NOT_COMPARED = "not yet compared with the files"


class Comparison(Record):
    """How some results' bindings differed from the files, when those were last looked at."""

    definition: Definition | None = None
    changes: Mapping[Hashable, Sequence[str]] = {}


def compare(evidence: Evidence) -> Comparison:
    changes: dict[Hashable, Sequence[str]] = {}

    def noting(result: Result) -> Sequence[str]:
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

    def changes_since(result: Result) -> Sequence[str]:
        return changes.get(_identity(result), (_NOT_COMPARED,))

    launches = read_launches(run.launch_store)
    # With no digests, the view does not say whose edits made a phase STALE.
    evidence = Evidence(run, state, reviewed, run.paused_in(), launches, changes_since, digest_of=lambda binding: "")
    return view_of(judge_run(evidence))


def awaits_comparison(phase: PhaseView) -> bool:
    """Whether a phase from `view_by` is STALE, but may turn out to be READY."""
    return phase.status is Status.STALE and any(_NOT_COMPARED in item.changed for item in phase.items)


def _identity(result: Result) -> Hashable:
    return result.key, result.attempt, frozenset(result.bindings.items())
