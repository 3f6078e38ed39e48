"""The overview's table: a line for each project, and under it whatever needs the operator."""

from collections.abc import Iterator, Sequence
from itertools import zip_longest
from pathlib import Path

from textual import events
from textual.cache import LRUCache
from textual.content import Content
from textual.geometry import Region, Size
from textual.message import Message
from textual.scroll_view import ScrollView
from textual.strip import Strip
from textual.visual import Visual
from textual.widget import Widget

from preflight_tui.common.record import Record
from preflight_tui.common.status import PHASES, Status
from preflight_tui.common.text import listed, plain, shown
from preflight_tui.console.styling import MUTED, colour, keys, set_tone, text
from preflight_tui.reporting.debrief import denial_line, usage_line
from preflight_tui.reporting.launches import changes_sentence
from preflight_tui.reporting.log_tail import log_tail
from preflight_tui.reporting.overview import Concern, Condition, LaunchSummary, Summary
from preflight_tui.reporting.wording import NO_CHECKS, SYMBOLS

_LINE = "$foreground 35%"
_GAP = 2
_MOST_ROWS_KEPT_FOR_PREVIEW = 18
_WIDE = 110
"""From this width on, a phase has a word beside its symbol."""
_LEAST_OUTPUT_LINES = 2
_MOST_DENIALS = 5
_MOST_OUTPUT_LINES = 100


class Columns(Record):
    """The widths of the columns. Launches get what is left."""

    name: int = 0
    branch: int = 0
    phases: tuple[int, ...] = ()
    launches: int = 0
    has_words: bool = False

    @classmethod
    def fitting(cls, summaries: Sequence[Summary], width: int) -> "Columns":
        has_words = width >= _WIDE
        phases = (11, 11, 11) if has_words else (4, 5, 8)
        room = width - 1 - sum(phases) - 5 * _GAP
        names = max((_name(each).cell_length for each in summaries), default=0)
        branches = max((text(shown(each.branch)).cell_length for each in summaries), default=0)
        shared = room - max(room * 2 // 5, 20)
        name = min(max(names, 9), max(shared * 3 // 5, shared - max(branches, 6)))
        branch = min(max(branches, 6), shared - name)
        return cls(max(name, 1), max(branch, 1), phases, max(room - name - branch, 1), has_words)

    def line(self, name: Content, branch: Content, phases: Sequence[Content], launches: Content) -> Content:
        """A single cell for the phases spans all three."""
        phase_widths = self.phases if phases[1:] else (sum(self.phases) + 2 * _GAP,)
        cells = zip(
            (name, branch, *phases, launches), (self.name, self.branch, *phase_widths, self.launches), strict=True
        )
        return Content(" " * _GAP).join(cell.truncate(width, ellipsis=True, pad=True) for cell, width in cells).rstrip()

    def headings(self) -> Content:
        phases = [phase.capitalize() for phase in PHASES] if self.has_words else ["Plan", "Build", "Validate"]
        return " " + self.line(text("  Project"), text("Branch"), [*map(text, phases)], text("Launches")).stylize(MUTED)


class Line(Record):
    """A project's own line, or that of one of its concerns."""

    summary: Summary
    concern: Concern | None = None
    has_stem: bool = False
    """Whether a worktree of the same checkout comes below."""


class ProjectList(ScrollView, can_focus=False):
    """Draws the headings, and then only the lines that are in sight."""

    ALLOW_SELECT = False
    COMPONENT_CLASSES = {"list--selected"}

    class Picked(Message):
        def __init__(self, key: str, *, is_double_click: bool) -> None:
            super().__init__()
            self.key, self.is_double_click = key, is_double_click

    def __init__(self) -> None:
        super().__init__()
        self._summaries: Sequence[Summary] = ()
        self._lines: list[Line | None] = []
        """None is a blank line between checkouts."""
        self._selected: str | None = None
        self._columns = Columns()
        self._terminal_size = Size()
        self._strips: LRUCache[object, Strip] = LRUCache(256)

    def show(self, summaries: Sequence[Summary], selected: str | None) -> None:
        before = (self._selected, self._place_of_selection())
        self._selected = selected
        if summaries is not self._summaries:
            self._summaries = summaries
            self._lay_out()
        if before != (selected, self._place_of_selection()):  # otherwise the operator may have scrolled away
            self._reveal()
        self.refresh()

    def on_resize(self) -> None:
        self._lay_out()
        self.call_after_refresh(self._reveal)

    def render_lines(self, crop: Region) -> list[Strip]:
        if self._terminal_size != self.app.size:  # no resize event comes if only the terminal's height changed
            self.call_later(self.on_resize)
        return super().render_lines(crop)

    def on_click(self, event: events.Click) -> None:
        offset = event.get_content_offset(self)
        if offset is not None and (line := self._line_at(offset.y)):
            self.post_message(self.Picked(line.summary.key, is_double_click=event.chain == 2))

    def render_line(self, y: int) -> Strip:
        line, width = self._line_at(y), self.scrollable_content_region.width
        is_selected = bool(line and line.summary.key == self._selected)
        if line:
            pointer = text("›" if is_selected and not line.concern else " ", "bold $text-accent")
            words = _concern_line(line, width - 1) if line.concern else _project_line(line.summary, self._columns)
            content = pointer + words
        else:
            content = Content() if y or not self._lines else self._columns.headings()
        key = content.plain, tuple(content.spans), is_selected, width
        if key not in self._strips:  # styling is most of a line's cost, and few lines change between frames
            style = self.get_visual_style("list--selected") if is_selected else self.visual_style
            fitted = content.truncate(width, ellipsis=True, pad=True)
            self._strips[key] = Visual.to_strips(self, fitted, width, 1, style, pad=True)[0]
        return self._strips[key]

    def notify_style_update(self) -> None:
        super().notify_style_update()
        self._strips.clear()

    def _lay_out(self) -> None:
        """It is only as tall as its lines need. Checkouts are set apart by blank lines, if all of them still fit."""
        width, height = self._terminal_size = self.app.size
        room = max(height - 2 - min(height // 3, _MOST_ROWS_KEPT_FOR_PREVIEW), 2)  # the banner and the keys take two
        self._lines = list(_lines(self._summaries))
        if len(self._lines) >= room:
            self._lines = list(filter(None, self._lines))
        self.virtual_size = Size(0, len(self._lines) + 1)
        self.styles.height = min(len(self._lines) + 2, room)
        self._columns = Columns.fitting(self._summaries, width - 1)  # the last is the scroll bar's
        self.refresh()

    def _line_at(self, y: int) -> Line | None:
        index = y - 1 + self.scroll_offset.y
        return self._lines[index] if y and index < len(self._lines) else None

    def _place_of_selection(self) -> list[int]:
        return [index for index, line in enumerate(self._lines) if line and line.summary.key == self._selected]

    def _reveal(self) -> None:
        if place := self._place_of_selection():
            # The headings take a line. The two lines above are shown too, since they may be a worktree's checkout.
            region = Region(0, max(place[0] - 2, 0), 1, len(place) + 1 + min(place[0], 2))
            self.scroll_to_region(region, animate=False, immediate=True, force=True)


def _lines(summaries: Sequence[Summary]) -> Iterator[Line | None]:
    for summary, following in zip_longest(summaries, summaries[1:]):
        has_stem = bool(following and following.tree_mark)
        yield Line(summary)
        yield from (Line(summary, each, has_stem) for each in summary.concerns if each.condition.needs_attention)
        if following and not has_stem:
            yield None


def _concern_line(line: Line, width: int) -> Content:
    concern = line.concern
    assert concern
    indent = text("│ " if line.has_stem else "  ", _LINE) + ("  " if line.summary.tree_mark else "")
    output = text(f" · {concern.last_output}" if concern.last_output else "", MUTED)
    style = colour(concern.condition.status)
    full = indent + text(concern.first_line, style) + output
    return indent + text(concern.brief, style) + output if full.cell_length > width and concern.brief else full


def _name(summary: Summary) -> Content:
    condition = summary.condition
    style = "bold" if condition.needs_attention else MUTED if condition is Condition.GONE else ""
    return Content.assemble(
        text(f"{summary.tree_mark} ", _LINE) if summary.tree_mark else "",
        text(f"{condition.symbol} ", f"bold {colour(condition.status)}"),
        text(summary.name, style),
    )


def _project_line(summary: Summary, columns: Columns) -> Content:
    phases = [
        _phase(status, is_idle=phase in summary.idly_ready, has_word=columns.has_words)
        for phase, status in zip(PHASES, summary.phases, strict=False)
    ]
    if summary.condition is Condition.GONE:
        phases = [text(summary.concerns[0].reason, f"italic {MUTED}")]
    elif not phases:
        phases = [text("damaged", f"italic {colour(Condition.DAMAGED.status)}")]
    forms = list(_launches(summary))
    launches = next((form for form in forms if form.cell_length <= columns.launches), forms[-1])
    return columns.line(_name(summary), text(shown(summary.branch), MUTED), phases, launches)


def _phase(status: Status | None, *, is_idle: bool, has_word: bool) -> Content:
    if status is None:
        return text("… comparing" if has_word else " …", MUTED)
    if is_idle:
        return text(NO_CHECKS if has_word else " -", MUTED)
    word = "stopped" if status is Status.INTERRUPTED else status.lower()
    return text(f"{SYMBOLS[status]} {word}" if has_word else f" {SYMBOLS[status]}", colour(status))


def _launches(summary: Summary) -> Iterator[Content]:
    """Ways to write the column, from the fullest to the briefest."""
    labels = [text(each.label, colour(each.condition.status)) for each in summary.launches]
    times = [text(f" {each.when}".rstrip(), MUTED) for each in summary.launches]
    comma = text(", ", MUTED)
    yield comma.join(label + time for label, time in zip(labels, times, strict=True))
    if labels:
        more = text(f" +{len(labels) - 1}" if labels[1:] else "", MUTED)
        yield comma.join([labels[0] + times[0], *labels[1:]])
        yield labels[0] + times[0] + more
        yield labels[0] + more


class ProjectPreview(Widget):
    def __init__(self, *, can_act: bool) -> None:
        super().__init__()
        self._can_act = can_act
        self._summary: Summary | None = None
        self._output = ""

    def show(self, summary: Summary) -> None:
        """Call this again to follow the output."""
        output = _output(summary.log)
        if (summary, output) == (self._summary, self._output):
            return
        self._summary, self._output = summary, output
        set_tone(self, summary.condition.status)
        self.border_title = Content.assemble(
            text(summary.name, "bold $foreground"), text(f" · {_place(summary.project.root)}", MUTED)
        )
        self.border_subtitle = keys(*_next_keys(summary, can_act=self._can_act)) or None
        self.refresh()

    def render(self) -> Content:
        """The words come first, and the output gets the lines that are left."""
        width, height = self.size
        if not self._summary or width < 3:
            return Content()
        lines = [line for paragraph in _paragraphs(self._summary) for line in paragraph.wrap(width)]
        output = [line for line in self._output.splitlines() if line.strip()]
        room = height - min(len(output), _LEAST_OUTPUT_LINES)
        if len(lines) > room > 0:
            lines[room - 1 :] = [lines[room - 1].rstrip().truncate(width - 2) + text(" …", MUTED)]
        for line in output[max(len(output) - height + len(lines), 0) :]:
            lines.append(Content.assemble(text("│ ", MUTED), text(line[: width * 2])).truncate(width, ellipsis=True))
        return Content("\n").join(lines)


def _output(log: Path | None) -> str:
    return plain(log_tail(log, _MOST_OUTPUT_LINES)) if log else ""


def _place(root: Path) -> str:
    home = Path("~").expanduser()
    return shown(str("~" / root.relative_to(home) if root.is_relative_to(home) else root))


def _paragraphs(summary: Summary) -> Iterator[Content]:
    if launch := summary.launch_to_see:
        yield from _about_launch(launch)
    elif not summary.concerns:
        yield text(_about_phases(summary))
    for concern in summary.concerns:
        if concern.condition not in (Condition.FAILED, Condition.DENIED):
            yield from _about_concern(concern)


def _about_launch(summary: LaunchSummary) -> Iterator[Content]:
    condition, launch = summary.condition, summary.launch
    words = text(f"{condition.symbol} {summary.result}", f"bold {colour(condition.status)}")
    yield words + text(f" · {summary.when}" if summary.when else "", MUTED)
    if changes := changes_sentence(launch):
        yield text(changes)
    if debrief := launch.debrief:
        yield from (text(f"Denied: {denial_line(each)}", "$text-warning") for each in debrief.denied[:_MOST_DENIALS])
        yield text(usage_line(debrief), MUTED)
    if recording := launch.recording:
        yield from (text(note, "$text-warning") for note in recording.all_notes)
    elif launch.state == "running":
        yield text("It is not recorded, so its output and its result are not kept.", MUTED)


def _about_concern(concern: Concern) -> Iterator[Content]:
    style = f"bold {colour(concern.condition.status)}"
    yield text(f"{concern.condition.symbol} {concern.reason}", style)
    if concern.recovery:
        yield Content.assemble(text("Recovery: ", "bold"), text(" ".join(concern.recovery.split())))
    for hint in concern.hints[:1]:
        yield Content.assemble(text("Likely: ", "bold"), text(str(hint)))


def _about_phases(summary: Summary) -> str:
    if None in summary.phases:
        return "Its results are being compared with its files."
    sentences = {
        Status.RUNNING: "Being checked now: {}.",
        Status.INTERRUPTED: "Stopped before there was a verdict: {}.",
        Status.STALE: "Out of date, since something changed after the last check: {}.",
        Status.READY: "READY: {}.",
        Status.PENDING: "Not checked yet: {}.",
    }
    found = {
        status: [p for p, own in zip(PHASES, summary.phases, strict=True) if own is status] for status in sentences
    }
    return "\n".join(sentences[status].format(listed(phases)) for status, phases in found.items() if phases)


def _next_keys(summary: Summary, *, can_act: bool) -> Iterator[tuple[str, str]]:
    if not summary.can_be_opened:
        return
    if can_act and summary.condition is Condition.DENIED:
        yield "enter", "open it, then L to learn"
        return
    yield "enter", "see its output" if summary.launch_to_see and summary.log and summary.phases else "open"
    if can_act and summary.condition in (Condition.HELD, Condition.BLOCKED, Condition.PAUSED):
        yield "r", "resume"
