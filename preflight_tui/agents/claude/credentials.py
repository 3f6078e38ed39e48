"""The variables that Claude Code needs, and whether it would find a credential."""

import json
import os
import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from preflight_tui.agents.base import Invocation
from preflight_tui.agents.claude.settings import Settings, is_on, variables_in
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


def credentials(settings: Settings, invocation: Invocation, environment: Mapping[str, str]) -> Credentials:
    project = invocation.project
    outside = outside_repository(project, settings.layers)
    servers = [(path, content) for path, content in settings.servers if not (path and is_in_repository(project, path))]
    return Credentials(
        keys=(_API_KEY, _BEARER, _LOGIN_TOKEN, _IDENTITY_TOKENS[0], "ANTHROPIC_CUSTOM_HEADERS"),
        named=[
            *_FOR_CONNECTING,
            *_of_clouds({**environment, **variables_in(outside)}),
            *_of_servers(servers),
            *(name for helper in _helpers(outside, settings, invocation) for name in helper.may_keep),
        ],
        asked=[
            *_of_clouds(settings.variables),
            *_of_servers(settings.servers),
            *(name for helper in _helpers(settings.effective, settings, invocation) for name in helper.reads),
        ],
        outranking=_outranking(settings, invocation),
    )


def uses_cloud(variables: Mapping[str, str]) -> bool:
    return any(is_on(variables.get(switch)) for switch in CLOUDS)


def missing_credential(settings: Settings, invocation: Invocation) -> Blocker | None:
    """A cloud has many places for a credential, some on the network, so it is taken to have one."""
    if uses_cloud(settings.variables) or _has_any(settings, _API_KEY, _BEARER):
        return None
    if _is_bare(settings, invocation):
        if line := dig(settings.own[1], str, "apiKeyHelper"):
            return _helper_fault(line, settings, invocation)
        return Blocker(
            Kind.NO_CREDENTIAL,
            "Claude Code would find no credential: in bare mode it reads no login, "
            "and no `apiKeyHelper` but that of `--settings`",
            f"Export {_API_KEY} where you run Preflight, give the helper in `--settings`, "
            "or launch without `--bare` and CLAUDE_CODE_SIMPLE.",
        )
    if line := dig(settings.effective, str, "apiKeyHelper"):
        return _helper_fault(line, settings, invocation)
    if _has_subscription(settings) or _has_other_login(settings):
        return None
    if dig(settings.saved_login(), dict, "claudeAiOauth"):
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


def _outranking(settings: Settings, invocation: Invocation) -> tuple[str, ...]:
    """The keys without which the launch would use a subscription. What its settings choose is no surprise."""
    address, configured = settings.variables.get("ANTHROPIC_BASE_URL"), variables_in(settings.effective)
    has_chosen_otherwise = (
        _is_bare(settings, invocation)
        or uses_cloud(settings.variables)
        or settings.effective.get("apiKeyHelper")
        or settings.effective.get("forceLoginMethod") == "console"
        or any(configured.get(name) for name in (_API_KEY, _BEARER))
        or is_gateway(address, "anthropic.com")
        or (address and _has_any(settings, _BEARER))  # this is how a gateway on this machine is given its token
    )
    if has_chosen_otherwise or not _has_subscription(settings):
        return ()
    return tuple(name for name in (_API_KEY, _BEARER) if _has_any(settings, name))


def _has_subscription(settings: Settings) -> bool:
    login = dig(settings.saved_login(), dict, "claudeAiOauth") or {}
    may_infer = login.get("accessToken") and "user:inference" in (dig(login, list, "scopes") or ())
    if may_infer and is_live(login["accessToken"], login.get("refreshToken"), login.get("expiresAt")):
        return True
    # On macOS the login is in the keychain, which can't be looked into without unlocking it.
    return _has_any(settings, _LOGIN_TOKEN) or (sys.platform == "darwin" and "oauthAccount" in settings.state)


def _has_other_login(settings: Settings) -> bool:
    folder = settings.user_home / (settings.variables.get("ANTHROPIC_CONFIG_DIR") or ".config/anthropic")
    has_identity = _has_any(settings, *_IDENTITY_TOKENS) and _has_any(settings, "ANTHROPIC_FEDERATION_RULE_ID")
    has_saved = bool(settings.state.get("primaryApiKey")) or any(folder.glob("credentials/*.json"))
    return has_identity or has_saved or _has_any(settings, *_OTHER_LOGINS)


def _has_any(settings: Settings, *names: str) -> bool:
    return any(settings.variables.get(name, "").strip() for name in names)


def _is_bare(settings: Settings, invocation: Invocation) -> bool:
    return invocation.worker.has("--bare") or is_on(settings.variables.get("CLAUDE_CODE_SIMPLE"))


def _helpers(content: object, settings: Settings, invocation: Invocation) -> list[KeyHelper]:
    lines = filter(None, (dig(content, str, key) for key in _HELPERS))
    return [KeyHelper(line, invocation.project, settings.variables) for line in lines]


def _helper_fault(line: str, settings: Settings, invocation: Invocation) -> Blocker | None:
    if found := re.fullmatch(r"(~/|\$HOME/|\.?/)([\w./-]+)(?: [^|;\n]*)?", line.strip()):
        program = {"/": Path("/"), "./": settings.root}.get(found[1], settings.user_home) / found[2]
        if not os.access(program, os.X_OK):
            return Blocker(
                Kind.NO_CREDENTIAL,
                f"Claude Code would find no credential: its `apiKeyHelper`, {shown(str(program))}, can't be run",
                "Install that program and make it executable, or correct the setting.",
            )
    if names := KeyHelper(line, invocation.project, settings.variables).lacks(invocation.inherited):
        return Blocker(
            Kind.NO_CREDENTIAL,
            f"Claude Code would find no credential: its `apiKeyHelper` would not get {listed(names)}",
            f"Export {listed(names)} where you run Preflight.",
        )
    return None


def _of_clouds(variables: Mapping[str, str]) -> list[str]:
    return [name for switch, names in CLOUDS.items() if is_on(variables.get(switch)) for name in names]


def _of_servers(layers: Iterable[Layer]) -> Iterator[str]:
    for _, content in layers:
        yield from re.findall(r"\$\{(\w+)", json.dumps(dig(content, dict, "mcpServers")))
