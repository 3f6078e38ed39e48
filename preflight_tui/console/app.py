"""The application: help, the palette, and leaving the terminal as it found it."""

import asyncio
import sys
from collections.abc import Iterator
from functools import partial

from textual.app import App, SystemCommand
from textual.binding import Binding
from textual.screen import Screen

from preflight_tui.common.signals import ENDING_SIGNALS
from preflight_tui.console.actions import Actions
from preflight_tui.console.dialogs import Dialog, QuitDialog, help_text
from preflight_tui.console.look import text
from preflight_tui.console.operator_screen import OperatorScreen
from preflight_tui.console.watch_screen import WatchScreen
from preflight_tui.observe.run import Run


class Console(App[None]):
    CSS_PATH = "console.tcss"
    TITLE = "Preflight"
    BINDINGS = [Binding("ctrl+c", "quit", show=False, priority=True)]

    def __init__(self, run: Run, actions: Actions | None = None) -> None:
        """With no actions, it is watch mode."""
        super().__init__()
        self.animation_level = "none"
        self._run, self._actions = run, actions

    def get_default_screen(self) -> Screen[None]:
        self.board = OperatorScreen(self._run, self._actions) if self._actions else WatchScreen(self._run)
        return self.board

    def on_mount(self) -> None:
        sys.setswitchinterval(0.001)  # each system call in drawing would otherwise wait 5 ms for a probe's thread
        for number in ENDING_SIGNALS:
            asyncio.get_running_loop().add_signal_handler(number, partial(self.exit, return_code=128 + number))

    async def action_quit(self) -> None:
        if not (self._actions and self._actions.is_busy) or isinstance(self.screen, QuitDialog):
            self.exit()
        else:
            body = text("This console's probes are still running. Quitting ends them, with no verdict.")
            self.push_screen(QuitDialog("Quit?", body, ("y", "quit")), lambda is_sure: self.exit() if is_sure else None)

    def action_help(self) -> None:
        entries = [(binding.key_display or binding.key, binding.tooltip) for binding in self._documented()]
        entries[-2:] = [("ctrl+p ? q", "Command palette and themes; this help; quit")]
        self.push_screen(Dialog("Keys", help_text(entries)))

    def get_system_commands(self, screen: Screen[object]) -> Iterator[SystemCommand]:
        """Only the board's own actions: Textual's would let watch mode write a screenshot."""
        for binding in self._documented():
            if binding.description and self.board.check_action(binding.action, ()):
                action = partial(self.board.run_action, binding.action)
                yield SystemCommand(
                    binding.description, f"{binding.tooltip} ({binding.key_display or binding.key})", action
                )
        yield SystemCommand("Theme", "Choose a light or dark theme", self.search_themes)

    def _documented(self) -> list[Binding]:
        return [binding for binding in self.board.BINDINGS if isinstance(binding, Binding) and binding.tooltip]
