"""The one way to launch a worker. `exec` and the API differ only in how they start its process."""

import math
import os
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Protocol, TypeVar

from preflight_tui.admission.attempt import attempt
from preflight_tui.admission.launch_command import LaunchCommand, prepare_command
from preflight_tui.admission.launch_record import LaunchRecord
from preflight_tui.admission.launch_request import LaunchRequest
from preflight_tui.admission.refusal import Refusal
from preflight_tui.admission.request import AttemptRequest
from preflight_tui.admission.step_guards import announce_launch
from preflight_tui.common.errors import UnusableError
from preflight_tui.common.record import Record
from preflight_tui.common.status import Status
from preflight_tui.observe.judge import judge_run
from preflight_tui.observe.review import Review, review
from preflight_tui.observe.run import Run
from preflight_tui.observe.scope import Scope
from preflight_tui.observe.verdict import Verdict
from preflight_tui.observe.view import view_of
from preflight_tui.providers.worker import Worker
from preflight_tui.state.approval import approval_mark
from preflight_tui.state.launches import Cause
from preflight_tui.state.pause import read_pause

_POLL_SECONDS = 0.1


class Process(Protocol):
    pid: int


P = TypeVar("P", bound=Process)


class Admission(Record):
    """A READY verdict, and the command that it admits."""

    verdict: Verdict
    command: LaunchCommand


def launch(
    run: Run,
    request: LaunchRequest,
    attempt_request: AttemptRequest,
    start: Callable[[Admission], P | None],
    *,
    interrupted: Callable[[], bool] = lambda: False,
    on_hold: Callable[[Refusal], object] = lambda _: None,
    attend: Callable[[P, LaunchRecord], object] = lambda *_: None,
) -> P | Refusal:
    """Admit the worker, holding it if the request says so, and then call `start`.

    `start` returns the new process, or None to cancel at the last moment. It does not return if it replaces this
    process. `attempt_request` has the environment and the callbacks for the launch's attempts. `attend` is called
    once the process runs, and may stay until it has ended and the record says how.
    """
    record = LaunchRecord(run, has_own_command=bool(request.command))
    admitter = _Admitter(run, request, attempt_request, record, interrupted)
    outcome = _admit_and_start(run, record, lambda: admitter.admit(on_hold), start)
    if isinstance(outcome, Refusal):
        with suppress(OSError):  # readers take a launch whose process has gone for refused
            record.mark_refused(outcome.cause, outcome.blockers)
        return outcome
    attend(outcome, record)
    return outcome


def _admit_and_start(
    run: Run, record: LaunchRecord, admit: Callable[[], Admission | Refusal], start: Callable[[Admission], P | None]
) -> P | Refusal:
    try:
        outcome = admit()
        if isinstance(outcome, Admission):
            record.mark_running(os.getpid(), outcome.verdict.evidence.state)  # if this fails, nothing must start
            announce_launch(run, outcome.verdict.evidence.review.definition)
            if process := start(outcome):
                with suppress(OSError):
                    record.mark_running(process.pid, outcome.verdict.evidence.state)
                return process
            outcome = Refusal("cancelled", (), view_of(outcome.verdict))
    except (UnusableError, OSError) as error:
        outcome = Refusal.of_error(error)
    except BaseException:
        with suppress(OSError):
            record.mark_refused("cancelled", ())
        raise
    return outcome


class _Admitter:
    """Makes attempts for one launch, until it is admitted or gives up."""

    def __init__(
        self,
        run: Run,
        request: LaunchRequest,
        attempt_request: AttemptRequest,
        record: LaunchRecord,
        interrupted: Callable[[], bool],
    ) -> None:
        self._run, self._request, self._attempt_request = run, request, attempt_request
        self._record, self._interrupted = record, interrupted
        self._deadline = math.inf

    def admit(self, on_hold: Callable[[Refusal], object]) -> Admission | Refusal:
        while True:
            wake_mark = self._wake_mark()
            resume_seen, _ = wake_mark[0]  # this checkout's own store comes first
            try:
                outcome = self._try_once()
            except UnusableError as error:
                if not self._record.exists:
                    raise
                # An operator in the middle of an edit should not lose a launch that is already held.
                outcome = Refusal.of_error(error)
            if isinstance(outcome, Admission):
                return outcome
            if not self._request.wait or outcome.cause == "timeout" or self._reason_to_give_up():
                return outcome.but(cause=self._reason_to_give_up() or outcome.cause)
            self._record.mark_held(outcome.cause, outcome.blockers, resume_seen)
            self._start_deadline()
            on_hold(outcome)
            while self._wake_mark() == wake_mark:
                if cause := self._reason_to_give_up():
                    return outcome.but(cause=cause)
                time.sleep(_POLL_SECONDS)

    def _try_once(self) -> Admission | Refusal:
        reviewed = review(self._run)
        worker, argv = self._resolve(reviewed)
        program = self._record.mark_checking(worker, reviewed.definition.settings, self._attempt_request.environment)
        scope = Scope((worker.phase,), worker=worker)
        wanted = self._attempt_request.but(scope=scope, launch_argv=argv, lock_timeout=self._request.wait_timeout)
        outcome = attempt(self._run, wanted, lambda: bool(self._reason_to_give_up()))
        verdict = outcome.verdict
        if outcome.lock_holder:
            return Refusal.of_lock(verdict, outcome.lock_holder)
        if verdict.status is not Status.READY or self._reason_to_give_up():
            return Refusal.of_verdict(verdict, worker.phase)
        if self._resolve(verdict.evidence.review) != (worker, argv):
            return self._try_once()  # other settings were approved while it waited for the lock
        if not program:  # a setup step was to install it
            program = self._record.mark_checking(
                worker, verdict.evidence.review.definition.settings, wanted.environment
            )
        command = prepare_command(verdict, outcome.adapters[worker.id], argv, self._record.id, wanted.on_note)
        if command.executable != program:
            raise UnusableError(f"While it was checked, the worker's program became {command.executable}. Try again.")
        if paused_in := self._run.paused_in():  # a pause since the verdict still counts
            return Refusal.of_verdict(judge_run(verdict.evidence.but(paused_in=paused_in)), worker.phase)
        return Admission(verdict, command)

    def _resolve(self, reviewed: Review) -> tuple[Worker, tuple[str, ...]]:
        # Unapproved settings are used only to name the launch that is about to be refused or held.
        definition = reviewed.disk.definition if reviewed.blockers else reviewed.definition
        return self._request.resolve(definition)

    def _start_deadline(self) -> None:
        if self._request.wait_timeout is not None:
            self._deadline = min(self._deadline, time.monotonic() + self._request.wait_timeout)

    def _reason_to_give_up(self) -> Cause | None:
        if self._interrupted() or self._record.is_cancelled():
            return "cancelled"
        return "timeout" if time.monotonic() >= self._deadline else None

    def _wake_mark(self) -> list[tuple[float, bytes]]:
        """A value that changes with each resume and each approval."""
        return [(read_pause(store).resumed_at, approval_mark(store)) for store in self._run.stores]
