"""Keeping the workspace's code and virtual environments from answering for the source copy's."""

import json
import os
import re
import shlex
import shutil
import stat
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from urllib.parse import unquote

from preflight_tui.common.blockers import BlockedError, Kind
from preflight_tui.common.bundle import RUNTIME
from preflight_tui.common.files import real_path, write_atomically
from preflight_tui.toolchains.python.installed import (
    is_venv,
    site_folders,
)
from preflight_tui.toolchains.python.project import (
    cached_environment,
    python_folders,
)
from preflight_tui.workspace.copy import Copy
from preflight_tui.workspace.environment import Variables
from preflight_tui.workspace.project import Project
from preflight_tui.workspace.source import Source

_NAMING_AN_ENVIRONMENT = "VIRTUAL_ENV", "UV_PROJECT_ENVIRONMENT"
_IN_THE_COPY = {
    # uv would build the project again, as its files have new change times, and that may need the network.
    "UV_NO_SYNC": "1",
    # Poetry would leave an environment in its cache for each copy.
    "POETRY_VIRTUALENVS_IN_PROJECT": "true",
    # `pip install -e .` would point the machine's own Python at the copy.
    "PIP_REQUIRE_VIRTUALENV": "1",
}


def write_guard(project: Project, copy: Copy) -> None:
    """The import guard keeps an editable install from answering for the copy with the workspace's code."""
    if os.pathsep in str(project.root):
        raise BlockedError(
            Kind.COPY_FAILED,
            f"the project's path has a '{os.pathsep}', which PATH and PYTHONPATH can't hold",
            "Rename that folder, or move the project.",
        )
    shutil.copyfile(RUNTIME / "copy_guard.py", copy.guard / "sitecustomize.py")
    # A worktree may use its main checkout's environment, whose editable install points there.
    checkouts = filter(None, (project.repository.top, project.repository.main_checkout))
    places = {"checkouts": list(map(str, checkouts)), "copy": str(copy.top), "runtime": str(RUNTIME)}
    (copy.guard / "places.json").write_text(json.dumps(places))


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
                _relocate(twin, _Move({top: self._copy.top, (top / path).resolve(): twin}))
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
        _make_overlay(origin, place)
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


# Making a virtual environment the copy's own. Files are replaced, since a write would follow a symlink.


_POINTERS = "*.pth", "*.egg-link", "*editable*.py"
"""The files in `site-packages` through which an editable install finds its source."""
_LONGEST_SHEBANG = 127
_LARGEST_SCRIPT = 1 << 20


class _Move:
    """Replaces the folders that a text names with others."""

    def __init__(self, places: Mapping[Path, Path]) -> None:
        # The copy lies inside the workspace, so a path that is in it already must be matched, and kept.
        pairs = {new: new for new in places.values()} | dict(places)
        self._places = {os.fsencode(old): os.fsencode(new) for old, new in pairs.items()}
        longest_first = b"|".join(map(re.escape, sorted(self._places, key=len, reverse=True)))
        self._pattern = re.compile(rb"(?<![\w.-])(?:%b)(?=[/'\":\r\n]|\Z)" % longest_first)

    def text(self, content: bytes) -> bytes:
        return self._pattern.sub(lambda match: self._places[match[0]], content)

    def script(self, content: bytes) -> bytes:
        """The kernel cuts a long first line short and splits it at a space, so then a shell starts the interpreter."""
        moved = self.text(content)
        line, _, body = moved.partition(b"\n")
        shebang = re.fullmatch(rb"#!(/.*/(?:python|pypy)[\w.]*)( -.*)?", line)
        if moved == content or not shebang or (len(line) <= _LONGEST_SHEBANG and b" " not in shebang[1]):
            return moved
        command = os.fsencode(shlex.quote(os.fsdecode(shebang[1]))) + (shebang[2] or b"")
        return b"#!/bin/sh\n'''exec' %b \"$0\" \"$@\"\n' '''\n%b" % (command, body)

    def direct_url(self, content: bytes) -> bytes:
        try:
            record = json.loads(content)
            path = os.fsencode(unquote(record["url"].removeprefix("file://")))
        except (ValueError, LookupError, TypeError, AttributeError):
            return content
        if not path.startswith(b"/") or (moved := self.text(path)) == path:
            return content
        return json.dumps(record | {"url": Path(os.fsdecode(moved)).as_uri()}).encode()


def _relocate(venv: Path, move: _Move) -> None:
    """Point the scripts and editable installs of an environment that was copied at the copy."""
    changes = dict.fromkeys(filter(_is_script, venv.glob("bin/*")), move.script)
    for site in site_folders(venv):
        changes |= {pointer: move.text for pattern in _POINTERS for pointer in site.glob(pattern)}
        changes |= dict.fromkeys(site.glob("*.dist-info/direct_url.json"), move.direct_url)
    for path, change in changes.items():
        # A folder that the operator shares with `link` is the workspace's own.
        if path.is_file() and path.parent.resolve().is_relative_to(venv):
            content = path.read_bytes()
            if (changed := change(content)) != content:
                write_atomically(path, changed, mode=_mode(path))


def _make_overlay(origin: Path, venv: Path) -> None:
    """Make an environment that imports the packages of another, and keeps what is installed into it to itself."""
    move = _Move({origin: venv, origin.resolve(): venv})
    (venv / "bin").mkdir(parents=True)
    (venv / ".gitignore").write_text("*\n")
    (venv / "pyvenv.cfg").write_bytes((origin / "pyvenv.cfg").read_bytes())
    for program in origin.glob("bin/*"):
        if _is_script(program):
            write_atomically(venv / "bin" / program.name, move.script(program.read_bytes()), mode=_mode(program))
        elif program.is_file():
            (venv / "bin" / program.name).symlink_to(program.resolve())
    for site in site_folders(origin):
        line = f"import site; site.addsitedir({str(site)!a})\n"
        write_atomically(venv / site.relative_to(origin) / "preflight-overlay.pth", line.encode(), mode=0o644)


def _is_script(path: Path) -> bool:
    if not os.access(path, os.R_OK) or not path.is_file() or path.stat().st_size > _LARGEST_SCRIPT:
        return False
    with path.open("rb") as file:
        return b"\0" not in file.read(1024)


def _mode(path: Path) -> int:
    return stat.S_IMODE(path.stat().st_mode)
