"""Proof checks and the plan, through the bundled helper."""

import pytest

from tests.support.projects import edit, replace
from tests.support.reports import blocked
from tests.support.visual_task import INVENTORY, PLAN, edit_check, pin

BOTH = " in the workspace and the source copy"
C1 = "    def test_c1_an_empty_cart_says_so(self):\n"
CLASS = "class Cart(unittest.TestCase):\n"


def prove(task, *flags):
    return task.check("--phase", "build", "--execution", "runner", *flags)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("old", "new", "observed"),
    [
        (C1, f"{C1}        return\n", "PASS"),
        (C1, f"{C1}        cart.missing()\n", "ERROR"),
        (C1, f"    @unittest.skip('later')\n{C1}", "SKIP"),
        (C1, f"    @unittest.expectedFailure\n{C1}", "EXPECTED_FAILURE"),
        (C1, f"{C1}        with self.subTest():\n            1 / 0\n", "ERROR"),
        (CLASS, f"{CLASS}    @classmethod\n    def tearDownClass(cls):\n        assert False\n", "ERROR"),
        (CLASS, f"def tearDownModule():\n    assert False\n{CLASS}", "ERROR"),
    ],
    ids=["pass", "error", "skip", "expected failure", "subtest error", "class teardown", "module teardown"],
)
def test_only_a_real_failure_fails_the_baseline(task, old, new, observed):
    replace(task, "qualification/proof/baseline/test_cart.py", old, new)
    pin(task)
    reason = blocked(prove(task)["cart-proof"])
    assert reason.startswith(f"case C1: controls.baseline: expected FAIL, observed {observed}{BOTH}")


@pytest.mark.slow
def test_a_skip_blocks_a_check_with_no_contract(task):
    edit_check(task, "cart-proof", lambda check: check.pop("contract"))
    replace(task, "qualification/proof/baseline/test_cart.py", C1, f"    @unittest.skip('later')\n{C1}")
    pin(task)
    assert blocked(prove(task)["cart-proof"]).startswith("exit 1")


@pytest.mark.slow
def test_a_proof_in_planning_must_cover_the_plan_once_it_is_approved(task):
    def planning():
        return task.check("--phase", "planning", "--execution", "runner")

    edit_check(task, "cart-proof", lambda check: check.update(phase="planning"))
    uncovered = (task.root / PLAN).read_text().replace("review: ", "test: ")
    (task.root / PLAN).unlink()
    assert planning().code == 0
    task.write(PLAN, uncovered)
    assert planning().code == 0

    assert task.run("approve", "--only", "plan").code == 0
    outcome = planning()
    assert outcome.code == 1
    assert blocked(outcome.gate("plan", "planning")).startswith("criterion C3: verification_method: test: has no")

    edit(task, PLAN, lambda plan: plan["acceptance_criteria"].pop())
    assert task.run("approve", "--only", "plan").code == 0
    assert planning().code == 0


@pytest.mark.slow
def test_an_omitted_selector(task):
    edit(task, INVENTORY, lambda inventory: inventory["selectors"].pop())
    pin(task)
    assert blocked(prove(task)["cart-proof"]).startswith("case C2: controls.baseline: expected PASS, observed nothing")


def test_a_filter_that_matches_nothing_and_exits_0(task):
    argv = ["sh", "-c", "{python} -m unittest -k nothing tests.test_cart; true"]
    edit_check(task, "cart-proof", lambda check: check.update(argv=argv))
    assert blocked(prove(task)["cart-proof"]).startswith("result: the probe printed no result")


def test_a_faulty_inventory_is_the_whole_reason(task):
    replace(task, INVENTORY, 'counted"\n', 'counted",\n')
    pin(task)
    assert blocked(prove(task)["cart-proof"]) == f"{INVENTORY}: line 4, column 47: remove the trailing comma{BOTH}"


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda contract: contract.update(test_changes_allowed=False), "case C1: kind: fail_to_pass needs a new test"),
        (lambda contract: contract["cases"][1].update(selector="m.T.test_c20"), "case C2: selector: m.T.test_c20"),
    ],
    ids=["test changes forbidden", "selector without its id"],
)
def test_a_contract_that_cannot_hold_runs_no_probe(task, change, reason):
    edit_check(task, "cart-proof", lambda check: change(check["contract"]))
    entry = prove(task)["cart-proof"]
    assert blocked(entry).startswith(reason)
    assert entry["probes"] == []


@pytest.mark.slow
def test_a_criterion_with_no_case_blocks_only_the_phase_with_the_proof(task):
    replace(task, PLAN, "review: ", "test: ")

    outcome = task.check("--execution", "runner")

    assert outcome.code == 1, outcome
    reason = blocked(outcome.gate("plan", "build"))
    assert reason == "criterion C3: verification_method: test: has no fail_to_pass case of that id"
    assert outcome.gate("plan", "validate")["status"] == "READY"


@pytest.mark.slow
def test_an_approved_change_of_plan_ends_reuse(task):
    task.write("qualification/.gitignore", "plan.yaml\n")  # or the edit would end reuse as a change of source
    edit_check(task, "cart-proof", lambda check: check.update(reuse=True))
    assert prove(task).code == 0
    assert prove(task)["cart-proof"]["reused"]
    replace(task, PLAN, "says that it is empty", "says so politely")

    assert "acceptance_criteria[C1].description" in blocked(prove(task).gate("plan", "build"))
    assert task.run("approve", "--only", "plan").code == 0
    entry = prove(task)["cart-proof"]

    assert (entry["status"], entry["ran_because"]) == ("READY", ["plan changed: acceptance_criteria"])
