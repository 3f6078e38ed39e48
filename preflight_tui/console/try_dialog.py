"""In a project with no manifest, what each installed agent is given."""

import threading
from collections.abc import Iterator

from textual import work
from textual.content import Content
from textual.message import Message
from textual.widgets import Static

from preflight_tui.common.errors import UnusableError, problems_of
from preflight_tui.console.details import inventory_list
from preflight_tui.console.dialogs import Dialog, page_width
from preflight_tui.console.styling import MUTED, badge, text
from preflight_tui.live.project import OpenProject
from preflight_tui.reporting.wording import WARNING_SYMBOL, blocked_items, warnings_of
from preflight_tui.verdict.view import RunView

_STARTING = text("Starting each agent, with no model…", f"italic {MUTED}")


class TryDialog(Dialog):
    def __init__(self, project: OpenProject) -> None:
        super().__init__("What each agent is given here", _STARTING)
        self._project, self._is_closed = project, threading.Event()

    def on_mount(self) -> None:
        self._try_each(page_width(self.app))

    def on_unmount(self) -> None:
        self._is_closed.set()

    @work(thread=True)
    def _try_each(self, width: int) -> None:
        sections: list[Content] = []
        try:
            for name, view in self._project.try_agents(self._is_closed.is_set):
                sections.append(Content("\n").join(_section(name, view, width)))
                self.post_message(self._Changed([*sections, _STARTING]))
        except (UnusableError, OSError) as error:
            sections.append(text(problems_of(error)[0], "$text-error"))
        self.post_message(self._Changed(sections))

    class _Changed(Message):
        def __init__(self, sections: list[Content]) -> None:
            super().__init__()
            self.sections = sections

    def on_try_dialog__changed(self, message: _Changed) -> None:
        self.body = Content("\n\n").join(message.sections)
        self.query_one(Static).update(self.body)


def _section(name: str, view: RunView, width: int) -> Iterator[Content]:
    yield Content.assemble(text(f"{name}  ", "bold $text-primary"), badge(view.status))
    for item in blocked_items(view):
        yield from (text(f"✗ {blocker}", "$text-error") for blocker in item.blockers)
    yield from (text(f"{WARNING_SYMBOL} {warning}", "$text-warning") for warning in warnings_of(view.items))
    for result in (result for item in view.items for result in item.results):
        if result.inventory:
            yield inventory_list(result.inventory, width)
