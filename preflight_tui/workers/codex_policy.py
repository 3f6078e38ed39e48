"""The policy that a Codex launch would get.

`codex sandbox` ignores a `sandbox_mode` from configuration files, so the launch's is worked out here. The
highest layer that names a mode or a permission profile decides, and within a layer the profile wins.
"""

import json
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from preflight_tui.common.errors import BlockedError
from preflight_tui.workers.layers import dig, merged, read_layer
from preflight_tui.workers.worker import Worker
from preflight_tui.workspace.project import Project

SYSTEM = Path("/etc/codex")
_MODE_FLAGS = {
    "--dangerously-bypass-approvals-and-sandbox": "danger-full-access",
    "--approve-for-me": "workspace-write",
    "--full-auto": "workspace-write",
}


class Policy:
    def __init__(self, worker: Worker, project: Project, environment: Mapping[str, str]) -> None:
        self._worker, self._root = worker, project.root
        home = project.root / (environment.get("CODEX_HOME") or f"{environment.get('HOME', Path.home())}/.codex")
        profiles = [home / f"{name}.config.toml" for name in worker.values("--profile")[-1:]]
        personal = [SYSTEM / "config.toml", home / "config.toml", *profiles]
        local = [folder / ".codex/config.toml" for folder in project.lineage]
        self.files = [*personal, *local, SYSTEM / "managed_config.toml", SYSTEM / "requirements.toml"]

        layers = [read_layer(path, tomllib.loads) for path in personal]
        overrides = merged(map(_override, worker.values("--config")))
        trust = _trust(merged([*layers, overrides]), project)
        layers += [read_layer(path, tomllib.loads) for path in local if trust == "trusted"]
        layers += [overrides, read_layer(SYSTEM / "managed_config.toml", tomllib.loads)]
        self._config = merged(layers)

        flag = next((mode for name, mode in _MODE_FLAGS.items() if worker.has(name)), worker.last("--sandbox"))
        self._is_explicit = bool(flag or {"sandbox_mode", "default_permissions"} & overrides.keys())
        default = {"sandbox_mode": "workspace-write" if trust else "read-only"}
        deciding = next(
            layer
            for layer in ({"sandbox_mode": flag}, *reversed(layers), default)
            if layer.get("sandbox_mode") or layer.get("default_permissions")
        )
        self._is_profile = bool(deciding.get("default_permissions"))
        self.name = str(deciding.get("default_permissions") or deciding["sandbox_mode"])

    @property
    def model(self) -> str | None:
        return self._worker.last("--model") or dig(self._config, str, "model")

    @property
    def has_os_sandbox(self) -> bool:
        return self.name.lstrip(":") != "danger-full-access"

    @property
    def credentials(self) -> list[str]:
        provider = dig(self._config, str, "model_provider") or "openai"
        own = dig(self._config, str, "model_providers", provider, "env_key")
        return ["CODEX_API_KEY", "OPENAI_API_KEY", *filter(None, [own])]

    def arguments(self) -> list[str]:
        """What makes `codex sandbox` apply this policy."""
        worker = self._worker
        if worker.has("resume", "fork") and not self._is_explicit:
            raise BlockedError(
                "a resumed Codex thread may keep an earlier sandbox, which a probe can't see",
                "Name the sandbox in the launch: `-c sandbox_mode=MODE`.",
            )
        if self._is_profile and worker.has("--add-dir"):
            raise BlockedError(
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
            roots = [*(dig(self._config, list, "sandbox_workspace_write", "writable_roots") or []), *added]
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


def _trust(config: dict[str, Any], project: Project) -> str | None:
    folders = (project.root, project.repository.top, project.repository.main_checkout)
    levels = (dig(config, str, "projects", str(folder), "trust_level") for folder in folders if folder)
    return next(filter(None, levels), None)
