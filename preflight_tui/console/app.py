"""The application around a screen: help, the command palette, and quitting."""

import asyncio
import sys
from collections.abc import Callable, Iterator
from functools import partial

from textual.app import App, SystemCommand
from textual.binding import Binding
from textual.screen import Screen
from textual.theme import ThemeProvider

from preflight_tui.common.signals import ENDING_SIGNALS
from preflight_tui.console.base import BaseScreen
from preflight_tui.console.dialogs import Dialog, Palette, QuitDialog, help_text
from preflight_tui.console.driver import TerminalDriver
from preflight_tui.console.styling import text


def run_console(make_screen: Callable[[], BaseScreen]) -> int:
    """Show a screen until the operator quits. The exit code is 0 unless a signal or an error ended it."""
    app = Console(make_screen)
    app.run()
    return app.return_code or 0


class Console(App[None]):
    CSS_PATH = "console.tcss"
    TITLE = "Preflight"
    BINDINGS = [Binding("ctrl+c", "quit", show=False, priority=True)]

    def __init__(self, make_screen: Callable[[], BaseScreen]) -> None:
        super().__init__(driver_class=TerminalDriver)
        self.animation_level = "none"
        self._make_screen = make_screen

    def get_default_screen(self) -> Screen[None]:
        return self._make_screen()

    @property
    def main_screen(self) -> BaseScreen:
        """The screen whose keys count, under any dialog."""
        return self._screens[-1]

    @property
    def _screens(self) -> list[BaseScreen]:
        return [screen for screen in self.screen_stack if isinstance(screen, BaseScreen)]

    def on_load(self) -> None:
        """Signals are caught before the terminal's modes change, so that the modes are always restored."""
        for number in ENDING_SIGNALS:
            asyncio.get_running_loop().add_signal_handler(number, partial(self.exit, return_code=128 + number))

    def on_mount(self) -> None:
        sys.setswitchinterval(0.001)  # each system call in drawing would otherwise wait 5 ms for a probe's thread

    # Each dialog is awaited, so that it is complete before the next key of a burst reaches it.

    async def action_quit(self) -> None:
        warning = next(filter(None, (screen.warning_before_quitting() for screen in self._screens)), None)
        if not warning or isinstance(self.screen, QuitDialog):
            self.exit()
        else:
            dialog = QuitDialog("Quit?", text(warning), ("y", "quit"))
            await self.push_screen(dialog, lambda is_sure: self.exit() if is_sure else None)

    async def action_help(self) -> None:
        entries = [(binding.key_display or binding.key, binding.tooltip) for binding in self._documented()]
        # The last two entries, help and quit, share a line with the palette so that the list fits in 24 rows.
        entries[-2:] = [("ctrl+p ? q", "Command palette and themes; this help; quit")]
        await self.push_screen(Dialog("Keys", help_text(entries)))

    async def action_command_palette(self) -> None:  # type: ignore[override]
        if not isinstance(self.screen, Palette):
            await self.push_screen(Palette())

    async def _choose_theme(self) -> None:
        await self.push_screen(Palette([ThemeProvider], placeholder="Search for themes…"))

    def get_system_commands(self, screen: Screen[object]) -> Iterator[SystemCommand]:
        """The palette offers only the screen's own actions. Textual's would let watch mode write a screenshot."""
        for binding in self._documented():
            if binding.description and self.main_screen.check_action(binding.action, ()):
                action = partial(self.main_screen.run_action, binding.action)
                yield SystemCommand(
                    binding.description, f"{binding.tooltip} ({binding.key_display or binding.key})", action
                )
        yield SystemCommand("Theme", "Choose a light or dark theme", self._choose_theme)

    def _documented(self) -> list[Binding]:
        return [binding for binding in self.main_screen.BINDINGS if isinstance(binding, Binding) and binding.tooltip]
