"""The bottom line. Textual's own footer is rebuilt at each change of focus, which makes keys twice as slow."""

from textual.binding import Binding
from textual.content import Content
from textual.reactive import reactive
from textual.style import Style
from textual.widget import Widget

from preflight_tui.console.styling import text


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
        has_room = sum(entry.cell_length + 1 for entry in entries) <= self.size.width
        return Content(" " if has_room else "").join(entries)
