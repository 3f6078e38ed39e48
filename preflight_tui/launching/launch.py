"""The one way to launch a worker. `exec` and the API differ only in how they start its process."""

import os
from collections.abc import Callable
from contextlib import suppress
from typing import Protocol, TypeVar

from preflight_tui.attempt.request import AttemptRequest
from preflight_tui.attempt.step_guards import announce_launch
from preflight_tui.common.errors import UnusableError
from preflight_tui.launching.admitter import Admission, Admitter
from preflight_tui.launching.hold import HoldWatcher
from preflight_tui.launching.launch_events import LaunchEvents
from preflight_tui.launching.launch_record import LaunchRecord
from preflight_tui.launching.launch_request import LaunchRequest
from preflight_tui.launching.refusal import Refusal
from preflight_tui.verdict.run import Run
from preflight_tui.verdict.view import view_of


class Process(Protocol):
    pid: int


P = TypeVar("P", bound=Process)


def launch(
    run: Run,
    request: LaunchRequest,
    attempt_request: AttemptRequest,
    start: Callable[[Admission], P | None],
    *,
    interrupted: Callable[[], bool] = lambda: False,
    watcher: HoldWatcher | None = None,
    attend: Callable[[P, LaunchRecord, LaunchEvents], object] = lambda *_: None,
) -> P | Refusal:
    """Admit the worker, holding it if the request says so, and then call `start`.

    `start` returns the new process, or None to cancel at the last moment. It does not return if it replaces this
    process. `attempt_request` has the environment and the callbacks for the launch's attempts. `attend` is called
    once the process runs, and may stay until it has ended, to record that and to tell the operator.
    """
    record = LaunchRecord(run, has_own_command=bool(request.command))
    events = LaunchEvents(run, request, attempt_request, record, interrupted)
    admitter = Admitter(run, request, attempt_request, record, events, interrupted)
    outcome = _admit_and_start(run, record, lambda: admitter.admit(watcher or HoldWatcher()), start)
    if isinstance(outcome, Refusal):
        with suppress(OSError):  # readers take a launch whose process has gone for refused
            record.mark_refused(outcome.cause, outcome.blockers)
        events.refused(outcome)
        return outcome.with_launches(record.all_launches())
    attend(outcome, record, events)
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
