"""What keeps a rehearsed Codex from reaching a model, using a login or notifying anybody."""

import re
from collections.abc import Mapping

from preflight_tui.agents.codex import THREAD_COMMANDS
from preflight_tui.agents.codex.credentials import WORKLOAD_IDENTITY
from preflight_tui.agents.codex.login import with_dotenv
from preflight_tui.agents.codex.policy import SYSTEM, Policy
from preflight_tui.agents.codex.refusals import USE_HELPER
from preflight_tui.agents.worker import Worker
from preflight_tui.common.blockers import BlockedError, Kind
from preflight_tui.common.nested import dig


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
