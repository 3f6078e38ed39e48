"""The source copy's virtual environments, and the variables that lead a probe to them."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from preflight_tui.common.files import real_path
from preflight_tui.toolchains.python.interpreter import is_venv
from preflight_tui.toolchains.python.poetry import cached_environment
from preflight_tui.toolchains.python.projects import python_folders
from preflight_tui.toolchains.python.relocating import Move, make_overlay, relocate
from preflight_tui.workspace.copy import Copy
from preflight_tui.workspace.environment import Variables
from preflight_tui.workspace.project import Project
from preflight_tui.workspace.source import Source

_NAMING_AN_ENVIRONMENT = ("VIRTUAL_ENV", "UV_PROJECT_ENVIRONMENT")
_IN_THE_COPY = {
    # uv would build the project again, as its files have new change times, and that may need the network.
    "UV_NO_SYNC": "1",
    # Poetry would leave an environment in its cache for each copy.
    "POETRY_VIRTUALENVS_IN_PROJECT": "true",
    # `pip install -e .` would point the machine's own Python at the copy.
    "PIP_REQUIRE_VIRTUALENV": "1",
}


class CopyEnvironments:
    """Each environment that a probe could use gets a twin in the copy, unless the operator shares it with `link`.

    One in the repository has been copied already. Any other gets an overlay.
    """

    def __init__(self, project: Project, copy: Copy, shared: Iterable[str]) -> None:
        self._project, self._copy = project, copy
        self._folders = python_folders(copy.source)
        self._shared = [project.root / path for path in shared]
        self._twins: dict[Path, Path] = {}
        """By the real path of the original."""

    def prepare(self, python: str, environments: Sequence[Mapping[str, str]]) -> None:
        """`environments` are the variables of the probes that may run."""
        top = self._copy.source.top
        for path in self._copy.packages:
            if is_venv(twin := self._copy.top / path):
                relocate(twin, Move({top: self._copy.top, (top / path).resolve(): twin}))
                self._twins[(top / path).resolve()] = twin
        if not self._folders:  # with no project to install, nothing can be pointed at the copy
            return
        for environment in environments:
            for folder in self._folders:
                if cached := cached_environment(folder, environment):
                    self._overlay(cached, self._in_copy(folder) / ".venv")
        for origin in _in_use(python, environments, self._folders):
            self._overlay(origin)

    def program(self, path: str) -> str:
        """The copy's twin of a program in a virtual environment. Any other program stays as it is."""
        twin = self._twin(Path(path).parent.parent) if os.path.isabs(path) else None
        return str(twin.joinpath(*Path(path).parts[-2:])) if twin else path

    def variables(self, environment: Mapping[str, str], folder: Path) -> Variables:
        """For a probe that has that environment and starts in that folder when it runs in the workspace."""
        values = dict(_IN_THE_COPY) if self._folders else {}
        for name in _NAMING_AN_ENVIRONMENT:
            if not (value := environment.get(name)):
                continue
            if twin := self._twin(folder / value):
                values[name] = str(twin)
            elif self._folders and os.path.isabs(value) and not self._is_shared(Path(value)):
                values[name] = str(self._in_copy(folder) / ".venv")
        scripts = (Path(entry) for entry in os.get_exec_path(environment) if os.path.isabs(entry))
        twins = tuple(str(twin / "bin") for each in scripts if each.name == "bin" and (twin := self._twin(each.parent)))
        return Variables(values, {"PATH": twins} if twins else {})

    def _overlay(self, origin: Path, place: Path | None = None) -> None:
        if not origin.is_absolute() or not is_venv(origin) or self._twin(origin) or self._is_shared(origin):
            return
        if not place or os.path.lexists(place):
            place = self._in_copy(self._project.root) / f".venv-overlay-{len(self._twins)}"
        make_overlay(origin, place)
        self._twins[origin.resolve()] = place

    def _twin(self, origin: Path) -> Path | None:
        return self._twins.get(Path(os.path.realpath(origin)))

    def _is_shared(self, origin: Path) -> bool:
        return any(origin.is_relative_to(path) for path in self._shared)

    def _in_copy(self, path: Path) -> Path:
        return self._copy.top / path.relative_to(self._copy.source.top)


def environments_inside(source: Source, python: str, environments: Sequence[Mapping[str, str]]) -> Iterator[str]:
    """The virtual environments in the repository that a probe could use, and that are not source."""
    for origin in map(real_path, _in_use(python, environments, python_folders(source))):
        if origin.is_relative_to(source.top) and origin != source.top and is_venv(origin):
            path = str(origin.relative_to(source.top))
            if path not in source.folders:
                yield path


def _in_use(python: str, environments: Sequence[Mapping[str, str]], folders: Sequence[Path]) -> Iterator[Path]:
    """The folders that may be virtual environments which the interpreter or the variables lead to."""
    yield Path(python).parent.parent
    for environment in environments:
        for value in filter(None, map(environment.get, _NAMING_AN_ENVIRONMENT)):
            yield from (folder / value for folder in folders)
        if first := next(filter(_has_python, os.get_exec_path(environment)), None):
            yield Path(first).parent


def _has_python(folder: str) -> bool:
    return os.path.exists(f"{folder}/python3")
