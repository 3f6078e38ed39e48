"""Whether Codex would find a credential, as far as files and variables tell."""

import os
import re
from collections.abc import Mapping
from pathlib import Path

from preflight_tui.agents.base import Invocation
from preflight_tui.agents.codex.credentials import (
    API_KEY,
    command_line,
    has_live_tokens,
    saved_login,
    selected_provider,
)
from preflight_tui.agents.codex.policy import Policy
from preflight_tui.agents.credentials import KeyHelper
from preflight_tui.common.blockers import Blocker, Kind
from preflight_tui.common.nested import dig
from preflight_tui.common.text import listed, shown
from preflight_tui.workspace.environment import resolve


def missing_login(policy: Policy, invocation: Invocation, environment: Mapping[str, str]) -> Blocker | None:
    variables = with_dotenv(policy.home, environment)
    name, provider = selected_provider(policy.config)
    if variable := dig(provider, str, "env_key"):
        if variables.get(variable, "").strip():
            return None
        return Blocker(
            Kind.NO_CREDENTIAL,
            f"Codex would find no key for its provider {shown(name)}: {shown(variable)} is not set",
            f"Export {shown(variable)} where you run Preflight.",
        )
    if dig(provider, str, "auth", "command"):
        return _command_fault(name, provider["auth"], invocation, variables)
    if name != "openai" and not provider.get("requires_openai_auth"):
        return None
    return _login_fault(policy, invocation.project.root, variables)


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
    if names := KeyHelper(command_line(auth), invocation.project, variables).lacks(invocation.inherited):
        return Blocker(
            Kind.NO_CREDENTIAL,
            f"{no_token}: its `auth.command` would not get {listed(names)}",
            f"Export {listed(names)} where you run Preflight.",
        )
    return None


def _login_fault(policy: Policy, root: Path, variables: Mapping[str, str]) -> Blocker | None:
    given = {name for name, value in variables.items() if value.strip()}
    if API_KEY in given and policy.config.get("forced_login_method") == "chatgpt":
        return Blocker(
            Kind.NO_CREDENTIAL,
            f"Codex would refuse {API_KEY} and log you out, since its `forced_login_method` is chatgpt",
            f"Unset {API_KEY} or take it out of `pass_env`, and use `codex login`.",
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
    if given & {API_KEY, "CODEX_ACCESS_TOKEN"} or _may_have_saved_login(policy):
        return None
    note = " It does not read OPENAI_API_KEY." if "OPENAI_API_KEY" in variables else ""
    return Blocker(
        Kind.NO_CREDENTIAL,
        "Codex would find no credential",
        f"Run `codex login`, or export {API_KEY} where you run Preflight.{note}",
    )


def _may_have_saved_login(policy: Policy) -> bool:
    """A keyring can't be looked into without unlocking it, so it is taken to hold a login."""
    store = dig(policy.config, str, "cli_auth_credentials_store") or "file"
    if store != "file":
        return store != "ephemeral"
    saved = saved_login(policy.home)
    found = {name for name, value in saved.items() if value} - {"auth_mode", "last_refresh"}
    usable = found if has_live_tokens(saved) else found - {"tokens"}
    match policy.config.get("forced_login_method"):
        case "api":
            return "OPENAI_API_KEY" in found and "tokens" not in found
        case "chatgpt":
            return bool(usable - {"OPENAI_API_KEY"})
    return bool(usable)


def with_dotenv(home: Path, environment: Mapping[str, str]) -> dict[str, str]:
    """Codex lays the `.env` file of its home over its environment, but for the names that start with CODEX_."""
    try:
        text = (home / ".env").read_text("utf-8-sig", errors="replace")
    except OSError:
        text = ""
    entries = re.findall(r"(?m)^[ \t]*(?:export[ \t]+)?(?!CODEX_)(\w+)[ \t]*=(.*?)(?:[ \t]#.*)?$", text)
    return {**environment, **{name: value.strip().strip("\"'") for name, value in entries}}
