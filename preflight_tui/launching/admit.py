"""The one way in which a launch is admitted. `exec` and the API differ only in how they then start its process."""

import math
import os
import time
from collections.abc import Callable, Hashable
from contextlib import suppress
from typing import Literal

from preflight_tui.agents.worker import Worker
from preflight_tui.attempt.attempt import run_attempt
from preflight_tui.attempt.base import AttemptRequest, Deadline, Listener
from preflight_tui.attempt.setup import announce_launch
from preflight_tui.common.errors import UnusableError
from preflight_tui.common.record import Record
from preflight_tui.common.status import Status
from preflight_tui.common.waiting import wait_for
from preflight_tui.launching.command import LaunchCommand, prepare_command
from preflight_tui.launching.notify import Notifier
from preflight_tui.launching.record import LaunchRecord
from preflight_tui.launching.request import LaunchListener, LaunchRequest, Refusal
from preflight_tui.state.approval import approval_mark
from preflight_tui.state.journal import attempt_numbers
from preflight_tui.state.pause import read_pause
from preflight_tui.verdict.judge import judge_run
from preflight_tui.verdict.review import Review, review
from preflight_tui.verdict.run import Run
from preflight_tui.verdict.verdict import Scope, Verdict

_LAST_WAIT_FOR_LOCK = 0.5
"""Seconds in which an attempt that was cut short at the same deadline can let go of the lock."""
_SECONDS_A_VERDICT_KEEPS = 2.0
"""If the notifier takes longer over a release, the launch is checked again before it starts."""
_POLL_SECONDS = 0.1

_Waking = Literal["operator", "retry", "deadline", "giving up"]
"""What ends the wait of a held launch."""


class Admission(Record):
    """A READY verdict, and the command that it admits. Start that at once, and call `started` or else `withdraw`."""

    request: LaunchRequest
    verdict: Verdict
    command: LaunchCommand
    record: LaunchRecord
    notifier: Notifier

    def started(self, pid: int) -> None:
        with suppress(OSError):
            self.record.mark_running(pid, self.verdict.evidence.state)

    def withdraw(self, refusal: Refusal) -> Refusal:
        return _refuse(refusal, self.record, self.notifier)


def admit(
    run: Run, request: LaunchRequest, listener: LaunchListener, interrupted: Callable[[], bool]
) -> Admission | Refusal:
    """Make attempts until the launch is READY or gives up. Between them it is held, if the request says so."""
    launch = _PendingLaunch(run, request, listener, interrupted)
    held_for: Refusal | None = None
    is_retry = False
    with launch.record.cancelled_on_error():
        try:
            while True:
                decisions = _read_decisions(run)  # this comes first, so that a resume during the attempt is not missed
                is_last = launch.deadline.has_passed
                outcome = launch.check(is_held=bool(held_for), is_retry=is_retry, is_last=is_last)

                if isinstance(outcome, Admission) and held_for:
                    held_for, is_retry = None, False
                    if launch.announce_release() > _SECONDS_A_VERDICT_KEEPS:
                        continue
                    outcome = _unless_paused(outcome)
                if launch.gives_up():
                    refusal = launch.given_up(held_for or outcome)  # an attempt that was cut short has no reasons
                    break
                if isinstance(outcome, Admission):
                    # If either of these fails, nothing must start.
                    launch.record.mark_running(os.getpid(), outcome.verdict.evidence.state)
                    announce_launch(run, outcome.verdict.evidence.review.definition)
                    return outcome
                if not request.may_be_held or is_last:
                    refusal = outcome.but(cause="timeout") if request.may_be_held else outcome
                    break

                launch.deadline.start()
                if launch.deadline.has_passed:  # this attempt was cut short, so the last one follows at once
                    is_retry = False
                    continue
                held_for = launch.hold(outcome, held_for, decisions, is_retry=is_retry)
                woken_by = launch.wait(decisions)
                if woken_by == "giving up":
                    refusal = launch.given_up(held_for)
                    break
                is_retry = woken_by == "retry"
        except (UnusableError, OSError) as error:
            refusal = Refusal.of_error(error)
    return _refuse(refusal, launch.record, launch.notifier)


class _Decisions(Record):
    """A value that changes with each resume and each approval. This checkout's own store comes first."""

    resumed_at: tuple[float, ...]
    approvals: tuple[bytes, ...]


class _RetryListener(Listener):
    """It says nothing, since a night of progress lines would bury the reason and fill the file that they go to."""

    attempt: int | None = None

    def attempt_began(self, number: int) -> None:
        self.attempt = number


class _PendingLaunch:
    """The steps of `admit`."""

    def __init__(
        self, run: Run, request: LaunchRequest, listener: LaunchListener, interrupted: Callable[[], bool]
    ) -> None:
        self._run, self._request, self._listener, self._interrupted = run, request, listener, interrupted
        self.record = LaunchRecord(run, has_own_command=bool(request.command))
        self.notifier = Notifier(run, request, self.record, listener, interrupted)
        self.deadline = Deadline(request.wait_timeout)
        self._ways_of_failing: set[Hashable] = set()
        self._repeats: frozenset[int] = frozenset()
        """The retries that failed in a way that had been seen before. Later attempts remove them."""

    def check(self, *, is_held: bool, is_retry: bool, is_last: bool) -> Admission | Refusal:
        """Make one attempt. Raises `UnusableError` or `OSError` for a fault that waiting can't mend."""
        wanted = AttemptRequest(
            self._request.trigger,
            environment=self._request.environment,
            is_mending=is_held,
            launch_id=self.record.id,
            is_retry=is_retry,
            repeats=self._repeats,
            deadline=self.deadline,
            lock_timeout=_LAST_WAIT_FOR_LOCK if is_last else math.inf,
        )

        def must_stop() -> bool:
            """The deadline ends an attempt that began before it, to make way for the last one."""
            return self.gives_up() or (self.deadline.has_passed and not is_last)

        retry = _RetryListener()
        try:
            outcome = self._attempt(wanted, retry if is_retry else self._listener, must_stop)
        except (UnusableError, OSError) as error:
            # A launch outlasts an edit that is half done. One that retries also outlasts a full disk.
            may_wait = isinstance(error, UnusableError) or self._request.retry or self._run.is_gone()
            if not (self.record.exists and may_wait):
                raise
            outcome = Refusal.of_error(error)
        if isinstance(outcome, Refusal):
            if retry.attempt and outcome.signature in self._ways_of_failing:
                self._repeats = self._repeats.intersection(attempt_numbers(self._run.store)) | {retry.attempt}
            self._ways_of_failing.add(outcome.signature)
        return outcome

    def _attempt(
        self, wanted: AttemptRequest, listener: Listener, must_stop: Callable[[], bool]
    ) -> Admission | Refusal:
        reviewed, environment = review(self._run), self._request.environment
        self.notifier.remember(reviewed)
        worker, argv = self._resolve(reviewed)
        program = self.record.mark_checking(worker, reviewed.definition.settings, environment, is_retry=wanted.is_retry)

        request = wanted.but(scope=Scope((worker.phase,), worker=worker), launch_argv=argv)
        outcome = run_attempt(self._run, request, listener, must_stop)
        verdict = outcome.verdict
        if outcome.lock_holder:
            return Refusal.of_lock(verdict, outcome.lock_holder)
        if verdict.status is not Status.READY or self.gives_up():
            return Refusal.of_verdict(verdict, worker.phase)
        if self._resolve(verdict.evidence.review) != (worker, argv):
            return self._attempt(wanted, listener, must_stop)  # other settings were approved during a wait for the lock

        if wanted.is_retry or not program:  # it is still shown as held, or a setup step was to install the program
            located = self.record.mark_checking(worker, verdict.evidence.review.definition.settings, environment)
            program = program or located
        command = prepare_command(verdict, outcome.probers[worker.id], argv, self.record.id, self._listener)
        if command.executable != program:
            raise UnusableError(f"While it was checked, the worker's program became {command.executable}. Try again.")
        return _unless_paused(Admission(self._request, verdict, command, self.record, self.notifier))

    def _resolve(self, reviewed: Review) -> tuple[Worker, tuple[str, ...]]:
        """Unapproved settings are used only to name the launch that is about to be refused or held."""
        return self._request.resolve(reviewed.disk.definition if reviewed.blockers else reviewed.definition)

    def hold(self, refusal: Refusal, held_for: Refusal | None, decisions: _Decisions, *, is_retry: bool) -> Refusal:
        """Store that the launch is held, and tell of anything new. Returns what it is now held for."""
        is_news = not held_for or held_for.signature != refusal.signature
        reason = held_for if held_for and is_retry and not is_news else refusal
        try:
            self.record.mark_held(reason.cause, reason.blockers, decisions.resumed_at[0])
        except OSError:
            if not self._request.retry:  # otherwise, the next retry stores it
                raise
        if reason is refusal:
            self._listener.launch_held(refusal)
            self._listener.report_changed(refusal.with_launches(self.record.all_launches()))
        if is_news:
            before = self.record.stored
            self.notifier.held(refusal)
            if self.record.stored != before:  # it now says that the notifier failed
                self._listener.report_changed(refusal.with_launches(self.record.all_launches()))
        return reason

    def wait(self, decisions: _Decisions) -> _Waking:
        def reason() -> _Waking | None:
            if self.gives_up():
                return "giving up"
            if _read_decisions(self._run) != decisions:
                return "operator"
            return "deadline" if self.deadline.has_passed else None

        return wait_for(reason, seconds=self._request.retry or math.inf, interval=_POLL_SECONDS) or "retry"

    def announce_release(self) -> float:
        """Returns how many seconds that took."""
        began = time.monotonic()
        self.notifier.released()
        return time.monotonic() - began

    def gives_up(self) -> bool:
        return self._interrupted() or self.record.is_cancelled() or self._run.is_gone()

    def given_up(self, outcome: Admission | Refusal) -> Refusal:
        if self._run.is_gone():
            return Refusal.of_gone(self._run)
        if isinstance(outcome, Admission):
            outcome = Refusal.of_verdict(outcome.verdict, self._request.phase)
        return outcome.but(cause="cancelled")


def _read_decisions(run: Run) -> _Decisions:
    return _Decisions(
        tuple(read_pause(store).resumed_at for store in run.stores), tuple(map(approval_mark, run.stores))
    )


def _unless_paused(admission: Admission) -> Admission | Refusal:
    """A pause since the verdict still counts."""
    evidence = admission.verdict.evidence
    if paused_in := evidence.run.paused_in():
        return Refusal.of_pause(judge_run(evidence.but(paused_in=paused_in)))
    return admission


def _refuse(refusal: Refusal, record: LaunchRecord, notifier: Notifier) -> Refusal:
    with suppress(OSError):  # readers take a launch whose process has gone for refused
        record.mark_refused(refusal.cause, refusal.blockers)
    notifier.refused(refusal)
    return refusal.with_launches(record.all_launches())
