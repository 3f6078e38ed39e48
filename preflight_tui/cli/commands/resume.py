"""`preflight resume`."""

from argparse import Namespace

from preflight_tui.actions import resuming
from preflight_tui.attempt.request import AttemptRequest
from preflight_tui.cli.conclusion import conclude, guarded, run_of
from preflight_tui.cli.progress import with_progress
from preflight_tui.cli.streams import note, say
from preflight_tui.common.signals import Signals
from preflight_tui.reporting.overview_text import held_elsewhere
from preflight_tui.state.outputs import writing_to
from preflight_tui.verdict.known_projects import held_in_worktrees
from preflight_tui.verdict.review import review
from preflight_tui.verdict.view import view_of
from preflight_tui.workspace.outputs import own_outputs


def main(options: Namespace) -> int:
    run, signals = run_of(options), Signals()
    review(run)  # a manifest that can't be used leaves the pause as it is
    with writing_to(run.store, own_outputs(), run.project):
        woken = held_in_worktrees(run)
        resuming.lift_pause(run)
        verdict = resuming.check_again(run, with_progress(AttemptRequest("resume", by_operator=True)), signals)
        code = guarded(lambda _: conclude(view_of(verdict), options), options)
        (note if options.json else say)(*held_elsewhere("Held in its worktrees, and now woken to check again:", woken))
        return signals.or_else(code)
