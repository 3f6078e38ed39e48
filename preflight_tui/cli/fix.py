"""`preflight fix`: propose candidates, ask, try them, ask again, and apply what is proven.

Signals are caught only while something runs, so that ctrl+c at a question ends the command at once.
"""

import os
import re
from argparse import Namespace
from collections.abc import Iterator

from preflight_tui.attempt.attempt import run_attempt
from preflight_tui.attempt.base import AttemptRequest
from preflight_tui.cli.output import as_json, ask, can_ask, conclude, emit, exit_code, note, run_of, say, says_yes
from preflight_tui.cli.progress import Progress
from preflight_tui.common.signals import Signals
from preflight_tui.common.status import Status
from preflight_tui.common.text import shown
from preflight_tui.fixing.applying import apply
from preflight_tui.fixing.candidates import propose
from preflight_tui.fixing.proposal import (
    Proof,
    Proposal,
    Trial,
    by_hand,
    conclusion,
    fixes_report,
    granted,
    outside_notice,
    trial_title,
    without_candidates,
)
from preflight_tui.fixing.trials import TrialListener, TrialRequest, prove
from preflight_tui.launching.resume import check_again
from preflight_tui.reporting.report import report
from preflight_tui.reporting.text import BOLD, DIM, GREEN, RED, YELLOW, difference, marked, styled
from preflight_tui.reporting.wording import SYMBOLS, how_to_resume
from preflight_tui.state.outputs import own_outputs, writing_to
from preflight_tui.verdict.observer import Observer
from preflight_tui.verdict.run import Run
from preflight_tui.verdict.view import RunView, view_of

_LINE_COLOURS = {"+": GREEN, "-": RED, " ": DIM}
_WIDEST_COLUMN = 30


def fix_command(options: Namespace) -> int:
    run = run_of(options)
    with writing_to(run.store, own_outputs(), run.project):
        return _fix(run, options)


def _fix(run: Run, options: Namespace) -> int:
    operator = _Operator(options)
    proposal, view = propose(run, options.id, os.environ), Observer(run).view()
    if view.paused_in:
        operator.tell(f"The run is paused, so nothing was tried. {how_to_resume(view)}")
        return _end_unchanged(run, options, proposal)

    if not proposal.targets and any(item.status is not Status.READY for item in view.items):
        signals = Signals()  # a check that has no result yet may turn out to be blocked
        view = view_of(run_attempt(run, AttemptRequest("fix"), Progress(), signals).verdict)
        if signals():
            return signals.or_else(0)
        signals.stop_catching()
        proposal = propose(run, options.id, os.environ)
    if not proposal.targets:
        operator.tell(f"{shown(options.id)} is not blocked." if options.id else "No check is blocked.")
        return _end_with_verdict(view, options, proposal)

    operator.tell(*_candidate_lines(proposal))
    allowed = operator.allowed_names(proposal)
    if not proposal.can_be_tried(allowed):
        return _end_unchanged(run, options, proposal)
    if not operator.agrees("Try them? The settings are not changed yet." if proposal.candidates else "Run it?"):
        operator.tell("Nothing was tried." if operator.can_be_asked else "Nothing was tried. To go on, add --yes.")
        return _end_unchanged(run, options, proposal)

    signals = Signals()
    request = TrialRequest(proposal, allowed, dict(os.environ))
    proof = prove(run, request, _TrialProgress(), signals)
    if not proof or signals():
        operator.tell("Stopped. The settings are as they were.")
        return signals.or_else(_end_unchanged(run, options, proposal))
    signals.stop_catching()

    operator.tell(*_proof_lines(proof))
    if not proof.has_helped:
        return _end_unchanged(run, options, proposal, proof)
    if proof.grants and (proof.text is None or not operator.agrees("Write this change, and approve it?")):
        operator.tell("The settings are as they were.")
        return _end_unchanged(run, options, proposal, proof)

    signals = Signals()
    if proof.grants:
        apply(run, proof)
        operator.tell(f"Wrote {proposal.definition.settings_path}, and approved the change.", "")
    view = view_of(check_again(run, AttemptRequest("fix"), Progress(), signals))
    return signals.or_else(_end_with_verdict(view, options, proposal, proof))


def _end_unchanged(run: Run, options: Namespace, proposal: Proposal, proof: Proof | None = None) -> int:
    view = Observer(run).view()
    if options.json:
        emit(as_json(report(view) | {"fixes": fixes_report(proposal, proof, is_applied=False)}))
    return exit_code(view)


def _end_with_verdict(view: RunView, options: Namespace, proposal: Proposal, proof: Proof | None = None) -> int:
    if not options.json:
        return conclude(view, options)
    emit(as_json(report(view) | {"fixes": fixes_report(proposal, proof, is_applied=True)}))
    return exit_code(view)


class _TrialProgress(Progress, TrialListener):
    def trial_changed(self, trial: Trial) -> None:
        note(_trial_line(trial))


class _Operator:
    """The operator's answers come from the flags or, in a terminal, from questions."""

    def __init__(self, options: Namespace) -> None:
        self._options = options
        self.tell = note if options.json else say
        self.can_be_asked = not options.yes and can_ask()

    def allowed_names(self, proposal: Proposal) -> set[str]:
        """The candidates that have the operator's consent."""
        allowed = set(self._options.allow)
        known = {grant.name for target in proposal.targets for grant in target.grants}
        for name in sorted(allowed - known):
            note(f"--allow: {shown(name)} is not among the candidates.")
        waiting = [grant.name for grant in proposal.candidates if grant.needs_consent and grant.name not in allowed]
        if waiting and self.can_be_asked:
            answer = ask("Names to allow as well, or just Enter for none:")
            # A hook's name may have spaces and commas in it.
            allowed |= {name for name in waiting if re.search(rf"(?<![^\s,]){re.escape(name)}(?![^\s,])", answer)}
        elif waiting:
            self.tell("One marked with ! is tried only if you name it with --allow.")
        return allowed

    def agrees(self, question: str) -> bool:
        if self._options.yes:
            return True
        return self.can_be_asked and says_yes(question)


def _candidate_lines(proposal: Proposal) -> Iterator[str]:
    for target in proposal.targets:
        yield marked(Status.BLOCKED, f"{SYMBOLS[Status.BLOCKED]} {target.label}")
        if not target.candidates:
            yield from (f"  {shown(line)}" for line in without_candidates(target))
            continue
        yield "  These might help. Each would let it:"
        width = min(max(len(shown(grant.name)) for grant in target.candidates), _WIDEST_COLUMN)
        for grant in target.candidates:
            name = styled(f"{shown(grant.name):{width}}", BOLD)
            yield f"  {'!' if grant.needs_consent else ' '} {name}  {shown(grant.effect)}"
            if grant.warning:
                yield f"    {'':{width}}  {styled(grant.warning, YELLOW)}"
    if notice := outside_notice(proposal):
        yield from ("", styled(notice, YELLOW))
    yield ""


def _trial_line(trial: Trial) -> str:
    if trial.passed is None:
        return styled(f"{SYMBOLS[Status.RUNNING]} {trial.target.label} {trial_title(trial)}", DIM)
    if trial.passed:
        return "  " + marked(Status.READY, f"{SYMBOLS[Status.READY]} passes")
    return f"  {SYMBOLS[Status.BLOCKED]} {shown(trial.reason)[:200]}"


def _proof_lines(proof: Proof) -> Iterator[str]:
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
        yield styled(f"The proven change to {proof.proposal.definition.settings_path}:", BOLD)
        yield from (styled(f"{sign} {shown(line)}", _LINE_COLOURS[sign]) for sign, line in proof.difference())
    yield ""
    for target, grant in proof.grants:
        yield shown(granted(target, grant))
        if grant.warning:
            yield f"  {styled(grant.warning, YELLOW)}"
