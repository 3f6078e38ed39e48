"""The operator's actions, as the console takes them."""

import os
import threading
from collections.abc import Callable

from preflight_tui.admission import operations
from preflight_tui.admission.attempt import attempt
from preflight_tui.admission.probers import Probers
from preflight_tui.admission.request import AttemptRequest
from preflight_tui.common.errors import UnusableError, problems_of
from preflight_tui.manifest.definition import Definition
from preflight_tui.manifest.manifest import Check
from preflight_tui.observe.run import Run
from preflight_tui.observe.scope import Scope
from preflight_tui.process.command import Command
from preflight_tui.providers.worker import Worker
from preflight_tui.state.launches import request_cancel

_Work = Callable[[Run, AttemptRequest, Callable[[], bool]], object]


class AttemptQueue:
    """Attempts run one at a time in a thread of their own, and are seen only through the journal."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._request = AttemptRequest(
            "console", environment=dict(os.environ), on_note=lambda text: self.on_note(text, False)
        )
        self._guard = threading.Lock()
        self._queue: list[tuple[_Work, AttemptRequest]] = []
        self._thread: threading.Thread | None = None
        self._is_closing = False
        self.on_note: Callable[[str, bool], object] = lambda text, is_error: None

    @property
    def is_busy(self) -> bool:
        return self._thread is not None

    def check(self, scope: Scope, *, force: bool = False, may_approve_first_use: bool = False) -> None:
        self._enqueue(attempt, self._request.but(scope=scope, force=force, may_approve_first_use=may_approve_first_use))

    def pause(self) -> None:
        with self._guard:
            self._queue.clear()
        operations.pause(self._run)

    def resume(self) -> None:
        operations.lift_pause(self._run)
        self._enqueue(_check_what_is_left, self._request.but(trigger="resume"))

    def approve(self, shown: Definition) -> None:
        operations.approve(self._run, shown)
        self.check(Scope())

    def cancel(self, launch_id: str) -> None:
        request_cancel(self._run.store, launch_id)

    def init(self) -> None:
        from preflight_tui.authoring.starter import write_starter

        write_starter(self._run)

    def by_hand(self, definition: Definition, check: Check, worker: Worker | None, *, shell: bool) -> Command:
        """The check's command, or a shell, where and as its probe runs in the workspace."""
        return Probers(self._run.project, definition, self._request.environment).by_hand(check, worker, shell=shell)

    def close(self) -> None:
        """Returns once its probes are gone."""
        self._is_closing = True
        if thread := self._thread:
            thread.join()

    def _enqueue(self, work: _Work, request: AttemptRequest) -> None:
        with self._guard:
            if (work, request) not in self._queue:
                self._queue.append((work, request))
            if not self._thread:
                self._thread = threading.Thread(target=self._work, name="attempts")
                self._thread.start()

    def _work(self) -> None:
        try:
            while queued := self._next():
                work, request = queued
                try:
                    work(self._run, request, lambda: self._is_closing)
                except (UnusableError, OSError) as error:
                    self.on_note(problems_of(error)[0], True)
        except BaseException:
            self._thread = None
            raise

    def _next(self) -> tuple[_Work, AttemptRequest] | None:
        with self._guard:
            if self._queue and not self._is_closing:
                return self._queue.pop(0)
            self._thread = None
            return None


def _check_what_is_left(run: Run, request: AttemptRequest, interrupted: Callable[[], bool]) -> None:
    if operations.was_refused_last(operations.check_what_is_left(run, request, interrupted)):
        request.on_note(operations.NOTHING_WAITS)
