"""Claude Code's configuration, for what must be known without starting it."""

import glob
import json
import os
import shutil
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from preflight_tui.agents.base import AgentConfig, Invocation
from preflight_tui.agents.binary import binaries
from preflight_tui.agents.config_files import read_layer
from preflight_tui.agents.credentials import Layer
from preflight_tui.agents.start_up_files import start_up_files
from preflight_tui.common.blockers import BlockedError
from preflight_tui.common.files import digest
from preflight_tui.common.nested import dig, merged
from preflight_tui.common.status import Hint
from preflight_tui.common.text import shown
from preflight_tui.workspace.environment import home_of

PROMPT_FILES = ("--system-prompt-file", "--append-system-prompt-file")
_SANDBOX_PROGRAMS = ("bwrap", "socat")
MANAGED = Path("/Library/Application Support/ClaudeCode" if sys.platform == "darwin" else "/etc/claude-code")

_STATE_KEYS = ("env", "mcpServers")
_PROJECT_STATE_KEYS = (
    "hasTrustDialogAccepted",
    "allowedTools",
    "mcpServers",
    "enabledMcpjsonServers",
    "disabledMcpjsonServers",
    "disabledMcpServers",
)


class ClaudeConfig(AgentConfig):
    def __init__(self, invocation: Invocation, environment: Mapping[str, str]) -> None:
        super().__init__(invocation, environment)
        worker, root = self.worker, self.root
        self.is_interactive = not worker.has("--print") and invocation.may_have_terminal(1)
        self.unreadable: list[Path] = []
        """The files that are not JSON. Claude Code ignores such a file without a word."""
        self.home = claude_home(root, environment)
        self.state_file = (self.home if environment.get("CLAUDE_CONFIG_DIR") else self.user_home) / ".claude.json"
        self.state = self._read(self.state_file)

        repository = self.project.repository
        self._checkouts = list(dict.fromkeys(filter(None, [repository.main_checkout, repository.top, root])))
        by_source = {
            "user": [self.home / "settings.json"],
            "project": [root / ".claude/settings.json"],
            "local": [folder / ".claude/settings.local.json" for folder in self._checkouts],
        }
        chosen = "" if worker.has("--restricted") else worker.last("--setting-sources")
        paths = [path for name, paths in by_source.items() if chosen is None or name in chosen for path in paths]
        managed = [MANAGED / "managed-settings.json", *sorted(MANAGED.glob("managed-settings.d/*.json"))]
        self.own = self._given(worker.last("--settings") or "{}")
        """The launch's `--settings`, of which only the last counts."""
        self.layers: list[Layer] = [
            (self.state_file, {"env": dig(self.state, dict, "env") or {}}),
            *((path, self._read(path)) for path in paths),
            self.own,
            *((path, self._read(path)) for path in managed),
        ]
        self.effective = merged(content for _, content in self.layers)
        self.variables = {**environment, **variables_in(self.effective)}

        shared = [*(folder / ".mcp.json" for folder in (root, *root.parents)), MANAGED / "managed-mcp.json"]
        self.servers: list[Layer] = [
            *((self.state_file, entry) for entry in (self.state, *self._project_states().values())),
            *((path, self._read(path)) for path in shared),
            *map(self._given, worker.values("--mcp-config")),
        ]
        """The layers that may have `mcpServers`."""

        self.configured_variables = variables_in(self.effective)
        self.traits = {".claude.json": digest(self._state_that_binds())}
        has_sandbox = bool(dig(self.effective, bool, "sandbox", "enabled"))
        model = worker.last("--model") or self.variables.get("ANTHROPIC_MODEL")
        self.facts = self.facts.but(
            model=model or dig(self.effective, str, "model"),
            sandbox=f"{self.mode}{' with sandbox' if has_sandbox else ''}",
            has_os_sandbox=has_sandbox,
            has_network=True,
        )

    @property
    def mode(self) -> str:
        """The permission mode that the launch would start in."""
        return self.asked_mode or ("auto" if self.is_interactive else "default")

    @property
    def asked_mode(self) -> str | None:
        if self.worker.has("--dangerously-skip-permissions"):
            return "bypassPermissions"
        configured = dig(self.effective, str, "permissions", "defaultMode")
        return self.worker.last("--permission-mode") or configured

    @property
    def is_trusted(self) -> bool:
        return any(entry.get("hasTrustDialogAccepted") for entry in self._project_states().values())

    def transcript(self, session: str) -> Path | None:
        return next(self.home.glob(f"projects/*/{glob.escape(session)}.jsonl"), None)

    def saved_login(self) -> dict[str, Any]:
        """The same file also holds the tokens of MCP servers."""
        return self._read(self.home / ".credentials.json")

    def has_served_settings(self) -> bool:
        """Whether an earlier launch was sent settings by the organisation of its login."""
        return bool(self._read(self.home / "remote-settings.json"))

    def files(self) -> list[str]:
        tools = map(self._find, _SANDBOX_PROGRAMS if self.facts.has_os_sandbox else ())
        prompts = (str(self.root / name) for flag in PROMPT_FILES for name in self.worker.values(flag))
        return [
            *binaries(self.worker, self.root, self.environment, ["bin/claude.exe"]),
            *self._settings_files(),
            *start_up_files(self._shell(), self.variables),
            *filter(None, tools),
            *prompts,
        ]

    def setting_behind(self, name: str) -> Hint | None:
        for path, content in reversed(self.layers):
            if (value := variables_in(content).get(name)) is not None:
                cause = f"`env` in {shown(str(path or '--settings'))} replaces {shown(name)}"
                if "$" in value:
                    fix = "Write the whole value there, or remove that entry and export it where you run Preflight."
                    return Hint(cause=f"{cause}, and a variable in its value is not expanded.", fix=fix)
                return Hint(cause=f"{cause}.", fix="Correct or remove that entry.")
        return None

    def _shell(self) -> str:
        """Claude Code uses only bash or zsh, and prefers zsh if it is told of neither."""
        named = (self.variables.get(name, "") for name in ("CLAUDE_CODE_SHELL", "SHELL"))
        shell = next((path for path in named if os.path.basename(path) in ("bash", "zsh")), None)
        return shell or self._find("zsh") or self._find("bash") or "/bin/bash"

    def _find(self, program: str) -> str | None:
        return shutil.which(program, path=os.defpath + os.pathsep + self.environment.get("PATH", ""))

    def _state_that_binds(self) -> dict[str, object]:
        """The part of .claude.json that bears on a result. The rest is counters, which change with every start."""
        state = {key: self.state.get(key) for key in _STATE_KEYS}
        for folder, entry in self._project_states().items():
            state |= {f"{folder} {key}": entry.get(key) for key in _PROJECT_STATE_KEYS}
        return {key: value for key, value in state.items() if value}

    def _settings_files(self) -> list[str]:
        paths = [path for path, _ in (*self.layers, *self.servers) if path and path != self.state_file]
        paths += [self.home / "agents", self.root / ".claude/agents"]
        paths += [MANAGED / "managed-settings.d"]
        paths += [self.root / value for value in self.worker.values("--agents") if not _is_json(value)]
        paths += [self.root / name] if (name := self.variables.get("CLAUDE_ENV_FILE")) else []
        paths += [self.root / name] if "/" in (name := self.variables.get("CLAUDE_CODE_SHELL_PREFIX", "")) else []
        return list(map(str, paths))

    def _project_states(self) -> dict[Path, dict[str, Any]]:
        """Trust in a folder extends to those below it, and to its worktrees."""
        folders = (folder for checkout in self._checkouts for folder in (checkout, *checkout.parents))
        return {folder: entry for folder in folders if (entry := dig(self.state, dict, "projects", str(folder)))}

    def _given(self, value: str) -> Layer:
        """A flag's value is JSON or the name of a file."""
        if not _is_json(value):
            return self.root / value, self._read(self.root / value)
        try:
            return None, json.loads(value)
        except (ValueError, RecursionError):
            return None, {}

    def _read(self, path: Path) -> dict[str, Any]:
        try:
            return read_layer(path, lambda text: json.loads(text.strip() or "{}"))
        except BlockedError:
            self.unreadable.append(path)
            return {}


def claude_home(root: Path, environment: Mapping[str, str]) -> Path:
    return root / (environment.get("CLAUDE_CONFIG_DIR") or home_of(environment) / ".claude")


def variables_in(settings: object) -> dict[str, str]:
    entries = (dig(settings, dict, "env") or {}).items()
    return {name: value if isinstance(value, str) else json.dumps(value) for name, value in entries}


def is_on(value: str | None) -> bool:
    return (value or "").strip().lower() in ("1", "true", "yes", "on")


def _is_json(value: str) -> bool:
    return value.lstrip().startswith("{")
