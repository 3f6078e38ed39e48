"""The variables that OpenCode's configuration names, and the keys of the providers that it selects."""

import json
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from preflight_tui.agents.base import Invocation
from preflight_tui.agents.credentials import Credentials, Layer, outside_repository
from preflight_tui.agents.opencode.catalogue import Catalogue, usual_key
from preflight_tui.agents.opencode.config import VARIABLE, Configuration
from preflight_tui.common.nested import dig, merged

_LOGINS = ("OPENCODE_AUTH_CONTENT", "OPENCODE_CONSOLE_TOKEN")
_PRIMARY_AGENTS = ("build", "plan")


def credentials(invocation: Invocation, config: Configuration, environment: Mapping[str, str]) -> Credentials:
    layers = [*config.layers(), *_agent_files(config.agent_folders)]
    whole, outside = merged(content for _, content in layers), outside_repository(invocation.project, layers)
    catalogue = Catalogue(invocation, environment)

    def providers(settings: dict[str, Any]) -> set[str]:
        return _providers(settings, invocation.worker.last("--model"), config.agent, environment)

    # A project may select among the providers that the operator has set up.
    needed = providers(whole)
    allowed = needed & {*providers(outside), *(dig(outside, dict, "provider") or ())}
    keys, named = [*_LOGINS], _references(outside, allowed)
    for name in allowed:
        keys += re.findall(VARIABLE, dig(outside, str, "provider", name, "options", "apiKey") or "")
        keys += map(str, dig(outside, list, "provider", name, "env") or ())
        named += [usual_key(name)] if catalogue.is_in_repository else catalogue.variables(name)
    asked = _references(whole, needed)
    for name in needed:
        asked += [*catalogue.variables(name), *map(str, dig(whole, list, "provider", name, "env") or ())]
    return Credentials(keys, named, asked)


def _providers(config: dict[str, Any], flag: str | None, agent: str, environment: Mapping[str, str]) -> set[str]:
    """Those of the launch's model, of its subagents' and of the small one. With no model named, any may be picked."""
    main = flag or dig(config, str, "agent", agent, "model") or dig(config, str, "model")
    models = [main, dig(config, str, "small_model")]
    for name, other in (dig(config, dict, "agent") or {}).items():
        is_primary = name in (agent, *_PRIMARY_AGENTS) or dig(other, str, "mode") == "primary"
        if not is_primary and not dig(other, bool, "disable"):
            models.append(dig(other, str, "model"))
    filled = (re.sub(VARIABLE, lambda match: environment.get(match[1], ""), model) for model in models if model)
    open_choice = [] if main else dig(config, list, "enabled_providers") or dig(config, dict, "provider") or []
    return {*(model.partition("/")[0] for model in filled), *map(str, open_choice)} - {""}


def _references(config: dict[str, Any], providers: set[str]) -> list[str]:
    """Every `{env:NAME}`, but for those of other providers and of MCP servers that are off."""
    servers = (dig(config, dict, "mcp") or {}).values()
    in_use = config | {
        "provider": [dig(config, dict, "provider", name) for name in providers],
        "mcp": [server for server in servers if dig(server, bool, "enabled") is not False],
    }
    return re.findall(VARIABLE, json.dumps(in_use))


def _agent_files(folders: list[Path]) -> Iterator[Layer]:
    """An agent may be defined by the front matter of a Markdown file."""
    for path in (path for folder in folders for path in sorted(folder.glob("*.md")) if path.is_file()):
        front = path.read_text("utf-8-sig", "replace").partition("\n---")[0]
        fields = dict(re.findall(r"""^(model|mode): *["']?([^\s"']+)""", front, re.MULTILINE))
        yield path, {"agent": {path.stem: fields}}
