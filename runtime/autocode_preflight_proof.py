"""Run the selected tests in each control of a proof, and report what became of every one."""

from __future__ import annotations

import argparse
import inspect
import json
import os
import re
import sys
import sysconfig
import unittest
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

sys.dont_write_bytecode = True
sys.path.insert(0, os.path.dirname(os.path.realpath(__file__)))  # PYTHONSAFEPATH leaves it out.

import _preflight_support as support  # noqa: E402

CONTROLS = ("baseline", "reference", "broken")
STAGES = ("setup", "teardown")
# A test can report several outcomes, through subtests or its teardown. The first of these stands.
PRECEDENCE = ("ERROR", "SKIP", "FAIL", "UNEXPECTED_SUCCESS", "EXPECTED_FAILURE", "PASS", "MISSING")
# The private hooks also cover async fixtures and cleanups; the public ones, classes that replace run().
FIXTURES = {
    "setUp": ("setup", "setUp"),
    "_callSetUp": ("setup", "setUp"),
    "tearDown": ("teardown", "tearDown"),
    "_callTearDown": ("teardown", "tearDown"),
    "_callCleanup": ("teardown", "a cleanup"),
}


class Inventory(NamedTuple):
    selectors: list[str]
    controls: dict[str, Path]


def real(path: str | Path) -> Path:
    return Path(os.path.realpath(path))


def import_roots(control: Path) -> list[Path]:
    return [folder for folder in (control, control / "src") if folder.is_dir()]


def is_project_code(path: Path, project: Path) -> bool:
    """Whether `path` is the project's own, unlike an interpreter or packages installed inside it."""
    if not path.is_relative_to(project):
        return False
    installed = {"site-packages", "dist-packages"}.intersection(path.relative_to(project).parts)
    tools = (real(sysconfig.get_path("stdlib")), Path(support.HERE))
    return not installed and not any(path.is_relative_to(folder) for folder in tools)


def summary(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}".splitlines()[0]


# In each control's interpreter.


class Observer(unittest.TestResult):
    """Sends each outcome as it happens, so that a crash loses none, and tells fixtures from tests."""

    def __init__(self, send: support.Send) -> None:
        super().__init__()
        self._send = send
        self._log = sys.stderr
        self.tests: dict[str, unittest.TestCase] = {}

    def record(self, selectors: list[str], outcome: str, detail: str = "") -> None:
        self._send({"selectors": selectors, "outcome": outcome})
        print(f"{outcome} {', '.join(selectors)}\n{detail}".rstrip(), file=self._log)

    def block(self, selectors: list[str], outcome: str, problem: str, stage: str | None = None) -> None:
        self._send({"selectors": selectors, "outcome": outcome, "problem": problem, "stage": stage})

    def watch(self, selector: str, test: unittest.TestCase) -> None:
        self.tests[selector] = test
        for method in FIXTURES:
            self._watch_fixture(selector, test, method)

    def _watch_fixture(self, selector: str, test: unittest.TestCase, method: str) -> None:
        # unittest reports a failed assertion in a fixture exactly like one in the test itself.
        stage, fixture = FIXTURES[method]
        original = getattr(test, method)

        def watched(*args: Any, **kwargs: Any) -> Any:
            try:
                returned = original(*args, **kwargs)
            except BaseException as error:
                if stage == "teardown" or not isinstance(error, unittest.SkipTest):
                    self.block([selector], "ERROR", f"{fixture} failed: {summary(error)}", stage)
                raise
            if method.startswith("_") and not getattr(vars(test).get("_outcome"), "success", True):
                self.block([selector], "ERROR", f"{fixture} failed in a subtest", stage)
            return returned

        setattr(test, method, watched)

    def _observe(self, test: Any, outcome: str, error: BaseException | None = None) -> None:
        detail = "" if error is None else support.describe(error)
        if isinstance(test, unittest.TestCase):
            owners = (id(test), id(getattr(test, "test_case", test)))  # A subtest points at its test.
            self.record([name for name, known in self.tests.items() if id(known) in owners], outcome, detail)
            return
        # Anything else stands for a shared fixture, and is called "setUpClass (module.Class)" or the like.
        fixture, _, scope = test.id().removesuffix(")").partition(" (")
        selectors = [name for name, known in self.tests.items() if scope in scopes(known)]
        stage = "setup" if fixture.startswith("setUp") else "teardown"
        self.record(selectors, outcome, detail)
        if error is not None and (outcome, stage) != ("SKIP", "setup"):
            self.block(selectors, "ERROR", f"{fixture} failed: {summary(error)}", stage)

    def addSuccess(self, test: unittest.TestCase) -> None:
        self._observe(test, "PASS")

    def addFailure(self, test: unittest.TestCase, err: Any) -> None:
        self._observe(test, "FAIL", err[1])

    def addError(self, test: unittest.TestCase, err: Any) -> None:
        self._observe(test, "ERROR", err[1])

    def addSkip(self, test: unittest.TestCase, reason: str) -> None:
        self._observe(test, "SKIP", unittest.SkipTest(reason))

    def addExpectedFailure(self, test: unittest.TestCase, err: Any) -> None:
        self._observe(test, "EXPECTED_FAILURE", err[1])

    def addUnexpectedSuccess(self, test: unittest.TestCase) -> None:
        self._observe(test, "UNEXPECTED_SUCCESS")

    def addSubTest(self, test: unittest.TestCase, subtest: unittest.TestCase, err: Any) -> None:
        if err is not None:
            self._observe(test, "FAIL" if issubclass(err[0], test.failureException) else "ERROR", err[1])


def scopes(test: unittest.TestCase) -> tuple[str, str]:
    module = type(test).__module__
    return module, f"{module}.{type(test).__qualname__}"


def answer(request: support.Message, send: support.Send) -> None:
    project, control = Path(request["project"]), Path(request["control"])
    confine_imports(project, control)
    observer = Observer(send)
    for selector in request["selectors"]:
        resolve(selector, observer)
    # Sorted by class, so that each shared fixture runs once however the inventory is ordered.
    unittest.TestSuite(sorted(observer.tests.values(), key=scopes)).run(observer)
    for name, path in borrowed_modules(project, control, request["modules"]):
        problem = f"{name} came from {path}, outside the control; give the control its own copy"
        observer.block(request["selectors"], "ERROR", problem, "setup")


def confine_imports(project: Path, control: Path) -> None:
    """Put the control in the project's place, here and for any Python that a test starts."""
    own = [str(folder) for folder in import_roots(control)]
    sys.path[:] = own + [entry for entry in sys.path if not is_project_code(real(entry), project)]
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [*own, os.environ["PYTHONPATH"]]))


def borrowed_modules(project: Path, control: Path, names: list[str]) -> Iterator[tuple[str, Path]]:
    """Find code that came from elsewhere after all: by an import hook, a changed path or an install."""
    for name, module in sorted(sys.modules.items()):
        file = inspect.getattr_static(module, "__file__", None)  # Plain getattr would wake a lazy module.
        if not isinstance(file, str) or not os.path.isfile(file):
            continue
        path = real(file)
        if not path.is_relative_to(control) and (name in names or is_project_code(path, project)):
            yield name, path


def resolve(selector: str, observer: Observer) -> None:
    """Hand the selector's one test to the observer, or tell it why there is none."""
    loader = unittest.TestLoader()
    try:
        tests = list(support.flatten([support.load_named(loader, selector)]))
    except unittest.SkipTest as error:
        observer.record([selector], "SKIP", support.describe(error))
        return
    except BaseException as error:
        observer.record([selector], "ERROR", support.describe(error))
        observer.block([selector], "ERROR", f"cannot be loaded: {summary(error)}")
        return
    failure = next(filter(None, map(support.load_failure, tests)), None)
    if failure is not None:
        detail = support.trim(str(loader.errors[0] if loader.errors else failure))
        outcome = "MISSING" if is_absent(selector, failure) else "ERROR"
        observer.record([selector], outcome, detail)
        observer.block([selector], outcome, f"cannot be loaded: {detail.splitlines()[-1]}")
    elif len(tests) != 1:
        observer.block([selector], "MISSING", f"selects {len(tests)} tests; name one, as module.Class.method")
    elif twin := next((name for name, test in observer.tests.items() if test == tests[0]), None):
        observer.block([selector], "MISSING", f"selects the same test as {twin}; give each case its own")
    else:
        observer.watch(selector, tests[0])


def is_absent(selector: str, failure: BaseException) -> bool:
    """Whether the test itself is not there, rather than something that it imports."""
    module = re.search(r"No module named '([^']+)'\s*\Z", str(failure))
    return isinstance(failure, AttributeError) or bool(module and f"{selector}.".startswith(f"{module[1]}."))


# In the helper's own interpreter, which imports nothing of the project.


def read_inventory(path: str, project: Path) -> Inventory:
    document = support.read_object(path)
    problems = list(inventory_problems(document, project))
    if problems:
        raise support.InputError(*(f"{path}: {problem}" for problem in problems))
    return Inventory(document["selectors"], {name: real(document["controls"][name]) for name in CONTROLS})


def inventory_problems(document: dict[str, Any], project: Path) -> Iterator[str]:
    for key in sorted(document.keys() - set(Inventory._fields)):
        yield f"{key}: unknown key; use selectors and controls"
    yield from support.string_list_problems(document.get("selectors"), "selectors")
    if document.get("selectors") == []:
        yield "selectors: name at least one test"
    controls = document.get("controls")
    if not isinstance(controls, dict):
        yield "controls: must be an object that gives a folder for baseline, reference and broken"
        return
    for key in sorted(controls.keys() - set(CONTROLS)):
        yield f"controls.{key}: unknown key; use baseline, reference and broken"
    for name in CONTROLS:
        folder = controls.get(name)
        if not isinstance(folder, str):
            yield f"controls.{name}: must be the path of a folder, as a string"
        elif not os.path.isdir(folder):
            yield f"controls.{name}: {folder} is not a folder; paths start at the working directory"
        elif project not in real(folder).parents:
            yield f"controls.{name}: {folder} must be a folder of its own inside the project"


def module_names(inventory: Inventory) -> list[str]:
    """The top-level modules of all controls: what one brings along, no other may take from elsewhere."""
    roots = [root for control in inventory.controls.values() for root in import_roots(control)]
    names = {file.stem for root in roots for file in root.glob("*.py")}
    names |= {file.parent.name for root in roots for file in root.glob("*/__init__.py")}
    return sorted(names - {"__main__"})


def run_control(name: str, inventory: Inventory, project: Path) -> support.Reply:
    control = str(inventory.controls[name])
    inherited = [real(entry) for entry in os.environ.get("PYTHONPATH", "").split(os.pathsep)]
    outside = os.pathsep.join(str(entry) for entry in inherited if not is_project_code(entry, project))
    request = {
        "project": str(project),
        "control": control,
        "selectors": inventory.selectors,
        "modules": module_names(inventory),
    }
    env = {**os.environ, "PYTHONPATH": outside, "PWD": control}
    return support.ask_fresh_interpreter(__file__, request, label=name, cwd=control, env=env)


class Findings:
    def __init__(self) -> None:
        self.controls: dict[str, dict[str, str]] = {}
        self.errors: list[str] = []
        self.failed_stages: set[str | None] = set()

    def add(self, control: str, selectors: list[str], reply: support.Reply) -> None:
        outcomes = self.controls[control] = dict.fromkeys(selectors, "MISSING")
        for message in reply.messages:
            for selector in message["selectors"]:
                outcomes[selector] = min(outcomes[selector], message["outcome"], key=PRECEDENCE.index)
            if "problem" in message:
                self.errors.append(f"{control}: {', '.join(message['selectors'])}: {message['problem']}")
                self.failed_stages.add(message["stage"])
        heard = {selector for message in reply.messages for selector in message["selectors"]}
        silent = [selector for selector in selectors if selector not in heard]
        if reply.crash:
            self.errors.append(f"{control}: {', '.join(silent or selectors)}: {reply.crash}")
            self.failed_stages.update(STAGES if silent else ["teardown"])
        elif silent:
            self.errors.append(f"{control}: {', '.join(silent)}: the run ended with no outcome")

    def report(self) -> int:
        result: dict[str, object] = {
            "kind": "prerequisite",
            "status": "BLOCKED" if self.errors else "READY",
            **{stage: stage not in self.failed_stages for stage in STAGES},
            "controls": self.controls,
        }
        if self.errors:
            result["errors"] = errors = list(dict.fromkeys(self.errors))
            for line in "\n".join(errors).splitlines():
                print(f"error: {line}", file=sys.stderr)
        print("AUTOCODE_PREREQUISITE=" + json.dumps(result, separators=(",", ":")))
        return 1 if self.errors else 0


def main(argv: Sequence[str]) -> int:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--inventory", required=True, metavar="FILE", help="JSON: selectors and controls")
    path, project, findings = parser.parse_args(argv).inventory, Path.cwd(), Findings()
    try:
        inventory = read_inventory(path, project)
    except support.InputError as error:
        findings.errors.extend(error.args)
        findings.failed_stages.update(STAGES)
        return findings.report()
    for name in CONTROLS:
        findings.add(name, inventory.selectors, run_control(name, inventory, project))
    return findings.report()


if __name__ == "__main__":
    sys.exit(support.serve(answer) if sys.argv[1:2] == [support.CHILD_FLAG] else main(sys.argv[1:]))
