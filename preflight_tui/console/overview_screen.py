"""The overview of every project, with the keys that move about. They are all that watch mode has."""

from collections.abc import Sequence

from textual.app import ComposeResult
from textual.binding import Binding
from textual.content import Content
from textual.widgets import Static

from preflight_tui.common.text import counted, shown
from preflight_tui.console.base import BaseScreen, key
from preflight_tui.console.overview_panes import ProjectList, ProjectPreview
from preflight_tui.console.styling import MUTED, colour, spread, text
from preflight_tui.console.watch_screen import WatchScreen
from preflight_tui.live.watched_overview import WatchedOverview
from preflight_tui.reporting.overview import NO_PROJECTS, Condition, Summary, counts

_SECONDS_BETWEEN_CLOCK_UPDATES = 20


class OverviewBanner(Static):
    def __init__(self, mode: str) -> None:
        super().__init__()
        self._mode = mode
        self.summaries: Sequence[Summary] = ()

    def render(self) -> Content:
        mode = text(f" {self._mode} ", "bold reverse $text-accent") if self._mode else ""
        if not self.summaries:
            return Content.assemble(mode, text(" All projects", "bold"))
        left = Content.assemble(mode, text(f" {counted(len(self.summaries), 'project')}", "bold"))
        if needy := sum(summary.condition.needs_attention for summary in self.summaries):
            verdict = text(f" {needy} need{'s' * (needy == 1)} you ", "bold reverse $text-error")
        else:
            verdict = text(" Nothing needs you ", "bold reverse")
        tally = [text(words, colour(condition.status)) for condition, words in counts(self.summaries)]
        room = self.size.width - left.cell_length - verdict.cell_length - 4
        while tally and text(" · ", MUTED).join(tally).cell_length > room:
            tally.pop()
        return spread(left, Content.assemble(text(" · ", MUTED).join(tally), "  ", verdict), self.size.width)


class OverviewScreen(BaseScreen):
    BINDINGS = [
        key("enter", "open", "Open", "Open the project's console; esc comes back", show=True),
        key("n", "next", "Next", "Next project that needs you", show=True),
        key("j,down", "move(1)", "", "Move down, or with k up; arrows and page keys too", display="j k"),
        Binding("k,up", "move(-1)", show=False),
        Binding("pagedown", "move(10)", show=False),
        Binding("pageup", "move(-10)", show=False),
        key("g,home", "jump(0)", "", "First or last project", display="g G"),
        Binding("G,end", "jump(-1)", show=False),
        key("question_mark", "app.help", "Help", "Show the keys", show=True, display="?"),
        key("q", "app.quit", "Quit", "Quit", show=True),
    ]

    def __init__(self, overview: WatchedOverview) -> None:
        super().__init__()
        self.overview = overview
        self.summaries: Sequence[Summary] = ()
        """The rows that are on the screen. The overview may already have newer ones."""
        self.selected: Summary | None = None
        self._banner = OverviewBanner("" if self.CAN_ACT else "READ-ONLY")
        self._list, self._preview, self._notice = (
            ProjectList(),
            ProjectPreview(can_act=self.CAN_ACT),
            Static(id="notice"),
        )

    def compose(self) -> ComposeResult:
        yield from (self._banner, self.size_notice, self._list, self._preview, self._notice, self.key_bar)

    def on_mount(self) -> None:
        self.set_interval(0.5, self._follow_output)
        self.set_interval(_SECONDS_BETWEEN_CLOCK_UPDATES, self._refresh_times)
        self.overview.follow(self)

    def on_unmount(self) -> None:
        self.overview.stop_following()

    def on_changed(self) -> None:
        if self.is_running:
            self._show(self.overview.summaries or ())

    async def on_project_list_picked(self, message: ProjectList.Picked) -> None:
        if picked := next((each for each in self.summaries if each.key == message.key), None):
            self._select(picked)
            if message.is_double_click:
                await self.action_open()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if action in ("open", "pause", "resume"):
            return bool(self.selected and self.selected.can_be_opened)
        return bool(self.selected) or action.startswith("app.")

    def action_move(self, by: int) -> None:
        self.action_jump(min(max(self._position + by, 0), len(self.summaries) - 1))

    def action_jump(self, position: int) -> None:
        self._select(self.summaries[position])

    def action_next(self) -> None:
        start = self._position + 1
        following = (*self.summaries[start:], *self.summaries[:start])
        if needy := next((each for each in following if each.condition.needs_attention), None):
            self._select(needy)
        else:
            self.tell("Nothing needs you.")

    async def action_open(self) -> None:
        if not (summary := self.selected):
            return
        with self._showing_errors():
            screen = self.console_of(summary)
            screen.open_from_overview(summary.launch_to_see.launch.id if summary.launch_to_see else None)
            await self.app.push_screen(screen)  # awaited, so that the next key of a burst reaches it

    def console_of(self, summary: Summary) -> WatchScreen:
        return WatchScreen(self.overview.open(summary))

    @property
    def _position(self) -> int:
        keys = [summary.key for summary in self.summaries]
        return keys.index(self.selected.key) if self.selected else 0

    def _show(self, summaries: Sequence[Summary]) -> None:
        if self.summaries and _alarms(summaries) - _alarms(self.summaries):
            self.app.bell()
        selection = self._selection_among(summaries)
        self.summaries = self._banner.summaries = summaries
        self._banner.refresh()
        self.set_class(bool(summaries), "listing")
        if selection:
            self._select(selection)
        else:
            self.selected = None
            self._notice.update(text(self.overview.problem or NO_PROJECTS.format(shown(str(self.overview.state_dir)))))
            self._offer_keys()

    def _selection_among(self, summaries: Sequence[Summary]) -> Summary | None:
        """At first the most pressing. After that it stays on its project, so that a key never acts on another."""
        if not (summaries and self.selected):
            return min(summaries, key=lambda summary: summary.condition, default=None)
        same = (summary for summary in summaries if summary.key == self.selected.key)
        return next(same, summaries[min(self._position, len(summaries) - 1)])

    def _select(self, summary: Summary) -> None:
        self.selected = summary
        self._list.show(self.summaries, summary.key)
        self._preview.show(summary)
        self._offer_keys()

    def _follow_output(self) -> None:
        if self.selected and self.selected.condition in (Condition.RUNNING, Condition.DENIED):
            self._preview.show(self.selected)

    def _refresh_times(self) -> None:
        self._list.refresh()
        self._preview.refresh()


def _alarms(summaries: Sequence[Summary]) -> set[tuple[str, Condition]]:
    """The launches that are held, have failed or were denied."""
    launches = (each for summary in summaries for each in summary.launches)
    return {(each.launch.id, each.condition) for each in launches if each.condition <= Condition.HELD}
