"""Text that scrolls with the console's keys."""

from textual.binding import Binding
from textual.containers import VerticalScroll


class Page(VerticalScroll):
    BINDINGS = [
        Binding("j", "scroll_down", show=False),
        Binding("k", "scroll_up", show=False),
        Binding("g", "scroll_home", show=False),
        Binding("G", "scroll_end", show=False),
    ]
