"""The variables that Codex needs, and whether it would find a credential."""

import base64
import json
import os
import shlex
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from preflight_tui.agents.base import Invocation
from preflight_tui.agents.codex.config import CodexConfig
from preflight_tui.agents.config_files import dotenv_variables
from preflight_tui.agents.credentials import AWS, GCLOUD, Credentials, KeyHelper, is_gateway, is_live
from preflight_tui.common.blockers import Blocker, Kind
from preflight_tui.common.nested import dig
from preflight_tui.common.text import listed, shown
from preflight_tui.workspace.environment import resolve

_API_KEY = "CODEX_API_KEY"
WORKLOAD_IDENTITY = ("OPENAI_FEDERATION_RULE_ID", "OPENAI_IDENTITY_TOKEN_FILE", "OPENAI_IDENTITY_TOKEN_SOURCE")
"""With these, Codex exchanges the machine's own token for a login as it starts."""
_LOGINS = (_API_KEY, "OPENAI_API_KEY", "CODEX_ACCESS_TOKEN")
_OF_BUILT_IN = {"amazon-bedrock": AWS, "amazon-bedrock-runtime": AWS, "gcp": GCLOUD}


_WITHOUT_LOGIN = """\
model_provider = "preflight"
model_providers.preflight = {{ name = "Preflight", base_url = "{url}" }}
features.plugins = false
analytics.enabled = false
"""


def credentials(config: CodexConfig) -> Credentials:
    whole, outside, environment = config.effective, config.outside, config.environment
    own, selected = _selected_provider(outside), _selected_provider(whole)
    own_helpers, helpers = (
        [KeyHelper(line, config.project, environment) for line in _commands_in(entry)] for _, entry in (own, selected)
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
        outranking=[_API_KEY] if environment.get(_API_KEY) and _would_use_subscription(whole, config.home) else [],
    )


def without_login(home: Path, url: str) -> dict[str, str | None]:
    (home / "config.toml").write_text(_WITHOUT_LOGIN.format(url=url))
    return {"CODEX_HOME": str(home), **dict.fromkeys(["CODEX_ACCESS_TOKEN", *WORKLOAD_IDENTITY])}


def with_dotenv(home: Path, environment: Mapping[str, str]) -> dict[str, str]:
    """Codex lays the `.env` file of its home over its environment, but for the names that start with CODEX_."""
    try:
        assigned = dotenv_variables((home / ".env").read_text("utf-8-sig", errors="replace"), is_node=False)
    except OSError:
        assigned = {}
    return {**environment, **{name: value for name, value in assigned.items() if not name.startswith("CODEX_")}}


def _selected_provider(config: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    """Its name, and its entry. A built-in one need have none."""
    name = dig(config, str, "model_provider") or "openai"
    return name, dig(config, dict, "model_providers", name) or {}


def _saved_login(home: Path) -> dict[str, Any]:
    try:
        return dig(json.loads((home / "auth.json").read_bytes()), dict) or {}
    except (OSError, ValueError, RecursionError):
        return {}


def _has_live_tokens(saved: dict[str, Any]) -> bool:
    """Whether it is a ChatGPT login that still works."""
    access = dig(saved, str, "tokens", "access_token") or ""
    try:
        claims = json.loads(base64.urlsafe_b64decode(access.split(".")[1] + "=="))
    except (IndexError, ValueError):
        claims = {}
    return is_live(access, dig(saved, str, "tokens", "refresh_token"), (dig(claims, int, "exp") or 0) * 1000)


def _command_line(table: object) -> str:
    """The line of a table that has `command` and `args`."""
    return shlex.join(map(str, [dig(table, str, "command"), *(dig(table, list, "args") or ())]))


def _would_use_subscription(config: dict[str, Any], home: Path) -> bool:
    """Without CODEX_API_KEY, that is. A keyring can't be looked into, so only a login in a file counts."""
    name, entry = _selected_provider(config)
    takes_login = name == "openai" or (entry.get("requires_openai_auth") and not entry.get("env_key"))
    address = dig(config, str, "openai_base_url") if name == "openai" else dig(entry, str, "base_url")
    saved = _saved_login(home)
    return (
        bool(takes_login)
        and not is_gateway(address, "openai.com")
        and config.get("forced_login_method") != "api"
        and config.get("cli_auth_credentials_store", "file") in ("file", "auto")
        and saved.get("auth_mode") != "apikey"
        and _has_live_tokens(saved)
    )


def _of_provider(name: str, entry: dict[str, Any]) -> list[str]:
    return [*_OF_BUILT_IN.get(name, ()), *_of_entry(entry)]


def _commands_in(table: dict[str, Any]) -> Iterator[str]:
    """Those that fetch a provider's credential, such as `auth` and `aws.credential_export`."""
    if dig(table, str, "command"):
        yield _command_line(table)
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


# Whether it would find a credential


def missing_credential(config: CodexConfig) -> Blocker | None:
    variables = with_dotenv(config.home, config.environment)
    name, provider = _selected_provider(config.effective)
    if variable := dig(provider, str, "env_key"):
        if variables.get(variable, "").strip():
            return None
        return Blocker(
            Kind.NO_CREDENTIAL,
            f"Codex would find no key for its provider {shown(name)}: {shown(variable)} is not set",
            f"Export {shown(variable)} where you run Preflight.",
            subjects=(variable,),
        )
    if dig(provider, str, "auth", "command"):
        return _command_fault(name, provider["auth"], config.invocation, variables)
    if name != "openai" and not provider.get("requires_openai_auth"):
        return None
    return _login_fault(config, config.root, variables)


def _command_fault(
    name: str, auth: Mapping[str, str], invocation: Invocation, variables: Mapping[str, str]
) -> Blocker | None:
    program, no_token = auth["command"], f"Codex would get no token for its provider {shown(name)}"
    # With a folder of its own, a relative name depends on which file gave that folder.
    if (os.path.isabs(program) or not auth.get("cwd")) and not resolve(program, invocation.project.root, variables):
        return Blocker(
            Kind.NO_CREDENTIAL,
            f"{no_token}: {shown(program)} was not found",
            "Install that program, or correct the provider's `auth.command`.",
        )
    if names := KeyHelper(_command_line(auth), invocation.project, variables).lacks(invocation.inherited):
        return Blocker(
            Kind.NO_CREDENTIAL,
            f"{no_token}: its `auth.command` would not get {listed(names)}",
            f"Export {listed(names)} where you run Preflight.",
            subjects=tuple(names),
        )
    return None


def _login_fault(config: CodexConfig, root: Path, variables: Mapping[str, str]) -> Blocker | None:
    given = {name for name, value in variables.items() if value.strip()}
    if _API_KEY in given and config.effective.get("forced_login_method") == "chatgpt":
        return Blocker(
            Kind.NO_CREDENTIAL,
            f"Codex would refuse {_API_KEY} and log you out, since its `forced_login_method` is chatgpt",
            f"Unset {_API_KEY} or take it out of `pass_env`, and use `codex login`.",
        )
    if "OPENAI_FEDERATION_RULE_ID" in given and variables.get("OPENAI_IDENTITY_TOKEN_SOURCE") == "spiffe":
        return None
    if given & {"OPENAI_FEDERATION_RULE_ID", "OPENAI_IDENTITY_TOKEN_FILE"}:
        token_file = root / variables.get("OPENAI_IDENTITY_TOKEN_FILE", "")
        if "OPENAI_FEDERATION_RULE_ID" in given and os.path.isfile(token_file):
            return None
        return Blocker(
            Kind.NO_CREDENTIAL,
            "Codex would find no credential: its workload identity is not complete",
            "Export OPENAI_FEDERATION_RULE_ID, and the path of a file in OPENAI_IDENTITY_TOKEN_FILE. "
            "To log in another way, unset both.",
        )
    if given & {_API_KEY, "CODEX_ACCESS_TOKEN"} or _may_have_saved_login(config):
        return None
    note = " It does not read OPENAI_API_KEY." if "OPENAI_API_KEY" in variables else ""
    return Blocker(
        Kind.NO_CREDENTIAL,
        "Codex would find no credential",
        f"Run `codex login`, or export {_API_KEY} where you run Preflight.{note}",
    )


def _may_have_saved_login(config: CodexConfig) -> bool:
    """A keyring can't be looked into without unlocking it, so it is taken to hold a login."""
    store = dig(config.effective, str, "cli_auth_credentials_store") or "file"
    if store != "file":
        return store != "ephemeral"
    saved = _saved_login(config.home)
    found = {name for name, value in saved.items() if value} - {"auth_mode", "last_refresh"}
    usable = found if _has_live_tokens(saved) else found - {"tokens"}
    match config.effective.get("forced_login_method"):
        case "api":
            return "OPENAI_API_KEY" in found and "tokens" not in found
        case "chatgpt":
            return bool(usable - {"OPENAI_API_KEY"})
    return bool(usable)
