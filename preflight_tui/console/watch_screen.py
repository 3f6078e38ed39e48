"""The screen: what there is to see, and moving about in it. It has no way to act."""

import shlex

from textual import work
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal, Vertical
from textual.message import Message
from textual.screen import Screen
from textual.widgets import Input, Static

from preflight_tui.common.status import Phase
from preflight_tui.common.text import plain
from preflight_tui.console.banner import Banner, problems
from preflight_tui.console.feed import Feed
from preflight_tui.console.inspector import Inspector
from preflight_tui.console.key_bar import KeyBar
from preflight_tui.console.page import Page
from preflight_tui.console.phases import PhasePane, Phases
from preflight_tui.console.recovery import Recovery
from preflight_tui.console.selection import most_telling, neighbour, next_blocked, same_row
from preflight_tui.observe.run import Run
from preflight_tui.observe.view import Item, RunView


def key(keys: str, action: str, label: str, tooltip: str, *, show: bool = False, display: str | None = None) -> Binding:
    """The key bar shows the label. The help and the command palette show the tooltip."""
    return Binding(keys, action, label, show=show, key_display=display, tooltip=tooltip)


class WatchScreen(Screen[None]):
    CAN_ACT = False
    AUTO_FOCUS = "PhasePane"
    BINDINGS = [
        key("j,down", "move(1)", "", "Move down, or with k up; arrows too", display="j k"),
        Binding("k,up", "move(-1)", show=False),
        key("1", "jump('planning')", "", "Jump to a phase", display="1 2 3"),
        Binding("2", "jump('build')", show=False),
        Binding("3", "jump('validate')", show=False),
        key("tab", "next_pane(1)", "", "Next pane; enter goes to the output, esc back", display="tab"),
        Binding("shift+tab", "next_pane(-1)", show=False),
        Binding("enter", "enter", show=False),
        Binding("escape", "back", show=False),
        key("n", "next", "Next", "Next blocked check, or next match while searching", show=True),
        key("right_square_bracket", "step(1)", "", "Next or previous probe or tab", display="] ["),
        Binding("left_square_bracket", "step(-1)", show=False),
        # With priority, the box has the focus before the keys that came in the same burst are delivered.
        Binding("slash", "search", "Search", key_display="/", tooltip="Search the whole log", priority=True),
        key("f", "follow", "Follow", "Follow the output, or stop"),
        key("w", "wrap", "Wrap", "Wrap long lines, or don't"),
        key("z", "zoom", "Zoom", "Give the output or the recovery the whole screen"),
        key("g", "top", "", "Top or bottom of the output", display="g G"),
        Binding("G", "bottom", show=False),
        key("y", "copy", "Copy", "Copy the selection, else the probe's command line"),
        key("question_mark", "app.help", "Help", "Show the keys", show=True, display="?"),
        key("q", "app.quit", "Quit", "Quit", show=True),
    ]

    class Seen(Message):
        def __init__(self, view: RunView, source: str) -> None:
            super().__init__()
            self.view, self.source = view, source

    def __init__(self, run: Run) -> None:
        super().__init__()
        self.feed = Feed(run, lambda view, source: self.post_message(self.Seen(view, source)))
        self.run = run
        self.view: RunView | None = None
        self.selected: Item | None = None
        self.banner = Banner(run.root.name, "" if self.CAN_ACT else "READ-ONLY")
        self.phases, self.recovery, self.inspector = Phases(), Recovery(can_act=self.CAN_ACT), Inspector()
        self.problems, self.key_bar = Static(), KeyBar()
        self._has_moved = False

    def compose(self) -> ComposeResult:
        yield self.banner
        yield Horizontal(self.phases, Vertical(self.recovery, self.inspector, id="side"), id="board")
        yield Page(self.problems, id="problems")
        yield self.key_bar

    def on_mount(self) -> None:
        self._clock = self.set_interval(0.5, self._tick, pause=True)
        self.feed.start()

    def on_unmount(self) -> None:
        self.feed.close()

    def on_watch_screen_seen(self, message: Seen) -> None:
        if self.is_running:
            self.show(message.view, message.source)

    def show(self, view: RunView, source: str) -> None:
        """`source` is a digest of the source as the view saw it."""
        held = {launch.id for launch in view.launches if launch.state == "held"}
        if self.view and held - {launch.id for launch in self.view.launches if launch.state == "held"}:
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
            self._select((same_row if self._has_moved else most_telling)(view, self.selected))

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        """With nothing selected there is nothing to do but ask for help or leave."""
        if action == "search" and self.focused is self.inspector.search:
            return False  # there, a slash is text
        return bool(self.selected) or action.startswith("app.")

    def follow_the_run(self) -> None:
        """Let the selection go where the action is, until the operator moves it."""
        self._has_moved = False

    def tell(self, message: str, *, is_error: bool = False) -> None:
        self.notify(plain(message), severity="error" if is_error else "information", markup=False)

    def _tick(self) -> None:
        for pane in self.phases.panes.values():
            pane.refresh()
        if self.selected and self.view:
            self.recovery.show(self.selected, self.view)

    def _select(self, item: Item, *, by_operator: bool = False) -> None:
        assert self.view
        self.selected = item
        self._has_moved |= by_operator
        for pane in self.phases.panes.values():
            pane.select(item.key)
        if self.focused is None or isinstance(self.focused, PhasePane):
            self.set_focus(self.phases.panes[item.phase])
        self.recovery.show(item, self.view)
        self.inspector.show(item, self.view)
        self._offer_keys()

    def _offer_keys(self) -> None:
        shown = (binding for binding in self.BINDINGS if isinstance(binding, Binding) and binding.show)
        self.key_bar.offered = tuple(binding for binding in shown if self.check_action(binding.action, ()))

    def on_phase_pane_picked(self, message: PhasePane.Picked) -> None:
        rows = filter(None, self.phases.panes[message.phase].rows)
        if item := next((item for item in rows if item.key == message.key), None):
            self._select(item, by_operator=True)
        else:
            self.action_jump(message.phase)

    def on_descendant_focus(self) -> None:
        self.inspector.draw_modes()

    def action_next_pane(self, by: int) -> None:
        """Passing through the other phases would lose the selection that the right side explains."""
        if self.selected:
            self._unzoom()
            self._has_moved = True
            panes = [self.phases.panes[self.selected.phase], self.recovery, self.inspector.body]
            position = next((index for index, pane in enumerate(panes) if pane is self.focused), 0)
            self.set_focus(panes[(position + by) % len(panes)])

    def action_move(self, by: int) -> None:
        if self.view and self.selected:
            self._select(neighbour(self.view, self.selected, by), by_operator=True)

    def action_jump(self, phase: Phase) -> None:
        if self.view and self.selected:
            items = self.view.phase(phase).items
            self._unzoom()
            self.set_focus(None)
            self._select(min(items, key=lambda item: (not item.blockers, not item.check)), by_operator=True)

    def action_next(self) -> None:
        if self.inspector.log_view.pattern and self.inspector.current.log:
            self._find()
        elif self.view and self.selected:
            if blocked := next_blocked(self.view, self.selected):
                self._select(blocked, by_operator=True)
            else:
                self.tell("Nothing is blocked.")

    def action_enter(self) -> None:
        self._has_moved = True
        self.remove_class("zoom-recovery")
        self.set_focus(self.inspector.body)

    def action_back(self) -> None:
        if self.inspector.search.display or self.inspector.log_view.pattern:
            self._end_search("")
        else:
            self._unzoom()
        if self.selected and not self.has_class("zoom-output"):
            self.phases.panes[self.selected.phase].focus()

    def action_step(self, by: int) -> None:
        self._has_moved = True
        self.remove_class("zoom-recovery")
        self.inspector.step(by)

    def action_search(self) -> None:
        self.inspector.show_a_log()  # the box opens even with none, or what is typed next would be taken as keys
        self.remove_class("zoom-recovery")
        self._has_moved = self.inspector.search.display = True
        self.set_focus(self.inspector.search)

    def on_input_submitted(self, message: Input.Submitted) -> None:
        self._end_search(message.value)
        if message.value and self.inspector.current.log:
            self._find()
        elif message.value:
            self._end_search("")
            self.tell("There is no log to search here.")

    def _end_search(self, needle: str) -> None:
        self.inspector.log_view.search_for(needle)
        self.inspector.search.display, self.inspector.search.value = False, ""
        self.set_focus(self.inspector.body)
        self.inspector.draw_modes()

    @work(exclusive=True)
    async def _find(self) -> None:
        if not await self.inspector.log_view.next_match():
            self._end_search("")
            self.tell("No match in this log.")

    def action_follow(self) -> None:
        self.inspector.log_view.follow(not self.inspector.log_view.is_following)

    def action_wrap(self) -> None:
        self.inspector.log_view.toggle_wrap()

    def action_top(self) -> None:
        self._has_moved = True
        self.inspector.top()

    def action_bottom(self) -> None:
        self.inspector.bottom()

    def action_zoom(self) -> None:
        if self.has_class("zoom-output") or self.has_class("zoom-recovery"):
            self._unzoom()
            self.action_back()
        elif self.recovery.has_focus:
            self.add_class("zoom-recovery")
        else:
            self.action_enter()
            self.add_class("zoom-output")

    def _unzoom(self) -> None:
        self.remove_class("zoom-output", "zoom-recovery")

    def action_copy(self) -> None:
        if selection := self.get_selected_text():
            self.app.copy_to_clipboard(selection)
            self.tell("Copied the selection.")
        elif line := self.command_line():
            self.app.copy_to_clipboard(line)
            self.tell("Copied the probe's command line.")
        else:
            self.tell("Select a check, or some text with the mouse, to copy.")

    def command_line(self) -> str | None:
        """All that a watcher knows is what the journal recorded."""
        probe = next((probe for _, probe in self.selected.probes if probe.argv), None) if self.selected else None
        return f"cd {shlex.quote(str(self.run.root))} && {shlex.join(probe.argv)}" if probe else None
