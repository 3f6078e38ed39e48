"""A project and an overview that an operator can act on.

Making one and following it runs and approves nothing. An action may raise `UnusableError`, `BlockedError` or `OSError`.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from preflight_tui import actions
from preflight_tui.agents.binary import installed_agents
from preflight_tui.attempt.base import Listener
from preflight_tui.attempt.probers import Probers
from preflight_tui.attempt.tryout import TryRequest, trying
from preflight_tui.live.queue import AttemptQueue
from preflight_tui.live.watched_overview import WatchedOverview
from preflight_tui.live.watched_project import Follower, WatchedProject
from preflight_tui.manifest.definition import Definition
from preflight_tui.process.command import Command
from preflight_tui.reporting.overview import Summary
from preflight_tui.state.launches import request_cancel
from preflight_tui.verdict.run import Run
from preflight_tui.verdict.verdict import Item, Scope
from preflight_tui.verdict.view import RunView

if TYPE_CHECKING:
    from preflight_tui.live.fixing import Fixing
    from preflight_tui.live.learning import Learning


class OpenProject(WatchedProject):
    """A project's live view, its queue of attempts and the operator's actions.

    An attempt starts only through an action, or after `enable_automatic_checks`.
    """

    def __init__(self, run: Run, overview_follower: Follower | None = None) -> None:
        """If it is opened from an overview, its messages go there, since its attempt may outlast its own follower."""
        super().__init__(run)
        self._overview_follower = overview_follower
        self._attempts = AttemptQueue(run, self._tell)
        self._auto_rerun = _AutoRerun()
        self._checks_automatically = False
        self._source_digest = ""
        self._deciding = threading.Lock()
        """Held while deciding whether to check, since views arrive in one thread and actions in another."""

    @property
    def is_busy(self) -> bool:
        """Whether an attempt of its own is running or waiting. Other processes' attempts don't count."""
        return self._attempts.is_busy

    @property
    def is_auto_rerun_on(self) -> bool:
        return self._auto_rerun.is_on

    def enable_automatic_checks(self) -> None:
        """Check as soon as there is a view, approving a first use, and again whenever a broken manifest is mended."""
        with self._deciding:
            self._checks_automatically = True
            if self.view and _may_check_unasked(self.view):
                self._check_first()

    def toggle_auto_rerun(self) -> None:
        with self._deciding:
            self._auto_rerun.toggle()
            if self.view and self._auto_rerun.is_due(self.view, self._source_digest):
                self._check_changes()

    def rerun(self, item: Item | None = None) -> None:
        """Reusing nothing, check one check, the phase of a gate or step, or with no item everything."""
        if self.view and self.view.paused_in:
            self._tell("The run is paused. Press r to resume.")
            return
        scope = Scope((item.phase,), (item.name,) if item.check else ()) if item else Scope()
        with self._refreshing():
            self._attempts.rerun(scope)

    def pause(self) -> None:
        with self._refreshing():
            self._attempts.drop_waiting()
            actions.pause(self.run)

    def resume(self) -> None:
        with self._refreshing():
            actions.lift_pause(self.run)
            self._attempts.check_again(by_operator=True)

    def approve(self, shown: Definition) -> None:
        """Approve exactly what the operator was shown, and check again."""
        actions.approve(self.run, shown)
        self._check_changes()

    def start_fix(self, name: str | None) -> "Fixing":
        """Gather what might clear one block or, with no name, each. Nothing runs until the operator goes on."""
        from preflight_tui.live.fixing import Fixing  # it loads pydantic

        return Fixing(self.run, name, self._attempts)

    def start_learning(self, launch_id: str) -> "Learning":
        """Gather what the launch was denied. Nothing is written until the operator picks and accepts."""
        from preflight_tui.live.learning import Learning  # it loads PyYAML

        return Learning(self.run, launch_id, self._attempts)

    def cancel(self, launch_id: str) -> None:
        with self._refreshing():
            request_cancel(self.run.store, launch_id)

    def write_starter(self) -> None:
        from preflight_tui.authoring.init import write_starter  # it loads PyYAML

        with self._refreshing():
            write_starter(self.run)

    def try_agents(self, interrupted: Callable[[], bool]) -> Iterator[tuple[str, RunView]]:
        """Start each installed agent in turn, as `preflight try --agent` does. It takes seconds for each."""
        for name in installed_agents() or [""]:  # with none, `trying` says so
            request = TryRequest(agent=name, environment=self._attempts.environment)
            if not interrupted():
                with trying(self.run, request, Listener(), interrupted) as view:
                    yield name, view

    def probe_command(self, definition: Definition, item: Item, *, shell: bool) -> Command | None:
        """How to run a check or a step, or a shell in its place, as it runs in the workspace."""
        if not item.command or not item.command.argv:
            return None
        # Of several workers, take the one whose probe failed or is running.
        wanted = item.most_relevant_probe[0].worker if item.most_relevant_probe else None
        worker = next((worker for worker in item.workers if worker.id == wanted), next(iter(item.workers), None))
        return Probers(self.run, definition, self._attempts.environment).by_hand(item.command, worker, shell=shell)

    def close(self) -> None:
        """End its own attempt, and return once the probes are gone."""
        super().close()
        self._attempts.close()

    def _take(self, view: RunView, source_digest: str) -> None:
        with self._deciding:
            previous, self._source_digest = self.view, source_digest
            may_check = self._checks_automatically and _may_check_unasked(view)
            if may_check and previous is None:
                self._check_first()
            elif (may_check and _was_mended(previous, view)) or self._auto_rerun.is_due(view, source_digest):
                self._check_changes()
            self.view = view

    def _check_first(self) -> None:
        with self._refreshing():
            self._attempts.check_first()

    def _check_changes(self) -> None:
        with self._refreshing():
            self._attempts.check_changes()

    def _tell(self, message: str, is_error: bool = False) -> None:
        if self._overview_follower:
            self._overview_follower.tell(f"{self.run.root.name}: {message}", is_error=is_error)
        else:
            self._follower.tell(message, is_error=is_error)

    @contextmanager
    def _refreshing(self) -> Iterator[None]:
        try:
            yield
        finally:
            self.refresh()


class OpenOverview(WatchedOverview):
    """Opening one of its projects runs nothing. An attempt goes on after the operator has left its project."""

    def __init__(self, state_dir: Path) -> None:
        super().__init__(state_dir)
        self._opened: list[OpenProject] = []

    @property
    def is_busy(self) -> bool:
        """Whether an attempt of its own is running or waiting, in any project."""
        return any(project.is_busy for project in self._opened)

    def open(self, summary: Summary) -> OpenProject:
        """Only one project is followed at a time, so stop following the last before opening the next."""
        project = OpenProject(summary.project.find_run(), self._follower)
        self._opened = [*(each for each in self._opened if each.is_busy), project]
        return project

    def pause(self, summary: Summary) -> None:
        for project in self._busy_or_opened(summary):
            project.pause()

    def resume(self, summary: Summary) -> None:
        self._busy_or_opened(summary)[0].resume()

    def close(self) -> None:
        """End its own attempts, and return once the probes are gone."""
        super().close()
        for project in self._opened:
            project.close()

    def _busy_or_opened(self, summary: Summary) -> list[OpenProject]:
        """An action must reach the queues that the project already has, if it has any."""
        busy = [each for each in self._opened if each.is_busy and each.run.store == summary.project.store]
        return busy or [self.open(summary)]


def _may_check_unasked(view: RunView) -> bool:
    """An attempt that nobody asked for must not disturb a pause, or a launch that is held or running."""
    return bool(view.review) and not view.paused_in and not any(launch.is_live for launch in view.launches)


def _was_mended(previous: RunView | None, view: RunView) -> bool:
    """Whether files that could not be used now can be, and need no approval."""
    return bool(previous and previous.errors and view.review and not view.review.blockers)


class _AutoRerun:
    """Asks for an attempt whenever something that a result depends on has changed.

    A change made during an attempt earns one more attempt, but not a second in a row. The probes themselves may be
    making the change, and would then run for ever.
    """

    def __init__(self) -> None:
        self.is_on = False
        self._last_attempt: int | None = None
        self._last_changes: tuple[str, set[str]] | None = None
        self._has_retried = False

    def toggle(self) -> None:
        self.is_on = not self.is_on
        self._last_attempt = self._last_changes = None
        self._has_retried = False

    def is_due(self, view: RunView, source_digest: str) -> bool:
        """Call this with every view. The digest tells a second edit of a file from the first."""
        if not self.is_on or view.is_running or view.paused_in or not view.review or view.review.blockers:
            return False
        changes = {change for item in view.items for change in item.changed}
        has_just_ended = view.attempt != self._last_attempt
        if not has_just_ended and (source_digest, changes) == self._last_changes:
            return False
        self._last_attempt, self._last_changes = view.attempt, (source_digest, changes)
        if has_just_ended and changes and self._has_retried:
            return False
        self._has_retried = has_just_ended and bool(changes)
        return bool(changes)
