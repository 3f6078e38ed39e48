"""The keys that move about and search. They are all that watch mode has, and none of them changes anything."""

import shlex

from textual import work
from textual.binding import Binding
from textual.widgets import Input

from preflight_tui.common.status import Phase
from preflight_tui.console.base import key
from preflight_tui.console.phases import PhasePane
from preflight_tui.console.project_screen import ProjectScreen, neighbour, next_blocked
from preflight_tui.state.results import Probe


class WatchScreen(ProjectScreen):
    BINDINGS = [
        key("j,down", "move(1)", "", "Move down, or with k up; arrows too", display="j k"),
        Binding("k,up", "move(-1)", show=False),
        key("1", "jump('planning')", "", "Jump to a phase", display="1 2 3"),
        Binding("2", "jump('build')", show=False),
        Binding("3", "jump('validate')", show=False),
        key("tab", "next_pane(1)", "", "Next pane; enter goes to the output, esc back", display="tab"),
        Binding("shift+tab", "next_pane(-1)", show=False),
        Binding("enter", "enter", show=False),
        # Of two bindings for one key, the first that is enabled is used.
        key("escape", "leave", "Projects", "", show=True, display="esc"),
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
        key("y", "copy", "Copy", "Copy the selection, else this tab's command line"),
        key("question_mark", "app.help", "Help", "Show the keys", show=True, display="?"),
        key("q", "app.quit", "Quit", "Quit", show=True),
    ]

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if action == "search" and self.focused is self.inspector.search:
            return False  # in the search box, a slash is text
        if action == "leave":
            return self._has_overview
        return super().check_action(action, parameters)

    def on_phase_pane_picked(self, message: PhasePane.Picked) -> None:
        rows = filter(None, self.phases.panes[message.phase].rows)
        if item := next((item for item in rows if item.key == message.key), None):
            self._select(item, by_operator=True)
        else:
            self.action_jump(message.phase)

    def on_descendant_focus(self) -> None:
        self.inspector.draw_modes()

    def action_next_pane(self, by: int) -> None:
        """Go round the selected phase, the recovery and the output. Visiting another phase would lose the selection."""
        if self.selected:
            self._unzoom()
            self._keeps_selection = True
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
            blocked = [item for item in items if item.blockers]
            candidates = blocked or items
            self._select(next((item for item in candidates if item.check), candidates[0]), by_operator=True)

    def action_next(self) -> None:
        if self.inspector.log_view.pattern and self.inspector.current.log:
            self._find()
        elif self.view and self.selected:
            if blocked := next_blocked(self.view, self.selected):
                self._select(blocked, by_operator=True)
            else:
                self.tell("Nothing is blocked.")

    def action_enter(self) -> None:
        self._keeps_selection = True
        self.remove_class("zoom-recovery")
        self.set_focus(self.inspector.body)

    def action_leave(self) -> None:
        """Go back to the overview, once there is no search, zoom or other pane to come back from."""
        is_searching = self.inspector.search.display or self.inspector.log_view.pattern
        if self.selected and (is_searching or not isinstance(self.focused, PhasePane)):
            self.action_back()
        elif self.is_active:  # the rest of a burst can arrive after it has closed
            self.app.pop_screen()

    def action_back(self) -> None:
        if self.inspector.search.display or self.inspector.log_view.pattern:
            self._end_search("")
        else:
            self._unzoom()
        if self.selected and not self.has_class("zoom-output"):
            self.phases.panes[self.selected.phase].focus()

    def action_step(self, by: int) -> None:
        self._keeps_selection = True
        self.remove_class("zoom-recovery")
        self.inspector.step(by)

    def action_search(self) -> None:
        self.inspector.show_a_log()  # the box opens even with none, or what is typed next would be taken as keys
        self.remove_class("zoom-recovery")
        self._keeps_selection = True
        self.inspector.search.display = True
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
        self._keeps_selection = True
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
        probe = self.inspector.current.probe
        if selection := self.get_selected_text():
            self.app.copy_to_clipboard(selection)
            self.tell("Copied the selection.")
        elif line := self.command_line(probe):
            self.app.copy_to_clipboard(line)
            if probe and probe.context == "copy":
                self.tell("Copied the command as it ran in the source copy, which lasts only for its attempt.")
            else:
                self.tell("Copied the probe's command line.")
        else:
            self.tell("Select a check, or some text with the mouse, to copy.")

    def command_line(self, probe: Probe | None) -> str | None:
        """The command as the journal recorded it, without its sandbox and environment.

        With no probe, as under Details, it is that of the selection's first.
        """
        if not (item := self.selected):
            return None
        probe = probe or next((each for _, each in item.probes), None)
        if not (probe and probe.argv and item.command):
            return None
        folder = probe.folder or self.run.root / (item.command.cwd or "")  # 0.2.0 recorded none
        return f"cd {shlex.quote(str(folder))} && {shlex.join(probe.argv)}"
