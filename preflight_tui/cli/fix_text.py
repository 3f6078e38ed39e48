"""What `preflight fix` prints."""

from collections.abc import Iterator

from preflight_tui.common.status import Status
from preflight_tui.common.text import shown
from preflight_tui.fixing.proposal import Proof, Proposal, Trial
from preflight_tui.fixing.wording import by_hand, conclusion, granted, outside_notice, trial_title, without_candidates
from preflight_tui.reporting.text import difference, marked, styled
from preflight_tui.reporting.wording import SYMBOLS

_LINE_COLOURS = {"+": "32", "-": "31", " ": "2"}
_WIDEST_COLUMN = 30


def candidates(proposal: Proposal) -> Iterator[str]:
    for target in proposal.targets:
        yield marked(Status.BLOCKED, f"{SYMBOLS[Status.BLOCKED]} {target.label}")
        if not target.candidates:
            yield from (f"  {shown(line)}" for line in without_candidates(target))
            continue
        yield "  These might help. Each would let it:"
        width = min(max(len(shown(grant.name)) for grant in target.candidates), _WIDEST_COLUMN)
        for grant in target.candidates:
            name = styled(f"{shown(grant.name):{width}}", "1")
            yield f"  {'!' if grant.needs_consent else ' '} {name}  {shown(grant.effect)}"
            if grant.warning:
                yield f"    {'':{width}}  {styled(grant.warning, '33')}"
    if notice := outside_notice(proposal):
        yield from ("", styled(notice, "33"))
    yield ""


def trial(trial: Trial) -> Iterator[str]:
    if trial.passed is None:
        yield styled(f"{SYMBOLS[Status.RUNNING]} {trial.target.label} {trial_title(trial)}", "2")
    elif trial.passed:
        yield f"  {marked(Status.READY, f'{SYMBOLS[Status.READY]} passes')}"
    else:
        yield f"  {SYMBOLS[Status.BLOCKED]} {shown(trial.reason)[:200]}"


def proof(proof: Proof) -> Iterator[str]:
    yield ""
    for finding in proof.findings:
        yield from map(shown, conclusion(finding))
    if not proof.grants:
        return
    if proof.text is None:
        sentence, changes = by_hand(proof)
        yield sentence
        yield from difference(changes)
    else:
        yield styled(f"The proven change to {proof.proposal.definition.settings_path}:", "1")
        yield from (styled(f"{line[0]} {shown(line[1:])}", _LINE_COLOURS[line[0]]) for line in proof.difference())
    yield ""
    for target, grant in proof.grants:
        yield shown(granted(target, grant))
        if grant.warning:
            yield f"  {styled(grant.warning, '33')}"
