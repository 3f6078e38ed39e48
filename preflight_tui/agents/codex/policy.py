"""The policy that a Codex launch would get.

`codex sandbox` ignores a `sandbox_mode` from configuration files, so the launch's is worked out here. The
highest layer that names a mode or a permission profile decides, and within a layer the profile wins.
"""

import json
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from preflight_tui.agents.codex.credentials import credentials
from preflight_tui.agents.config_files import read_layer
from preflight_tui.agents.credentials import outside_repository
from preflight_tui.agents.worker import Worker
from preflight_tui.common.blockers import BlockedError, Kind
from preflight_tui.common.nested import dig, merged
from preflight_tui.workspace.project import Project

SYSTEM = Path("/etc/codex")
NATIVE = ("codex-*/vendor/*/*/codex", "node_modules/@openai/codex-*/vendor/*/*/codex", "vendor/*/*/codex")
"""Where its npm package keeps the binary."""
TRUST_FIX = "Set the project's `trust_level` to `trusted` in Codex's config.toml, or remove that entry."
_MODE_FLAGS = {
    "--dangerously-bypass-approvals-and-sandbox": "danger-full-access",
    "--approve-for-me": "workspace-write",
}
_IGNORED_IN_A_PROJECT = """
    apps_mcp_product_sku chatgpt_base_url experimental_realtime_webrtc_call_base_url experimental_realtime_ws_base_url
    model_provider model_providers notify openai_base_url otel profile profiles responses_api_metadata
"""
_FILE_KEYS = ("model_instructions_file", "experimental_compact_prompt_file", "model_catalog_json")


class Policy:
    def __init__(self, worker: Worker, project: Project, environment: Mapping[str, str]) -> None:
        self._worker, self._root = worker, project.root
        home = project.root / (environment.get("CODEX_HOME") or f"{environment.get('HOME', Path.home())}/.codex")
        self.home = home
        profiles = [home / f"{name}.config.toml" for name in worker.values("--profile")[-1:]]
        personal = [SYSTEM / "config.toml", home / "config.toml", *profiles]
        layers = [_read(path) for path in personal]
        overrides = merged([*map(_override, worker.values("--config")), _features(worker)])
        own = merged([*layers, overrides])
        folders, main = _folders(own, project), project.repository.main_checkout or project.repository.top
        local = {folder: folder / ".codex/config.toml" for folder in folders}
        trusted = [path for folder, path in local.items() if _trust(own, folder, folders[0], main) == "trusted"]
        heeded = [] if worker.has("--ignore-rules") else [home, *(path.parent for path in trusted)]
        self.rule_folders = [folder / "rules" for folder in (SYSTEM, *heeded)]
        self.hook_files = [
            folder / "hooks.json" for folder in (SYSTEM, home, *(each.parent for each in local.values()))
        ]
        managed = [SYSTEM / "managed_config.toml", SYSTEM / "requirements.toml"]
        self.files = [*personal, *local.values(), *managed, *self.rule_folders]

        layers += map(_read_local, trusted)
        self.managed = _read(SYSTEM / "managed_config.toml")
        self.requirements = _read(SYSTEM / "requirements.toml")
        layers += [overrides, self.managed]
        self.layers, self.config = layers, merged(layers)
        sourced = list(zip([*personal, *trusted, None, SYSTEM / "managed_config.toml"], layers, strict=True))
        self.credentials = credentials(self.config, outside_repository(project, sourced), home, project, environment)
        user_home = Path(environment.get("HOME") or Path.home())
        for path, layer in sourced:
            self.files += _files_named(layer, path.parent if path else project.root, user_home)

        flag = next((mode for name, mode in _MODE_FLAGS.items() if worker.has(name)), worker.last("--sandbox"))
        self._is_explicit = bool(flag or {"sandbox_mode", "default_permissions"} & overrides.keys())
        self._trust = _trust(own, project.root, folders[0], project.repository.top, main)
        default = {"sandbox_mode": "workspace-write" if self._trust else "read-only"}
        deciding = next(
            layer
            for layer in ({"sandbox_mode": flag}, *reversed(layers), default)
            if layer.get("sandbox_mode") or layer.get("default_permissions")
        )
        self._is_undecided = deciding is default and bool(self.config.get("permissions"))
        self._is_profile = bool(deciding.get("default_permissions"))
        self.name = str(deciding.get("default_permissions") or deciding["sandbox_mode"])

    @property
    def model(self) -> str | None:
        return self._worker.last("--model") or dig(self.config, str, "model")

    @property
    def asks_about_everything(self) -> bool:
        """An untrusted project has that effect, unless the launch has an approval policy of its own."""
        has_own = self._worker.has("--dangerously-bypass-approvals-and-sandbox", "--approve-for-me")
        return self._trust == "untrusted" and not has_own and "approval_policy" not in self.config

    @property
    def has_os_sandbox(self) -> bool:
        return self.name.lstrip(":") != "danger-full-access"

    @property
    def has_network(self) -> bool:
        if self._is_profile:
            return bool(dig(self.config, bool, "permissions", self.name, "network", "enabled"))
        is_allowed = dig(self.config, bool, "sandbox_workspace_write", "network_access")
        return self.name == "workspace-write" and bool(is_allowed)

    def arguments(self) -> list[str]:
        """What makes `codex sandbox` apply this policy."""
        worker = self._worker
        if worker.has("resume", "fork") and not self._is_explicit:
            raise BlockedError(
                Kind.CANNOT_PROBE,
                "a resumed Codex thread may keep an earlier sandbox, which a probe can't see",
                "Name the sandbox in the launch: `-c sandbox_mode=MODE`.",
            )
        if self._is_undecided:
            raise BlockedError(
                Kind.BAD_AGENT_CONFIG,
                "Codex's configuration has permission profiles but selects none, so it would not start",
                "Set `default_permissions` in its config.toml, or launch with `--sandbox MODE`.",
            )
        if self._is_profile and worker.has("--add-dir"):
            raise BlockedError(
                Kind.CANNOT_PROBE,
                f"a probe can't add --add-dir to the permission profile {self.name}",
                "Grant the folder in that profile, or launch with `--sandbox workspace-write`.",
            )
        arguments = [
            word
            for name, value in worker.options
            if name in ("--config", "--enable", "--disable", "--profile")
            and (self._is_profile or "default_permissions" not in _override(value))
            for word in (name, value)
        ]
        if not self._is_profile:
            arguments += ["-c", f"sandbox_mode={self.name}"]
        if added := [str((self._root / folder).resolve()) for folder in worker.values("--add-dir")]:
            roots = [*(dig(self.config, list, "sandbox_workspace_write", "writable_roots") or []), *added]
            arguments += ["-c", f"sandbox_workspace_write.writable_roots={json.dumps(roots, ensure_ascii=False)}"]
        return arguments


def _override(text: str) -> dict[str, Any]:
    key, _, raw = text.partition("=")
    try:
        value = tomllib.loads(f"value = {raw}")["value"]
    except tomllib.TOMLDecodeError:
        value = raw.strip().strip("\"'")
    layer: dict[str, Any] = {}
    for part in reversed(key.strip().split(".")):
        value = layer = {part: value}
    return layer


def _features(worker: Worker) -> dict[str, Any]:
    switches = dict.fromkeys(worker.values("--enable"), True) | dict.fromkeys(worker.values("--disable"), False)
    return {"features": switches}


def _read(path: Path) -> dict[str, Any]:
    """A relative writable root is its file's neighbour, which a `-c` override would lose."""
    layer = read_layer(path, tomllib.loads)
    if roots := dig(layer, list, "sandbox_workspace_write", "writable_roots"):
        roots[:] = [root if str(root).startswith("~") else str(path.parent / str(root)) for root in roots]
    return layer


def _read_local(path: Path) -> dict[str, Any]:
    """A project's file, without what Codex ignores there."""
    return {key: value for key, value in _read(path).items() if key not in _IGNORED_IN_A_PROJECT.split()}


def _files_named(layer: dict[str, Any], folder: Path, user_home: Path) -> list[Path]:
    """The files that Codex reads as it starts. A relative name starts from `folder`."""
    names = [dig(layer, str, key) for key in _FILE_KEYS]
    names += (dig(role, str, "config_file") for role in (dig(layer, dict, "agents") or {}).values())
    return [user_home / name[2:] if name.startswith("~/") else folder / name for name in names if name]


def _folders(config: dict[str, Any], project: Project) -> list[Path]:
    """From what Codex takes for the top of the project, down to the working directory."""
    markers = dig(config, list, "project_root_markers")
    if markers is None:
        return project.lineage
    upward = [project.root, *project.root.parents]
    marked = (n for n, folder in enumerate(upward) if any((folder / str(marker)).exists() for marker in markers))
    return upward[next(marked, 0) :: -1]


def _trust(config: dict[str, Any], *folders: Path) -> str | None:
    levels = (dig(config, str, "projects", str(folder), "trust_level") for folder in folders)
    return next(filter(None, levels), None)
