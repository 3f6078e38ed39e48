"""The checks and setup steps that `init` writes."""

import posixpath
import re
import shlex
from collections.abc import Sequence

from preflight_tui.authoring.suggestions import Draft
from preflight_tui.authoring.usual import UsualCommands
from preflight_tui.common.shell import commands_in
from preflight_tui.toolchains.base import BUILD_SECONDS, DetectedProject, StarterCheck, StarterStep, UsualCommand


class Drafts:
    """The checks and setup steps to write, as plain data.

    With an agent, each check is the builder's, and then the tester's too. A runner check would run what the agent
    wrote outside its sandbox.
    """

    def __init__(
        self, projects: Sequence[DetectedProject], usual: UsualCommands, *, has_worker: bool, is_sandboxed: bool
    ) -> None:
        self._has_worker = has_worker
        self._ids = {"can-write"}
        self.checks: list[Draft] = []
        self.steps: list[Draft] = []
        self.exclusive: list[str] = []
        """The ids of the checks that must run alone."""
        self.caches = {name: f"{{cache}}/{name.lower()}" for project in projects for name in project.caches}
        """The roles' `env`. Any agent may be set up to use a sandbox, so each gets it."""
        self.notes: list[str] = []
        for project in projects:
            for check in project.checks:
                if usual.publishing.is_called_by(shlex.join(check.argv), project.folder):
                    self.notes.append(f"The check {check.id} was left out, since it seems to publish or deploy.")
                elif is_sandboxed or not check.is_about_the_sandbox:
                    self._add_check(check, project.folder)
            for step in project.setup:
                self._add_step(step, project.folder)
        tests = [command for command in usual.needed if command.purpose == "test"]
        if tests and not self.checks:
            self._add_test_run(tests[0])
        self.is_telling = bool(self.checks)
        """Whether any check builds or tests the project."""
        self._add_search_for_programs(tests)
        for_tester = list(self.checks) if has_worker else []
        self._add_write_check()
        for draft in for_tester:
            self._add_for_tester(draft)

    def _add_check(self, check: StarterCheck, folder: str) -> None:
        if check.is_only_for_worker and not self._has_worker:
            return
        name = self._new_id(check.id, folder)
        if self._has_worker and not check.is_only_for_worker:
            name = f"worker-{name}"
        optional = {"cwd": folder, "env": dict(check.env), "timeout_seconds": check.timeout_seconds}
        self.checks.append(
            {
                "id": name,
                "phase": "build",
                "execution": "worker" if self._has_worker else "runner",
                "argv": list(check.argv),
                **{key: value for key, value in optional.items() if value},
                "recovery": check.recovery,
            }
        )
        if check.is_exclusive:
            self.exclusive.append(name)

    def _add_test_run(self, command: UsualCommand) -> None:
        """With no toolchain, only running the tests can show that the agent has all that they need."""
        recovery = (
            "Install what the test in the log lacks. If it is the agent's task to make it pass, remove this check."
        )
        check = StarterCheck("tests-pass", command.line.split(), recovery, BUILD_SECONDS, is_exclusive=True)
        self._add_check(check, command.folder)
        self.notes.append(
            f"A check runs `{command.line}`, so a failing test blocks a launch. Git must ignore all that it writes."
        )

    def _add_search_for_programs(self, commands: Sequence[UsualCommand]) -> None:
        """A need is never run, so it can't show that the agent's shell lacks a program which no check starts."""
        lines = (" ".join(check["argv"]).removeprefix("sh -c ") for check in self.checks)
        commands_run = (re.sub(r"^(?:\w+=\S* )+", "", command) for line in lines for command in commands_in(line))
        started = {command.split()[0] for command in commands_run}
        programs = dict.fromkeys(command.line.split()[0] for command in commands)
        if unproven := [program for program in programs if program not in started and "/" not in program]:
            recovery = (
                "Install the program, or launch from a shell that has it on PATH, with any environment activated."
            )
            argv = ["sh", "-c", f"type {' '.join(unproven)}"]
            self._add_check(StarterCheck("finds-programs", argv, recovery, is_only_for_worker=True), "")

    def _add_for_tester(self, check: Draft) -> None:
        name = self._new_id(f"tester-{check['id'].removeprefix('worker-')}", "")
        recovery = check["recovery"].replace("the builder", "the tester")
        self.checks.append(check | {"id": name, "phase": "validate", "recovery": recovery})
        if check["id"] in self.exclusive:
            self.exclusive.append(name)

    def _add_step(self, step: StarterStep, folder: str) -> None:
        self.steps.append(
            {
                "id": self._new_id(step.id, folder),
                "argv": list(step.argv),
                **({"cwd": folder} if folder else {}),
                **({"creates": posixpath.join(folder, step.creates)} if step.creates else {}),
                "paths": [posixpath.join(folder, path.lstrip("/")) if folder else path for path in step.paths],
                "timeout_seconds": step.timeout_seconds,
            }
        )

    def _add_write_check(self) -> None:
        # An empty folder is not source, so this disturbs no other check. Some agents' rules can't allow `$(mktemp)`.
        folders = (".preflight-$$", '"${TMPDIR:-/tmp}/preflight-$$"')
        self.checks.append(
            {
                "id": "can-write",
                "phase": "build",
                "execution": "worker" if self._has_worker else "runner",
                "argv": ["sh", "-c", " && ".join(f"mkdir {folder} && rmdir {folder}" for folder in folders)],
                "recovery": "Let the builder write to the project and to the temporary folder.",
            }
        )

    def _new_id(self, name: str, folder: str) -> str:
        place = re.sub(r"[^A-Za-z0-9_]+", "-", folder).strip("-")[:30]
        wanted = candidate = f"{place}-{name}".lstrip("_-")
        number = 1
        while candidate in self._ids:
            number += 1
            candidate = f"{wanted}-{number}"
        self._ids.add(candidate)
        return candidate
