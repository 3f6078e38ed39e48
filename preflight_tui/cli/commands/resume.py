"""`preflight resume`."""

from argparse import Namespace

from preflight_tui.admission import operations
from preflight_tui.admission.request import AttemptRequest
from preflight_tui.cli.conclusion import conclude, guarded, run_of
from preflight_tui.cli.streams import note, show_progress
from preflight_tui.common.signals import Signals
from preflight_tui.observe.review import review
from preflight_tui.observe.view import view_of


def main(options: Namespace) -> int:
    run, signals = run_of(options), Signals()
    review(run)  # a manifest that can't be used leaves the pause as it is
    operations.lift_pause(run)
    verdict = operations.check_what_is_left(
        run, AttemptRequest("resume", on_note=note, on_result=show_progress), signals
    )
    code = guarded(lambda _: conclude(view_of(verdict), options), options)
    if operations.was_refused_last(verdict):
        note(operations.NOTHING_WAITS)
    return signals.or_else(code)
