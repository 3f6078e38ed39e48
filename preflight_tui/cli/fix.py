"""`preflight fix`."""

import os
import re
import sys
from argparse import Namespace
from collections.abc import Collection, Iterator

from preflight_tui.attempt.attempt import attempt
from preflight_tui.attempt.request import AttemptRequest
from preflight_tui.cli.output import as_json, conclude, emit, exit_code, note, run_of, say
from preflight_tui.cli.progress import with_progress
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
from preflight_tui.fixing.trials import TrialRequest, prove
from preflight_tui.launching.resume import check_again
from preflight_tui.reporting.report import report
from preflight_tui.reporting.text import difference, marked, styled
from preflight_tui.reporting.wording import SYMBOLS, how_to_resume
from preflight_tui.state.outputs import own_outputs, writing_to
from preflight_tui.verdict.observer import Observer
from preflight_tui.verdict.run import Run
from preflight_tui.verdict.view import RunView, view_of

_LINE_COLOURS = {"+": "32", "-": "31", " ": "2"}
_WIDEST_COLUMN = 30


def fix_command(options: Namespace) -> int:
    run = run_of(options)
    with writing_to(run.store, own_outputs(), run.project):
        return _Fix(run, options).carry_out()


class _Fix:
    """Signals are caught only while something runs, so that ctrl+c at a question ends the command at once."""

    def __init__(self, run: Run, options: Namespace) -> None:
        self._run, self._options = run, options
        self._tell = note if options.json else say
        self._may_ask = not options.yes and sys.stdin is not None and sys.stdin.isatty() and sys.stderr.isatty()
        self._check = with_progress(AttemptRequest("fix"))

    def carry_out(self) -> int:
        proposal, view = propose(self._run, self._options.id, os.environ), Observer(self._run).view()
        if view.paused_in:
            self._tell(f"The run is paused, so nothing was tried. {how_to_resume(view)}")
            return self._end(proposal, None)
        if not proposal.targets and any(item.status is not Status.READY for item in view.items):
            signals = Signals()
            view = view_of(attempt(self._run, self._check, signals).verdict)
            if signals():
                return signals.or_else(0)
            signals.stop_catching()
            proposal = propose(self._run, self._options.id, os.environ)
        if not proposal.targets:
            self._tell(f"{shown(self._options.id)} is not blocked." if self._options.id else "No check is blocked.")
            return self._end_with_verdict(view, proposal, None)
        self._tell(*_candidate_lines(proposal))
        allowed = self._consent(proposal)
        if not proposal.can_be_tried(allowed):
            return self._end(proposal, None)
        if not self._agrees("Try them? The settings are not changed yet." if proposal.candidates else "Run it?"):
            self._tell("Nothing was tried." if self._may_ask else "Nothing was tried. To go on, add --yes.")
            return self._end(proposal, None)
        return self._try(proposal, allowed)

    def _try(self, proposal: Proposal, allowed: Collection[str]) -> int:
        signals = Signals()
        request = TrialRequest(proposal, allowed, dict(os.environ), lambda trial: note(*_trial_lines(trial)), note)
        proof = prove(self._run, request, signals)
        if not proof or signals():
            self._tell("Stopped. The settings are as they were.")
            return signals.or_else(self._end(proposal, None))
        signals.stop_catching()
        self._tell(*_proof_lines(proof))
        if not proof.grants and all(finding.proven is None for finding in proof.findings):
            return self._end(proposal, proof)
        if proof.grants and (proof.text is None or not self._agrees("Write this change, and approve it?")):
            self._tell("The settings are as they were.")
            return self._end(proposal, proof)
        signals = Signals()
        if proof.grants:
            apply(self._run, proof)
            self._tell(f"Wrote {proposal.definition.settings_path}, and approved the change.", "")
        view = view_of(check_again(self._run, self._check, signals))
        return signals.or_else(self._end_with_verdict(view, proposal, proof))

    def _consent(self, proposal: Proposal) -> set[str]:
        allowed = set(self._options.allow)
        for name in sorted(allowed - {grant.name for target in proposal.targets for grant in target.grants}):
            note(f"--allow: {shown(name)} is not among the candidates.")
        waiting = [grant.name for grant in proposal.candidates if grant.needs_consent and grant.name not in allowed]
        if waiting and self._may_ask:
            answer = self._answer("Names to allow as well, or just Enter for none:")
            # A hook's name may have spaces and commas in it.
            allowed |= {name for name in waiting if re.search(rf"(?<![^\s,]){re.escape(name)}(?![^\s,])", answer)}
        elif waiting:
            self._tell("One marked with ! is tried only if you name it with --allow.")
        return allowed

    def _agrees(self, question: str) -> bool:
        if self._options.yes:
            return True
        return self._may_ask and self._answer(f"{question} [y/N]").strip().lower() in ("y", "yes")

    def _answer(self, question: str) -> str:
        import termios

        termios.tcflush(sys.stdin, termios.TCIFLUSH)  # a yes that was typed ahead is no answer to this question
        print(question, end=" ", file=sys.stderr, flush=True)
        return sys.stdin.readline()

    def _end(self, proposal: Proposal, proof: Proof | None) -> int:
        """End with nothing changed."""
        view = Observer(self._run).view()
        if self._options.json:
            emit(as_json(report(view) | {"fixes": fixes_report(proposal, proof, is_applied=False)}))
        return exit_code(view)

    def _end_with_verdict(self, view: RunView, proposal: Proposal, proof: Proof | None) -> int:
        if not self._options.json:
            return conclude(view, self._options)
        emit(as_json(report(view) | {"fixes": fixes_report(proposal, proof, is_applied=True)}))
        return exit_code(view)


def _candidate_lines(proposal: Proposal) -> Iterator[str]:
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


def _trial_lines(trial: Trial) -> Iterator[str]:
    if trial.passed is None:
        yield styled(f"{SYMBOLS[Status.RUNNING]} {trial.target.label} {trial_title(trial)}", "2")
    elif trial.passed:
        yield f"  {marked(Status.READY, f'{SYMBOLS[Status.READY]} passes')}"
    else:
        yield f"  {SYMBOLS[Status.BLOCKED]} {shown(trial.reason)[:200]}"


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
        yield styled(f"The proven change to {proof.proposal.definition.settings_path}:", "1")
        yield from (styled(f"{line[0]} {shown(line[1:])}", _LINE_COLOURS[line[0]]) for line in proof.difference())
    yield ""
    for target, grant in proof.grants:
        yield shown(granted(target, grant))
        if grant.warning:
            yield f"  {styled(grant.warning, '33')}"
