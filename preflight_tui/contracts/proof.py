"""The proof contract: each case must tell right work from wrong, and be the case that the plan asks for."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from preflight_tui.common.blockers import Blocker, Kind
from preflight_tui.common.status import Row, Table
from preflight_tui.common.text import listed
from preflight_tui.contracts.result import Judgement, envelope_faults, mismatch, own_errors, spelled
from preflight_tui.manifest.contract import ProofContract
from preflight_tui.manifest.settings import Plan

CONTROLS = ("baseline", "reference", "broken")
OUTCOMES = {"fail_to_pass": ("FAIL", "PASS", "FAIL"), "preserve": ("PASS", "PASS", "FAIL")}
_METHODS = {"test:": "fail_to_pass", "guard:": "preserve"}


def judge_proof(contract: ProofContract, result: dict[str, Any]) -> Judgement:
    controls = result.get("controls")
    if not controls and (errors := own_errors(result)):
        return Judgement(tuple(errors))  # Nothing ran, so a fault for each cell would only hide the cause.
    if not isinstance(controls, dict):
        cases = listed([case.id for case in contract.cases])
        fault = f"case {cases}: controls: no outcome is given by selector, and totals prove nothing"
        return Judgement((fault, *envelope_faults(result)))
    outcomes = {name: found if isinstance(found := controls.get(name), dict) else {} for name in CONTROLS}
    faults, rows = [], []
    for case in contract.cases:
        cells, wrong = [case.id, case.kind], []
        for control, expected in zip(CONTROLS, OUTCOMES[case.kind], strict=True):
            observed = outcomes[control].get(case.selector)
            if observed != expected:
                faults.append(mismatch(f"case {case.id}: controls.{control}", expected, observed))
                wrong.append(len(cells))
            cells.append(expected if observed == expected else f"{spelled(observed)}, not {expected}")
        rows.append(Row(cells=tuple(cells), wrong=tuple(wrong)))
    for control in CONTROLS:
        if extra := sorted(outcomes[control].keys() - {case.selector for case in contract.cases}):
            faults.append(f"controls.{control}: the contract has no selector {listed(extra)}")
    if extra := sorted(controls.keys() - set(CONTROLS)):
        faults.append(f"controls: there is no control {listed(extra)}")
    table = Table(columns=("case", "kind", *CONTROLS), rows=tuple(rows))
    return Judgement((*faults, *envelope_faults(result)), table)


def contract_blockers(contract: ProofContract) -> Iterator[Blocker]:
    """Reports the faults in the contract itself, which block before any probe runs."""
    for case in contract.cases:
        if not carries(case.selector, case.id):
            if name := "_".join(_words(case.id)):
                recovery = f"Put {name} in the test's own name, and update the selector."
            else:
                recovery = "Give the case an id with a letter or a digit, then approve."
            yield Blocker(
                Kind.CONTRACT_BROKEN, f"case {case.id}: selector: {case.selector} does not carry the id", recovery
            )
        if case.kind == "fail_to_pass" and not contract.test_changes_allowed:
            yield Blocker(
                Kind.CONTRACT_BROKEN,
                f"case {case.id}: kind: fail_to_pass needs a new test, but test_changes_allowed is false",
                "Have the task's owner allow test changes, then approve the manifest.",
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
