"""Lays out the panes, and draws a project's latest view and the selected row in them."""

from textual.app import ComposeResult
from textual.containers import Horizontal, Vertical
from textual.content import Content
from textual.widget import Widget
from textual.widgets import Static

from preflight_tui.common.status import Status
from preflight_tui.common.text import shown
from preflight_tui.console.base import BaseScreen, Page
from preflight_tui.console.inspector import Inspector
from preflight_tui.console.phases import PhasePane, Phases
from preflight_tui.console.recovery import Recovery
from preflight_tui.console.styling import MUTED, keys, spread, text, tone
from preflight_tui.live.watched_project import WatchedProject
from preflight_tui.reporting.wording import SYMBOLS, tally
from preflight_tui.verdict.verdict import Item
from preflight_tui.verdict.view import RunView

_SECONDS_BETWEEN_AGES = 20


class ProjectScreen(BaseScreen):
    """It has no keys. `WatchScreen` adds those that move about, and `OperatorScreen` those that act."""

    AUTO_FOCUS = "PhasePane"

    def __init__(self, project: WatchedProject) -> None:
        super().__init__()
        self.project, self.run = project, project.run
        self.view: RunView | None = None
        """The view that is on the screen. The project may already have a newer one."""
        self.selected: Item | None = None
        self.banner = Banner(self.run.root.name, "" if self.CAN_ACT else "READ-ONLY")
        self.phases, self.recovery, self.inspector = Phases(), Recovery(can_act=self.CAN_ACT), Inspector()
        self.problems = Static()
        self._keeps_selection = False
        """Once the operator has chosen what to look at, a new view no longer moves the selection."""
        self._has_overview = False
        self._first_launch: str | None = None

    def compose(self) -> ComposeResult:
        yield self.banner
        yield self.size_notice
        yield Horizontal(self.phases, Vertical(self.recovery, self.inspector, id="side"), id="panes")
        yield Page(self.problems, id="problems")
        yield self.key_bar

    def on_mount(self) -> None:
        self._clock = self.set_interval(0.5, self._tick, pause=True)
        self.set_interval(_SECONDS_BETWEEN_AGES, self._refresh_ages)
        self.project.follow(self)

    def on_resize(self) -> None:
        self.call_after_refresh(self.recovery.on_resize)  # its own size may be the same, though it has more room

    def on_unmount(self) -> None:
        self.project.stop_following()

    def on_changed(self) -> None:
        view = self.project.view
        if self.is_running and view and view is not self.view:
            self._show(view)

    def _show(self, view: RunView) -> None:
        if self.view and _needing_attention(view) - _needing_attention(self.view):
            self.app.bell()
        self.view = self.banner.view = view
        self.banner.refresh()
        self.set_class(bool(view.errors), "unusable")
        if view.is_running:
            self._clock.resume()
        else:
            self._clock.pause()
        if view.errors:
            self.selected = None
            self.problems.update(problems(view, has_manifest=bool(self.run.manifest_path()), can_act=self.CAN_ACT))
            self._offer_keys()
        else:
            self.phases.show(view)
            if launch_row := _row_of_launch(view, self._first_launch):
                self.selected, self._keeps_selection = launch_row, True
            self._first_launch = None
            choose = _same_row if self._keeps_selection else _most_relevant
            self._select(choose(view, self.selected))

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        """With nothing selected there is nothing to do but ask for help or leave."""
        return bool(self.selected) or action.startswith("app.")

    def follow_the_run(self) -> None:
        """Let the selection go to what is running or blocked, until the operator moves it."""
        self._keeps_selection = False

    def open_from_overview(self, launch_id: str | None) -> None:
        """Call this before it is shown. It starts on that launch, if one is given, and offers the way back."""
        self._has_overview, self._first_launch = True, launch_id

    def _tick(self) -> None:
        """Redraw the elapsed times."""
        for pane in self.phases.panes.values():
            pane.refresh()
        if self.selected and self.view:
            self.recovery.show(self.selected, self.view)

    def _refresh_ages(self) -> None:
        if self.view and any(item.age is not None for item in self.view.rows):
            self._tick()

    def _select(self, item: Item, *, by_operator: bool = False) -> None:
        assert self.view
        self.selected = item
        if by_operator:
            self._keeps_selection = True
        for pane in self.phases.panes.values():
            pane.select(item.key)
        if self.focused is None or isinstance(self.focused, PhasePane):
            self.set_focus(self.phases.panes[item.phase])
        self.recovery.show(item, self.view)
        self.inspector.show(item, self.view)
        self._offer_keys()


def _needing_attention(view: RunView) -> set[str]:
    """The launches that are held, have failed or were denied."""
    held = {launch.id for launch in view.launches if launch.state == "held"}
    return held | {item.key for item in view.rows if item.needs_attention}


def _most_relevant(view: RunView, selected: Item | None) -> Item:
    """The row that is running, else the first that blocks, else a recorded launch, else one that is not READY."""
    rows = [item for item in view.rows if item.kind != "launch"]
    current = [item for item in rows if selected and item.key == selected.key]
    running = [item for item in (*current, *rows) if _has_running_probe(item)]
    blocked = [item for item in rows if item.blockers]
    failed = [item for item in view.rows if item.needs_attention]
    if view.is_running:
        return (running or blocked or current or failed or rows)[0]
    recorded = [item for item in view.rows if item.kind == "launch" and item.launch and item.launch.recording]
    followed = [item for item in recorded if selected and item.key == selected.key]
    live = [item for item in recorded if item.launch and item.launch.is_live]
    unready = [item for item in (*current, *rows) if item.status is not Status.READY]
    return (blocked or failed or followed or live or unready or [item for item in (*current, *rows) if item.check])[0]


def _same_row(view: RunView, selected: Item | None) -> Item:
    """The selected row in a new view, or the most relevant one if it has gone."""
    same = (item for item in view.rows if selected and item.key == selected.key)
    return next(same, None) or _most_relevant(view, selected)


def _row_of_launch(view: RunView, launch_id: str | None) -> Item | None:
    """A launch's own row comes before those of its results."""
    return next((item for item in view.rows if item.launch and item.launch.id == launch_id), None)


def neighbour(view: RunView, selected: Item, by: int) -> Item:
    rows = view.rows
    return rows[min(max(_position(rows, selected) + by, 0), len(rows) - 1)]


def next_blocked(view: RunView, selected: Item) -> Item | None:
    rows = view.rows
    start = _position(rows, selected) + 1
    return next((item for item in (*rows[start:], *rows[:start]) if item.blockers or item.needs_attention), None)


def _has_running_probe(item: Item) -> bool:
    return any(probe.status is Status.RUNNING for _, probe in item.probes)


def _position(rows: list[Item], selected: Item) -> int:
    return [item.key for item in rows].index(selected.key)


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


def problems(view: RunView, *, has_manifest: bool, can_act: bool) -> Content:
    if has_manifest:
        heading = text("Nothing can be checked until these are fixed", "bold $text-error")
        lines = [Content.assemble(text("✗ ", "$text-error"), text(error)) for error in view.errors[:200]]
        lines.append(text("This page refreshes when you save.", MUTED))
    else:
        heading = text("This project has no manifest yet", "bold")
        lines = [text("A manifest lists what must work before an agent starts. `preflight init` writes a first one.")]
    if can_act and has_manifest:
        lines.append(keys(("e", "edit the file")))
    elif can_act:
        lines.append(keys(("i", "write a starter manifest now"), ("t", "see what each installed agent is given here")))
    return Content("\n\n").join([heading, *lines])
