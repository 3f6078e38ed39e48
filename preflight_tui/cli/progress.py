"""What a command without the console says on standard error while its attempt runs."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from preflight_tui.attempt.request import AttemptRequest
from preflight_tui.cli.output import note
from preflight_tui.reporting.text import progress_line, still_running_line
from preflight_tui.state.results import Result

_SECONDS_BETWEEN_REMINDERS = 5


def with_progress(request: AttemptRequest) -> AttemptRequest:
    progress = _Progress()
    return request.but(on_note=note, on_result=progress.show, meanwhile=progress.reminding)


class _Progress:
    def __init__(self) -> None:
        self._results: dict[str, Result] = {}

    def show(self, result: Result) -> None:
        self._results[result.key] = result
        if line := progress_line(result):
            note(line)

    @contextmanager
    def reminding(self) -> Iterator[None]:
        """Say every few seconds what is still running, so that a slow check is not taken for a hang."""
        self._results.clear()  # a held launch makes one attempt after another
        ended = threading.Event()

        def remind() -> None:
            while not ended.wait(_SECONDS_BETWEEN_REMINDERS):
                note(still_running_line(self._results.copy().values()))

        thread = threading.Thread(target=remind)
        thread.start()
        try:
            yield
        finally:
            ended.set()
            thread.join()
