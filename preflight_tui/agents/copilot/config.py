"""Copilot CLI's configuration, for what must be known without starting it."""

import json
import os
import re
import shutil
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from preflight_tui.agents.base import AgentConfig, Invocation
from preflight_tui.agents.binary import binaries
from preflight_tui.agents.config_files import parse_jsonc, read_layer
from preflight_tui.agents.credentials import Layer
from preflight_tui.agents.start_up_files import start_up_files
from preflight_tui.common.blockers import BlockedError
from preflight_tui.common.files import digest
from preflight_tui.common.nested import dig, merged
from preflight_tui.workspace.environment import home_of

PROMPT_FLAG = "--prompt"
STATE = "config.json"
"""The file that Copilot CLI writes itself. It holds logins, trusted folders and plugins."""
LOGINS = re.compile(r"(?i).*(?:token|logged_?in).*")
"""The keys of that file which belong to a login."""
_MANAGED = (Path("/etc/github-copilot"), Path("/Library/Application Support/GitHubCopilot"))
_STATE_THAT_BINDS = re.compile(r"(?i).*(?:trust|plugin|hook|sandbox|urls|bash|feature|experimental).*|model")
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
_NATIVE = ("copilot-*/copilot", "node_modules/@github/copilot-*/copilot")
_SHELLS = ("/bin/bash", "/usr/bin/bash", "/usr/local/bin/bash", "/run/current-system/sw/bin/bash")
_SANDBOX_PROGRAMS = ("bwrap", "slirp4netns")
_SHORTEST_ID = 7


def read(path: Path) -> dict[str, Any]:
    """Copilot CLI heads its own file with comments. Without them, the fast parser will do."""
    return read_layer(path, lambda text: parse_jsonc(re.sub(r"\A(?://.*\n)*", "", text)))


class CopilotConfig(AgentConfig):
    def __init__(self, invocation: Invocation, environment: Mapping[str, str]) -> None:
        super().__init__(invocation, environment)
        self.home = copilot_home(self.root, environment)
        self.state = read(self.home / STATE)
        self.providers_file = self.root / (self.variable("COPILOT_PROVIDERS_CONFIG") or self.home / "providers.json")
        self._folders = list(dict.fromkeys([self.project.repository.top, self.root]))
        self._user = merged([self.state, read(self.home / "settings.json")])
        self._managed = merged(read(folder / "managed-settings.json") for folder in _MANAGED)
        paths = [self.home / "mcp-config.json", *self._in_project(_PROJECT_SERVERS)]
        self.servers: list[Layer] = [*((path, _if_readable(path)) for path in paths), *self._added_servers()]
        self.shell = self.variable("COPILOT_BASH_PATH") or next(filter(os.path.exists, _SHELLS), "bash")
        self.traits = {STATE: digest(self._state_that_binds()), "updates": digest(self._updates())}
        self.facts = self.facts.but(
            model=self.model,
            sandbox="rules with sandbox" if self.has_sandbox else "rules",
            has_os_sandbox=self.has_sandbox,
            has_network=True,
        )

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

    @property
    def is_interactive(self) -> bool:
        """With neither flag for a prompt, it runs headless on one that is piped to it."""
        has_terminal = self.worker.has("--interactive") or self.invocation.may_have_terminal(0)
        return has_terminal and not self.worker.has(PROMPT_FLAG)

    @property
    def is_trusted(self) -> bool:
        folders = dig(self.state, list, "trustedFolders") or dig(self.state, list, "trusted_folders") or ()
        is_listed = any(self.root.is_relative_to(Path(str(folder)).resolve()) for folder in folders)
        return is_listed or self.variable("COPILOT_ALLOW_ALL") == "true"

    def folder_of_session(self, name: str) -> Path | None:
        """Where the stored session with this id, start of an id or name works. It is None if there is none."""
        for path in sorted(self.home.glob("session-state/*/workspace.yaml")):
            fields = session_fields(path.parent)
            has_id = len(name) >= _SHORTEST_ID and path.parent.name.startswith(name.lower())
            if has_id or fields.get("name", "").lower() == name.lower():
                return Path(fields.get("cwd", self.root))
        return None

    def files(self) -> list[str]:
        environment = self.environment
        tools = (shutil.which(name, path=environment.get("PATH")) for name in _SANDBOX_PROGRAMS if self.has_sandbox)
        return [
            *binaries(self.worker, self.root, environment, _NATIVE),
            *self._settings_files(),
            *start_up_files(self.shell, environment),
            *start_up_files(environment.get("SHELL") or self.shell, environment),
            *filter(None, tools),
        ]

    def _updates(self) -> list[str]:
        """The program hands over to the newest release in its cache, to which its first start adds its own.

        So only a second release there is a sign of an update.
        """
        cache = self.root / (self.variable("XDG_CACHE_HOME") or self.user_home / ".cache")
        named = filter(None, map(self.variable, ["COPILOT_PKG_CACHE_HOME", "COPILOT_CACHE_HOME"]))
        folders = [
            *map(self.root.joinpath, named),
            cache / "copilot",
            self.user_home / "Library/Caches/copilot",
        ]
        releases = {path.name for folder in [*folders, self.home] for path in folder.glob("pkg/*/[0-9]*")}
        return sorted(releases) if len(releases) > 1 else []

    def _state_that_binds(self) -> dict[str, Any]:
        """The rest of that file changes as the agent is used."""
        return {key: value for key, value in self.state.items() if _STATE_THAT_BINDS.fullmatch(key)}

    def _settings_files(self) -> list[str]:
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


def copilot_home(root: Path, environment: Mapping[str, str]) -> Path:
    return root / (environment.get("COPILOT_HOME") or home_of(environment) / ".copilot")


def session_fields(folder: Path) -> dict[str, str]:
    """The `cwd` and the `name` of the session that is stored there, as far as it has them."""
    path = folder / "workspace.yaml"
    with suppress(OSError):
        text = path.read_text(errors="replace") if path.is_file() else ""
        return dict(re.findall(r"""(?m)^(cwd|name): ["']?(.*?)["']?$""", text))
    return {}


def _if_readable(path: Path) -> dict[str, Any]:
    """What a broken file of this kind means is for Copilot CLI to show."""
    try:
        return read(path)
    except BlockedError:
        return {}
