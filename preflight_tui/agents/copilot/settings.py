"""Copilot CLI's configuration, as one launch would find it."""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from preflight_tui.agents.config_files import parse_jsonc, read_layer
from preflight_tui.agents.credentials import Layer
from preflight_tui.agents.worker import Worker
from preflight_tui.common.blockers import BlockedError
from preflight_tui.common.nested import dig, merged
from preflight_tui.workspace.project import Project

STATE = "config.json"
"""The file that Copilot CLI writes itself. It holds logins, trusted folders and plugins."""
LOGINS = re.compile(r"(?i).*(?:token|logged_?in).*")
"""The keys of that file which belong to a login."""

_MANAGED = (Path("/etc/github-copilot"), Path("/Library/Application Support/GitHubCopilot"))
_BEARING_STATE = re.compile(r"(?i).*(?:trust|plugin|hook|sandbox|urls|bash|feature|experimental).*|model")
_OWN = ("settings.json", "permissions-config.json", "lsp-config.json", "hooks", "agents", "extensions")
_PROJECT_SETTINGS = (
    ".claude/settings.json",
    ".claude/settings.local.json",
    ".github/copilot/settings.json",
    ".github/copilot/settings.local.json",
)
_PROJECT_SERVERS = (".mcp.json", ".github/mcp.json")
_PROJECT_OTHERS = (
    ".github/hooks",
    ".github/agents",
    ".github/extensions",
    ".github/allowed_models.txt",
    ".claude/agents",
)


def read(path: Path) -> dict[str, Any]:
    """Copilot CLI heads its own file with comments. Without them, the fast parser will do."""
    return read_layer(path, lambda text: parse_jsonc(re.sub(r"\A(?://.*\n)*", "", text)))


class Settings:
    def __init__(self, worker: Worker, project: Project, environment: Mapping[str, str]) -> None:
        self.worker, self.root, self.environment = worker, project.root, environment
        self.user_home = Path(environment.get("HOME") or Path.home())
        self.home = self.root / (environment.get("COPILOT_HOME") or self.user_home / ".copilot")
        self.state = read(self.home / STATE)
        self.providers_file = self.root / (self.variable("COPILOT_PROVIDERS_CONFIG") or self.home / "providers.json")
        self._folders = list(dict.fromkeys([project.repository.top, self.root]))
        self._user = merged([self.state, read(self.home / "settings.json")])
        self._managed = merged(read(folder / "managed-settings.json") for folder in _MANAGED)
        paths = [self.home / "mcp-config.json", *self._in_project(_PROJECT_SERVERS)]
        self.servers: list[Layer] = [*((path, _if_readable(path)) for path in paths), *self._added_servers()]

    def variable(self, name: str) -> str:
        return self.environment.get(name, "").strip()

    @property
    def named_model(self) -> str | None:
        """The model that the launch itself names. A provider in the environment accepts no other."""
        named = (self.worker.last("--model"), *map(self.variable, ["COPILOT_MODEL", "COPILOT_PROVIDER_MODEL_ID"]))
        return next(filter(None, named), None)

    @property
    def model(self) -> str | None:
        return self.named_model or dig(self._user, str, "model") or dig(self._managed, str, "model")

    @property
    def listed_model(self) -> object:
        """The model's entry in the user's list of providers, if it is there."""
        for entry in dig(_if_readable(self.providers_file), list, "models") or ():
            name = dig(entry, str, "id")
            if name and self.model in (name, f"{dig(entry, str, 'provider')}/{name}"):
                return entry
        return None

    @property
    def has_provider_variable(self) -> bool:
        return bool(self.variable("COPILOT_PROVIDER_BASE_URL") or self.variable("COPILOT_PROVIDER_GHES_HOST"))

    @property
    def has_own_provider(self) -> bool:
        """Whether the model comes from somewhere other than GitHub."""
        return self.has_provider_variable or bool(self.listed_model)

    @property
    def has_sandbox(self) -> bool:
        switches = [name for name, _ in self.worker.options if name in ("--sandbox", "--no-sandbox")]
        is_wanted = switches[-1] == "--sandbox" if switches else dig(self._user, bool, "sandbox", "enabled")
        return bool(is_wanted or dig(self._managed, bool, "sandbox", "enabled"))

    def bearing_state(self) -> dict[str, Any]:
        """The rest of that file changes as the agent is used."""
        return {key: value for key, value in self.state.items() if _BEARING_STATE.fullmatch(key)}

    def files(self) -> list[str]:
        paths = [
            *(self.home / name for name in _OWN),
            *_MANAGED,
            self.providers_file,
            *self._in_project((*_PROJECT_SETTINGS, *_PROJECT_OTHERS)),
            *(self.root / folder / ".github/agents" for folder in self.worker.values("--add-dir")),
            *(path for path, _ in self.servers if path),
        ]
        return list(map(str, paths))

    def _in_project(self, names: tuple[str, ...]) -> list[Path]:
        return [folder / name for folder in self._folders for name in names]

    def _added_servers(self) -> Iterator[Layer]:
        for value in self.worker.values("--additional-mcp-config"):
            if value.startswith("@"):
                path = self.user_home / value[3:] if value.startswith("@~/") else self.root / value[1:]
                yield path, _if_readable(path)
            else:
                with suppress(ValueError, RecursionError):
                    yield None, dig(json.loads(value), dict) or {}


def _if_readable(path: Path) -> dict[str, Any]:
    """What a broken file of this kind means is for Copilot CLI to show."""
    try:
        return read(path)
    except BlockedError:
        return {}
