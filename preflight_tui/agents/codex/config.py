"""Codex's configuration, and the sandbox that a launch would get from it.

`codex sandbox` ignores a `sandbox_mode` from configuration files, so the launch's is worked out here. The
highest layer that names a mode or a permission profile decides, and within a layer the profile wins.
"""

import json
import os
import pwd
import tomllib
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from preflight_tui.agents.base import AgentConfig, Invocation
from preflight_tui.agents.binary import binaries
from preflight_tui.agents.config_files import read_layer
from preflight_tui.agents.credentials import outside_repository
from preflight_tui.agents.databases import first_row
from preflight_tui.agents.start_up_files import start_up_files
from preflight_tui.agents.worker import Worker, require_started_in
from preflight_tui.common.blockers import BlockedError, Kind
from preflight_tui.common.files import digest
from preflight_tui.common.nested import dig, merged
from preflight_tui.common.status import Hint
from preflight_tui.common.text import shown
from preflight_tui.workspace.environment import home_of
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
_SANDBOX_KEYS = {"sandbox_mode", "default_permissions"}
_FILE_KEYS = ("model_instructions_file", "experimental_compact_prompt_file", "model_catalog_json")
THREAD_COMMANDS = ("resume", "fork", "review")
"""Subcommands of `exec` that start no fresh thread from a prompt."""
MAY_BE_REJECTED = "exec"
"""An option that marks a launch whose flags `codex exec` takes in some releases or places only, or not together."""
OLDEST_RELEASE = (0, 135)
"""Before this one, `codex sandbox` and the overrides of `codex exec` took other forms."""


class CodexConfig(AgentConfig):
    def __init__(self, invocation: Invocation, environment: Mapping[str, str]) -> None:
        super().__init__(invocation, environment)
        worker, project = self.worker, self.project
        require_started_in(self.root, worker, "--cd")
        self.home = home = codex_home(self.root, environment)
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
        self.settings_files = [*personal, *local.values(), *managed, *self.rule_folders]

        layers += map(_read_local, trusted)
        self.managed = _read(SYSTEM / "managed_config.toml")
        self.requirements = _read(SYSTEM / "requirements.toml")
        layers += [overrides, self.managed]
        self.layers, self.effective = layers, merged(layers)
        sources = [*personal, *trusted, None, SYSTEM / "managed_config.toml"]
        self.sourced = list(zip(sources, layers, strict=True))
        self.outside = outside_repository(project, self.sourced)
        """The configuration without the repository's part."""
        for path, layer in self.sourced:
            self.settings_files += _files_named(layer, path.parent if path else project.root, self.user_home)

        flag = next((mode for name, mode in _MODE_FLAGS.items() if worker.has(name)), worker.last("--sandbox"))
        self._is_sandbox_explicit = bool(flag or _SANDBOX_KEYS & overrides.keys())
        self._trust = _trust(own, project.root, folders[0], project.repository.top, main)
        default = {"sandbox_mode": "workspace-write" if self._trust else "read-only"}
        self.thread = self._stored_thread()
        """The row of the stored thread that a rehearsed launch resumes or forks, if there is one."""
        stored = _last_settings(Path(self.thread["rollout_path"])) if self.thread and worker.has("resume") else {}
        in_profile = any(_SANDBOX_KEYS & layer.keys() for path, layer in self.sourced if path in profiles)
        self.kept_sandbox = {} if self._is_sandbox_explicit or in_profile else _sandbox_kept(stored)
        """The setting that a resumed thread keeps, and that a fork of it would lose."""
        has_own_folders = dig(overrides, list, "sandbox_workspace_write", "writable_roots") is not None
        self.kept_folders = [] if has_own_folders else (dig(stored, list, "runtime_workspace_roots") or [])[1:]
        """Likewise, the folders that were added to it."""
        if self.thread:
            self.traits = {
                "resumed thread": digest([self.kept_sandbox, self.kept_folders, self.thread["approval_mode"]])
            }
        deciding = next(
            layer
            for layer in ({"sandbox_mode": flag}, self.kept_sandbox, *reversed(layers), default)
            if layer.get("sandbox_mode") or layer.get("default_permissions")
        )
        self._is_undecided = deciding is default and bool(self.effective.get("permissions"))
        self._is_profile = bool(deciding.get("default_permissions"))
        self.sandbox = str(deciding.get("default_permissions") or deciding["sandbox_mode"])
        self.facts = self.facts.but(
            model=worker.last("--model") or dig(self.effective, str, "model"),
            sandbox=self.sandbox,
            has_os_sandbox=self.sandbox.lstrip(":") != "danger-full-access",
            has_network=self._has_network(),
        )

    @property
    def is_interactive(self) -> bool:
        """It is known only for a rehearsed worker."""
        return {"exec", "e"}.isdisjoint(self.worker.rehearsal.arguments)

    @property
    def runs_hooks(self) -> bool:
        return dig(self.effective, bool, "features", "hooks") is not False

    @property
    def has_trust_entry(self) -> bool:
        return bool(self._trust)

    @property
    def provider(self) -> str:
        return dig(self.effective, str, "model_provider") or "openai"

    @property
    def thread_name(self) -> str:
        """The id or the name that follows `resume` or `fork`."""
        return self.worker.last("resume") or self.worker.last("fork") or ""

    @property
    def asks_about_everything(self) -> bool:
        """An untrusted project has that effect, unless the launch has an approval policy of its own."""
        has_own = self.worker.has("--dangerously-bypass-approvals-and-sandbox", "--approve-for-me")
        return self._trust == "untrusted" and not has_own and "approval_policy" not in self.effective

    @property
    def takes_snapshot(self) -> bool:
        """Whether Codex starts one login shell that also reads its rc file, and gives each command its variables."""
        is_on = dig(self.effective, bool, "features", "shell_snapshot") is not False
        return is_on and self.effective.get("allow_login_shell") is not False

    def files(self) -> list[str]:
        return [
            *binaries(self.worker, self.root, self.environment, NATIVE),
            *map(str, [*self.settings_files, *self.hook_files, self.home / ".env"]),
            *start_up_files(login_shell(), self.environment),
        ]

    def setting_behind(self, name: str) -> Hint | None:
        policy = dig(self.effective, dict, "shell_environment_policy") or {}
        if dig(policy, str, "set", name) is not None:
            return Hint(
                cause=f"Codex's `shell_environment_policy.set` replaces {shown(name)}, and expands no variable in it.",
                fix="Correct or remove that entry.",
            )
        if name == "PATH" and self.effective.get("allow_login_shell") is not False:
            return Hint(
                cause="Codex runs commands in a login shell, whose start-up files may set PATH anew.",
                fix="Launch with `-c allow_login_shell=false` to keep your PATH, or set it in your profile.",
            )
        if policy.get("inherit", "all") != "all" or policy.keys() & {"exclude", "include_only", "filters"}:
            return Hint(
                cause="Codex's `shell_environment_policy` filters the variables that a command gets.",
                fix=f"Let {shown(name)} through there.",
            )
        return None

    def sandbox_arguments(self) -> list[str]:
        """What makes `codex sandbox` apply the launch's sandbox."""
        worker = self.worker
        if worker.has("resume", "fork") and not self._is_sandbox_explicit:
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
                f"a probe can't add --add-dir to the permission profile {self.sandbox}",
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
            arguments += ["-c", f"sandbox_mode={self.sandbox}"]
        if added := [str((self.root / folder).resolve()) for folder in worker.values("--add-dir")]:
            roots = [*(dig(self.effective, list, "sandbox_workspace_write", "writable_roots") or []), *added]
            arguments += ["-c", f"sandbox_workspace_write.writable_roots={json.dumps(roots, ensure_ascii=False)}"]
        return arguments

    def has_unlisted_threads(self) -> bool:
        """Whether threads are stored, but not listed in a database of the form that Preflight knows."""
        query = "SELECT name, archived, cwd, source, model_provider, updated_at_ms FROM threads"
        return any(self.home.glob("sessions/**/rollout-*")) and not first_row(self._database(), query, {})

    def _database(self) -> Path:
        """The one with the highest number."""
        named = dig(self.effective, str, "sqlite_home") or self.environment.get("CODEX_SQLITE_HOME")
        folder = self.root / (named or self.home)
        found = folder.glob("state_*.sqlite")
        return max(found, key=lambda path: (len(path.name), path.name), default=folder / "state.sqlite")

    def _stored_thread(self) -> dict[str, Any] | None:
        if not (self.worker.rehearsed and self.worker.has("resume", "fork")):
            return None
        arguments, name = self.worker.rehearsal.arguments, self.thread_name
        conditions = ["archived = 0", "(id = :name OR cwd = :root OR :is_anywhere)"]
        if name:
            conditions.append(":name IN (id, name)")
        elif self.is_interactive and "--include-non-interactive" not in arguments:
            conditions += ["model_provider = :provider", "source IN ('cli', 'vscode')"]
        else:
            conditions += ["model_provider = :provider", "source NOT LIKE '%subagent%'"]
        if not (name or "--last" in arguments):
            return None
        query = f"SELECT * FROM threads WHERE {' AND '.join(conditions)} ORDER BY updated_at_ms DESC"
        values = {"name": name, "provider": self.provider, "root": str(self.root), "is_anywhere": "--all" in arguments}
        return first_row(self._database(), query, values)

    def _has_network(self) -> bool:
        if self._is_profile:
            return bool(dig(self.effective, bool, "permissions", self.sandbox, "network", "enabled"))
        is_allowed = dig(self.effective, bool, "sandbox_workspace_write", "network_access")
        return self.sandbox == "workspace-write" and bool(is_allowed)


def codex_home(root: Path, environment: Mapping[str, str]) -> Path:
    return root / (environment.get("CODEX_HOME") or home_of(environment) / ".codex")


def login_shell() -> str:
    """Codex runs commands in the account's shell, whatever SHELL says, and in bash if it does not know that one."""
    try:
        shell = pwd.getpwuid(os.getuid()).pw_shell
    except KeyError:
        shell = ""
    return shell if os.path.basename(shell) in ("bash", "zsh", "sh") and os.path.isfile(shell) else "/bin/bash"


def _last_settings(rollout: Path) -> dict[str, Any]:
    """Both the start of a turn and a change of settings record them, each in part."""
    settings: dict[str, Any] = {}
    with suppress(OSError), rollout.open("rb") as rows:
        for row in rows:
            if b'"permission_profile":' in row:
                with suppress(ValueError):
                    payload = dig(json.loads(row), dict, "payload") or {}
                    found = dig(payload, dict, "thread_settings") or payload
                    if "permission_profile" in found:
                        settings |= {"active_permission_profile": None, **found}
    return settings


def _sandbox_kept(settings: dict[str, Any]) -> dict[str, Any]:
    """A thread keeps a named profile, full access and read-only. After workspace-write, the configuration decides."""
    if name := dig(settings, str, "active_permission_profile", "id"):
        return {"default_permissions": name}
    if dig(settings, str, "permission_profile", "type") == "disabled":
        return {"sandbox_mode": "danger-full-access"}
    entries = dig(settings, list, "permission_profile", "file_system", "entries")
    if entries and not any(dig(entry, str, "access") == "write" for entry in entries):
        return {"sandbox_mode": "read-only"}
    return {}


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
