"""What `init` writes for a Node project."""

import posixpath
import re
import shlex
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from preflight_tui.common.text import listed
from preflight_tui.toolchains.node.managers import NPM, YARN_PLUG_AND_PLAY, manager_in
from preflight_tui.toolchains.node.package import Package, is_member, packages_in, workspace_patterns
from preflight_tui.toolchains.node.runners import RUNNERS, RunnerCall, calls_in_scripts, has_test_script, has_tests
from preflight_tui.toolchains.starting import Starter, StarterCheck, StarterStep, files_in, project_folders, text_of
from preflight_tui.workspace.git import GitCall

_TIMEOUT = 300
_LOADS, _RUNS, _TYPES = "node-tests-load", "node-tests-pass", "node-types"
_RECOVERIES = {
    _LOADS: "Fix the test file or the import that the log names.",
    _RUNS: "Fix the test that the log names.",
    _TYPES: "Fix the type errors that the log names.",
}


def starters(root: Path, files: Sequence[str]) -> Iterator[Starter]:
    for folder in project_folders(files, ["package.json"]):
        project = _NodeProject(root / folder, files_in(folder, files))
        title = f"Node with {project.manager.title}"
        yield Starter(title, folder, list(project.checks()), project.setup(), list(project.notes()))


class _NodeProject:
    def __init__(self, folder: Path, files: Sequence[str]) -> None:
        self.manager = manager_in(folder) or NPM
        self._folder, self._files = folder, files
        self._patterns = workspace_patterns(folder)
        self._packages = packages_in(folder, files, self._patterns)
        self._top, *self._members = self._packages
        self._needs_installing = bool(self._members or self._top.dependencies or self.manager is YARN_PLUG_AND_PLAY)
        self._lock_file = next((name for name in self.manager.lock_files if name in files), None)
        self._install = self.manager.locked_install if self._lock_file else self.manager.unlocked_install

        self._folders: dict[tuple[str, str], list[str]] = {}
        """For each check's name and command, the packages that it is run in."""
        for package, name, command in (*self._test_commands(), *self._type_commands()):
            self._folders.setdefault((name, command), []).append(package.folder or ".")

    def checks(self) -> Iterator[StarterCheck]:
        env = dict(self.manager.env)
        if "packageManager" in self._top.fields:
            env["COREPACK_ENABLE_NETWORK"] = "0"
        argv = [*self.manager.node.split(), "{runtime}/preflight_node_packages.cjs", *self._patterns]
        yield StarterCheck("node-packages", argv, f"Run `{self.manager.install}`.", env=env)
        for (name, command), folders in self._folders.items():
            yield StarterCheck(name, _argv(command, folders), _RECOVERIES[name], _TIMEOUT, env)

    def setup(self) -> list[StarterStep]:
        if not (self._needs_installing and self._install):
            return []
        members = [f"{pattern}/package.json" for pattern in self._patterns if _names_any(pattern, self._members)]
        names = (self._lock_file, "package.json", "pnpm-workspace.yaml", ".yarnrc.yml", ".npmrc")
        paths = [*(f"/{name}" for name in names if name in self._files), *members]
        return [StarterStep("node-install", self._install.split(), self.manager.creates, paths)]

    def notes(self) -> Iterator[str]:
        names = {name for name, _ in self._folders}
        if self._needs_installing and not self._install:
            yield f"Git has no {self.manager.lock_files[0]}, so no setup step installs the Node packages."
        if _RUNS in names:
            yield f"{_RUNS} runs the tests, since their runner can't just load them. A failing test blocks a launch."
        elif _LOADS not in names:
            yield "No check loads the Node tests, since no package has tests and a script for them. Add one."
        if self.manager is not YARN_PLUG_AND_PLAY:
            if self._needs_installing and not self._is_ignored("node_modules/"):
                yield "Add `node_modules/` to .gitignore first, or installing the packages changes the source."
        elif not files_in(".yarn/cache", self._files) and not self._is_ignored(self.manager.creates):
            yield "Add `.pnp.*` and `.yarn/install-state.gz` to .gitignore, since they belong to one checkout."
        if built := [package.folder for package in self._members if self._is_used_built(package)]:
            yield (
                f"The source copy has no build output of {listed(built)}, which other packages import. "
                "Start the Node checks with the build, or list the output under `link` in the settings."
            )

    def _is_ignored(self, path: str) -> bool:
        return bool(GitCall(self._folder, "check-ignore", "--", path).output(may_fail=True))

    def _is_used_built(self, package: Package) -> bool:
        entry, name = posixpath.normpath(str(package.fields.get("main", "."))), str(package.fields.get("name"))
        is_built = entry != "." and not any(path.startswith(entry) for path in package.files)
        return is_built and any(name in other.dependencies for other in self._packages)

    def _test_commands(self) -> Iterator[tuple[Package, str, str]]:
        """A script at the top of a workspace either starts a runner for all packages, or calls each one's script."""
        tested = [package for package in self._members if has_tests(package)]
        is_run_from_top = bool(calls_in_scripts(self._top)) and has_tests(self._top)
        own = [
            found
            for package in tested
            if not is_run_from_top or calls_in_scripts(package)
            for found in self._test_commands_of(package)
        ]
        if has_tests(self._top) and (is_run_from_top or not own):
            yield from self._test_commands_of(self._top)
        yield from own

    def _test_commands_of(self, package: Package) -> Iterator[tuple[Package, str, str]]:
        if not (calls := calls_in_scripts(package)):
            if has_test_script(package):
                yield package, _RUNS, f"CI=true {self.manager.name} test"  # CI keeps it from watching for changes
                return
            calls = [RunnerCall(runner) for runner in RUNNERS if runner.package in package.dependencies]
        for call in calls:
            if call.runner.package:
                start = f"{self._run_program(package, call.runner.package)} {call.runner.command}"
            else:
                start = self.manager.node + call.runner.command.removeprefix("node")
            command = " ".join(filter(None, [call.variables, start, call.arguments]))
            yield package, _RUNS if call.runner.runs_tests else _LOADS, command

    def _type_commands(self) -> Iterator[tuple[Package, str, str]]:
        typed = [package for package in self._packages if "tsconfig.json" in package.files]
        for package in typed:
            declared = package.dependencies | self._top.dependencies
            checker = next((name for name in ("vue-tsc", "typescript") if name in declared), None)
            scripts = "\n".join(package.scripts.values())
            is_only_a_base = package is self._top and len(typed) > 1
            has_typescript = any(path.endswith((".ts", ".tsx", ".mts", ".cts")) for path in package.files)
            if not checker or not (re.search(r"\btsc\b", scripts) or (has_typescript and not is_only_a_base)):
                continue
            program = f"{self._run_program(package, checker)} {'tsc' if checker == 'typescript' else checker}"
            config = text_of(self._folder / package.folder / "tsconfig.json")
            if not re.search(r'"references"\s*:\s*\[\s*[^\s\]]', config):
                # An incremental project would write a .tsbuildinfo file even with --noEmit.
                yield package, _TYPES, f"{program} --noEmit --composite false --incremental false"
            elif re.search(r"\btsc\b[^&|;\n]* (?:-b|--build)\b", scripts):
                yield package, _TYPES, f"{program} --build"  # nothing else checks the projects that it refers to

    def _run_program(self, package: Package, dependency: str) -> str:
        if package is not self._top and dependency not in package.dependencies and self.manager.run_top_program:
            return self.manager.run_top_program
        return self.manager.run_program


def _names_any(pattern: str, members: Iterable[Package]) -> bool:
    return any(is_member(package.folder, [pattern]) for package in members)


def _argv(command: str, folders: Sequence[str]) -> list[str]:
    if len(folders) > 1:
        return ["sh", "-c", f'for package in {shlex.join(folders)}; do (cd "./$package" && {command}) || exit; done']
    if folders[0] != ".":
        return ["sh", "-c", f"cd {shlex.quote(f'./{folders[0]}')} && {command}"]
    unquoted = re.sub(r"'[^']*'", "", command)
    needs_a_shell = re.search(r"^\w+=|[*?$`~{<>]", unquoted)
    return ["sh", "-c", command] if needs_a_shell else shlex.split(command)
