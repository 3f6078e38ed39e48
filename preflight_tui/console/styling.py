"""Colours for statuses, and text as `Content`, so that a user's text is never read as markup."""

from textual.content import Content
from textual.widget import Widget
from textual.widgets import Static

from preflight_tui.common.status import Status
from preflight_tui.common.text import plain
from preflight_tui.reporting.wording import SYMBOLS

MUTED = "$foreground 65%"
_TONES = {Status.READY: "success", Status.BLOCKED: "error", Status.RUNNING: "primary", Status.PENDING: ""}


def tone(status: Status) -> str:
    """The theme's name for the status's colour, if it has one."""
    return _TONES.get(status, "warning")


def set_tone(widget: Widget, status: Status) -> None:
    if widget.classes != frozenset(tone(status).split()):  # setting even the same classes restyles the widget
        widget.set_classes(tone(status))


def colour(status: Status) -> str:
    return f"$text-{tone(status)}" if tone(status) else MUTED


def text(value: str, style: str = "") -> Content:
    content = Content(plain(value).expandtabs())
    return content.stylize(style) if style else content


def badge(status: Status) -> Content:
    return text(f"{SYMBOLS[status]} {status}", f"bold {colour(status)}")


def keys(*pairs: tuple[str, str]) -> Content:
    """A line of keys, each with what it does."""
    parts = (Content.assemble(text(key, "bold $text-accent"), " ", text(what, "$foreground")) for key, what in pairs)
    return text(" · ", MUTED).join(parts)


def spread(left: Content, right: Content, width: int) -> Content:
    """One line with `right` at its end. If both don't fit, `left` is shortened."""
    room = max(width - right.cell_length - 1, 0)
    return Content.assemble(left.truncate(room, ellipsis=True, pad=True), " ", right)


def hanging(label: Content, body: Content, width: int) -> list[Content]:
    """The body, wrapped beside the label."""
    indent = Content(" " * label.cell_length)
    wrapped = body.wrap(max(width - label.cell_length, 10))
    return [(indent if index else label) + line.rstrip() for index, line in enumerate(wrapped)]


def update(widget: Static, content: Content) -> None:
    """Update a widget only if its content differs, since every update costs a layout."""
    if not (isinstance(widget.content, Content) and widget.content.is_same(content)):
        widget.update(content)
