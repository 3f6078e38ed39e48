"""The variables that Copilot CLI needs, and whether it would find a credential."""

import json
import re
from collections.abc import Iterable, Iterator

from preflight_tui.providers.copilot.settings import LOGINS, Settings
from preflight_tui.providers.credentials import Credentials, Layer, is_in_repository
from preflight_tui.workspace.project import Project

TOKENS = ("COPILOT_GITHUB_TOKEN", "GH_TOKEN", "GITHUB_TOKEN")
"""Copilot CLI uses the first that is set."""

_OF_PROVIDER = (
    "COPILOT_PROVIDER_API_KEY",
    "COPILOT_PROVIDER_BEARER_TOKEN",
    "COPILOT_PROVIDER_GHES_TOKEN",
    "COPILOT_PROVIDER_HEADERS",
)
_FOR_CONNECTING = (
    "COPILOT_PROVIDER_BASE_URL",
    "COPILOT_PROVIDER_API_KEY_COMMAND",
    "COPILOT_PROVIDER_MAX_PROMPT_TOKENS",
    "COPILOT_PROVIDER_MAX_OUTPUT_TOKENS",
)


def credentials(settings: Settings, project: Project) -> Credentials:
    """The agent's commands can read GH_TOKEN and GITHUB_TOKEN, so one is kept only if the model needs it."""
    in_use = [] if settings.has_own_provider else [name for name in TOKENS if settings.variable(name)][:1]
    outside = [layer for layer in settings.servers if not (layer[0] and is_in_repository(project, layer[0]))]
    return Credentials(
        keys=(TOKENS[0], *in_use, *_OF_PROVIDER),
        named=[*_FOR_CONNECTING, *_named_in(outside)],
        asked=list(_named_in(settings.servers)),
    )


def has_credential(settings: Settings) -> bool:
    """A provider of the user's own may need none. A saved token may be in a keychain, so its account is enough."""
    if settings.has_own_provider or any(map(settings.variable, TOKENS)):
        return True
    config = settings.variable("XDG_CONFIG_HOME") or settings.user_home / ".config"
    gh_logins = settings.root / (settings.variable("GH_CONFIG_DIR") or f"{config}/gh") / "hosts.yml"
    try:
        has_gh_login = b"user" in gh_logins.read_bytes()
    except OSError:
        has_gh_login = False
    return has_gh_login or any(value for key, value in settings.state.items() if LOGINS.fullmatch(key))


def _named_in(servers: Iterable[Layer]) -> Iterator[str]:
    for _, content in servers:
        yield from re.findall(r"\$\{?(\w+)", json.dumps(content))
