"""`preflight exec`. Standard input and output belong to the launched command, so this uses neither."""

import os
import signal
from argparse import Namespace
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import NoReturn

from preflight_tui.cli.arguments import NOT_LAUNCHED
from preflight_tui.cli.output import as_json, may_be_rewritten, note, run_of, write_output
from preflight_tui.cli.progress import Progress
from preflight_tui.common.errors import UnusableError, problems_of
from preflight_tui.common.files import real_path
from preflight_tui.common.signals import Signals
from preflight_tui.common.status import Phase, Status
from preflight_tui.launching.admit import Admission, admit
from preflight_tui.launching.command import LaunchCommand, open_input_notice
from preflight_tui.launching.recorder import Recorder
from preflight_tui.launching.request import LaunchListener, LaunchRequest, Refusal
from preflight_tui.recording.log import FULL_SCREEN_NOTE
from preflight_tui.reporting.debrief import how_to_learn
from preflight_tui.reporting.launches import denial_summary
from preflight_tui.reporting.report import launch_report
from preflight_tui.reporting.text import explanations
from preflight_tui.reporting.wording import how_to_resume
from preflight_tui.state.launches import read_launches
from preflight_tui.state.outputs import finish_outputs, own_outputs, writing_to
from preflight_tui.verdict.run import Run
from preflight_tui.verdict.verdict import Verdict
from preflight_tui.verdict.view import RunView, view_of, view_with_launches


def exec_command(options: Namespace) -> int:
    """Returns only if nothing was launched, or the launch was recorded."""
    signals = Signals()
    report_path = options.report.absolute() if options.report else None  # not resolved: /dev/fd/3 may be a pipe
    request = LaunchRequest(
        "exec",
        options.phase,
        options.role,
        tuple(options.command),
        tuple(options.arg),
        wait=options.wait,
        wait_timeout=options.wait_timeout,
        retry=options.retry,
        session=options.resume,
    )
    progress = _LaunchProgress(request, report_path)
    with ExitStack() as stack:
        try:
            run = progress.run = run_of(options)
            # Standard output is the command's, and what it writes there may well be source.
            stack.enter_context(writing_to(run.store, own_outputs([2], also=report_path), run.project))
            outcome = admit(run, request, progress, signals)
            if isinstance(outcome, Admission):
                started = _start(outcome, options, report_path, signals)
                if isinstance(started, Recorder):
                    return _record(outcome, started, report_path, options)
                outcome = outcome.withdraw(started)
        except (UnusableError, OSError) as error:
            outcome = Refusal.of_error(error)
        progress.refused(outcome)
    return signals.or_else(NOT_LAUNCHED)


def _start(admission: Admission, options: Namespace, report_path: Path | None, signals: Signals) -> Recorder | Refusal:
    """Start the agent under a recorder. If the launch is not recorded, this process becomes the agent."""
    verdict, command = admission.verdict, admission.command
    signals.stop_catching()
    if signals():
        return Refusal("cancelled", (), view_of(verdict))
    with admission.record.cancelled_on_error():
        try:
            if report_path:
                _write_report(report_path, verdict)
            if notice := open_input_notice(command):
                note(notice)
            finish_outputs(verdict.evidence.run.store)
            is_asked_for = options.record or options.timeout or options.max_denials
            if not is_asked_for and not verdict.evidence.review.definition.settings.record:
                _become(command)
            recorder = Recorder(admission, options.max_denials)
            # A caller who asked for no parent takes this process for the agent, and kills it to kill the agent.
            recorder.start(options.timeout, dies_with_us=not is_asked_for)
        except (UnusableError, OSError) as error:
            return Refusal.of_error(error)
    admission.started(recorder.pid)
    return recorder


def _become(command: LaunchCommand) -> NoReturn:
    os.chdir(command.folder)
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these, and the command would inherit that
        signal.signal(number, signal.SIG_DFL)
    os.execve(command.executable, command.argv, command.environment)


def _record(admission: Admission, recorder: Recorder, report_path: Path | None, options: Namespace) -> int:
    """Stay until the agent has ended, tell the operator, and end as the agent did."""
    recorder.wait_and_record()
    run = admission.verdict.evidence.run
    path = report_path if report_path and may_be_rewritten(report_path) else None
    with ExitStack() as stack:
        # What is added to a file in the project from here on must not look like an edit after the agent's.
        with suppress(UnusableError, OSError):
            stack.enter_context(writing_to(run.store, own_outputs([2], also=path), run.project))
        admission.notifier.ended()
        if path:
            try:
                _write_report(path, admission.verdict)
            except (UnusableError, OSError) as error:
                note(*problems_of(error))
        # These come last, since a reader who has stalled would hold up whatever followed them.
        note(*(f"The record of this launch: {each}" for each in recorder.notes if each != FULL_SCREEN_NOTE))
        launch = admission.record.stored
        assert launch and launch.recording
        if launch.recording.timed_out:
            note(f"The launch timed out after {options.timeout:g}s, and was ended.")
        if launch.denials:
            note(f"The launch {denial_summary(launch)}. {how_to_learn(launch)}")
        elif options.max_denials:
            note(*launch.recording.debrief_notes)
    return recorder.exit_with_agent_status()


class _LaunchProgress(Progress, LaunchListener):
    """Tells why a launch is held or refused, on standard error and in the report."""

    def __init__(self, request: LaunchRequest, report_path: Path | None) -> None:
        self._request, self._report_path = request, report_path
        self._explained: Refusal | None = None
        self.run: Run | None = None
        """It is None until the project has been found."""

    def launch_held(self, refusal: Refusal) -> None:
        _explain(refusal.view, self._request.phase)
        self._explained = refusal
        if retry := self._request.retry:
            note(f"The launch is held, and checks again every {retry:g}s. `preflight resume` checks at once.")
        else:
            note("The launch is held. Fix the cause, then press r in the console or run `preflight resume`.")

    def report_changed(self, refusal: Refusal) -> None:
        path = self._report_path
        if path and (may_be_rewritten(path) or not os.path.exists(path)):
            _report_refusal(path, refusal, self.run, is_held=True)

    def refused(self, refusal: Refusal) -> None:
        if not self._explained or self._explained.blockers != refusal.blockers:
            _explain(refusal.view, self._request.phase)
        note(f"Nothing was launched: {refusal.cause}.")
        if self._report_path:
            _report_refusal(self._report_path, refusal, self.run, is_held=False)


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


def _write_report(path: Path, verdict: Verdict) -> None:
    """The verdict that admitted the launch, with the launches as they stand now."""
    view = view_with_launches(verdict, read_launches(verdict.evidence.run.store))
    write_output(path, as_json(launch_report(view, None)))
