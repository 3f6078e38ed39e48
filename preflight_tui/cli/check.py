"""`preflight check` and `resume`."""

from argparse import Namespace

from preflight_tui.actions import lift_pause
from preflight_tui.attempt.attempt import require_known_ids, run_attempt
from preflight_tui.attempt.base import AttemptRequest
from preflight_tui.cli.approve import approve_files
from preflight_tui.cli.output import conclude, guarded, note, run_of, say
from preflight_tui.cli.progress import Progress
from preflight_tui.common.signals import Signals
from preflight_tui.common.status import PHASES
from preflight_tui.launching.resume import check_again
from preflight_tui.reporting.text import held_elsewhere
from preflight_tui.state.outputs import own_outputs, writing_to
from preflight_tui.verdict.projects import held_in_worktrees
from preflight_tui.verdict.review import review
from preflight_tui.verdict.verdict import Scope
from preflight_tui.verdict.view import view_of


def check_command(options: Namespace) -> int:
    run, signals = run_of(options), Signals()
    phases = tuple(phase for phase in PHASES if phase in (options.phase or PHASES))
    request = AttemptRequest(
        "check",
        Scope(phases, tuple(options.only or ()), runner_only=bool(options.execution)),
        force=options.force,
        jobs=options.jobs,
        may_approve_first_use=True,
        by_operator=True,
    )

    def check_and_report(_: Namespace) -> int:
        if options.approve:
            require_known_ids(review(run), request.scope)  # bad usage must approve nothing
            note(*approve_files(run))
        return conclude(view_of(run_attempt(run, request, Progress(), signals).verdict), options, phases)

    with writing_to(run.store, own_outputs(also=options.junit), run.project):
        # It is guarded here, since a hang-up that sent a signal also makes the report fail.
        return signals.or_else(guarded(check_and_report, options))


def resume_command(options: Namespace) -> int:
    run, signals = run_of(options), Signals()
    review(run)  # a manifest that can't be used leaves the pause as it is
    with writing_to(run.store, own_outputs(), run.project):
        woken = held_in_worktrees(run)
        lift_pause(run)
        verdict = check_again(run, AttemptRequest("resume", by_operator=True), Progress(), signals)
        code = guarded(lambda _: conclude(view_of(verdict), options), options)
        (note if options.json else say)(*held_elsewhere("Held in its worktrees, and now woken to check again:", woken))
        return signals.or_else(code)
