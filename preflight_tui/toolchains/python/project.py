"""What a Python project declares: the tool that installs its packages, and those that it names by their paths."""

import base64
import hashlib
import os
import re
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Literal
from urllib.parse import unquote

from preflight_tui.common.files import text_of
from preflight_tui.common.nested import dig, merged, texts_in
from preflight_tui.toolchains.project_files import reached_from, toml_of
from preflight_tui.workspace.source import Source

Manager = Literal["pip", "uv", "poetry"]
MARKERS = "pyproject.toml", "setup.py", "setup.cfg", "requirements.txt"


def python_folders(source: Source) -> list[Path]:
    """The folders in the workspace that declare a Python project."""
    return sorted({(source.top / path).parent for name in MARKERS for path in source.named(name)})


def manager_of(folder: Path) -> Manager:
    """A lock file says more than a table in `pyproject.toml`, which may be left over or serve only the build."""
    if os.path.exists(folder / "uv.lock"):
        return "uv"
    if os.path.exists(folder / "poetry.lock"):
        return "poetry"
    tools = dig(toml_of(folder / "pyproject.toml"), dict, "tool") or {}
    if "poetry" in tools:
        return "poetry"
    return "uv" if "uv" in tools else "pip"


def cached_environment(folder: Path, environment: Mapping[str, str]) -> Path | None:
    return Poetry(folder, environment).cached_environment() if manager_of(folder) == "poetry" else None


class Poetry:
    """Where Poetry keeps a project's environment. Asking it would take several times as long as a whole launch."""

    def __init__(self, folder: Path, environment: Mapping[str, str]) -> None:
        self._folder, self._environment = folder, environment
        own = environment.get("POETRY_CONFIG_DIR") or self._user_folder("CONFIG", "Application Support")
        self._config = merged(map(toml_of, (Path(own, "config.toml"), folder / "poetry.toml")))

    @property
    def cache(self) -> Path:
        return self._path(self._setting("cache-dir") or str(self._user_folder("CACHE", "Caches")))

    @property
    def may_use_project_folder(self) -> bool:
        """Whether it would use a `.venv` in the project."""
        return not self._is_off("virtualenvs.in-project")

    @property
    def keeps_packages_outside(self) -> bool:
        return self._is_off("virtualenvs.create") or not self.may_use_project_folder or bool(self.cached_environment())

    def cached_environment(self) -> Path | None:
        """The environment outside the project that `poetry run` uses, if there is one."""
        if self.may_use_project_folder and os.path.isdir(self._folder / ".venv"):
            return None
        setting = self._setting("virtualenvs.path") or "{cache-dir}/virtualenvs"
        home = self._path(setting.replace("{cache-dir}", str(self.cache)))
        path_digest = hashlib.sha256(os.fsencode(os.path.realpath(self._folder))).digest()
        mark = base64.urlsafe_b64encode(path_digest).decode()[:8]
        found = [config.parent for config in home.glob(f"*-{mark}-py*/pyvenv.cfg")]
        if len(found) > 1:
            name = found[0].name.rpartition("-py")[0]
            chosen = home / f"{name}-py{dig(toml_of(home / 'envs.toml'), str, name, 'minor')}"
            return chosen if chosen in found else max(found, key=os.path.getmtime)
        return found[0] if found else None

    def _is_off(self, name: str) -> bool:
        return self._setting(name).lower() in ("false", "0")

    def _setting(self, name: str) -> str:
        variable = "POETRY_" + name.upper().replace(".", "_").replace("-", "_")
        value = self._environment.get(variable, dig(self._config, object, *name.split(".")))
        return "" if value is None else str(value)

    def _user_folder(self, kind: str, name_on_macos: str) -> Path:
        default = f"~/Library/{name_on_macos}" if sys.platform == "darwin" else f"~/.{kind.lower()}"
        return self._path(self._environment.get(f"XDG_{kind}_HOME") or default) / "pypoetry"

    def _path(self, text: str) -> Path:
        if text.startswith("~/"):
            return Path(self._environment.get("HOME") or os.path.expanduser("~"), text[2:])
        return self._folder / text


# Packages that are named by their paths


_TABLES = (
    "project.dependencies project.optional-dependencies dependency-groups build-system.requires "
    "tool.uv tool.poetry tool.pdm.dev-dependencies tool.hatch.envs tool.pixi.pypi-dependencies"
)
_KEYS_OF_PATHS = "path", "members", "find-links"
_REQUIREMENT = (
    r"(?:(?:-[efrc]|--editable|--find-links|--requirement|--constraint)[ =]*)?(?:[\w.-]+(?:\[.*?\])?\s*@\s*)?"
    r"""(?:["'](?P<quoted>[./][^"'\[]*)|file:(?://(?:localhost)?)?(?P<url>[^\s\[;#]+)|(?P<bare>[./][^\s\[;#]*))"""
)
_PROJECT_FOLDER = r"\{root:uri\}|file:///\$\{PROJECT_ROOT\}"
"""As Hatch and PDM spell it."""


def neighbours(source: Source) -> Iterator[Path]:
    """Those beside the repository, and theirs in turn."""
    lists = (path for path in source.files if "requirements" in path and path.endswith((".txt", ".in")))
    files = [source.top / path for path in (*source.named("pyproject.toml"), *lists)]
    reached = reached_from(source.top, files, _paths_in, "pyproject.toml")
    return (place for place in reached if not source.top.is_relative_to(place))


def _paths_in(file: Path) -> Iterator[str]:
    if file.name != "pyproject.toml":
        for line in text_of(file).splitlines():
            for path in _required_path(line):
                yield path
                if file.parent.name == "requirements":  # pip takes a path from where it is run, which is above that
                    yield os.path.join("..", path)
        return
    config = toml_of(file)
    for table in _TABLES.split():
        for key, text in texts_in(dig(config, object, *table.split("."))):
            if key in _KEYS_OF_PATHS and table != "tool.hatch.envs":  # there, `path` is where an environment goes
                yield text
            elif "@" in text or "file:" in text:
                yield from _required_path(text)


def _required_path(requirement: str) -> Iterator[str]:
    if match := re.match(_REQUIREMENT, re.sub(_PROJECT_FOLDER, "file:.", requirement.strip())):
        yield match["quoted"] or match["bare"] or unquote(match["url"])
