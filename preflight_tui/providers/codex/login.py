"""Whether Codex would find a credential, as far as files and variables tell."""

import json
import os
import re
from collections.abc import Mapping
from pathlib import Path

from preflight_tui.common.nested import dig
from preflight_tui.common.status import Blocker
from preflight_tui.common.text import shown
from preflight_tui.providers.codex.policy import Policy
from preflight_tui.workspace.programs import resolve


def missing_login(policy: Policy, root: Path, environment: Mapping[str, str]) -> Blocker | None:
    variables = with_dotenv(policy.home, environment)
    name = dig(policy.config, str, "model_provider") or "openai"
    provider = dig(policy.config, dict, "model_providers", name) or {}
    if variable := dig(provider, str, "env_key"):
        if variables.get(variable, "").strip():
            return None
        return Blocker(
            reason=f"Codex would find no key for its provider {shown(name)}: {shown(variable)} is not set",
            recovery=f"Export {shown(variable)} where you run Preflight.",
        )
    program, folder = dig(provider, str, "auth", "command"), dig(provider, str, "auth", "cwd")
    # With a folder of its own, a relative name depends on which file gave that folder.
    if program and (os.path.isabs(program) or not folder) and not resolve(program, root, variables):
        return Blocker(
            reason=f"Codex would get no token for its provider {shown(name)}: {shown(program)} was not found",
            recovery="Install that program, or correct the provider's `auth.command`.",
        )
    if name != "openai" and not provider.get("requires_openai_auth"):
        return None
    if any(variables.get(each, "").strip() for each in ("CODEX_API_KEY", "CODEX_ACCESS_TOKEN")):
        return None
    if _may_have_saved_login(policy):
        return None
    note = " It does not read OPENAI_API_KEY." if "OPENAI_API_KEY" in variables else ""
    return Blocker(
        reason="Codex would find no credential",
        recovery=f"Run `codex login`, or export CODEX_API_KEY where you run Preflight.{note}",
    )


def _may_have_saved_login(policy: Policy) -> bool:
    """A keyring can't be looked into without unlocking it, so it is taken to hold a login."""
    store = dig(policy.config, str, "cli_auth_credentials_store") or "file"
    if store != "file":
        return store != "ephemeral"
    try:
        saved = json.loads((policy.home / "auth.json").read_bytes())
    except (OSError, ValueError):
        return False
    found = {name for name, value in saved.items() if value} if isinstance(saved, dict) else set()
    match policy.config.get("forced_login_method"):
        case "api":
            return "OPENAI_API_KEY" in found and "tokens" not in found
        case "chatgpt":
            return bool(found - {"auth_mode", "last_refresh", "OPENAI_API_KEY"})
    return bool(found - {"auth_mode", "last_refresh"})


def with_dotenv(home: Path, environment: Mapping[str, str]) -> dict[str, str]:
    """Codex lays the `.env` file of its home over its environment, but for the names that start with CODEX_."""
    try:
        text = (home / ".env").read_text("utf-8-sig", errors="replace")
    except OSError:
        text = ""
    entries = re.findall(r"(?m)^[ \t]*(?:export[ \t]+)?(?!CODEX_)(\w+)[ \t]*=(.*?)(?:[ \t]#.*)?$", text)
    return {**environment, **{name: value.strip().strip("\"'") for name, value in entries}}
