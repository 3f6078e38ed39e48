"""What a command without the console says on standard error while its attempt runs."""

import threading

from preflight_tui.attempt.base import Listener
from preflight_tui.cli.output import note
from preflight_tui.reporting.text import progress_line, still_running_line
from preflight_tui.state.results import Result

_SECONDS_BETWEEN_REMINDERS = 5


class Progress(Listener):
    """It also says every few seconds what is still running, so that a slow check is not taken for a hang."""

    def note(self, text: str) -> None:
        note(text)

    def attempt_began(self, number: int) -> None:
        self._results: dict[str, Result] = {}
        self._has_ended = threading.Event()
        self._reminder = threading.Thread(target=self._remind)
        self._reminder.start()

    def result_changed(self, result: Result) -> None:
        self._results[result.key] = result
        if line := progress_line(result):
            note(line)

    def attempt_ended(self) -> None:
        self._has_ended.set()
        self._reminder.join()

    def _remind(self) -> None:
        while not self._has_ended.wait(_SECONDS_BETWEEN_REMINDERS):
            note(still_running_line(self._results.copy().values()))
