"""The bottom line. Textual's own footer is rebuilt at each change of focus, which makes keys twice as slow."""

from textual.binding import Binding
from textual.content import Content
from textual.reactive import reactive
from textual.style import Style
from textual.widget import Widget

from preflight_tui.console.styling import text

_ALWAYS_SHOWN = 2
"""The last keys are Help and Quit. In a narrow terminal, those before them give way."""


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
