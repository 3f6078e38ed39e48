"""Run the selected tests in each control of a proof, and report what became of every one."""

from __future__ import annotations

import argparse
import json
import os
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

sys.dont_write_bytecode = True
sys.path.insert(0, os.path.dirname(os.path.realpath(__file__)))  # PYTHONSAFEPATH leaves it out.

import _preflight_fresh as fresh  # noqa: E402
import _preflight_json as files  # noqa: E402
from _preflight_control import answer, import_roots, is_project_code, real  # noqa: E402

CONTROLS = ("baseline", "reference", "broken")
STAGES = ("setup", "teardown")
# A test can report several outcomes, through subtests or its teardown. The earliest in this list is kept.
PRECEDENCE = ("ERROR", "SKIP", "FAIL", "UNEXPECTED_SUCCESS", "EXPECTED_FAILURE", "PASS", "MISSING")
# Any other outcome shows nothing about the control, so it blocks whether or not the check has a contract.
CONCLUSIVE = ("PASS", "FAIL")


class Inventory(NamedTuple):
    selectors: list[str]
    controls: dict[str, Path]


def read_inventory(path: str, project: Path) -> Inventory:
    document = files.read_object(path)
    problems = list(inventory_problems(document, project))
    if problems:
        raise files.InputError(*(f"{path}: {problem}" for problem in problems))
    return Inventory(document["selectors"], {name: real(document["controls"][name]) for name in CONTROLS})


def inventory_problems(document: dict[str, Any], project: Path) -> Iterator[str]:
    for key in sorted(document.keys() - set(Inventory._fields)):
        yield f"{key}: unknown key; use selectors and controls"
    yield from files.string_list_problems(document.get("selectors"), "selectors")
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
    """List the top-level modules of all controls. A control may import these only from its own folder."""
    roots = [root for control in inventory.controls.values() for root in import_roots(control)]
    names = {file.stem for root in roots for file in root.glob("*.py")}
    names |= {file.parent.name for root in roots for file in root.glob("*/__init__.py")}
    return sorted(names - {"__main__"})


def run_control(name: str, inventory: Inventory, project: Path) -> fresh.Reply:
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
    return fresh.ask_fresh_interpreter(__file__, request, label=name, cwd=control, env=env)


class Findings:
    def __init__(self) -> None:
        self.controls: dict[str, dict[str, str]] = {}
        self.errors: list[str] = []
        self.failed_stages: set[str | None] = set()

    def add(self, control: str, selectors: list[str], reply: fresh.Reply) -> None:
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
        explained = {name for message in reply.messages if "problem" in message for name in message["selectors"]}
        for selector, outcome in outcomes.items():
            if outcome not in CONCLUSIVE and selector in heard and selector not in explained:
                self.errors.append(f"{control}: {selector}: ended as {outcome}; it must pass, or fail an assertion")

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
    except files.InputError as error:
        findings.errors.extend(error.args)
        findings.failed_stages.update(STAGES)
        return findings.report()
    for name in CONTROLS:
        findings.add(name, inventory.selectors, run_control(name, inventory, project))
    return findings.report()


if __name__ == "__main__":
    sys.exit(fresh.serve(answer) if sys.argv[1:2] == [fresh.CHILD_FLAG] else main(sys.argv[1:]))
