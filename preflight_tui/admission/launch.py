"""The launch boundary: admit one worker, or hold it until it can be."""

import math
import os
import time
from collections.abc import Callable

from preflight_tui.admission.attempt import attempt
from preflight_tui.admission.launch_command import LaunchCommand, issue
from preflight_tui.admission.launch_request import LaunchRequest
from preflight_tui.admission.request import AttemptRequest
from preflight_tui.common.errors import BlockedError, UnusableError
from preflight_tui.common.files import token
from preflight_tui.common.status import Blocker, Status
from preflight_tui.observe.compose import Scope
from preflight_tui.observe.review import Review, review
from preflight_tui.observe.run import Run
from preflight_tui.observe.view import RunView
from preflight_tui.process.redaction import Redactor
from preflight_tui.providers.binary import locate
from preflight_tui.providers.worker import Worker
from preflight_tui.reporting.report import unusable_view
from preflight_tui.reporting.wording import how_to_resume
from preflight_tui.state.approval import approval_mark
from preflight_tui.state.launches import Cause, Launch, birth, is_cancelled, write_launch
from preflight_tui.state.pause import read_pause
from preflight_tui.state.retention import prune_launches
from preflight_tui.workspace import scratch
from preflight_tui.workspace.environment import scrub

_SHORTEST_KEY = 8


class Launcher:
    """Call `admit`, and with a ticket call `commit` at the last moment before starting it."""

    def __init__(
        self, run: Run, order: LaunchRequest, request: AttemptRequest, interrupted: Callable[[], bool] = lambda: False
    ) -> None:
        self._run, self._order, self._request, self._interrupted = run, order, request, interrupted
        self._deadline = math.inf
        self._id = token()
        self._record: Launch | None = None
        self.view: RunView | None = None
        self.cause: Cause | None = None

    def admit(self, on_hold: Callable[[RunView], object] = lambda _: None) -> LaunchCommand | None:
        """None means refused, and `cause` says why. A bad order raises `UnusableError`."""
        while True:
            controls = self._controls()
            try:
                if ticket := self._try():
                    return ticket
            except UnusableError as error:
                if not self._record or not self._order.wait:
                    self.refuse("invalid")
                    raise
                # An operator in the middle of an edit should not lose a launch that is already held.
                self.view = unusable_view(error.problems)
                self._note(cause="invalid", blockers=tuple(Blocker(reason=text) for text in error.problems))
            assert self._record
            if not self._order.wait or self._gave_up():
                self.refuse(self._gave_up() or self._record.cause or "blocked")
                return None
            self._note(state="held")
            if self._order.wait_timeout is not None:
                self._deadline = min(self._deadline, time.monotonic() + self._order.wait_timeout)
            if self.view:
                on_hold(self.view)
            while self._controls() == controls:
                if cause := self._gave_up():
                    self.refuse(cause)
                    return None
                time.sleep(0.1)

    def commit(self, pid: int) -> None:
        self._note(state="running", cause=None, blockers=(), pid=pid, born=birth(pid))

    def refuse(self, cause: Cause) -> None:
        self.cause = cause
        if self._record:
            self._note(state="refused", cause=cause)

    def _try(self) -> LaunchCommand | None:
        worker, command = self._resolve(reviewed := review(self._run))
        self._enrol(worker, reviewed)
        request = self._request.but(scope=Scope((worker.phase,), worker=worker))
        self.view = view = attempt(self._run, request, lambda: bool(self._gave_up()))
        if view.status is Status.READY and view.review and not self._gave_up():
            if self._resolve(view.review) != (worker, command):
                return self._try()  # other settings were approved while it waited for the lock
            ticket = issue(self._run, self._request, worker, command, view, self._id)
            if not (paused_in := self._run.paused_in()):
                return ticket
            self.view = view = view.but(status=Status.PAUSED, paused_in=paused_in)
        if view.status is Status.PAUSED:
            self._note(cause="paused", blockers=(Blocker("the run is paused", how_to_resume(view)),))
        else:
            is_approved = view.review and view.review.allows(worker.phase)
            self._note(cause="blocked" if is_approved else "unapproved", blockers=_blockers(view, worker))
        return None

    def _resolve(self, reviewed: Review) -> tuple[Worker, list[str]]:
        # Unapproved settings only name the launch that is about to be refused or held.
        definition = reviewed.disk.definition if reviewed.blockers else reviewed.definition
        return self._order.resolve(definition.settings)

    def _enrol(self, worker: Worker, reviewed: Review) -> None:
        inherited = self._request.environment
        environment = scrub(inherited, reviewed.definition.settings.pass_env, worker.env)
        try:
            locate(worker, self._run.root, environment.values)
        except BlockedError as error:
            raise UnusableError(f"Nothing to launch: {error}. Install it, or put it on PATH.") from None
        # Later attempts probe this record's worker, which masking the `true` of USE_AUTH=true would break.
        withheld = (inherited[name] for name in environment.withheld if len(inherited[name]) >= _SHORTEST_KEY)
        redactor = Redactor([*environment.secrets, *withheld])
        stored = worker.but(env={}, options=tuple((flag, redactor.text(value)) for flag, value in worker.options))
        if self._record:
            self._note(worker=stored, state="checking")
            return
        prune_launches(self._run.store, scratch.handoffs(self._run.root))
        pid, is_own = os.getpid(), bool(self._order.command)
        self._record = Launch(
            id=self._id, at=time.time(), worker=stored, pid=pid, born=birth(pid), has_own_command=is_own
        )
        self._note()

    def _note(self, **changes: object) -> None:
        assert self._record
        self._record = self._record.but(**changes)
        write_launch(self._run.store, self._record)

    def _gave_up(self) -> Cause | None:
        if self._interrupted() or is_cancelled(self._run.store, self._id):
            return "cancelled"
        return "timeout" if time.monotonic() >= self._deadline else None

    def _controls(self) -> list[tuple[float, bytes]]:
        """It changes with each resume and each approval."""
        return [(read_pause(store).resumed_at, approval_mark(store)) for store in self._run.stores]


def _blockers(view: RunView, worker: Worker) -> tuple[Blocker, ...]:
    items = view.phase(worker.phase).items if view.phases else ()
    return tuple(
        Blocker(
            reason=f"{item.name}: {item.reason or ', '.join(item.changed)}"[:500], recovery="\n".join(item.recoveries)
        )
        for item in items
        if item.status in (Status.BLOCKED, Status.STALE)
    )
