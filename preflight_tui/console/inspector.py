"""The tabs under the recovery panel: each probe's log, Details and History."""

import shlex
import time
from collections.abc import Iterator
from pathlib import Path

from textual import events, work
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Vertical
from textual.content import Content
from textual.message import Message
from textual.widget import Widget
from textual.widgets import Input, OptionList, Static

from preflight_tui.common.record import Record
from preflight_tui.common.status import Status
from preflight_tui.common.text import seconds, shown
from preflight_tui.console.base import Page
from preflight_tui.console.details import details
from preflight_tui.console.log_view import LogView
from preflight_tui.console.styling import MUTED, colour, text, update
from preflight_tui.reporting.wording import SYMBOLS
from preflight_tui.state.journal import JournalReader, attempt_numbers
from preflight_tui.state.results import Probe
from preflight_tui.state.store import Store
from preflight_tui.verdict.verdict import Item
from preflight_tui.verdict.view import RunView

DETAILS, HISTORY = "Details", "History"
_HistoryEntry = tuple[Content, str, tuple[Path, Probe] | None]
"""A line, the name of the tab that it opens, and the log and probe of that tab."""


class Tab(Record):
    name: str
    log: Path | None = None
    status: Status | None = None
    probe: Probe | None = None

    def label(self, *, is_current: bool = False) -> Content:
        mark = text(f"{SYMBOLS[self.status]} ", colour(self.status)) if self.status else ""
        label = Content.assemble(" ", mark, text(self.name, "bold underline" if is_current else MUTED), " ")
        return label.stylize_before("on $primary 35%") if is_current else label


class History(OptionList):
    BINDINGS = [
        Binding("j", "cursor_down", show=False),
        Binding("k", "cursor_up", show=False),
        Binding("g", "first", show=False),
        Binding("G", "last", show=False),
    ]

    class Opened(Message):
        def __init__(self, label: str, log: Path, probe: Probe) -> None:
            super().__init__()
            self.label, self.log, self.probe = label, log, probe

    class _Loaded(Message):
        def __init__(self, entries: list[_HistoryEntry]) -> None:
            super().__init__()
            self.entries = entries

    def __init__(self) -> None:
        super().__init__()
        self._entries: list[_HistoryEntry] = []
        self._loaded: tuple[str, int, bool] | None = None

    def show(self, item: Item, view: RunView) -> None:
        if self._loaded != (wanted := (item.key, view.attempt, view.is_running)):
            self._loaded = wanted
            self._load(item, Store(view.folder))

    @work(thread=True, exclusive=True)
    def _load(self, item: Item, store: Store) -> None:
        entries = list(_entries(item, store))
        if self._loaded and self._loaded[0] == item.key:
            self.post_message(self._Loaded(entries))

    def on_history__loaded(self, message: _Loaded) -> None:
        self._entries = message.entries or [(text("No attempts yet.", MUTED), "", None)]
        self.set_options(prompt for prompt, _, _ in self._entries)
        self.highlighted = 0

    def on_option_list_option_selected(self, message: OptionList.OptionSelected) -> None:
        _, label, opened = self._entries[message.option_index]
        if opened:
            self.post_message(self.Opened(label, *opened))


class Inspector(Vertical):
    def __init__(self) -> None:
        super().__init__()
        self.log_view, self.history, self.details = LogView(), History(), Static()
        self.page = Page(self.details)
        self.search = Input(placeholder="Search the whole log")
        self.tabs: list[Tab] = []
        self.current = Tab(DETAILS)
        self._bar, self._command = Static(id="tabs"), Static(id="command")
        self._first_in_sight = 0
        self._shown: tuple[Item, RunView] | None = None
        self._chosen: str | None = None
        self._earlier: Tab | None = None

    def compose(self) -> ComposeResult:
        yield from (self._bar, self._command, self.log_view, self.page, self.history, self.search)

    @property
    def body(self) -> Widget:
        """The widget that shows the current tab."""
        if self.current.log:
            return self.log_view
        return self.history if self.current.name == HISTORY else self.page

    def show(self, item: Item, view: RunView) -> None:
        if not self._shown or self._shown[0].key != item.key:
            self._chosen = self._chosen if self._chosen in (DETAILS, HISTORY) else None
            self._earlier = None
            self.page.scroll_home(animate=False)
        if self._earlier and self._earlier.log and not self._earlier.log.exists():
            self._earlier = None
        self._shown = item, view
        self._draw()

    def step(self, by: int) -> None:
        if self.tabs:
            self._choose(self.tabs[(self.tabs.index(self.current) + by) % len(self.tabs)])

    def top(self) -> None:
        if self.current.log:
            self.log_view.top()
        else:
            self.body.scroll_home(animate=False)

    def bottom(self) -> None:
        if self.current.log:
            self.log_view.follow(True)
        else:
            self.body.scroll_end(animate=False)

    def show_a_log(self) -> None:
        """Go to the first tab that has a log, unless the current one has."""
        if logs := [tab for tab in (self.current, *self.tabs) if tab.log]:
            self._choose(logs[0])

    def on_click(self, event: events.Click) -> None:
        if event.widget is self._bar:
            x = event.screen_x - self._bar.region.x
            for tab in self.tabs[self._first_in_sight :]:
                if (x := x - tab.label().cell_length) < 0:
                    self._choose(tab)
                    return

    def on_resize(self) -> None:
        self._draw()

    def on_log_view_mode_changed(self) -> None:
        if not self.log_view.is_following:  # someone who is reading must not be moved on to the next probe
            self._chosen = self.current.name
        self.draw_modes()

    def on_history_opened(self, message: History.Opened) -> None:
        self._earlier = Tab(message.label, message.log, probe=message.probe)
        self._choose(self._earlier)

    def draw_modes(self) -> None:
        modes = []
        if self.current.log and self.log_view.pattern:
            modes += ["n next match", "esc clears"]
        else:
            if self.current.log and self.log_view.is_following:
                modes.append("following")
            if self.current.log and not self.log_view.is_wrapping:
                modes.append("no wrap")
            if not self.current.log and self.current.name == HISTORY:
                modes.append("enter opens the log" if self.history.has_focus else "enter to pick")
            modes.append("[ ] tabs")
        self.border_subtitle = text(" · ".join(modes), MUTED)

    def _choose(self, tab: Tab) -> None:
        self._chosen = tab.name
        self._draw()

    def _draw(self) -> None:
        if not self._shown:
            return
        item, view = self._shown
        had_focus = self.body.has_focus
        is_shared = len(item.results) > 1
        probes = [
            Tab(
                f"{result.role} {probe.context}" if is_shared else probe.context,
                view.folder / probe.log,
                probe.status,
                probe,
            )
            for result, probe in item.probes
        ]
        output = _output_tabs(item, view)
        self.tabs = [*output, *probes, Tab(DETAILS), Tab(HISTORY)]
        if self._earlier:
            self.tabs.append(self._earlier)
        telling = item.most_relevant_probe
        has_more_in_details = not telling or telling[1].table or telling[0].inventory
        default = probes[item.probes.index(telling)] if telling and not has_more_in_details else Tab(DETAILS)
        self.current = next((tab for tab in self.tabs if tab.name == self._chosen), output[0] if output else default)
        for widget in (self.log_view, self.page, self.history):
            widget.display = widget is self.body
        self._command.display = bool(self.current.log and item.command)
        if self.current.log:
            update(self._command, text(shown(f"$ {_as_typed(item)}"), MUTED))
            self.log_view.show(self.current.log, is_live=self.current.status is Status.RUNNING)
        else:
            self.log_view.hide()
            if self.current.name == HISTORY:
                self.history.show(item, view)
            else:
                update(self.details, details(item, view, max(self.size.width - 3, 20)))
        if had_focus:
            self.screen.set_focus(self.body)  # at once: `focus()` would land after the search box had taken it
        self._draw_bar()
        self.draw_modes()

    def _draw_bar(self) -> None:
        labels = [tab.label(is_current=tab == self.current) for tab in self.tabs]
        position, self._first_in_sight = self.tabs.index(self.current), 0
        while (
            self._first_in_sight < position
            and sum(label.cell_length for label in labels[self._first_in_sight : position + 1]) > self.size.width > 0
        ):
            self._first_in_sight += 1
        update(self._bar, Content().join(labels[self._first_in_sight :]))


def _output_tabs(item: Item, view: RunView) -> list[Tab]:
    """A recorded launch has its output and its agent's calls. Those come first if any was denied."""
    if item.kind != "launch" or not (launch := item.launch):
        return []
    status = Status.RUNNING if launch.is_live else item.status
    logs = [("output", view.log_of(launch)), ("calls", view.calls_of(launch))]
    return [Tab(name, log, status) for name, log in (reversed(logs) if launch.denials else logs) if log]


def _as_typed(item: Item) -> str:
    if item.check and item.check.tool:
        return str(item.check.tool)
    argv = item.command.argv if item.command else ()
    return " ".join(word if word.startswith("{") and " " not in word else shlex.quote(word) for word in argv)


def _verdict(status: Status) -> Content:
    return text(f"{SYMBOLS[status]} {status.lower()} ", colour(status))


def _entries(item: Item, store: Store) -> Iterator[_HistoryEntry]:
    for number in reversed(attempt_numbers(store)):
        state = JournalReader(store).read(number)
        lead = text(f"#{number:<3} {time.strftime('%d %b %H:%M', time.localtime(state.started))} ", MUTED)
        for result in state.results.values():
            if result.attempt != number or not item.is_for(result):
                continue
            if result.reused_from or not result.probes:
                note = f"reused from #{result.reused_from}" if result.reused_from else result.summary
                note = next((blocker.reason for blocker in result.blockers), note)
                if result.stopped_by:
                    note = f"by the {result.stopped_by} gate"
                yield Content.assemble(lead, _verdict(result.status), text(note)), "", None
                continue
            for probe in result.probes:
                notes = " ".join(filter(None, (result.role, probe.context, seconds(probe.duration))))
                yield (
                    Content.assemble(lead, _verdict(probe.status), text(notes)),
                    f"#{number}",
                    (store.folder / probe.log, probe),
                )
