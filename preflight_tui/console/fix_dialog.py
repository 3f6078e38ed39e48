"""The dialog of `F`: the candidates, the trials as they run, and the proven change."""

import re
from collections.abc import Collection, Iterator, Sequence
from difflib import SequenceMatcher

from textual.binding import Binding
from textual.content import Content
from textual.geometry import Region

from preflight_tui.advice.grant import Grant
from preflight_tui.common.status import Status
from preflight_tui.common.text import listed, shown
from preflight_tui.console.base import Changed
from preflight_tui.console.details import difference
from preflight_tui.console.dialogs import CURSOR, ChoosingDialog, page_width
from preflight_tui.console.styling import MUTED, colour, hanging, keys, text
from preflight_tui.fixing.proposal import (
    Proof,
    Proposal,
    Trial,
    by_hand,
    conclusion,
    granted,
    outside_notice,
    trial_title,
    without_candidates,
)
from preflight_tui.live.fixing import Fixing
from preflight_tui.live.watched_project import Follower
from preflight_tui.reporting.wording import SYMBOLS, WARNING_SYMBOL

_BLANK = Content()
_LEAST_ROOM_FOR_A_REASON = 12
_HEADINGS = {False: "Trials keep only what is needed of these:", True: "These are tried only if you allow them:"}


class FixDialog(ChoosingDialog, Follower):
    """Its result is whether the operator accepted what was proven.

    The key that starts the trials is not the one that accepts, so a key that repeats grants nothing unseen.
    """

    BINDINGS = [
        Binding("escape,q", "leave", show=False),
        Binding("enter,F", "try", show=False),
        Binding("y", "accept", show=False),
        Binding("space", "allow", show=False),
    ]

    def __init__(self, fixing: Fixing) -> None:
        super().__init__()
        self.fixing = fixing
        self._choices = [grant.name for grant in self.fixing.proposal.candidates if grant.needs_consent]
        self._allowed: set[str] = set()
        self._shown_stage = ""
        self._lines: list[Content] = []

    def on_unmount(self) -> None:
        self.fixing.cancel()

    def changed(self) -> None:
        self.post_message(Changed())

    def on_changed(self) -> None:
        self._draw()

    def action_leave(self) -> None:
        self.fixing.cancel()
        self.dismiss(False)

    def action_try(self) -> None:
        if self.fixing.stage == "choosing" and self.fixing.proposal.can_be_tried(self._allowed):
            self.fixing.try_candidates(self._allowed, self)
            self._draw()

    def action_accept(self) -> None:
        if self._shown_stage == "proven" and self._acceptance():
            self.dismiss(True)

    def action_allow(self) -> None:
        if self.fixing.stage == "choosing" and self._choices:
            self._allowed ^= {self._choices[self._cursor]}
            self._draw()

    def action_move(self, step: int) -> None:
        if self.fixing.stage == "choosing" and 0 <= self._cursor + step < len(self._choices):
            self._cursor += step
            self._draw()
            row = next(index for index, line in enumerate(self._lines) if line.plain.startswith(CURSOR))
            self._page.scroll_to_region(Region(0, row, 1, 2), animate=False)
        else:
            self._page.scroll_relative(y=step, animate=False)

    def _acceptance(self) -> str:
        """What `y` would do."""
        proof = self.fixing.proof
        if not proof or not proof.has_helped:
            return ""
        if not proof.grants:
            return "check again"
        return "write, approve and check" if proof.text is not None else ""

    def _draw(self) -> None:
        fixing, offered = self.fixing, []
        stage = self._shown_stage = fixing.stage
        width = page_width(self.app)
        if stage == "choosing":
            selected = self._choices[self._cursor] if self._choices else None
            title, body = "What might help", _candidates_page(fixing.proposal, self._allowed, selected, width)
            action = "try them" if fixing.proposal.candidates else "run it outside"
            offered += [("enter", action)] if fixing.proposal.can_be_tried(self._allowed) else []
            offered += [("space", "allow")] if self._choices else []
        elif stage == "proven" and fixing.proof:
            title = "The proven change" if fixing.proof.grants else "No change"
            body = _proof_page(fixing.proof, fixing.trials, width)
            offered += [("y", self._acceptance())] if self._acceptance() else []
        else:
            title, body = "Trials", _trials_page(fixing.trials, fixing.message, width)
        self._page.border_title = text(f"Fix · {title}", "bold")
        self._page.border_subtitle = keys(*offered, ("esc", "cancel" if stage == "trying" else "go back"))
        self._lines = body
        self._body.update(Content("\n").join(body))
        if stage == "trying":
            self._page.scroll_end(animate=False)
        elif stage == "proven":
            self._page.scroll_home(animate=False)


def _candidates_page(proposal: Proposal, allowed: Collection[str], selected: str | None, width: int) -> list[Content]:
    """One `Content` for each line on the screen. The selected candidate's starts with `CURSOR`."""
    blocked = text(f"{SYMBOLS[Status.BLOCKED]} {listed([each.label for each in proposal.targets])}", "bold $text-error")
    lines = blocked.wrap(width)
    if notice := outside_notice(proposal):  # it comes first, so that no list of candidates pushes it out of view
        lines += text(f"{WARNING_SYMBOL} {notice}", "$text-warning").wrap(width)
    if not proposal.candidates:
        advice = dict.fromkeys(line for target in proposal.targets for line in without_candidates(target))
        return [*lines, *map(text, advice)]
    column = min(max(len(shown(grant.name)) for grant in proposal.candidates), width // 3)
    for needs_consent, heading in _HEADINGS.items():
        group = [grant for grant in proposal.candidates if grant.needs_consent is needs_consent]
        lines += [_BLANK, text(heading, MUTED)] if group else []
        for grant in group:
            box = ("[x]" if grant.name in allowed else "[ ]") if needs_consent else " • "
            cursor = CURSOR if grant.name == selected else " "
            name = shown(grant.name)
            label = Content.assemble(text(f"{cursor}{box} ", "bold $text-accent"), text(f"{name:{column}}  ", "bold"))
            if len(name) > column:
                lines.append(label)
                label = Content(" " * (column + 7))
            lines += hanging(label, Content.assemble(text(grant.effect), _warning(grant)), width)
    return lines


def _trials_page(tried: Sequence[Trial], note: str, width: int) -> list[Content]:
    lines = list(_trial_lines(tried, width))
    return [*lines, text(note, "$text-warning")] if note else lines or [text("Waiting for its turn.", MUTED)]


def _proof_page(proven: Proof, tried: Sequence[Trial], width: int) -> list[Content]:
    lines = []
    for target, grant in proven.grants:
        effect = Content.assemble(text(granted(target, grant), "bold"), _warning(grant))
        lines += hanging(text(f"{SYMBOLS[Status.READY]} ", "bold $text-success"), effect, width)
    if proven.grants and proven.text is None:
        sentence, changes = by_hand(proven)
        lines += [_BLANK, text(sentence, "$text-warning"), difference(changes)]
    elif proven.grants:
        lines += [_BLANK, text(proven.proposal.definition.settings_path, MUTED), *_changed_lines(proven, width)]
    if sentences := [text(line) for finding in proven.findings for line in conclusion(finding)]:
        lines += [_BLANK, *sentences] if lines else sentences
    return [*lines, _BLANK, *_trial_lines(tried, width)]


def _warning(grant: Grant) -> Content:
    return text(f" {WARNING_SYMBOL} {grant.warning}", "$text-warning") if grant.warning else _BLANK


def _trial_lines(tried: Sequence[Trial], width: int) -> Iterator[Content]:
    for index, trial in enumerate(tried):
        if not index or tried[index - 1].target is not trial.target:
            yield text(f"Trials of {trial.target.label}", MUTED)
        status = {None: Status.RUNNING, True: Status.READY, False: Status.BLOCKED}[trial.passed]
        mark = text(f" {SYMBOLS[status]} ", f"bold {colour(status)}")
        *rows, last = hanging(mark, text(trial_title(trial)), width)
        if trial.reason and width - last.cell_length >= _LEAST_ROOM_FOR_A_REASON:
            last = (last + text(f"  {shown(trial.reason)}", MUTED)).truncate(width, ellipsis=True)
        yield from (*rows, last)


def _changed_lines(proven: Proof, width: int) -> Iterator[Content]:
    """In a line that was edited, the words that are new stand out."""
    removed: list[str] = []
    for sign, line in proven.difference():
        rest, indent = shown(line).lstrip(" "), len(line) - len(line.lstrip(" "))
        style = {"+": "$text-success", "-": "$text-error"}.get(sign, MUTED)
        if sign == "+":
            body = _with_new_words(removed.pop(0) if removed else "", rest)
        else:
            removed = [*removed, rest] if sign == "-" else []
            body = text(rest, style)
        yield from hanging(text(f"{sign} {' ' * indent}", style), body, width)


def _with_new_words(old: str, new: str) -> Content:
    before, after = (re.findall(r"[\s,\[\]]|[^\s,\[\]]+", line) for line in (old, new))
    return Content().join(
        text("".join(after[start:end]), "$text-success" if kind == "equal" else "bold $text-success on $success 25%")
        for kind, _, _, start, end in SequenceMatcher(None, before, after, autojunk=False).get_opcodes()
    )
