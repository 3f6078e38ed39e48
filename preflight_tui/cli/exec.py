"""`preflight exec`. Standard input and output belong to the launched command, so this uses neither."""

import os
import signal
from argparse import Namespace
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from preflight_tui.attempt.request import AttemptRequest
from preflight_tui.cli.arguments import NOT_LAUNCHED
from preflight_tui.cli.output import as_json, may_be_rewritten, note, run_of, write_output
from preflight_tui.cli.progress import with_progress
from preflight_tui.common.errors import UnusableError, problems_of
from preflight_tui.common.files import real_path
from preflight_tui.common.record import Record
from preflight_tui.common.signals import Signals
from preflight_tui.common.status import Phase, Status
from preflight_tui.launching.admitter import Admission
from preflight_tui.launching.hold import HoldWatcher
from preflight_tui.launching.launch import launch
from preflight_tui.launching.launch_events import LaunchEvents
from preflight_tui.launching.launch_record import LaunchRecord
from preflight_tui.launching.launch_request import LaunchRequest
from preflight_tui.launching.open_input import open_input_notice
from preflight_tui.launching.refusal import Refusal
from preflight_tui.recording.log import FULL_SCREEN_NOTE
from preflight_tui.reporting.report import launch_report
from preflight_tui.reporting.text import explanations
from preflight_tui.reporting.wording import how_to_resume
from preflight_tui.state.launches import read_launches
from preflight_tui.state.outputs import finish_outputs, own_outputs, writing_to
from preflight_tui.verdict.run import Run
from preflight_tui.verdict.verdict import Verdict
from preflight_tui.verdict.view import RunView, view_with_launches


def exec_command(options: Namespace) -> int:
    """Returns only if nothing was launched, or the launch was recorded."""
    signals = Signals()
    report_path = options.report.absolute() if options.report else None  # not resolved: /dev/fd/3 may be a pipe
    wait = options.wait or options.wait_timeout is not None or options.retry is not None
    request = LaunchRequest(
        options.phase,
        options.role,
        tuple(options.command),
        tuple(options.arg),
        wait,
        options.wait_timeout,
        retry=options.retry,
    )
    checking = with_progress(AttemptRequest("exec"))
    starter = Starter(signals, report_path, options.record, options.timeout)
    explained: list[Refusal] = []
    run = None

    def on_hold(refusal: Refusal) -> None:
        _explain(refusal.view, request.phase)
        explained[:] = [refusal]
        if request.retry:
            note(f"The launch is held, and checks again every {request.retry:g}s. `preflight resume` checks at once.")
        else:
            note("The launch is held. Fix the cause, then press r in the console or run `preflight resume`.")

    def on_change(refusal: Refusal) -> None:
        if report_path and (may_be_rewritten(report_path) or not os.path.exists(report_path)):
            _report_refusal(report_path, refusal, run, is_held=True)

    watcher = HoldWatcher(on_hold, on_change)
    with ExitStack() as stack:
        try:
            run = run_of(options)
            # Standard output is the command's, and what it writes there may well be source.
            stack.enter_context(writing_to(run.store, own_outputs([2], also=report_path), run.project))
            outcome = launch(
                run, request, checking, starter.start, interrupted=signals, watcher=watcher, attend=starter.attend
            )
            if not isinstance(outcome, Refusal):
                return outcome.exit_with_agent_status()
            refusal = outcome
        except (UnusableError, OSError) as error:
            refusal = Refusal.of_error(error)
        if not any(refusal.blockers == each.blockers for each in explained):
            _explain(refusal.view, request.phase)
        note(f"Nothing was launched: {refusal.cause}.")
        if report_path:
            _report_refusal(report_path, refusal, run, is_held=False)
    return signals.or_else(NOT_LAUNCHED)


def _report_refusal(path: Path, refusal: Refusal, run: Run | None, *, is_held: bool) -> None:
    if run and run.is_gone() and real_path(path).is_relative_to(run.project.repository.top):
        return  # writing it would bring the folder back
    try:
        write_output(path, as_json(launch_report(refusal.view, refusal.cause, is_held=is_held)))
    except OSError as error:
        note(*problems_of(error))


def _explain(view: RunView, phase: Phase) -> None:
    if view.errors:
        note(*view.errors)
    elif view.status is Status.PAUSED:
        note(f"The run is paused. {how_to_resume(view)}")
    else:
        changes = dict.fromkeys(change for item in view.phase(phase).items for change in item.changed)
        note(*explanations(view, [phase]), *(f"While it was checked, {change}." for change in changes))


if TYPE_CHECKING:
    from preflight_tui.launching.recorded_launch import RecordedLaunch


class Starter(Record):
    signals: Signals
    report_path: Path | None
    record: bool
    timeout: float | None

    def start(self, admission: Admission) -> "RecordedLaunch | None":
        """Returns None if a signal came first. Unless the launch is recorded, it does not return otherwise."""
        self.signals.stop_catching()
        if self.signals():
            return None
        if self.report_path:
            _write_report(self.report_path, admission.verdict)
        evidence, command = admission.verdict.evidence, admission.command
        if notice := open_input_notice(command):
            note(notice)
        finish_outputs(evidence.run.store)
        is_asked_for = self.record or self.timeout is not None
        if is_asked_for or evidence.review.definition.settings.record:
            from preflight_tui.launching.recorded_launch import RecordedLaunch

            recorded = RecordedLaunch(admission.verdict, command)
            # A caller who asked for no parent takes this process for the agent, and kills it to kill the agent.
            recorded.start(self.timeout, dies_with_us=not is_asked_for)
            return recorded
        os.chdir(command.folder)
        for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these, and the command would inherit that
            signal.signal(number, signal.SIG_DFL)
        return os.execve(command.executable, command.argv, command.environment)

    def attend(self, recorded: "RecordedLaunch", record: LaunchRecord, events: LaunchEvents) -> None:
        recorded.wait_and_record(record)
        run = recorded.verdict.evidence.run
        path = self.report_path if self.report_path and may_be_rewritten(self.report_path) else None
        with ExitStack() as stack:
            # What is added to a file in the project from here on must not look like an edit after the agent's.
            with suppress(UnusableError, OSError):
                stack.enter_context(writing_to(run.store, own_outputs([2], also=path), run.project))
            events.ended()
            if path:
                try:
                    _write_report(path, recorded.verdict)
                except (UnusableError, OSError) as error:
                    note(*problems_of(error))
            # These come last, since a reader who has stalled would hold up whatever followed them.
            note(*(f"The record of this launch: {each}" for each in recorded.notes if each != FULL_SCREEN_NOTE))
            if recorded.ending.timed_out:
                note(f"The launch timed out after {self.timeout:g}s, and was ended.")


def _write_report(path: Path, verdict: Verdict) -> None:
    """The verdict that admitted the launch, with the launches as they stand now."""
    view = view_with_launches(verdict, read_launches(verdict.evidence.run.store))
    write_output(path, as_json(launch_report(view, None)))
