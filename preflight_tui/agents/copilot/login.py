"""The variables that Copilot CLI needs, and whether it would find a credential."""

import json
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from preflight_tui.agents.copilot.config import LOGINS, CopilotConfig
from preflight_tui.agents.credentials import Credentials, KeyHelper, Layer, is_in_repository
from preflight_tui.common.blockers import Blocker, Kind
from preflight_tui.common.text import listed

TOKENS = ("COPILOT_GITHUB_TOKEN", "GH_TOKEN", "GITHUB_TOKEN")
"""Copilot CLI uses the first that is set."""

_KEY_COMMAND = "COPILOT_PROVIDER_API_KEY_COMMAND"
_OF_PROVIDER = (
    "COPILOT_PROVIDER_API_KEY",
    "COPILOT_PROVIDER_BEARER_TOKEN",
    "COPILOT_PROVIDER_GHES_TOKEN",
    "COPILOT_PROVIDER_HEADERS",
)
_FOR_CONNECTING = (
    "COPILOT_PROVIDER_BASE_URL",
    _KEY_COMMAND,
    "COPILOT_PROVIDER_MAX_PROMPT_TOKENS",
    "COPILOT_PROVIDER_MAX_OUTPUT_TOKENS",
)


def credentials(config: CopilotConfig) -> Credentials:
    """The agent's commands can read GH_TOKEN and GITHUB_TOKEN, so one is kept only if the model needs it."""
    tokens = [] if config.has_own_provider else [name for name in TOKENS if config.variable(name)]
    has_login = _has_saved_login(config)
    outside = [layer for layer in config.servers if not (layer[0] and is_in_repository(config.project, layer[0]))]
    helper = KeyHelper(config.variable(_KEY_COMMAND), config.project, config.environment)
    return Credentials(
        keys=(TOKENS[0], *([] if has_login else tokens[:1]), *_OF_PROVIDER),
        named=[*_FOR_CONNECTING, *_named_in(outside), *helper.may_keep],
        asked=[*_named_in(config.servers), *helper.reads],
        outranking=[name for name in tokens if has_login and not _is_classic(config, name)],
    )


def without_login(home: Path, url: str) -> dict[str, str | None]:
    return {
        "COPILOT_HOME": str(home),
        "COPILOT_OFFLINE": "true",
        "COPILOT_PROVIDER_BASE_URL": url,
        "COPILOT_PROVIDERS_CONFIG": None,
    }


def missing_credential(config: CopilotConfig) -> Blocker | None:
    """A provider of the user's own may need none."""
    if config.has_own_provider:
        helper = KeyHelper(config.variable(_KEY_COMMAND), config.project, config.environment)
        if not (names := helper.lacks(config.invocation.inherited)):
            return None
        return Blocker(
            Kind.NO_CREDENTIAL,
            f"Copilot CLI would find no credential: {_KEY_COMMAND} would not get {listed(names)}",
            f"Export {listed(names)} where you run Preflight.",
            subjects=tuple(names),
        )
    if _has_saved_login(config):
        return None
    token = next(filter(config.variable, TOKENS), None)
    if token and _is_classic(config, token):
        return Blocker(
            Kind.NO_CREDENTIAL,
            f"Copilot CLI would find no credential: it refuses the classic token in {token}",
            f'Put a fine-grained token with the "Copilot Requests" permission in {TOKENS[0]}, or run `copilot login`.',
        )
    if token or _has_gh_login(config):
        return None
    return Blocker(
        Kind.NO_CREDENTIAL,
        "Copilot CLI would find no credential",
        f"Export {TOKENS[0]} where you run Preflight, or run `copilot login`.",
    )


def _is_classic(config: CopilotConfig, name: str) -> bool:
    return config.variable(name).startswith("ghp_")


def _has_saved_login(config: CopilotConfig) -> bool:
    """A token may be in a keychain, so its account is enough. A switch, such as `storeTokenPlaintext`, is neither."""
    saved = (value for key, value in config.state.items() if LOGINS.fullmatch(key))
    return any(value and isinstance(value, dict | list) for value in saved)


def _has_gh_login(config: CopilotConfig) -> bool:
    folder = config.variable("XDG_CONFIG_HOME") or config.user_home / ".config"
    logins = config.root / (config.variable("GH_CONFIG_DIR") or f"{folder}/gh") / "hosts.yml"
    try:
        return b"user" in logins.read_bytes()
    except OSError:
        return False


def _named_in(servers: Iterable[Layer]) -> Iterator[str]:
    for _, content in servers:
        yield from re.findall(r"\$\{?(\w+)", json.dumps(content))
