"""How a fix is put in words, for the console and the command line alike."""

from collections.abc import Iterator
from typing import Any

from preflight_tui.advice.grant import Grant
from preflight_tui.common.text import listed
from preflight_tui.fixing.proposal import Finding, Proof, Proposal, Target, Trial
from preflight_tui.manifest.difference import Change, changes

NO_CANDIDATES = "No change to the settings is known that could help."
_NO_EVIDENCE = "Its output points to no change to the settings."


def outside_notice(proposal: Proposal) -> str:
    """What the operator must be told before the trials start. It is empty if nothing would run outside an agent."""
    names = dict.fromkeys(target.name for target in proposal.targets if target.may_run_outside)
    if not names:
        return ""
    return (
        f"If no candidate helps, the command of {listed(names, len(names))} is run once outside the agent and its "
        "sandbox, with your own rights, to learn whether they are the cause."
    )


def trial_title(trial: Trial) -> str:
    if trial.is_outside:
        return "outside the agent and its sandbox"
    return f"with {listed([grant.name for grant in trial.grants], 12)}" if trial.grants else "with nothing added"


def without_candidates(target: Target) -> list[str]:
    return [_NO_EVIDENCE if target.may_run_outside else NO_CANDIDATES, *target.advice]


def granted(target: Target, grant: Grant) -> str:
    return f"{target.role or target.name} can then {grant.effect[:1].lower()}{grant.effect[1:]}"


def conclusion(finding: Finding) -> Iterator[str]:
    """Sentences for a target that gets no change of its own."""
    target = finding.target
    if finding.proven is not None:
        if not finding.proven:
            yield f"{target.label} passes with nothing added for it."
        return
    remaining = finding.remaining or target
    if finding.passes_outside:
        yield f"{target.label} passes outside the agent, so {_cause_in_agent(remaining)}."
    elif finding.passes_outside is False and not finding.untried:
        yield f"Nothing helped {target.label}, and it fails outside the agent too, so the sandbox is not the cause."
    elif finding.trials:
        yield f"Nothing helped {target.label}."
    elif not finding.untried:
        yield f"{target.label}: {NO_CANDIDATES}"
    if finding.untried:
        names = listed([grant.name for grant in finding.untried], 8)
        yield f"Not tried for {target.label}, since only you can choose them, as with `preflight fix --allow`: {names}."
    yield from remaining.advice


def _cause_in_agent(target: Target) -> str:
    if not target.sandbox:
        return "the cause is in the agent's shell or its variables"
    if target.refused_write:
        return f"the cause is its sandbox ({target.sandbox}), which refuses a write to {target.refused_write}"
    return f"the cause is its sandbox ({target.sandbox}), its shell or its variables"


def by_hand(proof: Proof) -> tuple[str, tuple[Change, ...]]:
    """What to say and show where the settings file can't be edited safely."""
    before = proof.proposal.definition
    sentence = (
        f"{before.settings_path} can't be edited safely, perhaps because of a YAML anchor. "
        "Make this change yourself, and approve it."
    )
    return sentence, changes(before, before.but(settings=proof.settings, has_settings=True))


def fixes_report(proposal: Proposal, proof: Proof | None, *, is_applied: bool) -> list[dict[str, Any]]:
    """The JSON report's `fixes`."""
    findings = proof.findings if proof else [Finding(target, None, 0) for target in proposal.targets]
    return [
        {
            "check": finding.target.name,
            "role": finding.target.worker.role if finding.target.worker else None,
            "candidates": [
                {"name": grant.name, "effect": grant.effect, "needs_allow": grant.needs_consent}
                for grant in finding.target.candidates
            ],
            "trials": finding.trials,
            "passes_outside": finding.passes_outside,
            "proven": [grant.name for grant in finding.proven or ()],
            "applied": is_applied and bool(finding.proven),
        }
        for finding in findings
    ]
