"""Python."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from preflight_tui.common.blockers import Blocker
from preflight_tui.common.files import digest
from preflight_tui.toolchains.base import Binding, Call, Layout, Toolchain
from preflight_tui.toolchains.python.interpreter import (
    VIRTUAL_ENVIRONMENTS,
    Interpreter,
    activated,
    choose_python,
    inspect_python,
    own_pythons,
    site_folders,
)
from preflight_tui.toolchains.python.neighbours import neighbours
from preflight_tui.toolchains.python.poetry import cached_environment
from preflight_tui.toolchains.python.projects import python_folders
from preflight_tui.workspace.environment import Variables
from preflight_tui.workspace.identity import FOLDER, Identities
from preflight_tui.workspace.source import Source

if TYPE_CHECKING:
    from preflight_tui.advice.failure import Cache
    from preflight_tui.advice.rule import Rule
    from preflight_tui.toolchains.python.copying import CopyEnvironments
    from preflight_tui.toolchains.starting import Starter
    from preflight_tui.workspace.copy import Copy

_EVERY_PROBE = {"PYTHONUNBUFFERED": "1", "PYTHONDONTWRITEBYTECODE": "1"}
_PACKAGE_MARKS = ("__init__.py", "RECORD", "PKG-INFO")
_CHOOSES_INTERPRETER = re.compile("HOME$|PY|ASDF_|MISE_|CONDA_")


class Python(Toolchain):
    package_folders = VIRTUAL_ENVIRONMENTS
    packages_binding = "Python packages"

    _in_copy: "CopyEnvironments"
    """It is set when a copy is prepared."""

    @cached_property
    def _python(self) -> str:
        return choose_python(self.settings.python, self.project.checkouts, self.environment)

    @cached_property
    def _interpreters(self) -> dict[tuple[str, str], Interpreter]:
        return {}

    @property
    def _probe_environments(self) -> list[Mapping[str, str]]:
        roles = ({**self.environment, **role.env} for role in self.settings.workers.values() if role.env)
        return [self.environment, *roles]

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

    @classmethod
    def neighbours(cls, source: Source) -> Iterable[Path]:
        return neighbours(source)

    def starters(self, files: Sequence[str]) -> Iterable["Starter"]:
        from preflight_tui.toolchains.python.starter import starters

        return starters(self.project.root, files, self.environment)

    def placeholders(self, copy: "Copy | None") -> Mapping[str, str]:
        return {"python": self._in_copy.program(self._python) if copy else self._python}

    def runner_environment(self, environment: Mapping[str, str]) -> Mapping[str, str]:
        return activated(self._python, environment)

    def probe_variables(self, call: Call, folder: Path, copy: "Copy | None") -> Variables:
        own = [path for path in (folder / "src", folder) if call.is_runner and path.is_dir()]
        guard = [copy.guard] if copy else []
        # The project's own sitecustomize would displace the guard, which runs that one after itself.
        would_displace = any(any(path.glob("sitecustomize*")) for path in own)
        first = tuple(map(str, [*guard, *own] if would_displace else [*own, *guard]))
        parts = [Variables(_EVERY_PROBE, {"PYTHONPATH": first} if first else {})]
        if (environment := self._as_meant(call).environment) != call.environment:
            parts.append(Variables({"VIRTUAL_ENV": environment["VIRTUAL_ENV"]}))
        if copy:
            parts.append(self._in_copy.variables(environment, call.folder))
        return Variables.combined(parts)

    def bindings(self, call: Call, layout: Layout) -> Iterable[Binding]:
        executable, environment = call.executable, call.environment
        pythons = [self._python]
        if executable and executable != self._python and re.fullmatch(r"python[\d.]*", os.path.basename(executable)):
            pythons.append(executable)
        interpreters = [self._interpreter(python, environment) for python in pythons]
        # Those that are not there count too, so that a new virtual environment makes a result stale.
        rivals = [] if self.settings.python else own_pythons(self.project.checkouts)
        files = [*rivals, *(path for each in interpreters for path in each.files)]
        folders = [path for each in interpreters for path in each.package_folders]
        for venv in self._other_environments(call, layout):
            files += [str(venv / "bin/python"), str(venv / "pyvenv.cfg")]
            folders += map(str, site_folders(venv))
        yield Binding("interpreter", tuple(dict.fromkeys(files)))
        yield Binding(self.packages_binding, tuple(dict.fromkeys(folders)), "packages")

    def blockers(self, call: Call, layout: Layout) -> Iterable[Blocker]:
        if not (main := self.project.repository.main_checkout):
            return ()
        from preflight_tui.toolchains.python.borrowing import blockers

        return blockers(self.project, main, self.settings, self._as_meant(call))

    def packages_in_use(self, source: Source) -> Iterable[str]:
        from preflight_tui.toolchains.python.copying import environments_inside

        return environments_inside(source, self._python, self._probe_environments)

    def prepare_copy(self, copy: "Copy") -> None:
        from preflight_tui.toolchains.python.copying import CopyEnvironments
        from preflight_tui.toolchains.python.guard import write_guard

        write_guard(self.project, copy)
        self._in_copy = CopyEnvironments(self.project, copy, self.settings.link)
        self._in_copy.prepare(self._python, self._probe_environments)

    def caches(self, environment: Mapping[str, str], layout: Layout) -> Iterable["Cache"]:
        from preflight_tui.toolchains.python.caches import caches

        return caches(python_folders(layout.source), environment)

    def hint_rules(self, layout: Layout) -> Sequence["Rule"]:
        from preflight_tui.toolchains.python.hints import rules

        return rules(self._python, self.project.root, python_folders(layout.source))

    def error_patterns(self) -> Sequence[str]:
        from preflight_tui.toolchains.python.hints import ERROR_PATTERNS

        return ERROR_PATTERNS

    def _as_meant(self, call: Call) -> Call:
        """Poetry prefers an activated environment to its own, so it must not see one that only the runner activated."""
        is_activated = call.environment.get("VIRTUAL_ENV") == str(Path(self._python).parent.parent)
        if call.is_runner and is_activated and not self.settings.python and os.path.basename(call.argv[0]) == "poetry":
            return call.but(environment={**call.environment, "VIRTUAL_ENV": self.environment.get("VIRTUAL_ENV", "")})
        return call

    def _other_environments(self, call: Call, layout: Layout) -> Iterable[Path]:
        """Where a check may find packages without `{python}`: in a subfolder, or where uv or Poetry keeps them."""
        environment = call.environment
        if active := environment.get("VIRTUAL_ENV"):
            yield call.folder / active
        for folder in python_folders(layout.source):
            yield from (folder / name for name in VIRTUAL_ENVIRONMENTS)
            if chosen := environment.get("UV_PROJECT_ENVIRONMENT"):
                yield folder / chosen
            if cached := cached_environment(folder, environment):
                yield cached

    def _interpreter(self, python: str, environment: Mapping[str, str]) -> Interpreter:
        """Asking takes a process, so probers share the answer unless they could get different ones."""
        key = python, digest({name: value for name, value in environment.items() if _CHOOSES_INTERPRETER.match(name)})
        if key not in self._interpreters:
            repository = self.project.repository
            checkouts = [top for top in (repository.top, repository.main_checkout) if top]
            self._interpreters[key] = inspect_python(python, self.project.root, checkouts, environment)
        return self._interpreters[key]


TOOLCHAIN = Python
