"""The attempts that an open project has been asked for."""

import os
import threading
from collections.abc import Callable

from preflight_tui.attempt.attempt import run_attempt
from preflight_tui.attempt.base import AttemptRequest, Listener
from preflight_tui.common.errors import UnusableError, problems_of
from preflight_tui.launching.resume import check_again
from preflight_tui.verdict.run import Run
from preflight_tui.verdict.verdict import Scope

_Work = Callable[[Run, AttemptRequest, Listener, Callable[[], bool]], object]


class AttemptQueue(Listener):
    """Runs attempts one at a time in a thread. Their results are read from the journal, like any other's."""

    def __init__(self, run: Run, on_note: Callable[[str, bool], object]) -> None:
        """`on_note` is called from that thread with a message, and whether it is an error."""
        self.environment = dict(os.environ)
        self._run, self._on_note = run, on_note
        self._request = AttemptRequest("console", environment=self.environment)
        self._lock = threading.Lock()
        self._waiting: list[tuple[_Work, AttemptRequest]] = []
        self._thread: threading.Thread | None = None
        self._is_closing = False

    @property
    def is_busy(self) -> bool:
        return self._thread is not None

    def note(self, text: str) -> None:
        self._on_note(text, False)

    def check_first(self) -> None:
        """As `preflight check` does."""
        self._enqueue(run_attempt, self._request.but(may_approve_first_use=True))

    def check_changes(self) -> None:
        """Run only what has changed or has not passed."""
        self._enqueue(run_attempt, self._request.but(is_mending=True))

    def rerun(self, scope: Scope) -> None:
        self._enqueue(run_attempt, self._request.but(scope=scope, force=True, by_operator=True))

    def check_again(self, *, by_operator: bool) -> None:
        self._enqueue(check_again, self._request.but(trigger="resume", by_operator=by_operator))

    def run_alone(self, work: Callable[[Callable[[], bool]], object]) -> None:
        """Queue other work that needs the attempt lock. It is given a way to learn that it must stop."""
        self._enqueue(lambda run, request, listener, interrupted: work(interrupted), self._request)

    def drop_waiting(self) -> None:
        """Forget the attempts that have not started."""
        with self._lock:
            self._waiting.clear()

    def close(self) -> None:
        """Interrupt the running attempt, and return once its probes are gone."""
        self._is_closing = True
        if thread := self._thread:
            thread.join()

    def _enqueue(self, work: _Work, request: AttemptRequest) -> None:
        with self._lock:
            if (work, request) not in self._waiting:
                self._waiting.append((work, request))
            if not self._thread:
                self._thread = threading.Thread(target=self._work, name="attempts")
                self._thread.start()

    def _work(self) -> None:
        try:
            while queued := self._next():
                work, request = queued
                try:
                    work(self._run, request, self, lambda: self._is_closing)
                except (UnusableError, OSError) as error:
                    self._on_note(problems_of(error)[0], True)
        except BaseException:
            self._thread = None
            raise

    def _next(self) -> tuple[_Work, AttemptRequest] | None:
        with self._lock:
            if self._waiting and not self._is_closing:
                return self._waiting.pop(0)
            self._thread = None
            return None
