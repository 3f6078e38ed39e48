"""Keeps a launch's stored record in step with it, so that other processes can show it and cancel it."""

import os
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress

from preflight_tui.actions import following_moves
from preflight_tui.agents.binary import locate
from preflight_tui.agents.worker import Worker
from preflight_tui.agents.wrappers import secrets_in
from preflight_tui.common.blockers import BlockedError, Blocker
from preflight_tui.common.errors import UnusableError
from preflight_tui.common.files import token
from preflight_tui.common.text import shown
from preflight_tui.manifest.settings import Settings
from preflight_tui.process.birth import birth
from preflight_tui.process.redaction import Redactor, long_ones
from preflight_tui.state.journal import RunState
from preflight_tui.state.launches import (
    Cause,
    Launch,
    Recording,
    is_cancelled,
    read_launches,
    store_holding,
    write_launch,
)
from preflight_tui.state.retention import cited_attempts, prune_launch_logs, prune_launches
from preflight_tui.state.store import Store
from preflight_tui.verdict.run import Run
from preflight_tui.workspace import scratch
from preflight_tui.workspace.environment import scrub

_MOST_WARNINGS = 5


class LaunchRecord:
    """Nothing is stored until the launch has a worker whose program exists, or may be installed by a setup step."""

    def __init__(self, run: Run, *, has_own_command: bool) -> None:
        self._run, self._has_own_command = run, has_own_command
        self._stored: Launch | None = None
        self._guard = threading.Lock()
        """While the agent runs, the thread that follows its transcript stores too."""
        self.id = token()

    @property
    def exists(self) -> bool:
        return self._stored is not None

    @property
    def stored(self) -> Launch | None:
        return self._stored

    @property
    def store(self) -> Store:
        """Where the record is now."""
        return store_holding(self._run.store, self.id) if self._stored else self._run.store

    def all_launches(self) -> list[Launch]:
        """The project's launches, with this one as it is even if that could not be stored."""
        others = []
        with suppress(OSError):
            others = [launch for launch in read_launches(self.store) if launch.id != self.id]
        return sorted(filter(None, [*others, self._stored]), key=lambda launch: launch.at)

    def is_cancelled(self) -> bool:
        return is_cancelled(self._run.store, self.id)

    def mark_checking(
        self, worker: Worker, settings: Settings, inherited: Mapping[str, str], *, is_retry: bool = False
    ) -> str | None:
        """Returns the program that would be launched, or None if a setup step may yet install it.

        Raises `UnusableError` if there is none. During a retry the launch stays held, as it most likely will be after.
        """
        environment = scrub(inherited, settings.pass_env, worker.env)
        try:
            program = self._program(worker, environment.values)
        except UnusableError:
            if not any(step.lacks_result(self._run.root) for step in settings.setup):
                raise
            program = None
        withheld = long_ones(inherited[name] for name in environment.withheld)
        assigned = secrets_in(worker.wrapper, worker.program, settings.pass_env)
        masked = _masked(worker, Redactor([*environment.secrets, *withheld, *assigned]))
        if self._stored:
            self._store(self._stored.but(worker=masked, state="held" if is_retry else "checking"))
        else:
            with following_moves(self._run):  # the overview must know the project, even if no attempt is made
                self._run.store.create()
            prune_launches(self._run.store, scratch.handoffs(self._run.root))
            prune_launch_logs(self._run.store)
            pid, checkout = os.getpid(), self._run.project.repository.identity
            launch = Launch(self.id, time.time(), masked, pid, birth(pid), has_own_command=self._has_own_command)
            self._store(launch.but(checkout=checkout))
        return program

    def mark_held(self, cause: Cause, blockers: Sequence[Blocker], resume_seen: float) -> None:
        assert self._stored
        self._store(self._stored.but(state="held", cause=cause, blockers=tuple(blockers), resume_seen=resume_seen))

    def mark_refused(self, cause: Cause, blockers: Sequence[Blocker]) -> None:
        if self._stored:
            self._store(self._stored.but(state="refused", cause=cause, blockers=tuple(blockers), started=None))

    @contextmanager
    def cancelled_on_error(self) -> Iterator[None]:
        """The process may live on after an error, as the API's caller does, so the launch must not look alive."""
        try:
            yield
        except BaseException:
            with suppress(OSError):
                self.mark_refused("cancelled", ())
            raise

    def mark_running(self, pid: int, admitted_by: RunState) -> None:
        assert self._stored
        running = self._stored.but(state="running", cause=None, blockers=(), pid=pid, born=birth(pid))
        self._store(running.but(attempts=tuple(sorted(cited_attempts(admitted_by))), started=time.time()))

    def mark_recording(self, recording: Recording) -> None:
        assert self._stored
        with self._guard:
            self._store(self._stored.but(recording=recording))

    def mark_ended(self, recording: Recording) -> None:
        assert self._stored
        self._store(self._stored.but(state="ended", recording=recording))

    def add_warning(self, warning: str) -> None:
        with self._guard:
            if self._stored and warning not in self._stored.warnings:
                self._store(self._stored.but(warnings=(*self._stored.warnings, warning)[-_MOST_WARNINGS:]))

    def _program(self, worker: Worker, environment: Mapping[str, str]) -> str:
        try:
            program = locate(worker, self._run.root, environment)
        except BlockedError as error:
            raise UnusableError(f"Nothing to launch: {error}. Install it, or put it on PATH.") from None
        if not (os.path.isfile(program) and os.access(program, os.X_OK)):
            raise UnusableError(f"Nothing to launch: {shown(program)} is not an executable file. Try `chmod +x`.")
        return program

    def _store(self, launch: Launch) -> None:
        store, self._stored = self.store, launch
        write_launch(store, launch)


def _masked(worker: Worker, redactor: Redactor) -> Worker:
    rehearsed = worker.rehearsed
    return worker.but(
        env={},
        options=tuple((flag, redactor.text(value)) for flag, value in worker.options),
        wrapper=tuple(map(redactor.text, worker.wrapper)),
        program=tuple(map(redactor.text, worker.program)),
        rehearsed=rehearsed and rehearsed.but(arguments=tuple(map(redactor.text, rehearsed.arguments))),
    )
