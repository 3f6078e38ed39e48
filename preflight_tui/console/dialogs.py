"""What opens over the screen: help, the changes to approve, the question before quitting, and the palette."""

from collections.abc import Iterable
from typing import Any

from textual import events, on
from textual.app import App, ComposeResult
from textual.binding import Binding
from textual.command import CommandPalette
from textual.content import Content
from textual.message import Message
from textual.screen import ModalScreen
from textual.widgets import Input, OptionList, Static

from preflight_tui.console.base import Page
from preflight_tui.console.styling import keys, text

CURSOR = "›"


def page_width(app: App[Any]) -> int:
    """The width of a dialog's page, less its border, padding and scroll bar."""
    return min(app.size.width * 9 // 10, 100) - 5


class Dialog(ModalScreen[bool]):
    """Shows some text. Its result is whether the operator accepted, which `accept` offers as a key and its label."""

    BINDINGS = [Binding("escape,q,n,question_mark", "dismiss(False)", show=False), Binding("y", "accept", show=False)]

    def __init__(self, title: str, body: Content, accept: tuple[str, str] | None = None) -> None:
        super().__init__()
        self.body, self._title, self._accept = body, title, accept

    def compose(self) -> ComposeResult:
        page = Page(Static(self.body))
        page.border_title = text(self._title, "bold")
        back = ("esc", "go back")
        page.border_subtitle = keys(self._accept, back) if self._accept else keys(back)
        yield page

    def action_accept(self) -> None:
        if self._accept:
            self.dismiss(True)


class ChoosingDialog(ModalScreen[bool]):
    """A page with a cursor, which is drawn anew for each width. A subclass also has `action_move(step)`."""

    BINDINGS = [
        Binding("down,j", "move(1)", show=False, priority=True),
        Binding("up,k", "move(-1)", show=False, priority=True),
    ]

    def __init__(self) -> None:
        super().__init__()
        self._cursor = 0
        self._body = Static()
        self._page = Page(self._body)

    def compose(self) -> ComposeResult:
        yield self._page

    def on_mount(self) -> None:
        self._draw()

    def on_resize(self) -> None:
        self._draw()

    def _draw(self) -> None:
        raise NotImplementedError


class ApprovalDialog(Dialog):
    BINDINGS = [Binding("A", "dismiss(True)", show=False)]


class QuitDialog(Dialog):
    """While this is open, asking to quit again counts as yes."""


class Palette(CommandPalette):
    """Textual's command palette, which here closes and runs its command only once."""

    @on(Input.Submitted)
    @on(Input.Changed)
    @on(OptionList.OptionSelected)
    @on(events.Click)
    def _ignore_unless_on_top(self, message: Message) -> None:
        """The rest of a burst can arrive after the palette has closed, and would close the screen under it."""
        if self.app.screen is not self:
            message.prevent_default()
            message.stop()


def help_text(entries: Iterable[tuple[str, str]]) -> Content:
    return Content("\n").join(
        Content.assemble(text(f"{key:>10}  ", "bold $text-accent"), text(what)) for key, what in entries
    )
