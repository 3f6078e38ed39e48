"""Known failures, as a likely cause and a fix. No hint is better than a wrong one."""

import os
import re
import shlex
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path

from preflight_tui.common.record import Record
from preflight_tui.common.text import shown
from preflight_tui.common.verdict import Status
from preflight_tui.reporting.diagnostics import searchable
from preflight_tui.state.results import Hint, Probe
from preflight_tui.workers.worker import Facts
from preflight_tui.workspace.git import LOCATION_VARIABLES
from preflight_tui.workspace.project import Project


class Failure(Record):
    reason: str
    project: Project
    output: str = ""
    probes: Sequence[Probe] = ()
    """The failed probe, after any earlier one of its check."""
    facts: Facts | None = None
    withheld: Sequence[str] = ()
    python: str = "python3"
    links: Sequence[str] = ()

    @cached_property
    def text(self) -> str:
        return f"{self.reason}\n{searchable(self.output)}"

    @property
    def sandbox(self) -> str | None:
        """The Codex policy that was enforced, if one was."""
        return (
            self.facts.sandbox.lstrip(":") if self.facts and self.facts.has_os_sandbox and self.facts.sandbox else None
        )

    @property
    def is_only_in_copy(self) -> bool:
        return [probe.status for probe in self.probes] == [Status.READY, Status.BLOCKED]

    @property
    def program(self) -> str:
        return self.probes[-1].argv[0] if self.probes and self.probes[-1].argv else ""

    def is_ours(self, module: str) -> bool:
        names = (module, f"{module}.py")
        return any(os.path.exists(self.project.root / folder / name) for folder in (".", "src") for name in names)


class Rule(Record):
    pattern: str
    cause: str
    fix: str
    """In both, `{0}` is what the pattern's group matched, or what `when` returned if that is text."""
    when: Callable[[Failure, str], bool | str | None] = lambda failure, found: True


def _ignored_file(failure: Failure, _: str) -> str | None:
    """The ignored file that the output mentions, as a path or as a module."""
    if not failure.is_only_in_copy:
        return None
    project, text = failure.project, failure.text
    modules = re.findall(r"(?:No module named|cannot import name) '(?:[\w.]*\.)?(\w+)'", text)
    for entry in project.repository.ignored():
        path, name = entry.rstrip("/"), os.path.basename(entry.rstrip("/"))
        is_copied = any(f"{path}/".startswith(f"{link}/") for link in failure.links)
        if is_copied or ".preflight" in path or "__pycache__" in path:
            continue
        is_mentioned = re.search(rf"(?<![\w.-]){re.escape(name)}(?![\w-]|\.\w)" + "/" * entry.endswith("/"), text)
        if (
            is_mentioned
            or name.partition(".")[0] in modules
            or any(name in word for word in failure.probes[-1].argv[1:] if "." in name)
        ):
            return shlex.quote(os.path.relpath(path, project.prefix or "."))
    return None


def _withheld(failure: Failure, _: str) -> str | None:
    secrets = (name for name in failure.withheld if name not in LOCATION_VARIABLES)
    return next((name for name in secrets if re.search(rf"\b{re.escape(name)}\b", failure.text)), None)


def _installable(failure: Failure, module: str) -> bool:
    is_other_python = "/" in failure.program and failure.program != failure.python
    return not (failure.is_only_in_copy or failure.is_ours(module) or (is_other_python and "python" in failure.program))


def _in_venv(failure: Failure, name: str) -> bool:
    """A worker missed a program or a module that the runner, which activates the environment, would find."""
    venv = Path(failure.python).parent.parent
    if not failure.facts or failure.is_only_in_copy or "/" in name or not (venv / "pyvenv.cfg").is_file():
        return False
    if f"No module named '{name}'" not in failure.text and f"No module named {name}" not in failure.text:
        return os.path.isfile(venv / "bin" / name)
    found = (path for ending in ("", ".*") for path in venv.glob(f"lib/python*/site-packages/{name}{ending}"))
    return failure.program != failure.python and any(found)


def _missing_interpreter(failure: Failure, script: str) -> str | None:
    if "/" not in script or failure.is_only_in_copy:
        return None
    try:
        with open(failure.project.root / script, "rb") as file:
            match = re.match(rb"#! *([^ \t\n]+)", file.read(256))
    except (OSError, ValueError):
        return None
    return os.fsdecode(match[1]) if match and not os.path.exists(match[1]) else None


def _lacks_mode(failure: Failure, name: str) -> bool:
    path = failure.project.root / name
    return "/" in name and os.path.isfile(path) and not os.access(path, os.X_OK)


def _denies_sockets(failure: Failure, _: str) -> bool:
    return bool(failure.sandbox and failure.facts and not failure.facts.has_network)


def _in_home(failure: Failure, path: str) -> bool:
    is_outside = not Path(path).is_relative_to(failure.project.repository.top)
    return bool(failure.sandbox) and is_outside and "/." in path and ".git" not in Path(path).parts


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
        _in_home,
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
        _denies_sockets,
    ),
    Rule(
        "",
        "It works only thanks to {0}, which Git ignores and a clean checkout lacks.",
        "Run `git add -f {0}`, have the check generate it, or list it under `link` in the settings.",
        _ignored_file,
    ),
    Rule(
        "",
        "{0} is withheld from probes and workers, because it looks like a secret.",
        "If they may see it, add `pass_env: [{0}]` to the settings and approve.",
        _withheld,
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
        _in_venv,
    ),
    Rule(
        _NO_MODULE,
        "{0} is not installed for {python}, or its name is misspelled.",
        "Correct the import, or install the package that provides it: `{python} -m pip install …`.",
        _installable,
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
        _missing_interpreter,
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
        _lacks_mode,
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
