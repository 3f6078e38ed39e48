"""The variables that OpenCode needs, and its saved logins.

Plugins have a say in whether it would find a credential, so the script asks OpenCode about that.
"""

import json
import mmap
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from preflight_tui.agents.base import Invocation
from preflight_tui.agents.binary import binaries
from preflight_tui.agents.credentials import (
    AWS,
    GOOGLE,
    Credentials,
    Layer,
    is_in_repository,
    is_live,
    outside_repository,
)
from preflight_tui.agents.databases import first_row
from preflight_tui.agents.opencode.config import INLINE, NATIVE, VARIABLE, OpenCodeConfig, data_home, database_path
from preflight_tui.common.blockers import BlockedError, Kind
from preflight_tui.common.files import digest, write_atomically
from preflight_tui.common.nested import dig, merged

_LOGINS = ("OPENCODE_AUTH_CONTENT", "OPENCODE_CONSOLE_TOKEN")
_PRIMARY_AGENTS = ("build", "plan")


def credentials(config: OpenCodeConfig) -> Credentials:
    invocation, environment = config.invocation, config.environment
    layers = [*config.layers(), *_agent_files(config.agent_folders)]
    whole, outside = merged(content for _, content in layers), outside_repository(invocation.project, layers)
    catalogue = _Catalogue(invocation, environment)

    def providers(settings: dict[str, Any]) -> set[str]:
        return _providers(settings, invocation.worker.last("--model"), config.agent, environment)

    # A project may select among the providers that the operator has set up.
    needed = providers(whole)
    allowed = needed & {*providers(outside), *(dig(outside, dict, "provider") or ())}
    keys, named = [*_LOGINS], _references(outside, allowed)
    for name in allowed:
        keys += re.findall(VARIABLE, dig(outside, str, "provider", name, "options", "apiKey") or "")
        keys += map(str, dig(outside, list, "provider", name, "env") or ())
        named += [_usual_key(name)] if catalogue.is_in_repository else catalogue.variables(name)
    asked = _references(whole, needed)
    for name in needed:
        asked += [*catalogue.variables(name), *map(str, dig(whole, list, "provider", name, "env") or ())]
    return Credentials(keys, named, asked)


def without_login(home: Path, url: str) -> dict[str, str | None]:
    """Its folders are those of every program, so the login and the history are set aside by themselves."""
    provider = {"npm": "@ai-sdk/openai-compatible", "options": {"baseURL": url}, "models": {"none": {}}}
    config = {"enabled_providers": ["preflight"], "provider": {"preflight": provider}, "model": "preflight/none"}
    return {INLINE: json.dumps(config), _INLINE_LOGINS: "{}", "OPENCODE_DB": ":memory:"}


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


# OpenCode's catalogue of providers says from which variables each takes its key. OpenCode keeps a copy in its cache,
# and has one built in for until it has fetched that. Neither takes a process to read.


_BUILT_IN_ENTRY = rb'\{id:"([\w.-]+)",env:\[([\w",]*)\]'
_LEFT_OUT = {
    "amazon-bedrock": AWS,
    "cloudflare-ai-gateway": ("CF_AIG_TOKEN",),
    "google-vertex": GOOGLE,
    "google-vertex-anthropic": GOOGLE,
}
"""What these providers read as well, though the catalogue does not list it."""


class _Entry(msgspec.Struct):
    env: list[str] = []


class _Catalogue:
    def __init__(self, invocation: Invocation, environment: Mapping[str, str]) -> None:
        self._invocation, self._environment = invocation, environment
        self._entries: dict[str, _Entry] = {}
        self.is_in_repository = False
        """Whether the only copy is one that the agent could have changed."""
        for path, entries in self._copies():
            if entries:
                self._entries, self.is_in_repository = entries, is_in_repository(invocation.project, path)
                if not self.is_in_repository:
                    break

    def variables(self, provider: str) -> list[str]:
        entry = self._entries.get(provider)
        return [*(entry.env if entry else [_usual_key(provider)]), *_LEFT_OUT.get(provider, ())]

    def _copies(self) -> Iterator[tuple[Path, dict[str, _Entry]]]:
        environment, root = self._environment, self._invocation.project.root
        cache = environment.get("XDG_CACHE_HOME") or f"{environment.get('HOME', Path.home())}/.cache"
        fetched = root / (environment.get("OPENCODE_MODELS_PATH") or f"{cache}/opencode/models.json")
        yield fetched, _read(fetched) or {}
        for program in map(Path, binaries(self._invocation.worker, root, environment, NATIVE)):
            with suppress(OSError, ValueError):
                yield program, self._built_in(program)

    def _built_in(self, program: Path) -> dict[str, _Entry]:
        """The binary is large, so what was found in it is remembered."""
        status = program.stat()
        identity = digest([status.st_ino, status.st_size, status.st_mtime_ns])
        memo = self._invocation.state_folder / "catalogues" / f"{identity}.json"
        if (entries := _read(memo)) is not None:
            return entries
        with program.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
            found = re.findall(_BUILT_IN_ENTRY, content)
        entries = {name.decode(): _Entry(re.findall(r"\w+", names.decode())) for name, names in found}
        with suppress(OSError):
            if os.path.isdir(self._invocation.state_folder):
                write_atomically(memo, msgspec.json.encode(entries))
        return entries


def _usual_key(provider: str) -> str:
    return re.sub(r"\W", "_", provider).upper() + "_API_KEY"


def _read(path: Path) -> dict[str, _Entry] | None:
    try:
        return msgspec.json.decode(path.read_bytes(), type=dict[str, _Entry]) if path.is_file() else None
    except (OSError, ValueError):
        return None


# The saved logins, which a rehearsal hides so that none is sent or refreshed


_INLINE_LOGINS = "OPENCODE_AUTH_CONTENT"
_ORGANISATION = "SELECT 1 FROM account_state WHERE active_org_id IS NOT NULL"


class Logins:
    def __init__(self, environment: Mapping[str, str]) -> None:
        self._environment = environment
        self._data_home, self._database = data_home(environment), database_path(environment)

    def kinds(self) -> dict[str, str | None]:
        """The kind of each login, by its provider. Like OpenCode, this takes what can't be read for no login."""
        saved = None
        with suppress(ValueError):
            saved = json.loads(self._environment.get(_INLINE_LOGINS, ""))
        if saved is None:
            with suppress(OSError, ValueError):
                saved = json.loads((self._data_home / "opencode/auth.json").read_bytes())
        logins = (dig(saved, dict) or {}).items()
        return {name: dig(login, str, "type") for name, login in logins if _is_usable(login)}

    def require_no_remote_configuration(self) -> None:
        if "wellknown" in self.kinds().values() or first_row(self._database, _ORGANISATION, {}):
            raise BlockedError(
                Kind.CANNOT_REHEARSE,
                "OpenCode fetches configuration from your organisation with a saved login, "
                "which a rehearsal must not send",
                "Set `probe: helper` on the role.",
            )

    def hide(self, folder: Path) -> dict[str, str]:
        """Variables that give OpenCode an empty data folder, and a made-up key in the place of each login.

        Its history, its logs and its saved tool output then end with `folder`. So does a login that a plugin saves,
        which would otherwise replace the real ones. Other programs, such as MCP servers, still find their own data.
        """
        folder.mkdir()
        for name in os.listdir(self._data_home) if os.access(self._data_home, os.R_OK) else ():
            if name != "opencode":
                (folder / name).symlink_to(self._data_home / name)
        made_up = {name: {"type": "api", "key": "preflight"} for name in self.kinds()}
        return {"XDG_DATA_HOME": str(folder), "OPENCODE_DB": ":memory:", _INLINE_LOGINS: json.dumps(made_up)}

    def session(self, name: str | None, root: Path) -> dict[str, Any] | None:
        """The row of that session or, with no name, of the project's latest.

        A rehearsal hides the history with the logins, so OpenCode itself can't be asked.
        """
        condition = "id = :name" if name else "directory = :root AND parent_id IS NULL"
        query = f"SELECT * FROM session WHERE {condition} ORDER BY time_updated DESC"
        return first_row(self._database, query, {"name": name, "root": str(root)})


def _is_usable(login: object) -> bool:
    match login:
        case {"type": "api"}:
            return bool(dig(login, str, "key"))
        case {"type": "oauth"}:
            return is_live(dig(login, str, "access"), dig(login, str, "refresh"), dig(login, object, "expires"))
    return True
