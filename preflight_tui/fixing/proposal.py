"""A fix as values: what could be tried, each trial, and what was proven.

Their wording follows them, since the console and the command line share it. Nothing here runs or writes anything.
"""

from collections.abc import Collection, Iterable, Iterator
from difflib import unified_diff
from pathlib import Path
from typing import Any

from preflight_tui.advice.grant import Grant
from preflight_tui.agents.worker import Worker
from preflight_tui.common.record import Record
from preflight_tui.common.status import Phase
from preflight_tui.common.text import listed
from preflight_tui.manifest.definition import Definition
from preflight_tui.manifest.difference import Change, changes
from preflight_tui.manifest.settings import Settings

_NO_CANDIDATES = "No change to the settings is known that could help."
_NO_EVIDENCE = "Its output points to no change to the settings."


class Target(Record):
    """A blocked check or gate, for one worker or for the runner."""

    name: str
    phase: Phase
    worker: Worker | None
    role: str | None
    """The worker's role, if its command is the one in the settings and can therefore be changed."""
    grants: tuple[Grant, ...] = ()
    """From the narrowest to the widest."""
    advice: tuple[str, ...] = ()
    """What Preflight already advises, which may be a line for another file."""
    may_run_outside: bool = False
    """Whether it is a check of the operator's own that the agent ran in the workspace, where it failed."""
    sandbox: str | None = None
    refused_write: Path | None = None
    """The path that this sandbox kept it from writing."""

    @property
    def candidates(self) -> list[Grant]:
        """The grants that its failure points to."""
        return [grant for grant in self.grants if not grant.is_guess]

    @property
    def label(self) -> str:
        return f"{self.name} ({self.worker.role})" if self.worker else self.name

    def with_grants(self, settings: Settings, grants: Iterable[Grant]) -> Settings:
        for grant in grants:
            settings = grant.applied_to(settings, self.role)
        return settings


class Proposal(Record):
    """What could be tried. Making one runs nothing."""

    definition: Definition
    text: str
    """The settings file, as it was when the candidates were gathered."""
    targets: tuple[Target, ...]

    @property
    def candidates(self) -> list[Grant]:
        """Each once, though several targets may share it."""
        return list({grant.name: grant for target in self.targets for grant in target.candidates}.values())

    def can_be_tried(self, allowed: Collection[str]) -> bool:
        has_choice = any(is_chosen(grant, allowed) for target in self.targets for grant in target.grants)
        return has_choice or any(target.may_run_outside for target in self.targets)


def is_chosen(grant: Grant, allowed: Collection[str]) -> bool:
    """`allowed` has the names that the operator has consented to."""
    return grant.name in allowed or not (grant.needs_consent or grant.is_guess)


class Trial(Record):
    """One probe of a target, in both contexts, under changed settings. It is no result."""

    target: Target
    grants: tuple[Grant, ...]
    passed: bool | None = None
    """None while it runs."""
    reason: str = ""
    is_outside: bool = False
    """Whether it runs in the workspace alone, with no agent and so with no sandbox."""


class Finding(Record):
    target: Target
    proven: tuple[Grant, ...] | None
    """None if nothing helped. It is empty if the target needs no change of its own."""
    trials: int
    untried: tuple[Grant, ...] = ()
    """The candidates that lacked consent."""
    remaining: Target | None = None
    """If nothing helped, the target as it failed with every candidate in force."""
    passes_outside: bool | None = None
    """None if it was not run outside the agent."""


class Proof(Record):
    proposal: Proposal
    findings: tuple[Finding, ...]
    settings: Settings
    text: str | None
    """The settings file with the proven change, or None if that file can't be edited safely."""

    @property
    def grants(self) -> list[tuple[Target, Grant]]:
        return [(finding.target, grant) for finding in self.findings for grant in finding.proven or ()]

    @property
    def has_helped(self) -> bool:
        """Whether any target now passes, with a change of its own or without."""
        return any(finding.proven is not None for finding in self.findings)

    def difference(self) -> list[tuple[str, str]]:
        """The changed lines and those next to them, each with its sign: `+`, `-` or a space."""
        lines = list(unified_diff(self.proposal.text.splitlines(), (self.text or "").splitlines(), n=2, lineterm=""))
        return [(" ", "…") if line.startswith("@@") else (line[0], line[1:]) for line in lines[3:]]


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
    return [_NO_EVIDENCE if target.may_run_outside else _NO_CANDIDATES, *target.advice]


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
        yield f"{target.label}: {_NO_CANDIDATES}"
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
