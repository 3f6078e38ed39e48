"""The variables that Copilot CLI needs, and whether it would find a credential."""

import json
import re
from collections.abc import Iterable, Iterator

from preflight_tui.agents.base import Invocation
from preflight_tui.agents.copilot.settings import LOGINS, Settings
from preflight_tui.agents.credentials import Credentials, KeyHelper, Layer, is_in_repository
from preflight_tui.common.blockers import Blocker, Kind
from preflight_tui.common.text import listed
from preflight_tui.workspace.project import Project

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


def credentials(settings: Settings, project: Project) -> Credentials:
    """The agent's commands can read GH_TOKEN and GITHUB_TOKEN, so one is kept only if the model needs it."""
    tokens = [] if settings.has_own_provider else [name for name in TOKENS if settings.variable(name)]
    has_login = _has_saved_login(settings)
    outside = [layer for layer in settings.servers if not (layer[0] and is_in_repository(project, layer[0]))]
    helper = KeyHelper(settings.variable(_KEY_COMMAND), project, settings.environment)
    return Credentials(
        keys=(TOKENS[0], *([] if has_login else tokens[:1]), *_OF_PROVIDER),
        named=[*_FOR_CONNECTING, *_named_in(outside), *helper.may_keep],
        asked=[*_named_in(settings.servers), *helper.reads],
        outranking=[name for name in tokens if has_login and not _is_classic(settings, name)],
    )


def missing_credential(settings: Settings, invocation: Invocation) -> Blocker | None:
    """A provider of the user's own may need none."""
    if settings.has_own_provider:
        helper = KeyHelper(settings.variable(_KEY_COMMAND), invocation.project, settings.environment)
        if not (names := helper.lacks(invocation.inherited)):
            return None
        return Blocker(
            Kind.NO_CREDENTIAL,
            f"Copilot CLI would find no credential: {_KEY_COMMAND} would not get {listed(names)}",
            f"Export {listed(names)} where you run Preflight.",
        )
    if _has_saved_login(settings):
        return None
    token = next(filter(settings.variable, TOKENS), None)
    if token and _is_classic(settings, token):
        return Blocker(
            Kind.NO_CREDENTIAL,
            f"Copilot CLI would find no credential: it refuses the classic token in {token}",
            f'Put a fine-grained token with the "Copilot Requests" permission in {TOKENS[0]}, or run `copilot login`.',
        )
    if token or _has_gh_login(settings):
        return None
    return Blocker(
        Kind.NO_CREDENTIAL,
        "Copilot CLI would find no credential",
        f"Export {TOKENS[0]} where you run Preflight, or run `copilot login`.",
    )


def _is_classic(settings: Settings, name: str) -> bool:
    return settings.variable(name).startswith("ghp_")


def _has_saved_login(settings: Settings) -> bool:
    """A token may be in a keychain, so its account is enough. A switch, such as `storeTokenPlaintext`, is neither."""
    saved = (value for key, value in settings.state.items() if LOGINS.fullmatch(key))
    return any(value and isinstance(value, dict | list) for value in saved)


def _has_gh_login(settings: Settings) -> bool:
    config = settings.variable("XDG_CONFIG_HOME") or settings.user_home / ".config"
    logins = settings.root / (settings.variable("GH_CONFIG_DIR") or f"{config}/gh") / "hosts.yml"
    try:
        return b"user" in logins.read_bytes()
    except OSError:
        return False


def _named_in(servers: Iterable[Layer]) -> Iterator[str]:
    for _, content in servers:
        yield from re.findall(r"\$\{?(\w+)", json.dumps(content))
