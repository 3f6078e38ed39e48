"""Making attempts for one launch, until it is admitted or gives up."""

import time
from collections.abc import Callable

from preflight_tui.agents.worker import Worker
from preflight_tui.attempt.attempt import attempt
from preflight_tui.attempt.request import AttemptRequest
from preflight_tui.common.errors import UnusableError
from preflight_tui.common.record import Record
from preflight_tui.common.status import Status
from preflight_tui.launching.hold import Alarm, Deadline, HoldWatcher, Repeats
from preflight_tui.launching.launch_command import LaunchCommand, prepare_command
from preflight_tui.launching.launch_events import LaunchEvents
from preflight_tui.launching.launch_record import LaunchRecord
from preflight_tui.launching.launch_request import LaunchRequest
from preflight_tui.launching.refusal import Refusal
from preflight_tui.verdict.judge import judge_run
from preflight_tui.verdict.review import Review, review
from preflight_tui.verdict.run import Run
from preflight_tui.verdict.verdict import Scope, Verdict

_LAST_WAIT_FOR_LOCK = 0.5
"""Seconds in which an attempt that was cut short at the same deadline can let go of the lock."""

_SECONDS_A_VERDICT_KEEPS = 2.0
"""If the notifier takes longer over a release, the launch is checked again before it starts."""


class Admission(Record):
    """A READY verdict, and the command that it admits."""

    verdict: Verdict
    command: LaunchCommand


class Admitter:
    def __init__(
        self,
        run: Run,
        request: LaunchRequest,
        attempt_request: AttemptRequest,
        record: LaunchRecord,
        events: LaunchEvents,
        interrupted: Callable[[], bool],
    ) -> None:
        self._run, self._request, self._attempt_request = run, request, attempt_request
        self._record, self._events, self._interrupted = record, events, interrupted
        self._deadline, self._repeats = Deadline(request.wait_timeout), Repeats(run)
        self._held_for: Refusal | None = None
        self._is_retry = self._is_last = False
        self._attempt_number: int | None = None

    def admit(self, watcher: HoldWatcher) -> Admission | Refusal:
        while True:
            alarm = Alarm(self._run, self._request, self._deadline)
            self._is_last, self._attempt_number = self._deadline.has_passed, None
            outcome = self._try_or_refuse()
            if isinstance(outcome, Admission) and self._held_for:
                if not self._release():
                    continue
                outcome = self._unless_paused(outcome)
            if self._gives_up():
                return self._given_up(outcome)
            if isinstance(outcome, Admission) or not self._request.wait:
                return outcome
            if self._is_last:
                return outcome.but(cause="timeout")
            self._deadline.start()
            if self._deadline.has_passed:  # this attempt was cut short, so it has nothing to tell
                self._is_retry = False
                continue
            self._hold(outcome, alarm.resume_seen, watcher)
            if not (waking := alarm.wait(self._gives_up)):
                return self._given_up(outcome)
            self._is_retry = waking == "retry"

    def _hold(self, refusal: Refusal, resume_seen: float, watcher: HoldWatcher) -> None:
        self._repeats.note(refusal, self._attempt_number if self._is_retry else None)
        is_news = not self._held_for or self._held_for.signature != refusal.signature
        if not self._held_for or is_news or not self._is_retry:
            self._held_for = refusal
        try:
            self._record.mark_held(self._held_for.cause, self._held_for.blockers, resume_seen)
        except OSError:
            if not self._request.retry:  # otherwise, the next retry stores it
                raise
        if is_news or not self._is_retry:
            watcher.on_hold(refusal)
            watcher.on_change(refusal.with_launches(self._record.all_launches()))
        if is_news:
            before = self._record.stored
            self._events.held(refusal)
            if self._record.stored != before:  # it now says that the notifier failed
                watcher.on_change(refusal.with_launches(self._record.all_launches()))

    def _release(self) -> bool:
        """Tell the operator. Returns whether the verdict is still fresh enough to launch on."""
        self._held_for, self._is_retry, began = None, False, time.monotonic()
        self._events.released()
        return time.monotonic() - began < _SECONDS_A_VERDICT_KEEPS

    def _try_or_refuse(self) -> Admission | Refusal:
        try:
            return self._try_once()
        except (UnusableError, OSError) as error:
            # A launch outlasts an edit that is half done. One that retries also outlasts a full disk.
            may_wait = isinstance(error, UnusableError) or self._request.retry or self._run.is_gone()
            if not (self._record.exists and may_wait):
                raise
            return Refusal.of_error(error)

    def _try_once(self) -> Admission | Refusal:
        reviewed = review(self._run)
        self._events.remember(reviewed)
        worker, argv = self._resolve(reviewed)
        environment = self._attempt_request.environment
        program = self._record.mark_checking(worker, reviewed.definition.settings, environment, is_retry=self._is_retry)
        outcome = attempt(self._run, self._attempt_for(worker, argv), self._stops_attempt)
        verdict = outcome.verdict
        if outcome.lock_holder:
            return Refusal.of_lock(verdict, outcome.lock_holder)
        if verdict.status is not Status.READY or self._gives_up():
            return Refusal.of_verdict(verdict, worker.phase)
        if self._resolve(verdict.evidence.review) != (worker, argv):
            return self._try_once()  # other settings were approved while it waited for the lock
        if self._is_retry or not program:  # it is still shown as held, or a setup step was to install the program
            located = self._record.mark_checking(worker, verdict.evidence.review.definition.settings, environment)
            program = program or located
        on_note = self._attempt_request.on_note
        command = prepare_command(verdict, outcome.adapters[worker.id], argv, self._record.id, on_note)
        if command.executable != program:
            raise UnusableError(f"While it was checked, the worker's program became {command.executable}. Try again.")
        return self._unless_paused(Admission(verdict, command))

    def _attempt_for(self, worker: Worker, argv: tuple[str, ...]) -> AttemptRequest:
        wanted = self._attempt_request.but(
            scope=Scope((worker.phase,), worker=worker),
            launch_argv=argv,
            launch_id=self._record.id,
            is_mending=bool(self._held_for),
            lock_timeout=_LAST_WAIT_FOR_LOCK if self._is_last else None,
            repeats=self._repeats.attempts,
            on_lock_wait=self._deadline.start,
            on_begin=lambda number: setattr(self, "_attempt_number", number),
        )
        if self._is_retry:  # a night of progress lines would bury the reason, and fill the file that they go to
            return wanted.but(is_retry=True, on_note=lambda _: None, on_result=lambda _: None)
        return wanted

    def _resolve(self, reviewed: Review) -> tuple[Worker, tuple[str, ...]]:
        # Unapproved settings are used only to name the launch that is about to be refused or held.
        definition = reviewed.disk.definition if reviewed.blockers else reviewed.definition
        return self._request.resolve(definition)

    def _unless_paused(self, admission: Admission) -> Admission | Refusal:
        """A pause since the verdict still counts."""
        if paused_in := self._run.paused_in():
            verdict = judge_run(admission.verdict.evidence.but(paused_in=paused_in))
            return Refusal.of_verdict(verdict, self._request.phase)
        return admission

    def _stops_attempt(self) -> bool:
        """The deadline ends an attempt that began before it, to make way for the last one."""
        return self._gives_up() or (self._deadline.has_passed and not self._is_last)

    def _gives_up(self) -> bool:
        return self._interrupted() or self._record.is_cancelled() or self._run.is_gone()

    def _given_up(self, outcome: Admission | Refusal) -> Refusal:
        if self._run.is_gone():
            return Refusal.of_gone(self._run)
        if isinstance(outcome, Admission):
            outcome = Refusal.of_verdict(outcome.verdict, self._request.phase)
        return (self._held_for or outcome).but(cause="cancelled")  # an attempt that was cut short has no reasons
