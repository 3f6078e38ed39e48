"""Help, the approval's difference, and the question before quitting."""

from collections.abc import Iterable

from textual.app import ComposeResult
from textual.binding import Binding
from textual.content import Content
from textual.screen import ModalScreen
from textual.widgets import Static

from preflight_tui.console.look import keys, text
from preflight_tui.console.page import Page


class Dialog(ModalScreen[bool]):
    """Shows some text, and answers whether its one key was pressed."""

    BINDINGS = [Binding("escape,q,n,question_mark", "dismiss(False)", show=False), Binding("y", "accept", show=False)]

    def __init__(self, title: str, body: Content, accept: tuple[str, str] | None = None) -> None:
        super().__init__()
        self.body, self._title, self._accept = body, title, accept

    def compose(self) -> ComposeResult:
        page = Page(Static(self.body))
        page.border_title = text(self._title, "bold")
        page.border_subtitle = keys(*filter(None, [self._accept]), ("esc", "go back"))
        yield page

    def action_accept(self) -> None:
        if self._accept:
            self.dismiss(True)


class ApprovalDialog(Dialog):
    BINDINGS = [Binding("A", "dismiss(True)", show=False)]


class QuitDialog(Dialog):
    """Asking to quit once more is a yes."""


def help_text(entries: Iterable[tuple[str, str]]) -> Content:
    return Content("\n").join(
        Content.assemble(text(f"{key:>10}  ", "bold $text-accent"), text(what)) for key, what in entries
    )
