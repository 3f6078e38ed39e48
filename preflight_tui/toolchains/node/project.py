"""What a Node project declares: its packages, its package manager, and the packages that it names by their paths."""

import json
import os
import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from preflight_tui.common.files import text_of
from preflight_tui.common.nested import texts_in
from preflight_tui.common.record import Record
from preflight_tui.toolchains.base import Recipe
from preflight_tui.toolchains.project_files import files_in, reached_from
from preflight_tui.workspace.source import Source


class Package(Record):
    folder: str
    """Relative to the top of its workspace, and empty for the top."""
    fields: Mapping[str, Any]
    files: Sequence[str]
    """The source files below it, relative to it."""

    @property
    def scripts(self) -> dict[str, str]:
        return {name: str(script) for name, script in self._table("scripts").items()}

    @property
    def dependencies(self) -> set[str]:
        return {*self._table("dependencies"), *self._table("devDependencies")}

    def _table(self, key: str) -> dict[str, Any]:
        table = self.fields.get(key)
        return table if isinstance(table, dict) else {}


def packages_in(top: Path, files: Sequence[str], patterns: Sequence[str]) -> list[Package]:
    """The package at the top, and then those of its workspace."""
    folders = sorted(posixpath.dirname(path) for path in files if path.endswith("/package.json"))
    members = [folder for folder in folders if is_member(folder, patterns)]
    return [Package(folder, fields_in(top / folder), files_in(folder, files)) for folder in ("", *members)]


def fields_in(folder: Path) -> dict[str, Any]:
    """Nothing for a broken file. The `node-packages` check says what is wrong with it."""
    try:
        fields = json.loads(text_of(folder / "package.json"))
    except (ValueError, RecursionError):
        return {}
    return fields if isinstance(fields, dict) else {}


def _pnpm_workspace_in(folder: Path) -> dict[str, Any]:
    """Nothing for a broken file. pnpm says what is wrong with it."""
    import yaml

    try:
        fields = yaml.safe_load(text_of(folder / "pnpm-workspace.yaml"))
    except (yaml.YAMLError, ValueError, RecursionError):
        return {}
    return fields if isinstance(fields, dict) else {}


def workspace_patterns(top: Path) -> list[str]:
    """The patterns that name the folders of a workspace's packages, with any braces expanded."""
    listed = _pnpm_workspace_in(top) or fields_in(top).get("workspaces")
    patterns = listed.get("packages") if isinstance(listed, dict) else listed
    if not isinstance(patterns, list):
        return []
    return [re.sub(r"^(!?)\./", r"\1", each).rstrip("/") for pattern in patterns for each in _expanded(str(pattern))]


def _expanded(pattern: str) -> Iterator[str]:
    if braces := re.search(r"\{([^{}]*)\}", pattern):
        for choice in braces[1].split(","):
            yield from _expanded(pattern[: braces.start()] + choice + pattern[braces.end() :])
    else:
        yield pattern


def is_member(folder: str, patterns: Sequence[str]) -> bool:
    matching = [pattern for pattern in patterns if _matches(folder, pattern.removeprefix("!"))]
    return bool(matching) and not any(pattern.startswith("!") for pattern in matching)


def _matches(folder: str, pattern: str) -> bool:
    expression = re.escape(f"{pattern}/").replace(r"\*\*/", "(?:[^/]+/)*").replace(r"\*", "[^/]*")
    return bool(re.fullmatch(expression, f"{folder}/"))


# The package managers


class Manager(Record):
    name: str
    title: str
    install: str
    """The command that brings the packages and the lock file up to date, and puts back what was removed."""
    lock_files: tuple[str, ...]
    locked_install: str
    """The command that installs exactly what the lock file says."""
    add_for_development: str
    run_program: str
    """What comes before an installed program's name. It never downloads one."""
    run_top_program: str = ""
    """The same for a program that only the top of the workspace depends on, if that differs."""
    unlocked_install: str = ""
    """The command that installs with no lock file and writes none, which would change the source."""
    node: str = "node"
    creates: str = "node_modules"
    env: Mapping[str, str] = {}
    """Variables that keep its commands from installing anything."""


NPM = Manager(
    name="npm",
    title="npm",
    install="npm install",
    lock_files=("package-lock.json", "npm-shrinkwrap.json"),
    locked_install="npm ci",
    unlocked_install="npm install --no-package-lock",
    add_for_development="npm install --save-dev",
    run_program="npx --offline --no-install",
)
_PNPM = Manager(
    name="pnpm",
    title="pnpm",
    install="pnpm install",
    lock_files=("pnpm-lock.yaml",),
    locked_install="pnpm install --frozen-lockfile",
    add_for_development="pnpm add --save-dev",
    run_program="pnpm exec",
    node="pnpm exec node",
    env={"pnpm_config_verify_deps_before_run": "error"},
)
_YARN_1 = Manager(
    name="yarn",
    title="Yarn 1",
    install="yarn install --check-files",
    lock_files=("yarn.lock",),
    locked_install="yarn install --frozen-lockfile",
    add_for_development="yarn add --dev",
    run_program="yarn exec --",
)
_YARN = _YARN_1.but(
    title="Yarn",
    install="yarn install",
    locked_install="yarn install --immutable",
    run_program="yarn exec",
    run_top_program="yarn run --top-level --binaries-only",
)
YARN_PLUG_AND_PLAY = _YARN.but(title="Yarn Plug'n'Play", node="yarn node", creates=".pnp.cjs")
_SIGNS = {
    "pnpm": (*_PNPM.lock_files, "pnpm-workspace.yaml"),
    "yarn": (*_YARN.lock_files, ".yarnrc.yml"),
    "npm": NPM.lock_files,
}


def manager_in(folder: Path) -> Manager | None:
    """The one that the folder's `packageManager` names, or else the one whose files are there."""
    name, _, version = str(fields_in(folder).get("packageManager")).partition("@")
    if name not in _SIGNS:
        name = next((each for each, signs in _SIGNS.items() if any((folder / sign).is_file() for sign in signs)), "")
        version = ""
    return _yarn_in(folder, version) if name == "yarn" else {"npm": NPM, "pnpm": _PNPM}.get(name)


def _yarn_in(folder: Path, version: str) -> Manager:
    lock = text_of(folder / "yarn.lock")
    if version.startswith("1.") or (not version and lock and "\n__metadata:" not in lock):
        return _YARN_1
    has_folders = re.search(r"""(?m)^nodeLinker: *["']?(?:node-modules|pnpm)""", text_of(folder / ".yarnrc.yml"))
    return _YARN if has_folders else YARN_PLUG_AND_PLAY


# The scripts


_SCRIPT_CALLERS = "npm pnpm yarn bun node run-s run-p npm-run-all npm-run-all2 concurrently turbo nx lerna"


def scripts_in(root: Path, files: Sequence[str]) -> Iterator[Recipe]:
    """A package of a workspace has the manager of the nearest folder above it that has one."""
    for folder in sorted(posixpath.dirname(path) for path in files if posixpath.basename(path) == "package.json"):
        managers = (manager_in(root / each) for each in (Path(folder), *Path(folder).parents))
        manager = next(filter(None, managers), NPM)
        package = Package(folder, fields_in(root / folder), ())
        for name, body in package.scripts.items():
            spellings = [] if is_placeholder(body) else _spellings(manager, name)
            around = [each for each in (f"pre{name}", f"post{name}") if each in package.fields["scripts"]]
            yield Recipe(folder, name, manager.name, spellings, body, around, other_callers=_SCRIPT_CALLERS.split())


def is_placeholder(script: str) -> bool:
    """The test script that `npm init` writes only says that there is none."""
    return "no test specified" in script


def _spellings(manager: Manager, script: str) -> list[str]:
    """pnpm and Yarn need no `run`, unless they have a command of that name."""
    short, long = f"{manager.name} {script}", f"{manager.name} run {script}"
    has_short = script == "test" or (manager is not NPM and script != "check")
    return [short, long] if has_short else [long]


# Packages that are named by their paths


_FIELDS = "dependencies devDependencies optionalDependencies peerDependencies overrides resolutions workspaces pnpm"
_PNPM_FIELDS = "packages overrides catalog catalogs"
_PATH = r"(?:file|link|portal):(?://(?=/))?(.+)|(?:workspace:)?((?:\.\.?|~)?/.*|\.\.)"


def neighbours(source: Source) -> Iterator[Path]:
    """Those outside the repository, and theirs in turn."""
    files = [source.top / path for path in source.named("package.json")]
    return reached_from(source.top, files, _paths_in, "package.json")


def _paths_in(file: Path) -> Iterator[str]:
    tables = list(map(fields_in(file.parent).get, _FIELDS.split()))
    if re.search(r"\.\.|file:|link:|[ '\"]/", text_of(file.with_name("pnpm-workspace.yaml"))):  # PyYAML is slow to load
        tables += map(_pnpm_workspace_in(file.parent).get, _PNPM_FIELDS.split())
    for _, text in texts_in(tables):
        if match := re.fullmatch(_PATH, text):
            path = os.path.expanduser(match[1] or match[2])
            yield from {path, unquote(path)}
