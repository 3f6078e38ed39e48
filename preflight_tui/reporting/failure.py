"""A failed probe, and the questions that the hints ask about it."""

import os
import re
import shlex
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from preflight_tui.common.record import Record
from preflight_tui.common.status import Status
from preflight_tui.providers.worker import Facts
from preflight_tui.reporting.diagnostics import searchable
from preflight_tui.state.results import Probe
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


def ignored_file(failure: Failure, _: str) -> str | None:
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


def withheld_name(failure: Failure, _: str) -> str | None:
    secrets = (name for name in failure.withheld if name not in LOCATION_VARIABLES)
    return next((name for name in secrets if re.search(rf"\b{re.escape(name)}\b", failure.text)), None)


def is_installable(failure: Failure, module: str) -> bool:
    is_other_python = "/" in failure.program and failure.program != failure.python
    return not (failure.is_only_in_copy or failure.is_ours(module) or (is_other_python and "python" in failure.program))


def is_in_venv(failure: Failure, name: str) -> bool:
    """A worker missed a program or a module that the runner, which activates the environment, would find."""
    venv = Path(failure.python).parent.parent
    if not failure.facts or failure.is_only_in_copy or "/" in name or not (venv / "pyvenv.cfg").is_file():
        return False
    if f"No module named '{name}'" not in failure.text and f"No module named {name}" not in failure.text:
        return os.path.isfile(venv / "bin" / name)
    found = (path for ending in ("", ".*") for path in venv.glob(f"lib/python*/site-packages/{name}{ending}"))
    return failure.program != failure.python and any(found)


def missing_interpreter(failure: Failure, script: str) -> str | None:
    if "/" not in script or failure.is_only_in_copy:
        return None
    try:
        with open(failure.project.root / script, "rb") as file:
            match = re.match(rb"#! *([^ \t\n]+)", file.read(256))
    except (OSError, ValueError):
        return None
    return os.fsdecode(match[1]) if match and not os.path.exists(match[1]) else None


def lacks_mode(failure: Failure, name: str) -> bool:
    path = failure.project.root / name
    return "/" in name and os.path.isfile(path) and not os.access(path, os.X_OK)


def denies_sockets(failure: Failure, _: str) -> bool:
    return bool(failure.sandbox and failure.facts and not failure.facts.has_network)


def is_in_home(failure: Failure, path: str) -> bool:
    is_outside = not Path(path).is_relative_to(failure.project.repository.top)
    return bool(failure.sandbox) and is_outside and "/." in path and ".git" not in Path(path).parts
