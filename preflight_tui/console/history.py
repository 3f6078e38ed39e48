"""The History tab: what earlier attempts found, each with its log."""

import time
from collections.abc import Iterator
from pathlib import Path

from textual import work
from textual.binding import Binding
from textual.content import Content
from textual.message import Message
from textual.widgets import OptionList

from preflight_tui.common.status import Status
from preflight_tui.common.text import seconds
from preflight_tui.console.styling import MUTED, colour, text
from preflight_tui.reporting.wording import SYMBOLS
from preflight_tui.state.journal import JournalReader, attempt_numbers
from preflight_tui.state.results import Probe
from preflight_tui.state.store import Store
from preflight_tui.verdict.verdict import Item
from preflight_tui.verdict.view import RunView

Entry = tuple[Content, str, tuple[Path, Probe] | None]
"""A line, the name of the tab that it opens, and the log and probe of that tab."""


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
        def __init__(self, entries: list[Entry]) -> None:
            super().__init__()
            self.entries = entries

    def __init__(self) -> None:
        super().__init__()
        self._entries: list[Entry] = []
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


def _verdict(status: Status) -> Content:
    return text(f"{SYMBOLS[status]} {status.lower()} ", colour(status))


def _entries(item: Item, store: Store) -> Iterator[Entry]:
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
