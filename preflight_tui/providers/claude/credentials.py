"""The variables that Claude Code needs, and whether it would find a credential."""

import json
import os
import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from preflight_tui.common.nested import dig
from preflight_tui.providers.claude.settings import Settings, is_on, variables_in
from preflight_tui.providers.credentials import Credentials, Layer, is_in_repository, outside_repository
from preflight_tui.workspace.project import Project

_KEYS = ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN", "ANTHROPIC_IDENTITY_TOKEN")
_OTHER_LOGINS = ("ANTHROPIC_IDENTITY_TOKEN_FILE", "ANTHROPIC_PROFILE", "ANTHROPIC_UNIX_SOCKET")
_FOR_CONNECTING = (
    "ANTHROPIC_BASE_URL",
    "ANTHROPIC_IDENTITY_TOKEN_FILE",
    "CLAUDE_CODE_API_KEY_HELPER_TTL_MS",
    "CLAUDE_CODE_CLIENT_KEY",
    "CLAUDE_CODE_CLIENT_KEY_PASSPHRASE",
)
_AWS = (
    "AWS_ACCESS_KEY_ID",
    "AWS_SECRET_ACCESS_KEY",
    "AWS_SESSION_TOKEN",
    "AWS_BEARER_TOKEN_BEDROCK",
    "AWS_SHARED_CREDENTIALS_FILE",
    "AWS_WEB_IDENTITY_TOKEN_FILE",
    "AWS_CONTAINER_CREDENTIALS_FULL_URI",
    "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI",
    "AWS_CONTAINER_AUTHORIZATION_TOKEN",
    "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE",
)
_GOOGLE = ("GOOGLE_APPLICATION_CREDENTIALS",)
_AZURE = ("AZURE_CLIENT_SECRET", "AZURE_FEDERATED_TOKEN_FILE")

CLOUDS = {
    "CLAUDE_CODE_USE_BEDROCK": (*_AWS, "CLAUDE_CODE_SKIP_BEDROCK_AUTH"),
    "CLAUDE_CODE_USE_MANTLE": (*_AWS, "CLAUDE_CODE_SKIP_MANTLE_AUTH"),
    "CLAUDE_CODE_USE_ANTHROPIC_AWS": (*_AWS, "ANTHROPIC_AWS_API_KEY", "CLAUDE_CODE_SKIP_ANTHROPIC_AWS_AUTH"),
    "CLAUDE_CODE_USE_VERTEX": (*_GOOGLE, "CLAUDE_CODE_SKIP_VERTEX_AUTH"),
    "CLAUDE_CODE_USE_ANTHROPIC_GOOGLE_CLOUD": _GOOGLE,
    "CLAUDE_CODE_USE_FOUNDRY": (
        *_AZURE,
        "ANTHROPIC_FOUNDRY_API_KEY",
        "ANTHROPIC_FOUNDRY_AUTH_TOKEN",
        "CLAUDE_CODE_SKIP_FOUNDRY_AUTH",
    ),
    "CLAUDE_CODE_USE_GATEWAY": (),
}
"""Each switch that selects another provider, with the variables that this provider reads."""


def credentials(settings: Settings, project: Project, environment: Mapping[str, str]) -> Credentials:
    outside = {**environment, **variables_in(outside_repository(project, settings.layers))}
    servers = [(path, content) for path, content in settings.servers if not (path and is_in_repository(project, path))]
    return Credentials(
        keys=(*_KEYS, "ANTHROPIC_CUSTOM_HEADERS"),
        named=[*_FOR_CONNECTING, *_of_clouds(outside), *_of_servers(servers)],
        asked=[*_of_clouds(settings.variables), *_of_servers(settings.servers)],
    )


def uses_cloud(variables: Mapping[str, str]) -> bool:
    return any(is_on(variables.get(switch)) for switch in CLOUDS)


def has_credential(settings: Settings, *, is_bare: bool) -> bool:
    """A cloud has many places for a credential, some on the network, so it is taken to have one."""
    variables = settings.variables
    if uses_cloud(variables) or (settings.effective.get("apiKeyHelper") and not missing_key_helper(settings)):
        return True
    if is_bare:  # such a launch reads no saved login
        return any(variables.get(name, "").strip() for name in ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"))
    # On macOS the login is in the keychain, which can't be looked into without unlocking it.
    has_keychain_login = sys.platform == "darwin" and "oauthAccount" in settings.state
    profiles = settings.user_home / (variables.get("ANTHROPIC_CONFIG_DIR") or ".config/anthropic") / "credentials"
    return (
        any(variables.get(name, "").strip() for name in (*_KEYS, *_OTHER_LOGINS))
        or bool(settings.state.get("primaryApiKey") or dig(settings.saved_login(), dict, "claudeAiOauth"))
        or any(profiles.glob("*.json"))
        or has_keychain_login
    )


def missing_key_helper(settings: Settings) -> str | None:
    """The program of `apiKeyHelper`, if that begins with a plain path at which there is none. It is never run."""
    line = dig(settings.effective, str, "apiKeyHelper") or ""
    found = re.fullmatch(r"(~/|\$HOME/|\.?/)([\w./-]+)(?: [^|;\n]*)?", line.strip())
    if not found:
        return None
    folder = {"/": Path("/"), "./": settings.root}.get(found[1], settings.user_home)
    return None if os.access(folder / found[2], os.X_OK) else str(folder / found[2])


def _of_clouds(variables: Mapping[str, str]) -> list[str]:
    return [name for switch, names in CLOUDS.items() if is_on(variables.get(switch)) for name in names]


def _of_servers(layers: Iterable[Layer]) -> Iterator[str]:
    for _, content in layers:
        yield from re.findall(r"\$\{(\w+)", json.dumps(dig(content, dict, "mcpServers")))
