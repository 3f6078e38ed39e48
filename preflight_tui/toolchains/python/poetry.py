"""Where Poetry keeps a project's environment. Asking it would take several times as long as a whole launch."""

import base64
import hashlib
import os
import sys
from collections.abc import Mapping
from pathlib import Path

from preflight_tui.common.nested import dig, merged
from preflight_tui.toolchains.python.projects import manager_of
from preflight_tui.toolchains.starting import toml_of


class Poetry:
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


def cached_environment(folder: Path, environment: Mapping[str, str]) -> Path | None:
    return Poetry(folder, environment).cached_environment() if manager_of(folder) == "poetry" else None
