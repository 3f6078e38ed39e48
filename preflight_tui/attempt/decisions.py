"""Stores what the operator decides, the approval and the pause, where they follow the project's checkout."""

from collections.abc import Iterator
from contextlib import contextmanager

from preflight_tui.manifest.definition import Definition
from preflight_tui.state.approval import mark_inherited, write_approval, write_choices
from preflight_tui.state.caches import forget_validated, write_validated
from preflight_tui.state.pause import write_pause
from preflight_tui.verdict.review import Review
from preflight_tui.verdict.run import Run


def store_approval(run: Run, definition: Definition) -> None:
    repository = run.project.repository
    with _following_moves(run):
        write_approval(run.store, definition, repository.identity, repository.linked_worktrees())
    forget_validated(run.store)


def store_pause(run: Run, *, paused: bool) -> None:
    with _following_moves(run):
        write_pause(run.store, paused=paused)


def remember_review(run: Run, reviewed: Review) -> None:
    """Keep what an attempt learned from its review. Usually that is nothing new, and nothing is written."""
    with _following_moves(run):
        if reviewed.inherited and not reviewed.blockers:
            mark_inherited(run.store, run.project.repository.identity, reviewed.inherited)
        if reviewed.new_choices:
            write_choices(run.store, reviewed.new_choices)
        if reviewed.is_newly_validated:
            write_validated(run.store, reviewed.disk.definition)


def remember_checkout(run: Run) -> None:
    """Make the project known to the overview. A launch that is held by a pause makes no attempt that would."""
    with _following_moves(run):
        run.store.create()


@contextmanager
def _following_moves(run: Run) -> Iterator[None]:
    for checkout in run.checkouts:
        checkout.adopt()
    yield
    for checkout in run.checkouts:
        if checkout.store.folder.exists():
            checkout.register()
