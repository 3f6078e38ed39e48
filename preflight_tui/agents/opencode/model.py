"""The model that the real launch would use, and whether it could."""

import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from preflight_tui.agents.opencode.server import Server
from preflight_tui.common.blockers import Blocker, Kind
from preflight_tui.common.nested import dig
from preflight_tui.common.record import Record
from preflight_tui.common.text import listed, shown

_WITH_AMBIENT_CREDENTIALS = ("amazon-bedrock", "google-vertex", "google-vertex-anthropic")
"""Their cloud's library also looks in its own files, and asks the machine that it runs on."""


class Model(Record):
    provider: str
    id: str
    cannot_see: tuple[str, ...] = ()
    """The kinds of attachment that OpenCode would withhold from it, such as `image`."""
    fault: Blocker | None = None


def find_model(
    server: Server,
    config: Mapping[str, Any],
    name: str | None,
    environment: Mapping[str, str],
    logins: Mapping[str, str | None],
) -> Model:
    """`name` is the model that the launch, its agent or the configuration names."""
    listing = server.get("/config/providers")
    usable = {provider["id"]: provider for provider in listing["providers"]}
    name = name or next(_defaults(server, config, usable, listing["default"]), None)
    if not name:
        fault = Blocker(Kind.UNKNOWN_MODEL, "OpenCode would find no model", "Launch with `--model PROVIDER/MODEL`.")
        return Model("none", "none", fault=fault)
    provider_id, _, model_id = name.partition("/")
    model = Model(provider_id, model_id or "none")
    if not (provider := usable.get(provider_id)):
        known = next((each for each in server.get("/provider")["all"] if each["id"] == provider_id), None)
        return model.but(fault=_no_credential(known) if known and known["env"] else _unknown(name))
    if not (entry := provider["models"].get(model_id)):
        return model.but(fault=_unknown(name))
    # Only a plugin can turn an OAuth login into a key.
    has_login = provider_id in logins and (
        logins[provider_id] != "oauth" or provider_id in server.get("/provider/auth")
    )
    has_key = has_login or any(environment.get(variable) for variable in provider["env"])
    if not has_key and _needs_key(provider, entry, dig(config, dict, "provider", provider_id) or {}):
        model = model.but(fault=_no_credential(provider))
    return model.but(cannot_see=tuple(kind for kind, is_on in entry["capabilities"]["input"].items() if not is_on))


def _defaults(
    server: Server, config: Mapping[str, Any], usable: Mapping[str, Any], best: Mapping[str, str]
) -> Iterator[str]:
    """OpenCode takes the model that was last chosen in its terminal interface, or else its first provider's best."""
    recent: list[Any] = []
    with suppress(OSError, ValueError):
        recent = dig(json.loads(Path(server.get("/path")["state"], "model.json").read_bytes()), list, "recent") or []
    for each in recent:
        provider, model = dig(each, str, "providerID") or "", dig(each, str, "modelID") or ""
        if dig(usable, dict, provider, "models", model):
            yield f"{provider}/{model}"
    configured = config.get("provider") or usable
    yield from (f"{provider}/{best[provider]}" for provider in usable if provider in configured)


def _needs_key(provider: Mapping[str, Any], model: Mapping[str, Any], configured: Mapping[str, Any]) -> bool:
    """OpenCode lists each provider that the configuration mentions, with or without a key."""
    key = dig(provider, str, "options", "apiKey")
    if key or provider["id"] in _WITH_AMBIENT_CREDENTIALS:
        return False
    if key == "" or configured.get("env"):  # An `{env:NAME}` that is not set leaves an empty key.
        return True
    is_local = urlsplit(dig(model, str, "api", "url") or "").hostname in ("localhost", "127.0.0.1")
    return bool(provider["env"]) and not is_local


def _no_credential(provider: Mapping[str, Any]) -> Blocker:
    name = shown(provider["id"])
    variables = listed(provider["env"]) if provider["env"] else f"the variable in provider.{name}.options.apiKey"
    return Blocker(
        Kind.NO_CREDENTIAL,
        f"OpenCode would find no credential for its provider {name}",
        f"Run `opencode auth login`, or export {variables} where you run Preflight.",
    )


def _unknown(name: str) -> Blocker:
    return Blocker(
        Kind.UNKNOWN_MODEL,
        f"OpenCode does not know the model {shown(name)}, or its provider is turned off",
        "Choose one that `opencode models` lists. If only your login makes it known, "
        "name it under provider.PROVIDER.models in opencode.json too.",
    )
