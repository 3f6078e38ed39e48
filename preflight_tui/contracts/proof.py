"""What a proof check must be before it is probed: consistent in itself, and the one that the plan asks for."""

import re
from collections.abc import Iterator, Sequence

from preflight_tui.common.blockers import Blocker, Kind
from preflight_tui.manifest.manifest import ProofContract
from preflight_tui.manifest.settings import Plan

_METHODS = {"test:": "fail_to_pass", "guard:": "preserve"}
"""How a criterion's verification method starts, and the kind of case that it then asks for."""


def contract_blockers(contract: ProofContract) -> Iterator[Blocker]:
    """Reports the faults in the contract itself."""
    for case in contract.cases:
        if not carries(case.selector, case.id):
            if name := "_".join(_words(case.id)):
                recovery = f"Put {name} in the test's own name, and update the selector."
            else:
                recovery = "Give the case an id with a letter or a digit, then approve."
            reason = f"case {case.id}: selector: {case.selector} does not carry the id"
            yield Blocker(Kind.CONTRACT_BROKEN, reason, recovery, subjects=(case.id,))
        if case.kind == "fail_to_pass" and not contract.test_changes_allowed:
            yield Blocker(
                Kind.CONTRACT_BROKEN,
                f"case {case.id}: kind: fail_to_pass needs a new test, but test_changes_allowed is false",
                "Have the task's owner allow test changes, then approve the manifest.",
                subjects=(case.id,),
            )


def plan_blockers(plan: Plan, contracts: Sequence[ProofContract]) -> Iterator[Blocker]:
    """Reports each criterion that one phase's proof checks leave out. A phase with no proof check gets none."""
    if not contracts:
        return
    cases = {(case.id, case.kind) for contract in contracts for case in contract.cases}
    for criterion in plan.acceptance_criteria:
        for prefix, kind in _METHODS.items():
            if criterion.verification_method.lstrip().lower().startswith(prefix) and (criterion.id, kind) not in cases:
                yield Blocker(
                    Kind.BAD_PLAN,
                    f"criterion {criterion.id}: verification_method: {prefix} has no {kind} case of that id",
                    f"Add a {kind} case {criterion.id} to this phase's proof check, then approve.",
                )


def carries(selector: str, case_id: str) -> bool:
    """Whether the test's own name has the case's id as whole words. Parameters in brackets don't count."""
    identifiers = re.findall(r"\w+", re.sub(r"\[.*\]$", "", selector, flags=re.DOTALL))
    tests = [name for name in identifiers if name.lower().startswith("test")]
    if not identifiers:
        return False
    words = _words(tests[-1] if tests else identifiers[-1])
    return any(
        wanted and words[start : start + len(wanted)] == wanted
        for wanted in (_words(case_id), _words(case_id.lower()))
        for start in range(len(words))
    )


def _words(name: str) -> list[str]:
    """Splits a snake_case or camelCase name into lower-case words."""
    return re.findall(r"[^\W_]+", re.sub("(?<=[a-z0-9])(?=[A-Z])", " ", name).lower())
