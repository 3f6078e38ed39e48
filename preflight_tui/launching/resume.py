"""Resuming a run: lifting its pause, waking its held launches and checking again."""

import time
from collections.abc import Callable

from preflight_tui.actions import lift_pause
from preflight_tui.attempt.attempt import run_attempt
from preflight_tui.attempt.base import AttemptRequest, Listener
from preflight_tui.common.status import PHASES, Status
from preflight_tui.common.waiting import wait_for
from preflight_tui.state.journal import JournalReader
from preflight_tui.state.launches import Launch, read_launches
from preflight_tui.state.pause import read_pause
from preflight_tui.verdict.judge import judge_run
from preflight_tui.verdict.run import Run
from preflight_tui.verdict.verdict import Scope, Verdict

_SECONDS_TO_WAKE = 3.0
"""A held launch that takes longer is stopped. It still counts as held."""


def check_again(run: Run, request: AttemptRequest, listener: Listener, interrupted: Callable[[], bool]) -> Verdict:
    """Attempt the phases that were attempted before, or all if none was, and judge the whole run as `status` does."""
    attempted = JournalReader(run.store).latest().phases
    scope = Scope(tuple(phase for phase in PHASES if phase in attempted) or PHASES)
    outcome = run_attempt(run, request.but(scope=scope, is_mending=True), listener, interrupted)
    own = outcome.verdict
    if own.status in (Status.PAUSED, Status.INTERRUPTED):
        return own
    if outcome.has_run_a_step and not run.paused_in():
        lift_pause(run)  # a launch that woke before the step ran is held again
    launches = _once_settled(run, interrupted)
    is_undecided = any(launch.state == "checking" for launch in launches)
    verdict = judge_run(
        own.evidence.but(launches=launches, paused_in=run.paused_in()), Status.INTERRUPTED if is_undecided else None
    )
    if verdict.status is Status.READY and launches and launches[-1].state == "refused":
        listener.note("The launch that was refused is not waiting. Start it again.")
    return verdict


def _once_settled(run: Run, interrupted: Callable[[], bool]) -> list[Launch]:
    """The launches, once each that the resume woke has started or is held again. Each checks in its own environment."""
    resumed_at, deadline = read_pause(run.store).resumed_at, time.monotonic() + _SECONDS_TO_WAKE

    def is_unsettled(launch: Launch) -> bool:
        is_asleep = launch.state == "held" and launch.resume_seen != resumed_at
        return launch.state == "checking" or (is_asleep and time.monotonic() < deadline)

    launches: list[Launch] = []

    def is_settled() -> bool:
        launches[:] = read_launches(run.store)
        return interrupted() or not any(map(is_unsettled, launches))

    wait_for(is_settled)
    return launches
