"""Advice for Node's errors, in the words of the project's own package manager."""

import os
import shlex
from collections.abc import Iterator, Mapping
from pathlib import Path

from preflight_tui.advice.failure import PROGRAM_NOT_FOUND, Cache, Failure
from preflight_tui.advice.hints import HintRule, fails_in_workspace, fails_only_in_copy
from preflight_tui.toolchains.node.project import (
    NPM,
    Package,
    fields_in,
    manager_in,
)

_NOT_AS_DECLARED = (
    r"ERR_PNPM_VERIFY_DEPS_BEFORE_RUN|npx canceled due to missing packages|Required package missing from disk"
    r"|Couldn't find the node_modules state file|doesn't seem to have been installed|present in your lockfile"
)
_LOCK_FILE_DIFFERS = (
    r"ERR_PNPM_OUTDATED_LOCKFILE|package-lock\.json.* are in sync|Your lockfile needs to be updated"
    r"|The lockfile would have been modified by this install"
)


def _commands(failure: Failure) -> dict[str, str]:
    """What a fix may say of the package manager, which depends on where the check starts."""
    found = ((manager, folder) for folder in _folders(failure) if (manager := manager_in(folder)))
    manager, folder = next(found, (NPM, failure.project.root / failure.cwd))
    place = os.path.relpath(folder, failure.project.root)
    return {
        "install": manager.install,
        "add": manager.add_for_development,
        "run": manager.run_program,
        "where": "" if place == "." else f" in {shlex.quote(place)}",
    }


def _folders(failure: Failure) -> Iterator[Path]:
    """Where the check starts in the workspace, and the repository's folders above that."""
    start = failure.project.root / failure.cwd
    return (folder for folder in (start, *start.parents) if folder.is_relative_to(failure.project.repository.top))


def _is_installed_program(failure: Failure, name: str) -> bool:
    programs = (folder / "node_modules/.bin" / name for folder in _folders(failure))
    return not failure.is_only_in_copy and "/" not in name and any(map(os.path.isfile, programs))


def _is_declared(failure: Failure, name: str) -> bool:
    packages = (Package("", fields_in(folder), ()) for folder in _folders(failure))
    return not failure.is_only_in_copy and any(name in package.dependencies for package in packages)


RULES = (
    HintRule(
        r"Cannot find module '(playwright[\w-]*)'|(playwright[\w-]*) is not among the packages",
        "Playwright is not among the project's packages.",
        "Run `{add} {0}`{where}.",
        fails_in_workspace,
        values=_commands,
    ),
    HintRule(
        r"Cannot find (?:module|package) '((?:@[\w.-]+/)?\w[\w.-]*)[/']|tried to access (\S+), but it isn't declared",
        "The Node package {0} is not installed, or the import is misspelled.",
        "Run `{install}`{where}. If no package.json declares it, add it there first.",
        fails_in_workspace,
        values=_commands,
    ),
    HintRule(
        _NOT_AS_DECLARED,
        "The installed Node packages are not those that the project declares.",
        "Run `{install}`{where}.",
        fails_in_workspace,
        values=_commands,
    ),
    HintRule(
        _LOCK_FILE_DIFFERS,
        "The lock file does not match package.json.",
        "Run `{install}`{where}, and commit the lock file.",
        values=_commands,
    ),
    HintRule(
        PROGRAM_NOT_FOUND,
        "{0} is among the project's Node packages, which are not on PATH.",
        "Start it with `{run} {0}`.",
        _is_installed_program,
        values=_commands,
    ),
    HintRule(
        PROGRAM_NOT_FOUND,
        "The Node package {0} is not installed.",
        "Run `{install}`{where}.",
        _is_declared,
        values=_commands,
    ),
    HintRule(
        r"(?:is not defined by \"exports\"|No \"exports\" main defined) in "
        r".*/\.preflight/[^/]+/node_modules/(\S+)/package"
        r"|/node_modules/(\S+)/ignored-by-git\.d\.ts' is not a module",
        "The package {0} needs a file that Git ignores, such as its build output.",
        "Start the check with its build, or list that output under `link` in the settings.",
        fails_only_in_copy,
    ),
)
ERROR_PATTERNS = (
    r"^.*\berror TS\d+: .+",
    # Node's own test runner, when its output is not a terminal.
    r"^ *(not ok \d+ - .+)\n(?: .*\n){1,8}? +(error: )(?:\|-\n)?(.+)",
    # Jest heads each failure with a dot.
    r"^ +● (?!Console$)(.+)\n\n +(.+)",
    # An exception has a stack under it, whose lines Vitest starts with an arrow.
    r"^ *(\w*Error(?: \[\w+\])?: .+)(?=(?:\n.*){0,20}?\n +(?:at|❯) )",
    r"^npm (?:error|ERR!) (?!code |syscall |path |errno |Lifecycle ).+",
    r"^.*\bERR_PNPM_\w+.*",
)


def caches(environment: Mapping[str, str]) -> Iterator[Cache]:
    """pnpm and Yarn 1 are left out, since they find another place by themselves."""
    home = environment.get("HOME", "~")
    npm = environment.get("npm_config_cache", f"{home}/.npm")
    # npm mentions the logs beside `_cacache` whenever it fails in a sandbox, whatever the cause.
    yield Cache("npm's cache", "npm_config_cache", f"{npm}/_cacache")
    yarn = environment.get("YARN_GLOBAL_FOLDER", f"{home}/.yarn/berry")
    yield Cache("Yarn's global folder", "YARN_GLOBAL_FOLDER", yarn)
