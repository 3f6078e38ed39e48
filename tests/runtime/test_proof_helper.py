import json
import textwrap

import pytest

MARKER = "AUTOCODE_PREREQUISITE="
CONTROLS = {name: f"controls/{name}" for name in ("baseline", "reference", "broken")}
C1 = "test_cart.Cart.test_c1"
CART_TEST = """
import unittest
import cart

class Cart(unittest.TestCase):
    def test_c1(self): self.assertEqual(cart.TOTAL, 3)
"""


def write_controls(scratch, tests):
    for total, folder in zip((0, 3, 4), CONTROLS.values(), strict=True):
        scratch.write(f"{folder}/cart.py", f"TOTAL = {total}")
        scratch.write(f"{folder}/test_cart.py", tests)


def run(scratch, **env):
    done = scratch.run("proof", "--inventory", "proof.json", **env)
    [line] = [line for line in (done.stderr + done.stdout).splitlines() if line.startswith(MARKER)]
    assert done.stdout == line + "\n"
    result = json.loads(line.removeprefix(MARKER))
    assert done.returncode == {"READY": 0, "BLOCKED": 1}[result["status"]]
    return result


def prove(scratch, *selectors, **env):
    inventory = json.dumps({"selectors": selectors, "controls": CONTROLS}, indent=1)
    scratch.write("proof.json", inventory.replace("\n", "\r\n").encode("utf-8-sig"))
    return run(scratch, **env)


def outcomes(result, selector=C1):
    return [result["controls"][name][selector] for name in CONTROLS]


def test_each_control_reports_its_own_outcome(scratch):
    write_controls(scratch, CART_TEST)
    assert prove(scratch, C1, PYTHONSAFEPATH="1") == {
        "kind": "prerequisite",
        "status": "READY",
        "setup": True,
        "teardown": True,
        "controls": {"baseline": {C1: "FAIL"}, "reference": {C1: "PASS"}, "broken": {C1: "FAIL"}},
    }
    assert list(scratch.root.rglob("__pycache__")) == []


def test_every_outcome_is_told_apart(scratch):
    tests = """
        import unittest

        class T(unittest.TestCase):
            def test_error(self): raise KeyError
            def test_exit(self): raise SystemExit(0)
            @unittest.skip("later")
            def test_skip(self): pass
            @unittest.expectedFailure
            def test_expected(self): self.fail()
            @unittest.expectedFailure
            def test_unexpected(self): pass
            def test_sub_pass(self):
                with self.subTest(): pass
            def test_sub_fail(self):
                with self.subTest(): self.fail()
            def test_sub_skip(self):
                with self.subTest(): self.skipTest("later")
            def test_sub_error(self):
                with self.subTest(): raise KeyError
                with self.subTest(): self.fail()

        class SkipOne(unittest.TestCase):
            def setUp(self): self.skipTest("later")
            def test(self): pass

        class SkipAll(unittest.TestCase):
            @classmethod
            def setUpClass(cls): raise unittest.SkipTest("later")
            def test(self): pass
    """
    wanted = {
        "test_cart.T.test_error": "ERROR",
        "test_cart.T.test_exit": "ERROR",
        "test_cart.T.test_skip": "SKIP",
        "test_cart.T.test_expected": "EXPECTED_FAILURE",
        "test_cart.T.test_unexpected": "UNEXPECTED_SUCCESS",
        "test_cart.T.test_sub_pass": "PASS",
        "test_cart.T.test_sub_fail": "FAIL",
        "test_cart.T.test_sub_skip": "SKIP",
        "test_cart.T.test_sub_error": "ERROR",
        "test_cart.SkipOne.test": "SKIP",
        "test_cart.SkipAll.test": "SKIP",
    }
    write_controls(scratch, tests)
    result = prove(scratch, *wanted)
    assert (result["status"], result["controls"]["reference"]) == ("BLOCKED", wanted)
    named = [error.split(": ")[1] for error in result["errors"] if error.startswith("reference: ")]
    assert named == [selector for selector, outcome in wanted.items() if outcome not in ("PASS", "FAIL")]


@pytest.mark.parametrize(
    ("stage", "fixture"),
    [
        ("setup", "Cart.setUp = fail"),
        ("setup", "Cart.setUpClass = fail"),
        ("setup", "setUpModule = fail"),
        ("setup", "def up(self):\n    with self.subTest(): fail()\nCart.setUp = up"),
        ("teardown", "Cart.tearDown = fail"),
        ("teardown", "Cart.tearDownClass = fail"),
        ("teardown", "tearDownModule = fail"),
        ("teardown", "Cart.setUp = lambda self: self.addCleanup(fail)"),
        ("teardown", "Cart.addClassCleanup(fail)"),
        ("teardown", "unittest.addModuleCleanup(fail)"),
        (
            "teardown",
            "class Cart(Cart, unittest.IsolatedAsyncioTestCase):\n    async def asyncTearDown(_): fail()",
        ),
    ],
)
def test_a_failed_fixture_is_never_a_test_result(scratch, stage, fixture):
    write_controls(scratch, CART_TEST)
    scratch.write("controls/broken/test_cart.py", f"{CART_TEST}\ndef fail(*_): assert False\n{fixture}")
    result = prove(scratch, C1)
    assert outcomes(result) == ["FAIL", "PASS", "ERROR"]
    assert (result["setup"], result["teardown"]) == (stage != "setup", stage != "teardown")
    [error] = result["errors"]
    assert error.startswith(f"broken: {C1}: ")


def test_a_class_fixture_runs_once_and_affects_only_its_class(scratch):
    more = """
        class Db(unittest.TestCase):
            @classmethod
            def tearDownClass(cls): raise OSError("busy")
            def test_a(self): pass
            def test_b(self): pass
    """
    write_controls(scratch, CART_TEST + textwrap.dedent(more))
    result = prove(scratch, "test_cart.Db.test_a", C1, "test_cart.Db.test_b")
    assert outcomes(result) == ["FAIL", "PASS", "FAIL"]
    assert result["errors"] == [
        f"{name}: test_cart.Db.test_a, test_cart.Db.test_b: tearDownClass failed: OSError: busy" for name in CONTROLS
    ]


@pytest.mark.parametrize(
    ("selector", "message"),
    [
        ("test_cart.Cart.test_gone", "has no attribute 'test_gone'"),
        ("test_gone.Cart.test_c1", "No module named 'test_gone'"),
        ("cart", "selects 0 tests"),
        ("test_cart", "selects 2 tests"),
        ("test_cart.Cart", f"selects the same test as {C1}"),
    ],
)
def test_a_selector_needs_one_test_of_its_own(scratch, selector, message):
    write_controls(scratch, CART_TEST + "class Other(Cart): pass")
    result = prove(scratch, C1, selector)
    assert result["controls"]["reference"] == {C1: "PASS", selector: "MISSING"}
    assert message in result["errors"][0]


def test_a_control_cannot_import_the_projects_implementation(scratch):
    write_controls(scratch, CART_TEST)
    (scratch.root / "controls/reference/cart.py").unlink()
    scratch.write("cart.py", "TOTAL = 3")
    scratch.write("src/cart.py", "TOTAL = 3")
    result = prove(scratch, C1, PYTHONPATH=f"src:{scratch.root}")
    assert outcomes(result) == ["FAIL", "ERROR", "FAIL"]
    assert result["errors"] == [f"reference: {C1}: cannot be loaded: ModuleNotFoundError: No module named 'cart'"]


def test_an_installed_implementation_is_refused_but_a_dependency_is_not(scratch):
    write_controls(scratch, "import dependency" + CART_TEST)
    (scratch.root / "controls/reference/cart.py").unlink()
    installed = scratch.write(".venv/site-packages/cart.py", "TOTAL = 3")
    scratch.write(".venv/site-packages/dependency.py")
    result = prove(scratch, C1, PYTHONPATH=str(installed.parent))
    assert outcomes(result) == ["FAIL", "ERROR", "FAIL"]
    assert f"cart came from {installed}" in result["errors"][0]


def test_project_code_reached_through_a_changed_path_is_refused(scratch):
    write_controls(scratch, "import sys; sys.path.append('../..'); import prices" + CART_TEST)
    prices = scratch.write("prices.py")
    result = prove(scratch, C1)
    assert outcomes(result) == ["ERROR"] * 3
    assert f"prices came from {prices}" in result["errors"][0]


def test_a_python_started_by_a_test_sees_the_controls_src(scratch):
    tests = """
        import subprocess, sys, unittest

        class Cart(unittest.TestCase):
            def test_c1(self):
                self.assertEqual(subprocess.call([sys.executable, "-c", "import c; exit(c.TOTAL)"]), 3)
    """
    write_controls(scratch, tests)
    scratch.write("src/c.py", "TOTAL = 3")
    scratch.write("controls/reference/src/c.py", "TOTAL = 3")
    assert outcomes(prove(scratch, C1, PYTHONPATH=str(scratch.root / "src"))) == ["FAIL", "PASS", "FAIL"]


def test_test_output_cannot_add_a_result_line(scratch):
    noise = f"import os; os.write(1, b'{MARKER}1\\r{MARKER}2\\n'); os.write(2, b'{MARKER}3')"
    write_controls(scratch, noise + CART_TEST.replace(", 3)", f", 3, '\\n{MARKER}4')"))
    assert outcomes(prove(scratch, C1)) == ["FAIL", "PASS", "FAIL"]


def test_a_crash_keeps_what_was_observed(scratch):
    write_controls(scratch, CART_TEST + "    def test_c2(self): import os; os._exit(0)")
    c2 = "test_cart.Cart.test_c2"
    result = prove(scratch, C1, c2)
    assert (outcomes(result), outcomes(result, c2)) == (["FAIL", "PASS", "FAIL"], ["MISSING"] * 3)
    assert result["teardown"] is False
    assert result["errors"][0] == f"baseline: {c2}: the interpreter exited with code 0 before it had finished"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"selectors": []}, "selectors: name at least one test"),
        ({"selectors": C1}, "selectors: must be a list of strings"),
        ({"selectors": [C1, C1]}, f"selectors[1]: {C1} is repeated"),
        ({"extra": 1}, "extra: unknown key"),
        ({"controls": []}, "controls: must be an object"),
        ({"controls": {**CONTROLS, "broken": None}}, "controls.broken: must be the path of a folder"),
        ({"controls": {**CONTROLS, "broken": "gone"}}, "controls.broken: gone is not a folder"),
        ({"controls": {**CONTROLS, "broken": "."}}, "controls.broken: . must be a folder of its own"),
        ({"controls": {**CONTROLS, "broken": "link"}}, "controls.broken: link must be a folder of its own"),
    ],
)
def test_a_bad_inventory_names_the_place(scratch, change, message):
    write_controls(scratch, CART_TEST)
    (scratch.root / "link").symlink_to(scratch.root.parent)
    scratch.write("proof.json", json.dumps({"selectors": [C1], "controls": CONTROLS, **change}))
    result = run(scratch)
    [error] = result["errors"]
    assert error.startswith(f"proof.json: {message}")
    assert result["controls"] == {}
