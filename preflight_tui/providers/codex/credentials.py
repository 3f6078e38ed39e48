"""The variables that Codex's configuration names."""

from collections.abc import Iterator
from typing import Any

from preflight_tui.common.nested import dig
from preflight_tui.providers.credentials import Credentials

_LOGINS = ("CODEX_API_KEY", "OPENAI_API_KEY", "CODEX_ACCESS_TOKEN")
_BEDROCK = ("AWS_BEARER_TOKEN_BEDROCK", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN")


def credentials(whole: dict[str, Any], outside: dict[str, Any]) -> Credentials:
    """`outside` is the configuration without the repository's. A project may select a provider that it defines."""
    own, selected = (dig(config, str, "model_provider") or "openai" for config in (outside, whole))
    providers = [dig(outside, dict, "model_providers", name) for name in (own, selected)]
    keys = [*_LOGINS, *filter(None, (dig(provider, str, "env_key") for provider in providers))]
    return Credentials(
        keys=keys,
        named=[*_of_provider(outside, own), *_of_entry(providers[1]), *_of_servers(outside)],
        asked=[*_of_provider(whole, selected), *_of_servers(whole)],
    )


def _of_provider(config: dict[str, Any], name: str) -> Iterator[str]:
    yield from _BEDROCK if name == "amazon-bedrock" else ()
    yield from _of_entry(dig(config, dict, "model_providers", name))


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
