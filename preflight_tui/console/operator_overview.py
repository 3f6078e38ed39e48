"""The console's overview: watch mode's keys, and those that act on the selected project."""

from preflight_tui.console.operator_screen import PROBES_RUNNING, OperatorScreen
from preflight_tui.console.overview_screen import OverviewScreen
from preflight_tui.console.watch_screen import key
from preflight_tui.live.open_overview import OpenOverview
from preflight_tui.reporting.overview import Summary


class OperatorOverviewScreen(OverviewScreen, inherit_bindings=False):
    CAN_ACT = True
    BINDINGS = [
        *OverviewScreen.BINDINGS[:2],
        key("r", "resume", "Resume", "Check what is not READY, and wake held launches", show=True),
        key("p", "pause", "Pause", "Pause the project; a checkout pauses its worktrees too", show=True),
        *OverviewScreen.BINDINGS[2:],
    ]

    overview: OpenOverview

    def __init__(self, overview: OpenOverview) -> None:
        super().__init__(overview)
        overview.on_note = lambda message, is_error: self.tell(message, is_error=is_error)

    def warning_before_quitting(self) -> str | None:
        return PROBES_RUNNING if self.overview.is_busy else None

    def console_of(self, summary: Summary) -> OperatorScreen:
        screen = OperatorScreen(self.overview.open(summary))
        self.overview.take_notes_of(screen.project)  # its attempt may outlast its screen
        return screen

    def action_resume(self) -> None:
        if self.selected:
            with self._showing_errors():
                self.overview.resume(self.selected)

    def action_pause(self) -> None:
        if self.selected:
            with self._showing_errors():
                self.overview.pause(self.selected)
