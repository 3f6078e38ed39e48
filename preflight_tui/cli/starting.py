"""The two ways in which `exec` starts an admitted command: it becomes the command, or stays as its parent."""

import os
import signal
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from preflight_tui.cli.streams import as_json, may_be_rewritten, note, write_output
from preflight_tui.common.errors import UnusableError, problems_of
from preflight_tui.common.record import Record
from preflight_tui.common.signals import Signals
from preflight_tui.launching.admitter import Admission
from preflight_tui.launching.launch_events import LaunchEvents
from preflight_tui.launching.launch_record import LaunchRecord
from preflight_tui.launching.open_input import open_input_notice
from preflight_tui.process.launch_log import FULL_SCREEN_NOTE
from preflight_tui.reporting.report import launch_report
from preflight_tui.state.launches import read_launches
from preflight_tui.state.outputs import finish_outputs, writing_to
from preflight_tui.verdict.verdict import Verdict
from preflight_tui.verdict.view import view_with_launches
from preflight_tui.workspace.outputs import own_outputs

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
