"""The panel under the overview's table: why the selected project needs the operator, and the end of its output."""

from collections.abc import Iterator
from pathlib import Path

from textual.content import Content
from textual.widget import Widget

from preflight_tui.common.status import PHASES, Status
from preflight_tui.common.text import listed, plain, shown
from preflight_tui.console.styling import MUTED, colour, keys, set_tone, text
from preflight_tui.reporting.condition import Condition
from preflight_tui.reporting.launch_summary import LaunchSummary
from preflight_tui.reporting.launches import changes_sentence
from preflight_tui.reporting.log_tail import log_tail
from preflight_tui.reporting.overview import Concern, Summary

_LEAST_OUTPUT_LINES = 2
_MOST_OUTPUT_LINES = 100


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
        if concern.condition is not Condition.FAILED:
            yield from _about_concern(concern)


def _about_launch(summary: LaunchSummary) -> Iterator[Content]:
    condition, launch = summary.condition, summary.launch
    words = text(f"{condition.symbol} {summary.result.removesuffix('.')}", f"bold {colour(condition.status)}")
    yield words + text(f" · {summary.when}" if summary.when else "", MUTED)
    if changes := changes_sentence(launch):
        yield text(changes)
    if launch.recording:
        yield from (text(note, "$text-warning") for note in launch.recording.notes)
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
    yield "enter", "see its output" if summary.launch_to_see and summary.log and summary.phases else "open"
    if can_act and summary.condition in (Condition.HELD, Condition.BLOCKED, Condition.PAUSED):
        yield "r", "resume"
