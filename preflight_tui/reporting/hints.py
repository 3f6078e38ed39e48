"""Known failures, as a likely cause and a fix. No hint is better than a wrong one."""

import re
import shlex
from collections.abc import Callable

from preflight_tui.common.record import Record
from preflight_tui.common.text import shown
from preflight_tui.reporting.failure import (
    Failure,
    denies_sockets,
    ignored_file,
    is_in_home,
    is_in_venv,
    is_installable,
    lacks_mode,
    missing_interpreter,
    withheld_name,
)
from preflight_tui.state.results import Hint


class Rule(Record):
    pattern: str
    cause: str
    fix: str
    """In both, `{0}` is what the pattern's group matched, or what `when` returned if that is text."""
    when: Callable[[Failure, str], bool | str | None] = lambda failure, found: True


_NETWORK = "-c sandbox_workspace_write.network_access=true"
_READ_ONLY = r"(?:Read-only file system|EROFS)"
_NO_MODULE = r"No module named '?(\w+)(?![\w.])"  # with a dot in the name, the package itself was found
# As the runner, dash, bash and zsh say it. A bare "not found" may be about anything.
_NOT_FOUND = (
    r"(?m)could not start (\S+) \(not found\)|\d: (?:exec: )?([^\s:]+): (?:not found|.*required file not found)$"
    r"|([^\s:]+): command not found$|command not found: (\S+)$|([^\s:]+): \S+: bad interpreter"
)

RULES = (
    Rule(
        r"did not start: bwrap:",
        "Codex can't make its sandbox here, usually because user namespaces are off.",
        "Allow unprivileged user namespaces, or in a container relax its seccomp and AppArmor profiles.",
    ),
    Rule(
        rf"{_READ_ONLY}|No usable temporary directory",
        "The read-only sandbox refuses every write, temporary files too.",
        "Launch this worker with `--sandbox workspace-write`, or make the check write nothing.",
        lambda failure, _: failure.sandbox == "read-only",
    ),
    Rule(
        rf"{_READ_ONLY}[^\n'\"]*['\"](/[^'\"\n]+)|['‘ ](/[^\s'’]+)['’]?: {_READ_ONLY}",
        "The sandbox keeps {0} read-only, and a tool wants it for a cache.",
        "Point the cache at /tmp or the project in the role's `env` (often XDG_CACHE_HOME), or use `--add-dir`.",
        is_in_home,
    ),
    Rule(
        _READ_ONLY,
        "The sandbox allows writes only in the project and temporary folders, and never in .git.",
        "Launch with `--add-dir DIR` for the folder that the check writes to.",
        lambda failure, _: failure.sandbox == "workspace-write",
    ),
    Rule(
        r"(?is)\b(?:socket|setsockopt|listen|spawnSync|bind|connect)\b.{0,300}(?:Operation not permitted|EPERM)",
        "The sandbox denies sockets, even on loopback.",
        f"Add `{_NETWORK}` to the worker's command, with `--sandbox workspace-write`.",
        denies_sockets,
    ),
    Rule(
        "",
        "It works only thanks to {0}, which Git ignores and a clean checkout lacks.",
        "Run `git add -f {0}`, have the check generate it, or list it under `link` in the settings.",
        ignored_file,
    ),
    Rule(
        "",
        "{0} is withheld from probes and workers, because it looks like a secret.",
        "If they may see it, add `pass_env: [{0}]` to the settings and approve.",
        withheld_name,
    ),
    Rule(
        r"Cannot find module '(playwright[\w-]*)'|(playwright[\w-]*) is not among the packages",
        "Playwright is not among the project's packages.",
        "Run `npm install --save-dev {0}`.",
        lambda failure, _: not failure.is_only_in_copy,
    ),
    Rule(
        r"Executable doesn't exist|Playwright has no browser|executable: .* is not (?:on PATH|an executable file)",
        "The browser is not installed.",
        "Install Chromium, and set `executable` in the browser config if it is not on PATH.",
    ),
    Rule(
        rf"{_NOT_FOUND}|{_NO_MODULE}",
        "{0} is in the project's virtual environment, which a worker does not activate.",
        "Start the check's argv with `{{python}}`, as in `{{python}} -m pytest`, or put that environment on the PATH "
        "that the launch gets.",
        is_in_venv,
    ),
    Rule(
        _NO_MODULE,
        "{0} is not installed for {python}, or its name is misspelled.",
        "Correct the import, or install the package that provides it: `{python} -m pip install …`.",
        is_installable,
    ),
    Rule(
        r"No module named '(\w+)'",
        "{0} is in src/, where a worker's Python does not look unless the project is installed.",
        "Run `{python} -m pip install -e .`, or give the role `env: {{PYTHONPATH: src}}` in the settings.",
        lambda failure, name: bool(failure.facts) and (failure.project.root / "src" / name).is_dir(),
    ),
    Rule(
        r"Cannot find (?:module|package) '([^./'][^']*)'",
        "The Node package {0} is not installed.",
        "Run `npm install`, or your package manager's equivalent.",
        lambda failure, _: not failure.is_only_in_copy,
    ),
    Rule(
        _NOT_FOUND,
        "The script's first line names {0}, which does not exist.",
        "Correct that line, and save the script with LF line ends.",
        missing_interpreter,
    ),
    Rule(
        _NOT_FOUND,
        "{0} is not installed, or not on the probe's PATH.",
        "Install it, or give its full path in the check's argv.",
        lambda failure, name: not failure.is_only_in_copy and "/" not in name,
    ),
    Rule(
        r"could not start (\S+) \(Permission denied\)|\d: (?:exec: )?(\S+): Permission denied",
        "{0} is not executable.",
        "Run `chmod +x {0}`.",
        lacks_mode,
    ),
    Rule(
        r"Address already in use|EADDRINUSE",
        "Another process has the port, perhaps a check running beside this one.",
        "Stop that process, use port 0, or list this check under `exclusive` in the settings.",
    ),
    Rule(
        r"\Atimed out",
        "It printed nothing before its deadline, so it is probably waiting for a lock or the network.",
        "Try it in the console's shell (s). If it is only slow, raise timeout_seconds.",
        lambda failure, _: not failure.output.strip(),
    ),
    Rule(
        "",
        "It passes in the workspace, so it needs something that a clean checkout lacks.",
        "Look for it with `git status --ignored`, then add it to Git or to `link` in the settings.",
        lambda failure, _: failure.is_only_in_copy and failure.reason.startswith(("exit", "could not")),
    ),
)


def hints_for(failure: Failure) -> tuple[Hint, ...]:
    """The first rule that fits, since the table runs from the specific to the general."""
    python = shlex.quote(failure.python.removeprefix(f"{failure.project.root}/"))
    for rule in RULES:
        if match := re.search(rule.pattern, failure.text):
            found = next(filter(None, match.groups()), "")
            if answer := rule.when(failure, found):
                subject = shown(answer if isinstance(answer, str) else found)
                cause, fix = (text.format(subject, python=python) for text in (rule.cause, rule.fix))
                return (Hint(cause=cause, fix=fix),)
    return ()
