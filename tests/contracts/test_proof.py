"""The proof verdict, the rule for selectors, and the plan's claim on cases."""

import pytest

from preflight_tui.contracts.judge import judge_proof
from preflight_tui.contracts.proof import carries, contract_blockers, plan_blockers
from preflight_tui.manifest.manifest import ProofContract
from preflight_tui.manifest.settings import Plan

NEW, KEPT = "m.T.test_c1", "m.T.test_c2"
CASES = [{"id": "C1", "selector": NEW, "kind": "fail_to_pass"}, {"id": "C2", "selector": KEPT, "kind": "preserve"}]
TABLE = {
    "baseline": {NEW: "FAIL", KEPT: "PASS"},
    "reference": {NEW: "PASS", KEPT: "PASS"},
    "broken": {NEW: "FAIL", KEPT: "FAIL"},
}
ENVELOPE = {"kind": "prerequisite", "status": "READY", "setup": True, "teardown": True}
OUTCOMES = ["PASS", "FAIL", "ERROR", "SKIP", "EXPECTED_FAILURE", "UNEXPECTED_SUCCESS", "MISSING", "pass"]


def contract(cases=CASES, allowed=True):
    return ProofContract.from_data({"kind": "proof", "test_changes_allowed": allowed, "cases": cases})


def reasons(judgement):
    return tuple(blocker.reason for blocker in judgement.blockers)


def verdict(controls=TABLE, **fields):
    return judge_proof(contract(), ENVELOPE | {"controls": controls} | fields)


def test_the_right_table_is_ready():
    judgement = verdict()
    assert reasons(judgement) == ()
    assert judgement.table.columns == ("case", "kind", "baseline", "reference", "broken")
    assert [row.cells for row in judgement.table.rows] == [
        ("C1", "fail_to_pass", "FAIL", "PASS", "FAIL"),
        ("C2", "preserve", "PASS", "PASS", "FAIL"),
    ]


@pytest.mark.parametrize("control", TABLE)
@pytest.mark.parametrize("case", CASES, ids=lambda case: case["kind"])
def test_any_other_outcome_in_any_cell_blocks(case, control):
    right = TABLE[control][case["selector"]]
    for outcome in (outcome for outcome in OUTCOMES if outcome != right):
        judgement = verdict(TABLE | {control: TABLE[control] | {case["selector"]: outcome}})

        assert reasons(judgement) == (f"case {case['id']}: controls.{control}: expected {right}, observed {outcome}",)
        marked = [(row.cells[0], judgement.table.columns[i]) for row in judgement.table.rows for i in row.wrong]
        assert marked == [(case["id"], control)]


@pytest.mark.parametrize(
    ("controls", "fault"),
    [
        (TABLE | {"broken": {NEW: "FAIL"}}, "case C2: controls.broken: expected FAIL, observed nothing"),
        (
            TABLE | {"broken": TABLE["broken"] | {"m.T.x": "FAIL"}},
            "controls.broken: the contract has no selector m.T.x",
        ),
        (TABLE | {"spare": {}}, "controls: there is no control spare"),
        (TABLE | {"baseline": ["FAIL", "PASS"]}, "case C1: controls.baseline: expected FAIL, observed nothing"),
        ({name: {"passed": 1, "failed": 1} for name in TABLE}, "case C1: controls.baseline: expected FAIL"),
        ({}, "case C1: controls.baseline: expected FAIL, observed nothing"),
        (None, "case C1, C2: controls: no outcome is given by selector, and totals prove nothing"),
    ],
)
def test_each_control_must_name_just_the_contracts_selectors(controls, fault):
    assert reasons(verdict(controls, passed=2, failed=0))[0].startswith(fault)


@pytest.mark.parametrize(("key", "value"), [("setup", False), ("teardown", None), ("status", "OK"), ("kind", "proof")])
def test_the_right_table_does_not_excuse_the_envelope(key, value):
    [fault] = reasons(verdict(**{key: value}))
    assert fault.startswith(f"{key}: expected")


def test_a_blocked_result_still_fills_the_table():
    judgement = verdict(TABLE | {"broken": {NEW: "SKIP", KEPT: "FAIL"}}, status="BLOCKED", errors=["skipped"])
    assert judgement.table.rows[0].cells == ("C1", "fail_to_pass", "FAIL", "PASS", "SKIP, not FAIL")


def test_when_nothing_ran_the_probes_own_error_is_the_reason():
    assert reasons(verdict({}, status="BLOCKED", errors=["inventory.json: line 3"])) == ("inventory.json: line 3",)


@pytest.mark.parametrize(
    ("case_id", "carriers", "others"),
    [
        (
            "C1",
            ["m.T.test_c1", "test_empty_c1_ok", "a.py::test_c1[x]", "TestC1Empty", "a.py::test_c1[x[test_y]]", "m.c1"],
            ["test_c10", "test_c_1", "test_c1a", "test_c1.T.test_other", "test_x[c1]", "test_x[a][test_c1]", "[c1]"],
        ),
        ("AC-1", ["test_ac_1", "TestAc_1"], ["test_ac1", "test_ac_x_1", "test_1_ac"]),
        ("emptyCart", ["test_empty_cart", "test_emptycart", "TestEmptyCart"], ["test_empty"]),
        ("--", [], ["test_x", "test_--"]),
    ],
)
def test_which_selectors_carry_an_id(case_id, carriers, others):
    assert [selector for selector in carriers + others if carries(selector, case_id)] == carriers


def test_a_selector_without_its_id_blocks():
    [blocker] = contract_blockers(contract([CASES[0] | {"id": "AC-7"}, CASES[1]]))
    assert blocker.reason == f"case AC-7: selector: {NEW} does not carry the id"
    assert "ac_7" in blocker.recovery


def test_only_fail_to_pass_needs_test_changes():
    [blocker] = contract_blockers(contract(allowed=False))
    assert blocker.reason.startswith("case C1: kind: fail_to_pass") and "test_changes_allowed" in blocker.reason


@pytest.mark.parametrize(
    ("criteria", "contracts", "unmet"),
    [
        ({"C1": "test: a", "C2": "guard: b", "C3": "review: c", "C4": "a test: d"}, [CASES], []),
        ({"C1": "test: a", "C2": "guard: b"}, [CASES[:1], CASES[1:]], []),
        ({"C1": "guard: a", "C2": "test: b"}, [CASES], ["C1", "C2"]),
        ({"C3": "test: a", "C4": " Guard: b"}, [CASES], ["C3", "C4"]),
        ({"C3": "test: a"}, [], []),
    ],
)
def test_a_criterion_needs_a_case_of_its_id_and_kind(criteria, contracts, unmet):
    listed = [{"id": name, "verification_method": method} for name, method in criteria.items()]
    blockers = plan_blockers(Plan.from_data({"acceptance_criteria": listed}), list(map(contract, contracts)))
    assert [b.reason.partition(": verification_method: ")[0] for b in blockers] == [f"criterion {n}" for n in unmet]
