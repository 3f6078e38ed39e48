"""The variables that Codex's configuration names, and its saved login."""

import base64
import json
import shlex
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from preflight_tui.agents.credentials import AWS, GCLOUD, Credentials, KeyHelper, is_gateway, is_live
from preflight_tui.common.nested import dig
from preflight_tui.workspace.project import Project

API_KEY = "CODEX_API_KEY"
WORKLOAD_IDENTITY = ("OPENAI_FEDERATION_RULE_ID", "OPENAI_IDENTITY_TOKEN_FILE", "OPENAI_IDENTITY_TOKEN_SOURCE")
"""With these, Codex exchanges the machine's own token for a login as it starts."""
_LOGINS = (API_KEY, "OPENAI_API_KEY", "CODEX_ACCESS_TOKEN")
_OF_BUILT_IN = {"amazon-bedrock": AWS, "amazon-bedrock-runtime": AWS, "gcp": GCLOUD}


def credentials(
    whole: dict[str, Any], outside: dict[str, Any], home: Path, project: Project, environment: Mapping[str, str]
) -> Credentials:
    """`outside` is the configuration without the repository's."""
    own, selected = selected_provider(outside), selected_provider(whole)
    own_helpers, helpers = (
        [KeyHelper(line, project, environment) for line in _commands_in(entry)] for _, entry in (own, selected)
    )
    return Credentials(
        keys=[*_LOGINS, *filter(None, [dig(own[1], str, "env_key")])],
        named=[
            *WORKLOAD_IDENTITY,
            *_of_provider(*own),
            *_of_servers(outside),
            *(name for helper in own_helpers for name in helper.may_keep),
        ],
        asked=[*_of_provider(*selected), *_of_servers(whole), *(name for helper in helpers for name in helper.reads)],
        outranking=[API_KEY] if environment.get(API_KEY) and _would_use_subscription(whole, home) else [],
    )


def selected_provider(config: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    """Its name, and its entry. A built-in one need have none."""
    name = dig(config, str, "model_provider") or "openai"
    return name, dig(config, dict, "model_providers", name) or {}


def saved_login(home: Path) -> dict[str, Any]:
    try:
        return dig(json.loads((home / "auth.json").read_bytes()), dict) or {}
    except (OSError, ValueError, RecursionError):
        return {}


def has_live_tokens(saved: dict[str, Any]) -> bool:
    """Whether it is a ChatGPT login that still works."""
    access = dig(saved, str, "tokens", "access_token") or ""
    try:
        claims = json.loads(base64.urlsafe_b64decode(access.split(".")[1] + "=="))
    except (IndexError, ValueError):
        claims = {}
    return is_live(access, dig(saved, str, "tokens", "refresh_token"), (dig(claims, int, "exp") or 0) * 1000)


def command_line(table: object) -> str:
    """The line of a table that has `command` and `args`."""
    return shlex.join(map(str, [dig(table, str, "command"), *(dig(table, list, "args") or ())]))


def _would_use_subscription(config: dict[str, Any], home: Path) -> bool:
    """Without CODEX_API_KEY, that is. A keyring can't be looked into, so only a login in a file counts."""
    name, entry = selected_provider(config)
    takes_login = name == "openai" or (entry.get("requires_openai_auth") and not entry.get("env_key"))
    address = dig(config, str, "openai_base_url") if name == "openai" else dig(entry, str, "base_url")
    saved = saved_login(home)
    return (
        bool(takes_login)
        and not is_gateway(address, "openai.com")
        and config.get("forced_login_method") != "api"
        and config.get("cli_auth_credentials_store", "file") in ("file", "auto")
        and saved.get("auth_mode") != "apikey"
        and has_live_tokens(saved)
    )


def _of_provider(name: str, entry: dict[str, Any]) -> list[str]:
    return [*_OF_BUILT_IN.get(name, ()), *_of_entry(entry)]


def _commands_in(table: dict[str, Any]) -> Iterator[str]:
    """Those that fetch a provider's credential, such as `auth` and `aws.credential_export`."""
    if dig(table, str, "command"):
        yield command_line(table)
    for inner in table.values():
        if isinstance(inner, dict):
            yield from _commands_in(inner)


def _of_servers(config: dict[str, Any]) -> Iterator[str]:
    for server in (dig(config, dict, "mcp_servers") or {}).values():
        if dig(server, bool, "enabled") is not False:
            yield from _of_entry(server)


def _of_entry(entry: object) -> list[str]:
    """Providers and MCP servers name variables in the same ways. An item of `env_vars` may be a table."""
    names = [dig(entry, str, "env_key"), dig(entry, str, "bearer_token_env_var")]
    names += (dig(entry, dict, "env_http_headers") or {}).values()
    names += (dig(item, str, "name") or item for item in dig(entry, list, "env_vars") or ())
    return [name for name in names if isinstance(name, str)]
