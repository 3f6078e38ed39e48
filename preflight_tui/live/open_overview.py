"""An overview whose projects an operator can act on."""

from collections.abc import Callable
from pathlib import Path

from preflight_tui.live.overview import WatchedOverview
from preflight_tui.live.project import OpenProject
from preflight_tui.reporting.overview import Summary


class OpenOverview(WatchedOverview):
    """Making one, following it and opening a project runs and approves nothing.

    An action may raise `UnusableError`, `BlockedError` or `OSError`.
    """

    def __init__(self, state_dir: Path) -> None:
        super().__init__(state_dir)
        self.on_note: Callable[[str, bool], object] = lambda message, is_error: None
        """Called from any thread with a message for the operator, and whether it is an error."""
        self._opened: list[OpenProject] = []
        """An attempt goes on after the operator has left its project."""

    @property
    def is_busy(self) -> bool:
        """Whether an attempt of its own is running or waiting, in any project."""
        return any(project.is_busy for project in self._opened)

    def open(self, summary: Summary) -> OpenProject:
        """Only one project is followed at a time, so stop following the last before opening the next."""
        project = OpenProject(summary.project.find_run())
        self.take_notes_of(project)
        self._opened = [*(each for each in self._opened if each.is_busy), project]
        return project

    def take_notes_of(self, project: OpenProject) -> None:
        """Have a project's messages come here, under its name."""
        project.on_note = lambda message, is_error: self.on_note(f"{project.run.root.name}: {message}", is_error)

    def pause(self, summary: Summary) -> None:
        for project in self._busy_with(summary) or [self.open(summary)]:
            project.pause()

    def resume(self, summary: Summary) -> None:
        (self._busy_with(summary) or [self.open(summary)])[0].resume()

    def close(self) -> None:
        """End its own attempts, and return once the probes are gone."""
        super().close()
        for project in self._opened:
            project.close()

    def _busy_with(self, summary: Summary) -> list[OpenProject]:
        return [each for each in self._opened if each.is_busy and each.run.store == summary.project.store]
