"""`preflight check`."""

from argparse import Namespace

from preflight_tui.attempt.attempt import attempt, require_known_ids
from preflight_tui.attempt.request import AttemptRequest
from preflight_tui.cli.commands.approve import approve_files
from preflight_tui.cli.conclusion import conclude, guarded, run_of
from preflight_tui.cli.progress import with_progress
from preflight_tui.cli.streams import note
from preflight_tui.common.signals import Signals
from preflight_tui.common.status import PHASES
from preflight_tui.state.outputs import writing_to
from preflight_tui.verdict.review import review
from preflight_tui.verdict.scope import Scope
from preflight_tui.verdict.view import view_of
from preflight_tui.workspace.outputs import own_outputs


def main(options: Namespace) -> int:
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
        return conclude(view_of(attempt(run, with_progress(request), signals).verdict), options, phases)

    with writing_to(run.store, own_outputs(also=options.junit), run.project):
        # It is guarded here, since a hang-up that sent a signal also makes the report fail.
        return signals.or_else(guarded(check_and_report, options))
