"""What `init` writes for a Node project: checks that make each test runner load every test file, and run no test."""

import posixpath
import re
import shlex
from collections.abc import Iterable, Iterator, Sequence
from itertools import takewhile
from pathlib import Path

from preflight_tui.common.files import text_of
from preflight_tui.common.record import Record
from preflight_tui.common.shell import commands_in, expandable, tokens_in, words_in
from preflight_tui.common.text import listed
from preflight_tui.toolchains.base import DetectedProject, Purpose, StarterCheck, StarterStep, UsualCommand
from preflight_tui.toolchains.node.project import (
    NPM,
    YARN_PLUG_AND_PLAY,
    Package,
    is_member,
    is_placeholder,
    manager_in,
    packages_in,
    workspace_patterns,
)
from preflight_tui.toolchains.project_files import files_in, is_ignored, project_folders

_TIMEOUT = 300
_LOADS, _RUNS, _TYPES = "node-tests-load", "node-tests-pass", "node-types"
_RECOVERIES = {
    _LOADS: "Fix the test file or the import that the log names.",
    _RUNS: "Fix the test that the log names.",
    _TYPES: "Fix the type errors that the log names.",
}
_LAUNCHER = r"(?:npx|(?:pnpm|yarn)(?: exec)?) "
TOOL_PATTERNS: dict[Purpose, str] = {
    "test": rf"{_LAUNCHER}(?:vitest|jest|mocha|playwright test|ava|jasmine|tape?|uvu)|node --test",
    "lint": rf"{_LAUNCHER}(?:eslint|oxlint|biome (?:check|lint)|prettier --check|tsc|vue-tsc)",
}


def detect(root: Path, files: Sequence[str]) -> Iterator[DetectedProject]:
    for folder in project_folders(files, ["package.json"]):
        project = _NodeProject(root / folder, files_in(folder, files))
        title = f"Node with {project.manager.title}"
        checks, notes, commands = list(project.checks()), list(project.notes()), list(project.commands())
        yield DetectedProject(title, folder, checks, project.setup(), notes, commands=commands)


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

    def commands(self) -> Iterator[UsualCommand]:
        """The test runners themselves, which an agent starts for a single file. The scripts are found elsewhere."""
        launcher = "npx" if self.manager is NPM else self.manager.name
        for runner in dict.fromkeys(call.runner for package in self._packages for call in _calls_in_scripts(package)):
            if not runner.package:
                yield UsualCommand("test", "node --test", ["node --test"], is_needed=False)
            elif runner.package in self._top.dependencies:
                line = f"{launcher} {runner.command.partition(' -')[0]}"
                yield UsualCommand("test", line, [line], is_needed=False)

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
            if self._needs_installing and not is_ignored(self._folder, "node_modules/"):
                yield "Add `node_modules/` to .gitignore first, or installing the packages changes the source."
        elif not files_in(".yarn/cache", self._files) and not is_ignored(self._folder, self.manager.creates):
            yield "Add `.pnp.*` and `.yarn/install-state.gz` to .gitignore, since they belong to one checkout."
        if built := [package.folder for package in self._members if self._is_used_built(package)]:
            yield (
                f"The source copy has no build output of {listed(built)}, which other packages import. "
                "Start the Node checks with the build, or list the output under `link` in the settings."
            )

    def _is_used_built(self, package: Package) -> bool:
        entry, name = posixpath.normpath(str(package.fields.get("main", "."))), str(package.fields.get("name"))
        is_built = entry != "." and not any(path.startswith(entry) for path in package.files)
        return is_built and any(name in other.dependencies for other in self._packages)

    def _test_commands(self) -> Iterator[tuple[Package, str, str]]:
        """A script at the top of a workspace either starts a runner for all packages, or calls each one's script."""
        tested = [package for package in self._members if _has_tests(package)]
        is_run_from_top = bool(_calls_in_scripts(self._top)) and _has_tests(self._top)
        own: list[tuple[Package, str, str]] = []
        for package in tested:
            if not is_run_from_top or _calls_in_scripts(package):
                own += self._test_commands_of(package)
        if _has_tests(self._top) and (is_run_from_top or not own):
            yield from self._test_commands_of(self._top)
        yield from own

    def _test_commands_of(self, package: Package) -> Iterator[tuple[Package, str, str]]:
        calls = _calls_in_scripts(package)
        if not calls:
            if _has_test_script(package):
                yield package, _RUNS, f"CI=true {self.manager.name} test"  # CI keeps it from watching for changes
                return
            calls = [_RunnerCall(runner) for runner in _RUNNERS if runner.package in package.dependencies]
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
    needs_a_shell = re.search(r"^\w+=|[*?$`~{<>]", expandable(command))
    return ["sh", "-c", command] if needs_a_shell else words_in(command)


# The test runners, and how a package's scripts start them


_NO_TEST = shlex.quote("(?!)")
"""A pattern that no name matches."""
_WRAPPERS = "c8", "cross-env", "env", "npx", "nyc"
_UNWANTED = r"--watch(?:All)?(?:=.*)?|--(?:experimental-test-)?coverage(?:=.*)?|--ui|-u|--update\w*"
_TEST_FILE = r"(?:(?:^|/)(?:tests?|__tests__|specs?|e2e)/.*|(?:^|[/._-])(?:test|spec)(?:[.-].*)?)\.[cm]?[jt]sx?$"


class _TestRunner(Record):
    package: str
    """The dependency that provides it, if one does."""
    start: str
    """A pattern for the words with which a script starts it."""
    command: str
    """The words that take their place."""
    runs_tests: bool = False
    """Whether it has no way to load them only."""


_RUNNERS = (
    # `vitest list` and `jest --listTests` pass with a broken import, since neither loads the files.
    _TestRunner("vitest", r"vitest(?: run| watch| dev)?(?: --run)?", f"vitest run -t {_NO_TEST} --coverage=false"),
    _TestRunner("jest", "jest", f"jest -t {_NO_TEST} --coverage=false"),
    _TestRunner("mocha", "_?mocha", "mocha --dry-run --exit"),
    _TestRunner("@playwright/test", "playwright test", "playwright test --list"),
    _TestRunner("", r"node(?=.* --test(?: |$))", f"node --test-name-pattern={_NO_TEST}"),
    *(_TestRunner(name, name, name, runs_tests=True) for name in ("ava", "jasmine", "tap", "tape", "uvu")),
)


class _RunnerCall(Record):
    runner: _TestRunner
    arguments: str = ""
    """Those that the package's script gives the runner, as shell text."""
    variables: str = ""
    """Those that the script sets for it, as shell text."""


def _has_tests(package: Package) -> bool:
    return any(re.search(_TEST_FILE, path) for path in package.files)


def _has_test_script(package: Package) -> bool:
    return "test" in package.scripts and not is_placeholder(package.scripts["test"])


def _calls_in_scripts(package: Package) -> list[_RunnerCall]:
    """One for each runner that the package's test scripts start. The script named `test` goes before the others."""
    names = [name for name in package.scripts if re.match(r"test|e2e|unit", name)]
    found: dict[_TestRunner, _RunnerCall] = {}
    for name in sorted(names, key=lambda name: name != "test"):
        for command in commands_in(package.scripts[name]):
            for call in _calls_in(command):
                found.setdefault(call.runner, call)
    return list(found.values())


def _calls_in(command: str) -> Iterator[_RunnerCall]:
    """The command's redirections are left out, with the options that would watch, measure or update something."""
    words = []
    tokens = iter(tokens_in(command))
    for token in tokens:
        if token.kind == "redirection":
            next(tokens, None)  # its target
        elif not re.fullmatch(_UNWANTED, token.text):
            words.append(token.text)
    before = list(takewhile(lambda word: word in _WRAPPERS or re.match(r"\w+=|-", word), words))
    variables = " ".join(word for word in before if re.match(r"\w+=", word))
    for runner in _RUNNERS:
        if match := re.fullmatch(rf"{runner.start}(?: (.*))?", " ".join(words[len(before) :])):
            yield _RunnerCall(runner, match[1] or "", variables)
