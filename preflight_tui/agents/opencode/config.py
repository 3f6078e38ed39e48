"""OpenCode's configuration, for what must be known without starting it."""

import json
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from preflight_tui.agents.base import AgentConfig, Invocation
from preflight_tui.agents.binary import binaries
from preflight_tui.agents.config_files import parse_jsonc, read_layer
from preflight_tui.agents.credentials import Layer
from preflight_tui.agents.start_up_files import sourced_by, start_up_files
from preflight_tui.agents.worker import require_started_in
from preflight_tui.common.blockers import BlockedError, Kind
from preflight_tui.common.nested import dig, merged
from preflight_tui.workspace.environment import home_of, resolve

INLINE = "OPENCODE_CONFIG_CONTENT"
PERMISSION = "OPENCODE_PERMISSION"
NATIVE = ("opencode-*/bin/opencode", "node_modules/opencode-*/bin/opencode", ".opencode")
"""Where its npm package keeps the binary."""
_NAMES = ("opencode.json", "opencode.jsonc")
_FOLDERS = ("agent", "agents", "mode", "modes", "plugin", "plugins", "tool", "tools")
_MANAGED = (Path("/etc/opencode"), Path("/Library/Application Support/opencode"))
VARIABLE = r"\{env:(\w+)\}"
_STRING = r'("(?:\\.|[^"\\\n])*")'


def _parse_file(text: str) -> Any:
    """OpenCode fills in `{env:…}` and `{file:…}` before it parses, so they may stand outside quotes."""
    return parse_jsonc(re.sub(_STRING + r"|\{(?:env|file):[^}\n]*\}", lambda match: match[1] or "null", text))


def servers_in(config: Mapping[str, Any]) -> tuple[str, ...]:
    """The MCP servers that are on."""
    servers = dig(config, dict, "mcp") or {}
    return tuple(name for name, server in servers.items() if dig(server, bool, "enabled") is not False)


def data_home(environment: Mapping[str, str]) -> Path:
    return Path(environment.get("XDG_DATA_HOME") or home_of(environment) / ".local/share").absolute()


def database_path(environment: Mapping[str, str]) -> Path:
    return data_home(environment) / "opencode" / (environment.get("OPENCODE_DB") or "opencode.db")


class OpenCodeConfig(AgentConfig):
    start_up_edit = "OpenCode adds $schema to the configuration that it loads"

    def __init__(self, invocation: Invocation, environment: Mapping[str, str]) -> None:
        super().__init__(invocation, environment)
        worker, project, home = self.worker, self.project, self.user_home
        require_started_in(self.root, worker, "--dir")
        personal = Path(environment.get("XDG_CONFIG_HOME") or home / ".config") / "opencode"
        extra_file, extra_folder = (
            [project.root / environment[name]] if environment.get(name) else []
            for name in ("OPENCODE_CONFIG", "OPENCODE_CONFIG_DIR")
        )
        is_local_off = environment.get("OPENCODE_DISABLE_PROJECT_CONFIG", "").lower() in ("1", "true")
        lineage = [] if is_local_off else project.lineage
        # The nearest opencode.json wins, but the farthest .opencode folder does.
        folders = [*(folder / ".opencode" for folder in (*reversed(lineage), home)), *extra_folder]
        self._layers = [
            *(personal / name for name in ("config.json", *_NAMES)),
            *extra_file,
            *(folder / name for folder in (*lineage, *folders, *_MANAGED) for name in _NAMES),
        ]
        self._trees = [folder / name for folder in (personal, *folders) for name in _FOLDERS]
        try:
            self._inline = dig(parse_jsonc(environment.get(INLINE, "")), dict) or {}
        except ValueError as error:
            raise BlockedError(
                Kind.BAD_AGENT_CONFIG, f"{INLINE} is not JSON: {error}", "Mend or unset the variable."
            ) from None
        self._config = self._read()

        def setting(*keys: str) -> str:
            return re.sub(VARIABLE, lambda match: environment.get(match[1], ""), dig(self._config, str, *keys) or "")

        self.agent = worker.last("--agent") or setting("default_agent") or "build"
        self.shell = setting("shell") or environment.get("SHELL")
        model = (
            worker.last("--model")
            or self._markdown_model()
            or setting("agent", self.agent, "model")
            or setting("model")
        )
        self.facts = self.facts.but(model=model or None)

    def files(self) -> list[str]:
        root, environment = self.root, self.environment
        shell = resolve(self.shell or "bash", root, environment) or "/bin/sh"
        # OpenCode starts no login shell, so the only files that count are those that every shell reads.
        read = [name for name in start_up_files(shell, environment) if name.endswith("zshenv")]
        read += filter(os.path.isabs, [environment.get("BASH_ENV", "")])
        read += sourced_by(read, environment)
        configured = map(str, [*self._layers, *self._trees, *self._included()])
        return [*binaries(self.worker, root, environment, NATIVE), *configured, shell, *read]

    @property
    def agent_folders(self) -> list[Path]:
        return [tree for tree in self._trees if tree.name in ("agent", "agents")]

    def layers(self) -> list[Layer]:
        return [*((path, read_layer(path, _parse_file)) for path in self._layers), (None, self._inline)]

    @property
    def servers(self) -> tuple[str, ...]:
        return servers_in(self._config)

    @property
    def inline(self) -> dict[str, Any]:
        """What the launch's own OPENCODE_CONFIG_CONTENT says."""
        return self._inline

    @property
    def has_plugins(self) -> bool:
        folders = (tree for tree in self._trees if tree.name in ("plugin", "plugins"))
        return any(content.get("plugin") for _, content in self.layers()) or any(map(os.path.isdir, folders))

    def inline_with_model(self, model: str, *, for_agent: bool = True) -> str:
        """`debug agent` has no model flag, and the model decides which tools there are."""
        choice = {"model": model}
        return json.dumps(merged([self._inline, {"agent": {self.agent: choice}} if for_agent else choice]))

    def has_changed(self) -> bool:
        return json.dumps(self._read()) != json.dumps(self._config)  # the order of rules counts

    def _read(self) -> dict[str, Any]:
        config = merged(content for _, content in self.layers())
        config.pop("$schema", None)  # OpenCode adds it to any file that it loads
        return config

    def _included(self) -> Iterator[Path]:
        for path in self._layers:
            text = path.read_text("utf-8", "replace") if path.is_file() else ""
            for name in re.findall(r"\{file:([^}\n\0]+)\}", text):
                yield self.user_home / name[2:] if name.startswith("~/") else path.parent / name

    def _markdown_model(self) -> str | None:
        for path in (tree / f"{self.agent}.md" for tree in reversed(self._trees)):
            front = path.read_text("utf-8-sig", "replace").partition("\n---")[0] if path.is_file() else ""
            if match := re.search(r"""^model: *["']?([^\s"']+)""", front, re.MULTILINE):
                return match[1]
        return None
