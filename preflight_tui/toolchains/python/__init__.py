"""Python, with pip, uv or Poetry."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path

from preflight_tui.advice.failure import Cache
from preflight_tui.advice.hints import HintRule
from preflight_tui.common.blockers import Blocker
from preflight_tui.common.files import digest
from preflight_tui.toolchains.base import (
    Binding,
    Call,
    DetectedProject,
    Layout,
    Purpose,
    Toolchain,
)
from preflight_tui.toolchains.python.borrowing import borrowing_blockers
from preflight_tui.toolchains.python.copying import CopyEnvironments, environments_inside, write_guard
from preflight_tui.toolchains.python.detecting import detect
from preflight_tui.toolchains.python.hints import ERROR_PATTERNS, caches, rules
from preflight_tui.toolchains.python.installed import (
    VIRTUAL_ENVIRONMENTS,
    Interpreter,
    activated,
    choose_python,
    inspect_python,
    own_pythons,
    read_packages,
    site_folders,
)
from preflight_tui.toolchains.python.project import (
    cached_environment,
    neighbours,
    python_folders,
)
from preflight_tui.toolchains.python.usual import TOOL_PATTERNS
from preflight_tui.workspace.copy import Copy
from preflight_tui.workspace.environment import Variables
from preflight_tui.workspace.identity import Identities
from preflight_tui.workspace.source import Source

_EVERY_PROBE = {"PYTHONUNBUFFERED": "1", "PYTHONDONTWRITEBYTECODE": "1"}
_CHOOSES_INTERPRETER = "HOME$|PY|ASDF_|MISE_|CONDA_"


class Python(Toolchain):
    package_folders = VIRTUAL_ENVIRONMENTS
    packages_binding = "Python packages"

    _in_copy: CopyEnvironments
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
        return read_packages(folder, identities)

    @classmethod
    def neighbours(cls, source: Source) -> Iterable[Path]:
        return neighbours(source)

    def detect(self, files: Sequence[str]) -> Iterable[DetectedProject]:
        return detect(self.project.root, files, self.environment)

    def tool_patterns(self) -> Mapping[Purpose, str]:
        return TOOL_PATTERNS

    def placeholders(self, copy: Copy | None) -> Mapping[str, str]:
        return {"python": self._in_copy.program(self._python) if copy else self._python}

    def runner_environment(self, environment: Mapping[str, str]) -> Mapping[str, str]:
        return activated(self._python, environment)

    def probe_variables(self, call: Call, folder: Path, copy: Copy | None) -> Variables:
        own = [path for path in (folder / "src", folder) if call.is_runner and path.is_dir()]
        guard = [copy.guard] if copy else []
        # The project's own sitecustomize would displace the guard, which runs that one after itself.
        would_displace = any(any(path.glob("sitecustomize*")) for path in own)
        first = tuple(map(str, [*guard, *own] if would_displace else [*own, *guard]))
        parts = [Variables(_EVERY_PROBE, {"PYTHONPATH": first} if first else {})]
        environment = self._as_meant(call).environment
        if environment != call.environment:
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
        main = self.project.repository.main_checkout
        return borrowing_blockers(self.project, main, self.settings, self._as_meant(call)) if main else ()

    def packages_in_use(self, source: Source) -> Iterable[str]:
        return environments_inside(source, self._python, self._probe_environments)

    def prepare_copy(self, copy: Copy) -> None:
        write_guard(self.project, copy)
        self._in_copy = CopyEnvironments(self.project, copy, self.settings.link)
        self._in_copy.prepare(self._python, self._probe_environments)

    def caches(self, environment: Mapping[str, str], layout: Layout) -> Iterable[Cache]:
        return caches(python_folders(layout.source), environment)

    def hint_rules(self, layout: Layout) -> Sequence[HintRule]:
        return rules(self._python, self.project.root, python_folders(layout.source))

    def error_patterns(self) -> Sequence[str]:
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
        key = (
            python,
            digest({name: value for name, value in environment.items() if re.match(_CHOOSES_INTERPRETER, name)}),
        )
        if key not in self._interpreters:
            repository = self.project.repository
            checkouts = [top for top in (repository.top, repository.main_checkout) if top]
            self._interpreters[key] = inspect_python(python, self.project.root, checkouts, environment)
        return self._interpreters[key]


TOOLCHAIN = Python
