"""What keeps a rehearsed Codex from reaching a model, using a login or notifying anybody."""

import json
import os
import re
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from preflight_tui.agents.codex import THREAD_COMMANDS
from preflight_tui.agents.codex.credentials import WORKLOAD_IDENTITY
from preflight_tui.agents.codex.login import with_dotenv
from preflight_tui.agents.codex.policy import SYSTEM, Policy
from preflight_tui.agents.codex.refusals import USE_HELPER
from preflight_tui.agents.config_files import read_layer
from preflight_tui.agents.rehearsal.hooks import Hook
from preflight_tui.agents.worker import Worker
from preflight_tui.common.blockers import BlockedError, Kind
from preflight_tui.common.nested import dig, merged
from preflight_tui.workspace.project import Project


def overrides(provider: str, policy: Policy) -> dict[str, object]:
    settings: dict[str, object] = {
        "model_provider": provider,
        # Without these two, Codex refreshes a saved login and fetches plugins with it.
        "cli_auth_credentials_store": "ephemeral",
        "features.plugins": False,
        "notify": [],
        "analytics.enabled": False,
    }
    for exporter in ("exporter", "trace_exporter", "metrics_exporter"):
        if exporter in (dig(policy.config, dict, "otel") or {}):
            settings[f"otel.{exporter}"] = "none"
    for name, server in (dig(policy.config, dict, "mcp_servers") or {}).items():
        # A server gets only the variables that its entry names. An override can't spell a name with a dot.
        if dig(server, str, "command") and "." not in name:
            settings[f"mcp_servers.{name}.env.PREFLIGHT_REHEARSAL"] = "1"
    return settings


def hidden_tokens(environment: Mapping[str, str]) -> dict[str, str | None]:
    """Codex presents these to OpenAI as it starts, whatever its provider. It takes a blank for no access token."""
    hidden = {"CODEX_ACCESS_TOKEN": " ", **dict.fromkeys(WORKLOAD_IDENTITY)}
    return {name: value for name, value in hidden.items() if name in environment}


def require_redirectable(worker: Worker, policy: Policy, environment: Mapping[str, str]) -> None:
    assert worker.rehearsed
    words = set(worker.rehearsed.arguments)
    if words.isdisjoint(("exec", "e")) or not words.isdisjoint(THREAD_COMMANDS):
        raise BlockedError(
            Kind.CANNOT_REHEARSE,
            "only a fresh, unattended run of Codex can be rehearsed",
            f"Launch `codex exec PROMPT`. {USE_HELPER}",
        )
    if worker.has("--oss", "--local-provider"):
        raise BlockedError(
            Kind.CANNOT_REHEARSE,
            "--oss overrides the provider that a rehearsal sets, so it could reach a model",
            f"Name the local provider with `-c model_provider=NAME` instead. {USE_HELPER}",
        )
    _require_unmanaged(policy)
    _require_no_proxy(policy, environment)


def _require_unmanaged(policy: Policy) -> None:
    """These two files win over the command line."""
    for name, layer in (("managed_config.toml", policy.managed), ("requirements.toml", policy.requirements)):
        harms = {"model_provider": "it could reach a model", "notify": "it would run that program"}
        store = layer.get("cli_auth_credentials_store")
        if store in ("keyring", "auto") or (store == "file" and (policy.home / "auth.json").exists()):
            harms["cli_auth_credentials_store"] = "it could use your login"
        for key, harm in harms.items():
            if layer.get(key):
                raise BlockedError(
                    Kind.CANNOT_REHEARSE,
                    f"{SYSTEM / name} overrides the `{key}` that a rehearsal sets, so {harm}",
                    f"Have `{key}` moved to {SYSTEM}/config.toml. {USE_HELPER}",
                )


def _require_no_proxy(policy: Policy, environment: Mapping[str, str]) -> None:
    """The `.env` file wins over the variable by which a rehearsal keeps clear of a proxy."""
    variables = with_dotenv(policy.home, {**environment, "NO_PROXY": "127.0.0.1"})
    has_proxy = any(value and name.lower() in ("http_proxy", "all_proxy") for name, value in variables.items())
    if has_proxy and not {"127.0.0.1", "127.0.0.0/8"} & set(re.split(r"[,\s]+", variables["NO_PROXY"])):
        raise BlockedError(
            Kind.CANNOT_REHEARSE,
            f"NO_PROXY in {policy.home / '.env'} would send a rehearsal's requests to your proxy",
            f"Add 127.0.0.1 to it. {USE_HELPER}",
            str(policy.home / ".env"),
        )


_DECIDING = ("session_start", "user_prompt_submit", "pre_model_request", "pre_tool_use", "permission_request")
_FLAGS = "/<session-flags>/config.toml"
"""What stands for the file in the key of a hook from `-c`."""


class Hooks:
    def __init__(self, worker: Worker, policy: Policy, project: Project) -> None:
        self._state = dig(policy.config, dict, "hooks", "state") or {}
        self._are_all_trusted = worker.has("--dangerously-bypass-hook-trust")
        files = [*policy.hook_files, *(path for path in policy.files if path.suffix == ".toml")]
        top, main = project.repository.top, project.repository.main_checkout
        if main:  # a worktree may take its hooks from there
            files += [main / path.relative_to(top) for path in files if path.is_relative_to(top)]
        self._own: dict[str, Hook] = {}
        self._managed: list[Hook] = []
        """These can't be disabled."""
        for path in files:
            content = _read(path)
            if path.is_relative_to(SYSTEM):
                self._managed += dict(_hooks_in(content, str(path))).values()
            else:
                for spelling in (str(path), os.path.realpath(path), f"{path.parent.resolve()}/{path.name}"):
                    self._own.update(_hooks_in(content, spelling))
        if any(value.startswith("hooks") for value in worker.values("--config")):
            self._own.update(_hooks_in(policy.config, _FLAGS))

    def overrides(self) -> dict[str, object]:
        keys = [key for key in (*self._own, *self._state) if not _is_deciding(key)]
        if not keys:
            return {}
        return {"hooks.state": merged([self._state, {key: {"enabled": False} for key in keys}])}

    def deciding(self) -> list[str]:
        """The names of the hooks that will run."""
        own = [hook for key, hook in self._own.items() if _is_deciding(key) and self._is_on(key)]
        managed = [hook for hook in self._managed if _key_of(hook.event) in _DECIDING]
        return list(dict.fromkeys(hook.name for hook in (*own, *managed)))

    def has_managed_closing_hook(self) -> bool:
        return any(_key_of(hook.event) not in _DECIDING for hook in self._managed)

    def managed_after(self, tools: Sequence[str]) -> list[str]:
        late = (hook for hook in self._managed if hook.event in ("PostToolUse", "PostModelRequest"))
        return [hook.name for hook in late if hook.matches(tools)]

    def _is_on(self, key: str) -> bool:
        has_hash = bool(dig(self._state, str, key, "trusted_hash"))
        return (self._are_all_trusted or has_hash) and dig(self._state, bool, key, "enabled") is not False


def _hooks_in(content: object, file: str) -> Iterator[tuple[str, Hook]]:
    events = dig(content, dict, "hooks") or {}
    for event in events:
        for number, group in enumerate(dig(events, list, event) or ()):
            for index, hook in enumerate(dig(group, list, "hooks") or ()):
                key = f"{file}:{_key_of(event)}:{number}:{index}"
                yield key, Hook(event, dig(hook, str, "command") or file, dig(group, str, "matcher") or "")


def _key_of(event: str) -> str:
    return re.sub(r"(?<=.)([A-Z])", r"_\1", event).lower()


def _is_deciding(key: str) -> bool:
    return any(f":{event}:" in key for event in _DECIDING)


def _read(path: Path) -> object:
    with suppress(BlockedError):  # Codex passes over a file of hooks that it can't read.
        return read_layer(path, tomllib.loads if path.suffix == ".toml" else json.loads)
    return None
