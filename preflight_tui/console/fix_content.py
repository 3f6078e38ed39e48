"""What the fix dialog shows at each stage."""

import re
from collections.abc import Collection, Iterator, Sequence
from difflib import SequenceMatcher

from textual.content import Content

from preflight_tui.advice.grant import Grant
from preflight_tui.common.status import Status
from preflight_tui.common.text import listed, shown
from preflight_tui.console.details import difference
from preflight_tui.console.styling import MUTED, colour, text
from preflight_tui.fixing.proposal import Proof, Proposal, Trial, is_chosen
from preflight_tui.fixing.wording import NO_CANDIDATES, by_hand, conclusion, trial_title
from preflight_tui.reporting.wording import SYMBOLS, WARNING_SYMBOL

_BLANK = Content()


def candidates(proposal: Proposal, allowed: Collection[str], selected: str | None) -> Content:
    blocked = text(f"{SYMBOLS[Status.BLOCKED]} {listed([each.label for each in proposal.targets])}", "bold $text-error")
    if not proposal.candidates:
        advice = dict.fromkeys(line for target in proposal.targets for line in target.advice)
        return _joined([blocked, text(NO_CANDIDATES), *map(text, advice)])
    lines = [blocked, text("Preflight can try these, and keep only what is needed. Nothing is written yet.", MUTED)]
    for grant in sorted(proposal.candidates, key=lambda grant: grant.needs_consent):
        if grant.needs_consent and grant is next(each for each in proposal.candidates if each.needs_consent):
            lines += [_BLANK, text("Tried only if you allow it:", MUTED)]
        box = "[x]" if is_chosen(grant, allowed) else "[ ]"
        cursor = text("›" if grant.name == selected else " ", "bold $text-accent")
        mark = text(box, "bold $text-accent") if grant.needs_consent else text("  •", MUTED)
        lines.append(Content.assemble(cursor, mark, " ", text(shown(grant.name), "bold"), "  ", text(grant.effect)))
        if grant.name in (selected, *allowed):
            lines += _warning(grant)
    return _joined(lines)


def trials(tried: Sequence[Trial], note: str) -> Content:
    lines = list(_trial_lines(tried))
    return _joined([*lines, text(note, "$text-warning")] if note else lines or [text("Waiting for its turn.", MUTED)])


def proof(proven: Proof, tried: Sequence[Trial]) -> Content:
    lines = []
    for target, grant in proven.grants:
        who = text(f"{SYMBOLS[Status.READY]} {shown(target.role or target.name)} can then: ", "bold $text-success")
        lines += [Content.assemble(who, text(grant.effect, "bold")), *_warning(grant)]
    if proven.grants and proven.text is None:
        sentence, changes = by_hand(proven)
        lines += [_BLANK, text(sentence, "$text-warning"), difference(changes)]
    elif proven.grants:
        lines += [_BLANK, text(proven.proposal.definition.settings_path, MUTED), *_changed_lines(proven)]
    if sentences := [text(line) for finding in proven.findings for line in conclusion(finding)]:
        lines += [_BLANK, *sentences] if lines else sentences
    return _joined([*lines, _BLANK, *_trial_lines(tried)])


def _warning(grant: Grant) -> list[Content]:
    return [text(f"     {WARNING_SYMBOL} {grant.warning}", "$text-warning")] if grant.warning else []


def _trial_lines(tried: Sequence[Trial]) -> Iterator[Content]:
    for index, trial in enumerate(tried):
        if not index or tried[index - 1].target is not trial.target:
            yield text(f"Trials of {trial.target.label}", MUTED)
        status = {None: Status.RUNNING, True: Status.READY, False: Status.BLOCKED}[trial.passed]
        line = Content.assemble(text(f" {SYMBOLS[status]} ", f"bold {colour(status)}"), text(trial_title(trial)))
        yield Content.assemble(line, text(f"  {shown(trial.reason)[:120]}", MUTED)) if trial.reason else line


def _changed_lines(proven: Proof) -> Iterator[Content]:
    """In a line that was edited, the words that are new stand out."""
    removed: list[str] = []
    for line in proven.difference():
        sign, rest = line[0], shown(line[1:])
        if sign == "+":
            yield Content.assemble(
                text("+ ", "$text-success"), _with_new_words(removed.pop(0) if removed else "", rest)
            )
        else:
            removed = [*removed, rest] if sign == "-" else []
            yield text(f"{sign} {rest}", "$text-error" if sign == "-" else MUTED)


def _with_new_words(old: str, new: str) -> Content:
    before, after = (re.findall(r"[\s,\[\]]|[^\s,\[\]]+", line) for line in (old, new))
    return Content().join(
        text("".join(after[start:end]), "$text-success" if kind == "equal" else "bold $text-success on $success 25%")
        for kind, _, _, start, end in SequenceMatcher(None, before, after, autojunk=False).get_opcodes()
    )


def _joined(lines: Sequence[Content]) -> Content:
    return Content("\n").join(lines)
