"""The dialog of `F`: the candidates, the trials as they run, and the proven change."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from textual.app import ComposeResult
from textual.binding import Binding
from textual.content import Content
from textual.geometry import Region
from textual.message import Message
from textual.screen import ModalScreen
from textual.widgets import Static

from preflight_tui.console import fix_content
from preflight_tui.console.page import Page
from preflight_tui.console.styling import keys, text

if TYPE_CHECKING:
    from preflight_tui.live.fixing import Fixing


class FixDialog(ModalScreen[bool]):
    """Its result is whether the operator accepted what was proven.

    The key that starts the trials is not the one that accepts, so a key that repeats grants nothing unseen.
    """

    BINDINGS = [
        Binding("escape,q", "leave", show=False),
        Binding("enter,F", "try", show=False),
        Binding("y", "accept", show=False),
        Binding("space", "allow", show=False),
        Binding("down,j", "move(1)", show=False, priority=True),
        Binding("up,k", "move(-1)", show=False, priority=True),
    ]

    class Changed(Message):
        pass

    def __init__(self, start: Callable[[Callable[[], object]], "Fixing"]) -> None:
        super().__init__()
        self.fixing = start(lambda: self.post_message(self.Changed()))
        self._choices = [grant.name for grant in self.fixing.proposal.candidates if grant.needs_consent]
        self._cursor = 0
        self._allowed: set[str] = set()
        self._shown_stage = ""
        self._lines: list[Content] = []
        self._body = Static()
        self._page = Page(self._body)

    def compose(self) -> ComposeResult:
        yield self._page

    def on_mount(self) -> None:
        self._draw()

    def on_resize(self) -> None:
        self._draw()

    def on_unmount(self) -> None:
        self.fixing.cancel()

    def on_fix_dialog_changed(self) -> None:
        self._draw()

    def action_leave(self) -> None:
        self.fixing.cancel()
        self.dismiss(False)

    def action_try(self) -> None:
        if self.fixing.stage == "choosing" and self.fixing.proposal.can_be_tried(self._allowed):
            self.fixing.try_candidates(self._allowed)
            self._draw()

    def action_accept(self) -> None:
        if self._shown_stage == "proven" and self._acceptance():
            self.dismiss(True)

    def action_allow(self) -> None:
        if self.fixing.stage == "choosing" and self._choices:
            self._allowed ^= {self._choices[self._cursor]}
            self._draw()

    def action_move(self, step: int) -> None:
        if self.fixing.stage == "choosing" and 0 <= self._cursor + step < len(self._choices):
            self._cursor += step
            self._draw()
            row = next(index for index, line in enumerate(self._lines) if line.plain.startswith(fix_content.CURSOR))
            self._page.scroll_to_region(Region(0, row, 1, 2), animate=False)
        else:
            self._page.scroll_relative(y=step, animate=False)

    def _acceptance(self) -> str:
        """What `y` would do."""
        proof = self.fixing.proof
        if not proof or all(finding.proven is None for finding in proof.findings):
            return ""
        if not proof.grants:
            return "check again"
        return "write, approve and check" if proof.text is not None else ""

    def _draw(self) -> None:
        fixing, offered = self.fixing, []
        stage = self._shown_stage = fixing.stage
        width = min(self.app.size.width * 9 // 10, 100) - 5  # the page's width, less its border, padding and scroll bar
        if stage == "choosing":
            selected = self._choices[self._cursor] if self._choices else None
            title, body = "What might help", fix_content.candidates(fixing.proposal, self._allowed, selected, width)
            action = "try them" if fixing.proposal.candidates else "run it outside"
            offered += [("enter", action)] if fixing.proposal.can_be_tried(self._allowed) else []
            offered += [("space", "allow")] if self._choices else []
        elif stage == "proven" and fixing.proof:
            title = "The proven change" if fixing.proof.grants else "No change"
            body = fix_content.proof(fixing.proof, fixing.trials, width)
            offered += [("y", self._acceptance())] if self._acceptance() else []
        else:
            title, body = "Trials", fix_content.trials(fixing.trials, fixing.note, width)
        self._page.border_title = text(f"Fix · {title}", "bold")
        self._page.border_subtitle = keys(*offered, ("esc", "cancel" if stage == "trying" else "go back"))
        self._lines = body
        self._body.update(Content("\n").join(body))
        if stage == "trying":
            self._page.scroll_end(animate=False)
        elif stage == "proven":
            self._page.scroll_home(animate=False)
