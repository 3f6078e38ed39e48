"""The variables that Claude Code needs, and whether it would find a credential."""

import json
import os
import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from preflight_tui.agents.claude.config import ClaudeConfig, is_on, variables_in
from preflight_tui.agents.credentials import (
    AWS,
    GOOGLE,
    Credentials,
    KeyHelper,
    Layer,
    is_gateway,
    is_in_repository,
    is_live,
    outside_repository,
)
from preflight_tui.common.blockers import Blocker, Kind
from preflight_tui.common.nested import dig
from preflight_tui.common.text import listed, shown

_API_KEY, _BEARER, _LOGIN_TOKEN = "ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN"
_IDENTITY_TOKENS = ("ANTHROPIC_IDENTITY_TOKEN", "ANTHROPIC_IDENTITY_TOKEN_FILE")
_OTHER_LOGINS = ("ANTHROPIC_PROFILE", "ANTHROPIC_UNIX_SOCKET")
_HELPERS = ("apiKeyHelper", "awsAuthRefresh", "awsCredentialExport", "gcpAuthRefresh", "proxyAuthHelper")
_FOR_CONNECTING = (
    "ANTHROPIC_BASE_URL",
    "ANTHROPIC_IDENTITY_TOKEN_FILE",
    "CLAUDE_CODE_API_KEY_HELPER_TTL_MS",
    "CLAUDE_CODE_CLIENT_KEY",
    "CLAUDE_CODE_CLIENT_KEY_PASSPHRASE",
)
_AZURE = ("AZURE_CLIENT_SECRET", "AZURE_FEDERATED_TOKEN_FILE")

CLOUDS = {
    "CLAUDE_CODE_USE_BEDROCK": (*AWS, "CLAUDE_CODE_SKIP_BEDROCK_AUTH"),
    "CLAUDE_CODE_USE_MANTLE": (*AWS, "CLAUDE_CODE_SKIP_MANTLE_AUTH"),
    "CLAUDE_CODE_USE_ANTHROPIC_AWS": (*AWS, "ANTHROPIC_AWS_API_KEY", "CLAUDE_CODE_SKIP_ANTHROPIC_AWS_AUTH"),
    "CLAUDE_CODE_USE_VERTEX": (*GOOGLE, "CLAUDE_CODE_SKIP_VERTEX_AUTH"),
    "CLAUDE_CODE_USE_ANTHROPIC_GOOGLE_CLOUD": GOOGLE,
    "CLAUDE_CODE_USE_FOUNDRY": (
        *_AZURE,
        "ANTHROPIC_FOUNDRY_API_KEY",
        "ANTHROPIC_FOUNDRY_AUTH_TOKEN",
        "CLAUDE_CODE_SKIP_FOUNDRY_AUTH",
    ),
    "CLAUDE_CODE_USE_GATEWAY": (),
}
"""Each switch that selects another provider, with the variables that this provider reads."""


ONLY_THE_HOSTS_PROVIDER = {
    "CLAUDE_CODE_PROVIDER_MANAGED_BY_HOST": "1",
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    "DISABLE_AUTOUPDATER": "1",
}
"""With these, Claude Code ignores any provider in its settings, and calls no other address."""


def credentials(config: ClaudeConfig) -> Credentials:
    project = config.project
    outside = outside_repository(project, config.layers)
    servers = [(path, content) for path, content in config.servers if not (path and is_in_repository(project, path))]
    return Credentials(
        keys=(_API_KEY, _BEARER, _LOGIN_TOKEN, _IDENTITY_TOKENS[0], "ANTHROPIC_CUSTOM_HEADERS"),
        named=[
            *_FOR_CONNECTING,
            *_of_clouds({**config.environment, **variables_in(outside)}),
            *_of_servers(servers),
            *(name for helper in _helpers(outside, config) for name in helper.may_keep),
        ],
        asked=[
            *_of_clouds(config.variables),
            *_of_servers(config.servers),
            *(name for helper in _helpers(config.effective, config) for name in helper.reads),
        ],
        outranking=_outranking(config),
    )


def without_login(home: Path, url: str) -> dict[str, str | None]:
    routes = dict.fromkeys([*CLOUDS, *_OTHER_LOGINS, "ANTHROPIC_IDENTITY_TOKEN_FILE"])
    return {**routes, "CLAUDE_CONFIG_DIR": str(home), "ANTHROPIC_BASE_URL": url, **ONLY_THE_HOSTS_PROVIDER}


def uses_cloud(variables: Mapping[str, str]) -> bool:
    return any(is_on(variables.get(switch)) for switch in CLOUDS)


def missing_credential(config: ClaudeConfig) -> Blocker | None:
    """A cloud has many places for a credential, some on the network, so it is taken to have one."""
    if uses_cloud(config.variables) or _has_any(config, _API_KEY, _BEARER):
        return None
    if _is_bare(config):
        if line := dig(config.own[1], str, "apiKeyHelper"):
            return _helper_fault(line, config)
        return Blocker(
            Kind.NO_CREDENTIAL,
            "Claude Code would find no credential: in bare mode it reads no login, "
            "and no `apiKeyHelper` but that of `--settings`",
            f"Export {_API_KEY} where you run Preflight, give the helper in `--settings`, "
            "or launch without `--bare` and CLAUDE_CODE_SIMPLE.",
        )
    if line := dig(config.effective, str, "apiKeyHelper"):
        return _helper_fault(line, config)
    if _has_subscription(config) or _has_other_login(config):
        return None
    if dig(config.saved_login(), dict, "claudeAiOauth"):
        return Blocker(
            Kind.NO_CREDENTIAL,
            "Claude Code would find no credential: its saved login is empty, or has expired for good",
            "Log in again with `claude auth login`.",
        )
    return Blocker(
        Kind.NO_CREDENTIAL,
        "Claude Code would find no credential",
        f"Export {_API_KEY} where you run Preflight, or run `claude auth login`.",
    )


def _outranking(config: ClaudeConfig) -> tuple[str, ...]:
    """The keys without which the launch would use a subscription. What its settings choose is no surprise."""
    address, configured = config.variables.get("ANTHROPIC_BASE_URL"), variables_in(config.effective)
    has_chosen_otherwise = (
        _is_bare(config)
        or uses_cloud(config.variables)
        or config.effective.get("apiKeyHelper")
        or config.effective.get("forceLoginMethod") == "console"
        or any(configured.get(name) for name in (_API_KEY, _BEARER))
        or is_gateway(address, "anthropic.com")
        or (address and _has_any(config, _BEARER))  # this is how a gateway on this machine is given its token
    )
    if has_chosen_otherwise or not _has_subscription(config):
        return ()
    return tuple(name for name in (_API_KEY, _BEARER) if _has_any(config, name))


def _has_subscription(config: ClaudeConfig) -> bool:
    login = dig(config.saved_login(), dict, "claudeAiOauth") or {}
    may_infer = login.get("accessToken") and "user:inference" in (dig(login, list, "scopes") or ())
    if may_infer and is_live(login["accessToken"], login.get("refreshToken"), login.get("expiresAt")):
        return True
    # On macOS the login is in the keychain, which can't be looked into without unlocking it.
    return _has_any(config, _LOGIN_TOKEN) or (sys.platform == "darwin" and "oauthAccount" in config.state)


def _has_other_login(config: ClaudeConfig) -> bool:
    folder = config.user_home / (config.variables.get("ANTHROPIC_CONFIG_DIR") or ".config/anthropic")
    has_identity = _has_any(config, *_IDENTITY_TOKENS) and _has_any(config, "ANTHROPIC_FEDERATION_RULE_ID")
    has_saved = bool(config.state.get("primaryApiKey")) or any(folder.glob("credentials/*.json"))
    return has_identity or has_saved or _has_any(config, *_OTHER_LOGINS)


def _has_any(config: ClaudeConfig, *names: str) -> bool:
    return any(config.variables.get(name, "").strip() for name in names)


def _is_bare(config: ClaudeConfig) -> bool:
    return config.worker.has("--bare") or is_on(config.variables.get("CLAUDE_CODE_SIMPLE"))


def _helpers(content: object, config: ClaudeConfig) -> list[KeyHelper]:
    lines = filter(None, (dig(content, str, key) for key in _HELPERS))
    return [KeyHelper(line, config.project, config.variables) for line in lines]


def _helper_fault(line: str, config: ClaudeConfig) -> Blocker | None:
    if found := re.fullmatch(r"(~/|\$HOME/|\.?/)([\w./-]+)(?: [^|;\n]*)?", line.strip()):
        program = {"/": Path("/"), "./": config.root}.get(found[1], config.user_home) / found[2]
        if not os.access(program, os.X_OK):
            return Blocker(
                Kind.NO_CREDENTIAL,
                f"Claude Code would find no credential: its `apiKeyHelper`, {shown(str(program))}, can't be run",
                "Install that program and make it executable, or correct the setting.",
            )
    if names := KeyHelper(line, config.project, config.variables).lacks(config.invocation.inherited):
        return Blocker(
            Kind.NO_CREDENTIAL,
            f"Claude Code would find no credential: its `apiKeyHelper` would not get {listed(names)}",
            f"Export {listed(names)} where you run Preflight.",
            subjects=tuple(names),
        )
    return None


def _of_clouds(variables: Mapping[str, str]) -> list[str]:
    return [name for switch, names in CLOUDS.items() if is_on(variables.get(switch)) for name in names]


def _of_servers(layers: Iterable[Layer]) -> Iterator[str]:
    for _, content in layers:
        yield from re.findall(r"\$\{(\w+)", json.dumps(dig(content, dict, "mcpServers")))
