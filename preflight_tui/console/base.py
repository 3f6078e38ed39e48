"""What a project's screen and the overview have in common."""

from collections.abc import Iterator
from contextlib import contextmanager

from textual import events, on
from textual.binding import Binding
from textual.containers import VerticalScroll
from textual.content import Content
from textual.geometry import Size
from textual.message import Message
from textual.reactive import reactive
from textual.screen import Screen
from textual.style import Style
from textual.widget import Widget
from textual.widgets import Static

from preflight_tui.common.blockers import BlockedError
from preflight_tui.common.errors import UnusableError, problems_of
from preflight_tui.common.text import plain
from preflight_tui.console.styling import text
from preflight_tui.live.watched_project import Follower

_ALWAYS_SHOWN = 2
"""The last keys are Help and Quit. In a narrow terminal, those before them give way."""
_LEAST_SIZE = Size(80, 24)


class Changed(Message, bubble=False):
    """Carries a follower's news from another thread to its screen's `on_changed`."""


class BaseScreen(Screen[None], Follower):
    """A screen with keys of its own, unlike a dialog. The help and the command palette list them."""

    CAN_ACT = False

    def __init__(self) -> None:
        super().__init__()
        self.key_bar, self.size_notice = KeyBar(), SizeNotice()

    @on(events.Resize)
    def _show_size_notice(self, event: events.Resize) -> None:
        self.size_notice.show(event.size)

    def warning_before_quitting(self) -> str | None:
        """What the operator would lose by quitting now, if anything."""
        return None

    def changed(self) -> None:
        self.post_message(Changed())

    def tell(self, message: str, *, is_error: bool = False) -> None:
        self.notify(plain(message), severity="error" if is_error else "information", markup=False)

    @contextmanager
    def _showing_errors(self) -> Iterator[None]:
        try:
            yield
        except (UnusableError, OSError) as error:
            self.tell(problems_of(error)[0], is_error=True)
        except BlockedError as error:
            self.tell(str(error.blocker), is_error=True)

    def _offer_keys(self) -> None:
        shown = (binding for binding in self.BINDINGS if isinstance(binding, Binding) and binding.show)
        self.key_bar.offered = tuple(binding for binding in shown if self.check_action(binding.action, ()))


class KeyBar(Widget):
    ALLOW_SELECT = False

    offered: reactive[tuple[Binding, ...]] = reactive(())

    def on_mount(self) -> None:
        self.auto_links = False

    def render(self) -> Content:
        entries = [
            Content.assemble(" ", text(b.key_display or b.key, "bold $text-accent"), f" {b.description}").stylize(
                Style.from_meta({"@click": b.action if b.action.startswith("app.") else f"screen.{b.action}"})
            )
            for b in self.offered
        ]
        while len(entries) > _ALWAYS_SHOWN and Content(" ").join(entries).cell_length > self.size.width:
            del entries[-_ALWAYS_SHOWN - 1]
        return Content(" ").join(entries)


class Page(VerticalScroll):
    BINDINGS = [
        Binding("j", "scroll_down", show=False),
        Binding("k", "scroll_up", show=False),
        Binding("g", "scroll_home", show=False),
        Binding("G", "scroll_end", show=False),
    ]


class SizeNotice(Static):
    """Says that the terminal is too small. The panes stay, and show what they can."""

    def show(self, size: Size) -> None:
        self.display = size.width < _LEAST_SIZE.width or size.height < _LEAST_SIZE.height
        if self.display:
            needed = f"{_LEAST_SIZE.width}×{_LEAST_SIZE.height}"
            self.update(text(f"Terminal too small: {size.width}×{size.height}, needs {needed}"))


def key(keys: str, action: str, label: str, tooltip: str, *, show: bool = False, display: str | None = None) -> Binding:
    """The key bar shows the label. The help and the command palette show the tooltip."""
    return Binding(keys, action, label, show=show, key_display=display, tooltip=tooltip)
