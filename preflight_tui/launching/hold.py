"""A launch's waiting: its deadline, what wakes it, and which of its retries only repeat an earlier failure."""

import math
import time
from collections.abc import Callable
from typing import Literal

from preflight_tui.common.record import Record
from preflight_tui.launching.launch_request import LaunchRequest
from preflight_tui.launching.refusal import Refusal
from preflight_tui.state.approval import approval_mark
from preflight_tui.state.journal import attempt_numbers
from preflight_tui.state.pause import read_pause
from preflight_tui.verdict.run import Run

_POLL_SECONDS = 0.1

Waking = Literal["operator", "retry", "deadline"]
"""Why a held launch makes another attempt."""


class HoldWatcher(Record):
    """Neither function is called for a retry that fails in the same way as the attempt before it."""

    on_hold: Callable[[Refusal], object] = lambda _: None
    on_change: Callable[[Refusal], object] = lambda _: None
    """Called whenever the held launch's report would change."""


class Deadline:
    """It starts when the launch first has to wait, whether for the attempt lock or for a block to clear."""

    def __init__(self, seconds: float | None) -> None:
        self._seconds = math.inf if seconds is None else seconds
        self._at = math.inf

    def start(self) -> None:
        self._at = min(self._at, time.monotonic() + self._seconds)

    @property
    def has_passed(self) -> bool:
        return self._seconds == 0 or time.monotonic() >= self._at


class Alarm:
    """Wakes a held launch. Make it before the attempt, so that a resume during the attempt is not missed."""

    def __init__(self, run: Run, request: LaunchRequest, deadline: Deadline) -> None:
        self._run, self._deadline = run, deadline
        self._interval = request.retry or math.inf
        self._decisions = self._read_decisions()

    @property
    def resume_seen(self) -> float:
        resumed_at, _ = self._decisions[0]  # this checkout's own store comes first
        return resumed_at

    def wait(self, gives_up: Callable[[], bool]) -> Waking | None:
        """Returns None if the launch gives up first."""
        retry_at = time.monotonic() + self._interval
        while not gives_up():
            if self._read_decisions() != self._decisions:
                return "operator"
            if self._deadline.has_passed:
                return "deadline"
            if time.monotonic() >= retry_at:
                return "retry"
            time.sleep(min(_POLL_SECONDS, self._interval))
        return None

    def _read_decisions(self) -> list[tuple[float, bytes]]:
        """A value that changes with each resume and each approval."""
        return [(read_pause(store).resumed_at, approval_mark(store)) for store in self._run.stores]


class Repeats:
    """The retries that failed in a way that the launch had already seen. Later attempts remove them."""

    def __init__(self, run: Run) -> None:
        self._store = run.store
        self._seen: set[tuple[str, ...]] = set()
        self.attempts: frozenset[int] = frozenset()

    def note(self, refusal: Refusal, retry_attempt: int | None) -> None:
        """`retry_attempt` is the attempt's number, if it was a retry and got as far as having one."""
        if retry_attempt and refusal.signature in self._seen:
            self.attempts = frozenset(self.attempts.intersection(attempt_numbers(self._store)) | {retry_attempt})
        self._seen.add(refusal.signature)
