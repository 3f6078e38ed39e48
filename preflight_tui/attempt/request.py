"""What an attempt is asked for, and how it is told to stop."""

import os
import time
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext

from msgspec import field

from preflight_tui.common.record import Record
from preflight_tui.common.status import Status
from preflight_tui.state.results import Result
from preflight_tui.verdict.run import Run
from preflight_tui.verdict.verdict import Scope

_SECONDS_BETWEEN_LOOKS = 0.03


class AttemptRequest(Record):
    trigger: str
    """The command that asked, such as `check`."""
    scope: Scope = field(default_factory=Scope)
    launch_argv: tuple[str, ...] = ()
    """The whole command of the scope's worker, if it has one."""
    force: bool = False
    is_mending: bool = False
    """Whether it follows up an earlier attempt, and so also reuses the passes of checks that don't set `reuse`."""
    launch_id: str | None = None
    jobs: int | None = None
    may_approve_first_use: bool = False
    by_operator: bool = False
    """Whether the operator asked for this very attempt. Only then may a step run files that an agent could edit."""
    is_retry: bool = False
    """A retry only asks whether a block has cleared, so what fails in the workspace is not tried in the copy."""
    repeats: frozenset[int] = frozenset()
    """Earlier attempts that only repeated a failure, and need not be kept."""
    environment: Mapping[str, str] = field(default_factory=lambda: dict(os.environ))
    lock_timeout: float | None = None
    """How long to wait for another executor's attempt to end."""
    on_lock_wait: Callable[[], object] = lambda: None
    on_begin: Callable[[int], object] = lambda _: None
    """It is given the attempt's number."""
    on_note: Callable[[str], object] = lambda _: None
    on_result: Callable[[Result], object] = lambda _: None
    meanwhile: Callable[[], AbstractContextManager[object]] = nullcontext
    """Gives a context that lasts as long as the attempt holds the lock."""


class Stop:
    """Call it to learn whether the attempt was interrupted or paused. Once it says yes, it always will."""

    def __init__(self, run: Run, interrupted: Callable[[], bool]) -> None:
        self._run, self._interrupted = run, interrupted
        self._next_look = 0.0
        self.status: Status | None = None

    def __call__(self) -> bool:
        if not self.status and (now := time.monotonic()) >= self._next_look:
            self._next_look = now + _SECONDS_BETWEEN_LOOKS
            if self._interrupted():
                self.status = Status.INTERRUPTED
            elif self._run.paused_in():
                self.status = Status.PAUSED
        return self.status is not None
