"""The proof helper's work inside one control's interpreter."""

from __future__ import annotations

import inspect
import os
import re
import sys
import sysconfig
import unittest
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import _preflight_fresh as fresh
import _preflight_loader as loading

# The private hooks also cover async fixtures and cleanups; the public ones, classes that replace run().
FIXTURES = {
    "setUp": ("setup", "setUp"),
    "_callSetUp": ("setup", "setUp"),
    "tearDown": ("teardown", "tearDown"),
    "_callTearDown": ("teardown", "tearDown"),
    "_callCleanup": ("teardown", "a cleanup"),
}


def real(path: str | Path) -> Path:
    return Path(os.path.realpath(path))


def import_roots(control: Path) -> list[Path]:
    return [folder for folder in (control, control / "src") if folder.is_dir()]


def is_project_code(path: Path, project: Path) -> bool:
    """Whether `path` is the project's own, unlike an interpreter or packages installed inside it."""
    if not path.is_relative_to(project):
        return False
    installed = {"site-packages", "dist-packages"}.intersection(path.relative_to(project).parts)
    tools = (real(sysconfig.get_path("stdlib")), Path(fresh.HERE))
    return not installed and not any(path.is_relative_to(folder) for folder in tools)


def summary(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}".splitlines()[0]


class Observer(unittest.TestResult):
    """Sends each outcome as it happens, so that a crash loses none. A failure in a fixture is sent as ERROR."""

    def __init__(self, send: fresh.Send) -> None:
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
        detail = "" if error is None else loading.describe(error)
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


def answer(request: fresh.Message, send: fresh.Send) -> None:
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
    """Replace the project's folders with the control's on the import path, also for any Python that a test starts."""
    own = [str(folder) for folder in import_roots(control)]
    sys.path[:] = own + [entry for entry in sys.path if not is_project_code(real(entry), project)]
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [*own, os.environ["PYTHONPATH"]]))


def borrowed_modules(project: Path, control: Path, names: list[str]) -> Iterator[tuple[str, Path]]:
    """Find modules loaded from outside the control, through an import hook, a changed path or an installation."""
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
        tests = list(loading.flatten([loading.load_named(loader, selector)]))
    except unittest.SkipTest as error:
        observer.record([selector], "SKIP", loading.describe(error))
        return
    except BaseException as error:
        observer.record([selector], "ERROR", loading.describe(error))
        observer.block([selector], "ERROR", f"cannot be loaded: {summary(error)}")
        return
    failure = next(filter(None, map(loading.load_failure, tests)), None)
    if failure is not None:
        detail = loading.trim(str(loader.errors[0] if loader.errors else failure))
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
