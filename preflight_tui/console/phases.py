"""The three phase panes."""

from textual import events
from textual.app import ComposeResult
from textual.binding import Binding
from textual.cache import LRUCache
from textual.containers import Vertical
from textual.content import Content
from textual.geometry import Region, Size
from textual.message import Message
from textual.scroll_view import ScrollView
from textual.strip import Strip
from textual.visual import Visual

from preflight_tui.common.status import PHASES, Phase, Status
from preflight_tui.console.styling import MUTED, badge, colour, set_tone, spread, text
from preflight_tui.reporting.wording import NO_CHECKS, WARNING_SYMBOL, short_detail, state_word, symbol_of
from preflight_tui.verdict.verdict import Item
from preflight_tui.verdict.view import PhaseView, RunView


class PhasePane(ScrollView, can_focus=True, inherit_bindings=False):
    """Draws only the rows in sight, so that 500 checks cost no more than five."""

    ALLOW_SELECT = False
    COMPONENT_CLASSES = {"phase--selected"}
    BINDINGS = [Binding("pagedown", "screen.move(10)", show=False), Binding("pageup", "screen.move(-10)", show=False)]

    class Picked(Message):
        def __init__(self, phase: Phase, key: str | None) -> None:
            super().__init__()
            self.phase, self.key = phase, key

    def __init__(self, phase: Phase) -> None:
        super().__init__(id=phase)
        self.phase = phase
        self.rows: list[Item | None] = []
        """None is the row that says the phase has no checks."""
        self._selected: str | None = None
        self._badge: Content | None = None
        self._strips: LRUCache[tuple[str, bool, int], Strip] = LRUCache(256)
        self._retitle()

    def show(self, view: PhaseView) -> None:
        self.rows = list(view.items)
        if not view.checks and not view.is_idly_ready:
            self.rows.append(None)
        self.rows.extend(view.launches)
        self._badge = text(NO_CHECKS, MUTED) if view.is_idly_ready else badge(view.status)
        has_failure = any(item.launch and item.launch.has_failed for item in view.launches)
        set_tone(self, Status.BLOCKED if has_failure else view.status)
        self.virtual_size = Size(0, len(self.rows))
        self._retitle()
        self.refresh()

    def select(self, key: str | None) -> None:
        if key != self._selected:
            self._selected = key
            self._reveal()
            self.refresh()

    def on_resize(self) -> None:
        self._retitle()
        self._reveal()

    def on_click(self, event: events.Click) -> None:
        offset = event.get_content_offset(self)
        item = self._row(offset.y + self.scroll_offset.y) if offset is not None else None
        self.post_message(self.Picked(self.phase, item.key if item else None))

    def render_line(self, y: int) -> Strip:
        index, width = y + self.scroll_offset.y, self.scrollable_content_region.width
        item = self._row(index)
        is_selected = bool(item and item.key == self._selected)
        if item:
            line = _line(item, width, is_selected=is_selected)
        else:
            line = text(f"   {NO_CHECKS}" if index < len(self.rows) else "", f"italic {MUTED}")
        key = line.plain, is_selected, width
        if key not in self._strips:  # styling is most of a row's cost, and few rows change between frames
            style = self.get_visual_style("phase--selected") if is_selected else self.visual_style
            self._strips[key] = Visual.to_strips(self, line.truncate(width, pad=True), width, 1, style, pad=True)[0]
        return self._strips[key]

    def notify_style_update(self) -> None:
        super().notify_style_update()
        self._strips.clear()

    def _row(self, index: int) -> Item | None:
        return self.rows[index] if 0 <= index < len(self.rows) else None

    def _reveal(self) -> None:
        for index, item in enumerate(self.rows):
            if item and item.key == self._selected:
                self.scroll_to_region(Region(0, index, 1, 1), animate=False, immediate=True, force=True)

    def _retitle(self) -> None:
        title = Content.assemble(
            text(f"{PHASES.index(self.phase) + 1} ", MUTED), text(self.phase.capitalize(), "bold $foreground")
        )
        if verdict := self._badge:  # until the run has been read, there is none to show
            rule = "─" * max(self.outer_size.width - title.cell_length - verdict.cell_length - 8, 1)
            title = Content.assemble(title, f" {rule} ", verdict)
        self.border_title = title


def _line(item: Item, width: int, *, is_selected: bool) -> Content:
    is_launch = item.kind == "launch"
    symbol, label = symbol_of(item), f"launch {item.name}" if is_launch else item.label
    style = "italic" if not item.command and not is_launch else ""
    name = Content.assemble(
        text("›" if is_selected else " ", "bold $text-accent"),
        "  " if item.launch and not is_launch else "",  # a launch's own results are indented under it
        text(f"{symbol} ", f"bold {colour(item.status)}"),
        text(label, f"bold {colour(item.status)}" if item.needs_attention else "bold" if is_selected else style),
    )
    word, more = text(f"{state_word(item)} ", colour(item.status)), short_detail(item)
    padded = " " * (8 - word.cell_length) + word
    if item.warnings:  # the mark goes with the state, which a long name does not push out
        word = padded = text(f"{WARNING_SYMBOL} ", "bold $text-warning") + word
    if more and name.cell_length + len(more) + padded.cell_length + 2 <= width:
        word = Content.assemble(text(f"{more} ", MUTED), padded)
    return spread(name, word, width)


class Phases(Vertical):
    def __init__(self) -> None:
        super().__init__()
        self.panes = {phase: PhasePane(phase) for phase in PHASES}

    def compose(self) -> ComposeResult:
        yield from self.panes.values()

    def show(self, view: RunView) -> None:
        for phase in view.phases:
            self.panes[phase.phase].show(phase)
        self.on_resize()

    def on_resize(self) -> None:
        """Each pane gets what its rows need, as far as that goes, and an even share of what is left."""
        left, panes = self.size.height, sorted(self.panes.values(), key=lambda pane: len(pane.rows))
        heights = []
        for index, pane in enumerate(panes):
            heights.append(min(max(len(pane.rows), 1) + 2, left // (len(panes) - index)))
            left -= heights[-1]
        for index, (pane, height) in enumerate(zip(panes, heights, strict=True)):
            pane.styles.height = height + (left + index) // len(panes)
