"""Python."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from preflight_tui.common.files import digest
from preflight_tui.toolchains.protocol import Binding, Call, Layout, Toolchain
from preflight_tui.toolchains.python.interpreter import (
    VIRTUAL_ENVIRONMENTS,
    Interpreter,
    activated,
    choose_python,
    inspect_python,
    own_pythons,
)
from preflight_tui.workspace.identity import FOLDER, Identities
from preflight_tui.workspace.variables import Variables

if TYPE_CHECKING:
    from preflight_tui.advice.rule import Rule
    from preflight_tui.toolchains.starting import Starter
    from preflight_tui.workspace.copy import Copy

_EVERY_PROBE = {"PYTHONUNBUFFERED": "1", "PYTHONDONTWRITEBYTECODE": "1"}
_PACKAGE_MARKS = ("__init__.py", "RECORD", "PKG-INFO")
_CHOOSES_INTERPRETER = re.compile("HOME$|PY|ASDF_|MISE_|CONDA_")


class Python(Toolchain):
    package_folders = VIRTUAL_ENVIRONMENTS
    packages_binding = "Python packages"

    @cached_property
    def _python(self) -> str:
        return choose_python(self.settings.python, self.project.checkouts, self.environment)

    @cached_property
    def _interpreters(self) -> dict[tuple[str, str], Interpreter]:
        return {}

    @classmethod
    def read_packages(cls, folder: str, identities: Identities) -> dict[str, str]:
        found = {}
        for name in set(os.listdir(folder)) - {"__pycache__"}:
            path = f"{folder}/{name}"
            identity = identities.of(path, follow=True)
            if identity != FOLDER:
                found[path] = identity
            elif not name.startswith("."):  # tools keep their caches in such folders
                found[path] = " ".join(identities.of(f"{path}/{mark}", follow=True) for mark in _PACKAGE_MARKS)
        return found

    def starters(self, files: Sequence[str]) -> Iterable["Starter"]:
        from preflight_tui.toolchains.python.starter import starters

        return starters(self.project.root, files)

    def placeholders(self, copy: "Copy | None") -> Mapping[str, str]:
        return {"python": self._python}

    def runner_environment(self, environment: Mapping[str, str]) -> Mapping[str, str]:
        return activated(self._python, environment)

    def probe_variables(self, call: Call, folder: Path, copy: "Copy | None") -> Variables:
        own = [path for path in (folder / "src", folder) if call.is_runner and path.is_dir()]
        guard = [copy.guard] if copy else []
        # The project's own sitecustomize would displace the guard, which runs that one after itself.
        would_displace = any(any(path.glob("sitecustomize*")) for path in own)
        first = tuple(map(str, [*guard, *own] if would_displace else [*own, *guard]))
        return Variables(_EVERY_PROBE, {"PYTHONPATH": first} if first else {})

    def bindings(self, call: Call, layout: Layout) -> Iterable[Binding]:
        executable, environment = call.executable, call.environment
        pythons = [self._python]
        if executable and executable != self._python and re.fullmatch(r"python[\d.]*", os.path.basename(executable)):
            pythons.append(executable)
        interpreters = [self._interpreter(python, environment) for python in pythons]
        # Those that are not there count too, so that a new virtual environment makes a result stale.
        rivals = [] if self.settings.python else own_pythons(self.project.checkouts)
        yield Binding("interpreter", (*rivals, *(path for each in interpreters for path in each.files)))
        folders = tuple(path for each in interpreters for path in each.package_folders)
        yield Binding(self.packages_binding, folders, "packages")

    def prepare_copy(self, copy: "Copy") -> None:
        from preflight_tui.toolchains.python.guard import write_guard

        write_guard(self.project, copy)

    def hint_rules(self, layout: Layout) -> Sequence["Rule"]:
        from preflight_tui.toolchains.python.hints import rules

        return rules(self._python, self.project.root)

    def _interpreter(self, python: str, environment: Mapping[str, str]) -> Interpreter:
        """Asking takes a process, so probers share the answer unless they could get different ones."""
        key = python, digest({name: value for name, value in environment.items() if _CHOOSES_INTERPRETER.match(name)})
        if key not in self._interpreters:
            self._interpreters[key] = inspect_python(python, self.project.root, environment)
        return self._interpreters[key]


TOOLCHAIN = Python
