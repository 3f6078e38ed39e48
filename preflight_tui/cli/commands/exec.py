"""`preflight exec`. Standard input and output are the command's, so it uses neither."""

import os
import signal
from argparse import Namespace
from contextlib import suppress

from preflight_tui.admission.launch import Launcher
from preflight_tui.admission.launch_command import LaunchCommand
from preflight_tui.admission.launch_request import LaunchRequest
from preflight_tui.admission.request import AttemptRequest
from preflight_tui.cli.arguments import NOT_LAUNCHED
from preflight_tui.cli.conclusion import run_of
from preflight_tui.cli.streams import as_json, note, show_progress, write_output
from preflight_tui.common.errors import UnusableError, problems_of
from preflight_tui.common.signals import Signals
from preflight_tui.common.status import Status
from preflight_tui.observe.view import RunView
from preflight_tui.reporting.report import report, unusable_view
from preflight_tui.reporting.text import explanations
from preflight_tui.reporting.wording import how_to_resume
from preflight_tui.state.launches import Cause
from preflight_tui.workspace.outputs import own_outputs


def main(options: Namespace) -> int:
    signals = Signals()
    launcher = None
    if options.report:
        options.report = options.report.absolute()  # not resolved: /dev/fd/3 may be a pipe
    try:
        launcher = _launcher(options, signals)
        ticket = launcher.admit(lambda view: _hold(view, options))
        view = launcher.view or unusable_view(())
        if ticket:
            launcher.commit(os.getpid())
            signals.stop_catching()
            if not signals():
                _report(options, view, None)
                _become(ticket)
            launcher.refuse("cancelled")
        if not options.wait:
            _explain(view, options)
        cause = launcher.cause or "blocked"
    except (UnusableError, OSError) as error:
        view, cause = unusable_view(problems_of(error)), "invalid"
        note(*view.errors)
        if launcher:
            with suppress(OSError):
                launcher.refuse(cause)
    note(f"Nothing was launched: {cause}.")
    try:
        _report(options, view, cause)
    except OSError as error:
        note(*problems_of(error))
    return signals.or_else(NOT_LAUNCHED)


def _launcher(options: Namespace, signals: Signals) -> Launcher:
    options.wait = options.wait or options.wait_timeout is not None
    order = LaunchRequest(
        options.phase, options.role, tuple(options.command), tuple(options.arg), options.wait, options.wait_timeout
    )
    # Standard output is the command's, and what it writes there may well be source.
    outputs = own_outputs([2]).union([str(options.report.resolve())] if options.report else ())
    return Launcher(
        run_of(options), order, AttemptRequest("exec", outputs=outputs, on_note=note, on_result=show_progress), signals
    )


def _explain(view: RunView, options: Namespace) -> None:
    if view.errors:
        note(*view.errors)
    elif view.status is Status.PAUSED:
        note(f"The run is paused. {how_to_resume(view)}")
    else:
        changed = [change for item in view.items if item.phase == options.phase for change in item.changed]
        note(*explanations(view, [options.phase]), *(f"While it was checked, {c}." for c in dict.fromkeys(changed)))


def _hold(view: RunView, options: Namespace) -> None:
    _explain(view, options)
    note("The launch is held. Fix the cause, then press r in the console or run `preflight resume`.")


def _report(options: Namespace, view: RunView, cause: Cause | None) -> None:
    if options.report:
        write_output(options.report, as_json(report(view) | {"launched": not cause, "cause": cause}))


def _become(ticket: LaunchCommand) -> None:
    os.chdir(ticket.folder)
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these, and the command would inherit that
        signal.signal(number, signal.SIG_DFL)
    os.execve(ticket.executable, ticket.command, ticket.environment)
