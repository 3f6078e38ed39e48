"""The variables that Gemini CLI needs, and whether it would find a credential."""

import json
import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from preflight_tui.agents.credentials import Credentials, is_in_repository, is_live
from preflight_tui.agents.gemini.config import File, GeminiConfig, is_on
from preflight_tui.common.blockers import Blocker, Kind
from preflight_tui.common.nested import dig
from preflight_tui.common.text import listed, shown

API_KEY, VERTEX, GATEWAY = "gemini-api-key", "vertex-ai", "gateway"
_GOOGLE_LOGIN, _MACHINE = "oauth-personal", "compute-default-credentials"
_KEYS = ("GEMINI_API_KEY", "GOOGLE_API_KEY", "GOOGLE_CLOUD_ACCESS_TOKEN", "GEMINI_CLI_CUSTOM_HEADERS")
_LOGIN_VARIABLES = ("GEMINI_API_KEY", "GOOGLE_API_KEY", "GOOGLE_CLOUD_PROJECT", "GOOGLE_CLOUD_LOCATION")
_SWITCHES = ("GOOGLE_APPLICATION_CREDENTIALS", "GEMINI_API_KEY_AUTH_MECHANISM", "GEMINI_CLI_AUTH_OVERRIDE")


def credentials(config: GeminiConfig) -> Credentials:
    files = [*config.layers, *config.extension_manifests]
    outside = (file for file in files if file[1] and not is_in_repository(config.project, file[0]))
    return Credentials(keys=_KEYS, named=[*_SWITCHES, *_named_in(outside)], asked=_named_in(files))


def without_login(home: Path, url: str) -> dict[str, str | None]:
    machine = dict.fromkeys(["GOOGLE_APPLICATION_CREDENTIALS", "GEMINI_CLI_USE_COMPUTE_ADC", "CLOUD_SHELL"])
    return {**machine, "GEMINI_CLI_HOME": str(home), "GOOGLE_GEMINI_BASE_URL": url, "GOOGLE_VERTEX_BASE_URL": url}


def login_type(config: GeminiConfig) -> str | None:
    """The settings choose it. If they don't, the first of some variables does."""
    variables = config.variables
    _, project = config.local
    chosen = [_chosen_in(config.system[1]), _chosen_in(project), variables.get("GEMINI_CLI_AUTH_OVERRIDE")]
    implied = {
        _MACHINE: "true" in (variables.get("CLOUD_SHELL"), variables.get("GEMINI_CLI_USE_COMPUTE_ADC")),
        _GOOGLE_LOGIN: variables.get("GOOGLE_GENAI_USE_GCA") == "true",
        VERTEX: variables.get("GOOGLE_GENAI_USE_VERTEXAI") == "true",
        GATEWAY: variables.get("GOOGLE_GEMINI_BASE_URL"),
        API_KEY: variables.get("GEMINI_API_KEY"),
    }
    kinds = [*chosen, _chosen_in(config.effective), *(kind for kind, is_implied in implied.items() if is_implied)]
    return next(filter(None, kinds), None)


def missing_credential(config: GeminiConfig) -> Blocker | None:
    kind, auth = login_type(config), dig(config.effective, dict, "security", "auth") or {}
    if (enforced := auth.get("enforcedType")) and kind != enforced:
        return Blocker(
            Kind.NO_CREDENTIAL,
            f"Gemini CLI's settings enforce the login type {shown(str(enforced))}, and the launch has another",
            "Start `gemini`, and log in that way with `/auth`.",
        )
    if kind and is_on(auth.get("useExternal")):
        return None
    if not (recovery := _how_to_log_in(kind, config, config.variables)):
        return None
    hidden = [name for name in _LOGIN_VARIABLES if config.configured_variables.get(name) and not config.variables[name]]
    if hidden:
        return Blocker(
            Kind.NO_CREDENTIAL,
            f"Gemini CLI would find no credential: an empty {hidden[0]} hides the one in its .env file",
            f"Unset {listed(hidden)} where you run Preflight, and in the role's `env`.",
        )
    return Blocker(Kind.NO_CREDENTIAL, "Gemini CLI would find no credential", recovery)


def _how_to_log_in(kind: str | None, config: GeminiConfig, variables: Mapping[str, str]) -> str | None:
    """It is None if nothing is missing."""
    if kind in (_MACHINE, "cloud-shell"):
        return None
    if kind == _GOOGLE_LOGIN:
        has_file = _has_saved_login(config) or os.path.isfile(variables.get("GOOGLE_APPLICATION_CREDENTIALS", ""))
        is_in_keychain = variables.get("GEMINI_FORCE_ENCRYPTED_FILE_STORAGE") == "true"
        has_token = variables.get("GOOGLE_GENAI_USE_GCA") and variables.get("GOOGLE_CLOUD_ACCESS_TOKEN")
        return None if has_file or is_in_keychain or has_token else "Start `gemini`, and log in."
    if kind == VERTEX:
        has_place = variables.get("GOOGLE_CLOUD_PROJECT") and variables.get("GOOGLE_CLOUD_LOCATION")
        advice = "Export GOOGLE_API_KEY, or both GOOGLE_CLOUD_PROJECT and GOOGLE_CLOUD_LOCATION."
        return None if has_place or variables.get("GOOGLE_API_KEY") else advice
    if kind == API_KEY:
        advice = (
            f"Export GEMINI_API_KEY, or put it in {shown(str(config.folder / '.env'))}. "
            "Preflight does not look for a key in the keychain."
        )
        return None if variables.get("GEMINI_API_KEY") else advice
    if kind:
        return f'Set `security.auth.selectedType` to "{API_KEY}" in {shown(str(config.user[0]))}.'
    return "Export GEMINI_API_KEY where you run Preflight, or start `gemini` and log in."


def _has_saved_login(config: GeminiConfig) -> bool:
    """The file may also hold a service account, which has a `type` and no tokens."""
    try:
        saved = dig(json.loads((config.folder / "oauth_creds.json").read_bytes()), dict) or {}
    except (OSError, ValueError, RecursionError):
        return False
    return "type" in saved or is_live(saved.get("access_token"), saved.get("refresh_token"), saved.get("expiry_date"))


def _chosen_in(content: object) -> str | None:
    return dig(content, str, "security", "auth", "selectedType")


def _named_in(files: Iterable[File]) -> list[str]:
    """Gemini CLI fills in `$NAME` and `${NAME}` anywhere in its settings."""
    return [name for _, content in files for name in re.findall(r"\$\{?(\w+)", json.dumps(content))]
