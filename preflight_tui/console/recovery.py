"""The panel that says what is wrong, what to do, and which key comes next."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from textual.app import ComposeResult
from textual.content import Content
from textual.widget import Widget
from textual.widgets import Static

from preflight_tui.common.record import Record
from preflight_tui.common.status import PLACES, Status
from preflight_tui.common.text import listed, seconds
from preflight_tui.console.base import Page
from preflight_tui.console.styling import MUTED, colour, keys, set_tone, text, update
from preflight_tui.reporting.debrief import denial_line, usage_line
from preflight_tui.reporting.launches import changes_sentence, denial_summary, own_edits_sentence, result_sentence
from preflight_tui.reporting.wording import SYMBOLS, WARNING_SYMBOL, age, detail, in_brief, withheld_notice
from preflight_tui.state.results import ADOPTED
from preflight_tui.verdict.verdict import AGENT_GATE, Item
from preflight_tui.verdict.view import RunView

_MOST_REASONS = 3
_SHORTEST_NAME = 8
_MOST_OF_THE_HEIGHT = 0.75
"""As `max-height` in the style sheet."""
_LABEL_WIDTH = 11
_LEAST_WIDTH_FOR_LABELS = 60


class _Entry(NamedTuple):
    label: Content | None
    body: Content
    least_rows: int = 1
    """It is never cut shorter than this to make room for the others. With 0, it is left out before any other is cut."""


class Recovery(Page):
    def __init__(self, *, can_act: bool) -> None:
        super().__init__()
        self._can_act = can_act
        self._body = Static()
        self._keys: list[tuple[str, str]] = []
        self._key, self._title = "", _Title()
        self._entries: list[_Entry] = []

    def compose(self) -> ComposeResult:
        yield self._body

    def show(self, item: Item, view: RunView) -> None:
        if item.blockers:
            set_tone(self, Status.BLOCKED)
        else:
            set_tone(self, Status.PAUSED if view.paused_in else item.status)
        self._title = _title(item, view)
        self._keys = list(_next_keys(item, view)) if self._can_act else []
        self._entries = list(_entries(item, view))
        if self._key != item.key:
            self._key = item.key
            self.scroll_home(animate=False)
        self.on_resize()

    def on_resize(self) -> None:
        rows, is_cut = self._rows()
        update(self._body, Content("\n").join(rows))
        pairs = [*self._keys, ("tab", "more")] if is_cut else self._keys
        room = self.outer_size.width - 6
        self.border_title = _fitted_title(self._title, room)
        if keys(*pairs).cell_length > room:
            pairs = [(key, what.partition(" ")[0]) for key, what in pairs]
        while pairs and keys(*pairs).cell_length > room:
            pairs = pairs[:-1]
        self.border_subtitle = keys(*pairs) if pairs else None

    def watch_has_focus(self, has_focus: bool) -> None:
        super().watch_has_focus(has_focus)
        self.scroll_home(animate=False)
        self.on_resize()

    def _rows(self) -> tuple[list[Content], bool]:
        """The text, and whether it was cut to fit. With the focus it is whole, and scrolls."""
        assert isinstance(self.parent, Widget)
        width = max(self.size.width - 1, 20)
        height = max(int(self.parent.size.height * _MOST_OF_THE_HEIGHT) - self.gutter.height, 1)
        whole = [row for entry in self._entries for row in _wrapped(entry, width)]
        if self.has_focus or len(whole) <= height:
            return whole, False
        return _fitted(self._entries, width, height), True


class _Title(Record):
    name: str = ""
    where: str = ""
    where_in_brief: str = ""
    """With one worker, it leaves out the sandbox."""


def _title(item: Item, view: RunView) -> _Title:
    """The item's name, and where it runs."""
    workers = [str(view.facts.get(worker.id, f"{worker.role}: {worker.provider}")) for worker in item.workers]
    kind = "setup step" if item.step else "gate"
    where = " · ".join(workers) or (item.check.execution if item.check else kind)
    only = view.facts.get(item.workers[0].id) if len(item.workers) == 1 else None
    name = item.label if item.need else item.name
    return _Title("launch" if item.kind == "launch" else name, where, str(only.but(sandbox=None)) if only else where)


def _fitted_title(whole: _Title, room: int) -> Content:
    """The worker's method stays in sight. The sandbox gives way first, and then the name, which the list has too."""
    title, place = text(whole.name, "bold $foreground"), text(f" · {whole.where}", MUTED)
    if title.cell_length + place.cell_length > room:
        place = text(f" · {whole.where_in_brief}", MUTED)
    return title.truncate(max(room - place.cell_length, _SHORTEST_NAME), ellipsis=True) + place


def _with_code(sentence: str) -> Content:
    """Highlight what is between backticks. This is for Preflight's own sentences: the operator's stay as typed."""
    parts = sentence.split("`")
    return Content().join(text(part, "bold $text-accent" if index % 2 else "") for index, part in enumerate(parts))


def _entries(item: Item, view: RunView) -> Iterator[_Entry]:
    if view.paused_in:
        elsewhere = "" if view.paused_in == view.root else f" It was paused in the main checkout, {view.paused_in}."
        yield _Entry(
            text(" PAUSED ", "bold reverse $text-warning"),
            text(f"Nothing runs or launches until a resume.{elsewhere}"),
        )
    if item.blockers:
        yield from _block(item)
    style = "" if item.blockers or item.status is Status.PENDING else colour(item.status)
    if item.kind == "launch":
        yield _Entry(None, text(_launch_sentence(item), f"bold {style}" if item.needs_attention else style))
        yield from _recording_entries(item)
    elif not item.blockers:
        yield _Entry(None, text(_sentence(item, view), style))
        if item.status is Status.RUNNING and item.ran_because:
            yield _Entry(None, text(f"Why: {in_brief(item.ran_because)}", MUTED))
    if (launch := view.phase(item.phase).staled_by) and (item.status is Status.STALE or item.launch == launch):
        yield _Entry(None, text(f"The phase is {own_edits_sentence(launch)}", MUTED))
    if item.changed:
        changes = "; ".join((each.binding == "source" and each.names) or each.text for each in item.changes)
        yield _Entry(None, Content.assemble(text("Changed since: ", "bold $text-warning"), text(changes)))
    for warning in item.warnings:
        yield _Entry(text(f"{WARNING_SYMBOL} Warning", "bold $text-warning"), text(warning))
    if notice := withheld_notice(item, view):
        yield _Entry(text("Withheld", f"bold {MUTED}"), _with_code(notice).stylize_before(MUTED), least_rows=0)


def _block(item: Item) -> Iterator[_Entry]:
    """What is wrong, and the way forward. A fix that is cut short is of no use, so it gives way last."""
    blockers = item.blockers
    least_rows = 2 if len(blockers) == 1 else 1
    for blocker in blockers[:_MOST_REASONS]:
        yield _Entry(None, text(f"{SYMBOLS[Status.BLOCKED]} {blocker.reason}", "bold $text-error"), least_rows)
    if len(blockers) > _MOST_REASONS:
        yield _Entry(None, text(f"  and {len(blockers) - _MOST_REASONS} more, under Details", "$text-error"))
    if item.key_line:
        yield _Entry(text("Output", "bold $text-error"), text(item.key_line), least_rows=2)
    recovery = text("\n".join(item.recoveries).strip(), "bold")
    yield _Entry(text(" RECOVERY ", "bold reverse $text-error"), recovery, least_rows=2)
    for hint in item.hints:
        yield _Entry(text("Likely", "bold $text-warning"), text(hint.cause), least_rows=2)
        yield _Entry(text("Fix", "bold $text-warning"), _with_code(hint.fix), least_rows=6)


def _sentence(item: Item, view: RunView) -> str:
    symbol, probes = SYMBOLS[item.status], [probe for _, probe in item.probes]
    match item.status:
        case Status.READY if item.step and item.results[0].summary == ADOPTED:
            return f"{symbol} Adopted: {item.step.creates} was already there, so the step did not run."
        case Status.READY if item.step:
            outcome = f"made {item.step.creates}" if item.step.creates else "succeeded"
            return f"{symbol} Done: it {outcome}, and its paths have not changed since."
        case Status.READY if (item.kind, item.name) == ("gate", AGENT_GATE) and not all(r.probes for r in item.results):
            return f"{symbol} The launch can't be rehearsed, and has nothing else to probe, so it may start."
        case Status.READY if (item.kind, item.name) == ("gate", AGENT_GATE):
            edits = [name for worker in item.workers if worker.rehearsed for name in worker.rehearsed.edits]
            can_edit = f" It can edit in {listed(dict.fromkeys(edits))}" if edits else ""
            return f"{symbol} The launch starts as written, and has the credential that it needs.{can_edit}"
        case Status.READY if item.need:
            return f"{symbol} {item.need.promise}"
        case Status.READY if item.check and item.check.tool:
            return f"{symbol} The agent made the call, and the server reported no error."
        case Status.READY if item.is_workspace_only:
            how = f"Reused, {age(item)}" if item.is_reused else f"Passed in {seconds(sum(p.duration for p in probes))}"
            return f"{symbol} {how}. It is probed in the workspace only (copy: false)."
        case Status.READY if item.is_reused:
            return f"{symbol} Reused, {age(item)}: nothing that it depends on has changed."
        case Status.READY if probes:
            return (
                f"{symbol} Passed in the workspace and the source copy, in {seconds(sum(p.duration for p in probes))}."
            )
        case Status.READY:
            return f"{symbol} This gate holds: {detail(item)}."
        case Status.RUNNING:
            places = [PLACES[probe.context] for probe in probes if probe.status is Status.RUNNING]
            between = "Passed in the workspace" + ("" if item.is_workspace_only else "; the copy is next")
            now = f"Running in {places[0]}, {detail(item)}" if places else between
            return f"{symbol} {now}."
        case Status.STALE:
            return f"{symbol} It was READY, but that is out of date."
        case Status.INTERRUPTED:
            return f"{symbol} Its executor ended before it did, so it has no verdict."
        case Status.PAUSED:
            return f"{symbol} It was stopped before it had a verdict."
    if item.stopped_by:
        return f"Not run, since its agent did not start. The {item.stopped_by} gate says why."
    if item.name == "approval" and item.kind == "gate":
        return "Nothing is approved yet. A runner check executes project code outside any sandbox."
    return "Waiting for its turn." if view.is_running else "Not run yet."


def _launch_sentence(item: Item) -> str:
    assert item.launch
    if summary := denial_summary(item.launch):
        return f"{SYMBOLS[item.status]} {item.name} {summary}"
    frozen = "environment and command are" if item.launch.has_own_command else "environment is"
    return {
        "checking": "It is being checked.",
        "held": f"Held until a resume admits it. Its {frozen} frozen: to change that, cancel it and start it again.",
        "refused": f"Refused ({item.launch.cause}). It is not waiting: start it again once the cause is fixed.",
        "running": f"Admitted, and running as process {item.launch.pid}.",
        "ended": f"{SYMBOLS[item.status]} {result_sentence(item.launch)}",
    }[item.launch.state]


def _recording_entries(item: Item) -> Iterator[_Entry]:
    if item.launch and item.launch.recording:
        recording, debrief = item.launch.recording, item.launch.debrief
        if debrief and debrief.denied:
            lines = [denial_line(denial) for denial in debrief.denied[:_MOST_REASONS]]
            if more := len(debrief.denied) - len(lines):
                lines.append(f"and {more} more, under Details")
            yield _Entry(text(" DENIED ", "bold reverse $text-warning"), text("\n".join(lines), "bold"), least_rows=2)
        if (changes := changes_sentence(item.launch)) and (recording.changed_count or not item.launch.denials):
            yield _Entry(None, text(changes))
        if debrief and item.launch.outcome:
            yield _Entry(None, text(usage_line(debrief), MUTED), least_rows=0)
        for note in recording.all_notes:
            yield _Entry(text(f"{WARNING_SYMBOL} Warning", "bold $text-warning"), text(note))


def _next_keys(item: Item, view: RunView) -> Iterator[tuple[str, str]]:
    review = view.review
    if item.can_be_fixed and (item.workers or item.hints) and review and not review.changes and not view.paused_in:
        yield "F", "fix"
    if item.kind == "launch" and item.launch and item.launch.denials:
        yield "L", "learn"
    if item.launch and item.launch.state == "held":
        yield "x", "cancel"
    elif file := next((blocker.file for blocker in item.blockers if blocker.file), None):
        yield "e", f"edit {file.rpartition('/')[2]}"
    if item.blockers and (
        item.step or item.workers or (item.check and (item.check.execution == "worker" or item.hints))
    ):
        yield "E", "settings"
    if review and not review.allows(item.phase) and review.changes:
        yield "A", "review"
    elif view.paused_in or (view.status is not Status.READY and not view.is_running):
        yield "r", "resume"
    elif view.is_running:
        yield "p", "pause"
    if not item.blockers and any(other.blockers for other in view.items):
        yield "n", "next blocked"


def _wrapped(entry: _Entry, width: int) -> list[Content]:
    """Where there is room, the labels get a column of their own."""
    label, body, _ = entry
    if not label or width < _LEAST_WIDTH_FOR_LABELS:
        return [row.rstrip() for row in (Content.assemble(label, " ", body) if label else body).wrap(width)]
    return [
        (Content() if index else label).truncate(_LABEL_WIDTH, pad=True) + row.rstrip()
        for index, row in enumerate(body.wrap(width - _LABEL_WIDTH))
    ]


def _fitted(entries: Sequence[_Entry], width: int, height: int) -> list[Content]:
    """The rows for a panel that can't hold everything. The longest entries lose their ends, as far as they may."""
    entries = [entry for entry in entries if entry.least_rows]
    paragraphs = [_wrapped(entry, width) for entry in entries]
    lengths = [min(len(rows), height) for rows in paragraphs]
    while sum(lengths) > height:
        spare = [length - entry.least_rows for length, entry in zip(lengths, entries, strict=True)]
        if max(spare) <= 0:
            break
        lengths[spare.index(max(spare))] -= 1
    return [row for rows, length in zip(paragraphs, lengths, strict=True) for row in _cut(rows, length, width)]


def _cut(rows: list[Content], length: int, width: int) -> list[Content]:
    if len(rows) <= length:
        return rows
    return [*rows[: length - 1], rows[length - 1].truncate(width - 1) + "…"]
