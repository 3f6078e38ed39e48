"""The top lines, and the page that replaces the panes when the manifest can't be used."""

from textual.content import Content
from textual.geometry import Size
from textual.widget import Widget
from textual.widgets import Static

from preflight_tui.common.text import shown
from preflight_tui.console.styling import MUTED, keys, spread, text, tone
from preflight_tui.reporting.wording import SYMBOLS, tally
from preflight_tui.verdict.view import RunView

_LEAST_SIZE = Size(80, 24)


class Banner(Widget):
    def __init__(self, project: str, mode: str) -> None:
        super().__init__()
        self.project, self.mode = project, mode
        self.view: RunView | None = None

    def render(self) -> Content:
        left = Content.assemble(
            text(f" {self.mode} ", "bold reverse $text-accent") if self.mode else "",
            text(f" {shown(self.project)}", "bold"),
        )
        if not (view := self.view):
            return left
        style = f"bold reverse $text-{tone(view.status)}" if tone(view.status) else "bold reverse"
        right = Content.assemble(text(f"{tally(view)}  "), text(f" {SYMBOLS[view.status]} {view.status} ", style))
        path = text(f" · {shown(view.review.definition.manifest_path)}" if view.review else "", MUTED)
        if left.cell_length + path.cell_length + right.cell_length < self.size.width:
            left += path
        return spread(left, right, self.size.width)


class SizeNotice(Static):
    """Says that the terminal is too small. The panes stay, and show what they can."""

    def show(self, size: Size) -> None:
        self.display = size.width < _LEAST_SIZE.width or size.height < _LEAST_SIZE.height
        if self.display:
            needed = f"{_LEAST_SIZE.width}×{_LEAST_SIZE.height}"
            self.update(text(f"Terminal too small: {size.width}×{size.height}, needs {needed}"))


def problems(view: RunView, *, has_manifest: bool, can_act: bool) -> Content:
    if has_manifest:
        heading = text("Nothing can be checked until these are fixed", "bold $text-error")
        lines = [Content.assemble(text("✗ ", "$text-error"), text(error)) for error in view.errors[:200]]
        lines.append(text("This page refreshes when you save.", MUTED))
    else:
        heading = text("This project has no manifest yet", "bold")
        lines = [text("A manifest lists what must work before an agent starts. `preflight init` writes a first one.")]
    if can_act:
        lines.append(keys(("e", "edit the file") if has_manifest else ("i", "write a starter manifest now")))
    return Content("\n\n").join([heading, *lines])
