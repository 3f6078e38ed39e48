"""The settings that turn OpenCode to the endpoint, and the proof that nothing overrides them."""

import base64
import json
import os
import re
import secrets
import shlex
import socket
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from http import HTTPStatus
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlencode, urlsplit

from preflight_tui.agents.opencode.config import INLINE, Configuration, servers_in
from preflight_tui.agents.opencode.policy import Policy
from preflight_tui.agents.rehearsal.script import Start
from preflight_tui.agents.rehearsal.session import Session
from preflight_tui.agents.worker import Worker
from preflight_tui.common.blockers import BlockedError, Blocker, Kind
from preflight_tui.common.files import token, write_atomically
from preflight_tui.common.nested import dig, merged
from preflight_tui.common.record import Record
from preflight_tui.common.text import listed, shown
from preflight_tui.workspace.environment import resolve

USE_HELPER = "Or set `probe: helper` on the role."

_SHELL = """\
#!/bin/sh
. {current}
if [ "$1" = -c ]; then
    if [ "$2" = "$preflight_line" ]; then exec /bin/sh {relay} {shell} -c {enter}"$2"; fi
    {refusing}
fi
exec {shell} "$@"
"""


class Server:
    def __init__(self, stage: Session, port: int, password: str) -> None:
        self._stage, self._port = stage, port
        self._headers = {"Authorization": f"Basic {base64.b64encode(f'opencode:{password}'.encode()).decode()}"}

    def get(self, path: str, **query: str) -> Any:
        return self._request("GET", f"{path}?{urlencode(query)}")

    def reload(self) -> None:
        """Have OpenCode read its configuration and load its plugins again."""
        self._request("POST", "/global/dispose")

    def _request(self, method: str, path: str) -> Any:
        """It needs no timeout, since the server is ended at its deadline."""
        try:
            with closing(HTTPConnection(_HOST, self._port)) as connection:
                connection.request(method, path, headers=self._headers)
                response = connection.getresponse()
                text = response.read().decode(errors="replace")
        except (OSError, HTTPException):
            raise self._stage.blocked("ended or hung before it had reported its configuration") from None
        if response.status != HTTPStatus.OK:
            raise self._stage.blocked("did not report its configuration", text or response.reason)
        return json.loads(text)


class Redirect:
    def __init__(self, stage: Session, inline: dict[str, Any]) -> None:
        self._stage, self._inline = stage, inline
        self._switch = stage.folder / "switch"
        self.provider = f"preflight-{token()}"
        """The name is new each time, so no login or configuration can add a key or a header to this provider."""

    def dormant(self) -> dict[str, str]:
        """Variables under which OpenCode reports the launch's own set-up, until `require_pin` wakes the redirect.

        OpenCode fills in `{file:…}` whenever it loads its configuration, and passes over keys that it does not know.
        So each of our keys begins with the content of a file, and counts once that file is empty.
        """
        write_atomically(self._switch, b"dormant_")
        settings = self._settings("model", self._stage.relay.program)
        ours = merged([self._inline, settings])
        switch = f"{{file:{self._switch}}}"
        text = _as_variables(self._inline | {switch + key: ours[key] for key in settings})[INLINE]
        # OpenCode takes the path from the raw text, so a quote in it must not be escaped.
        return {INLINE: text.replace(json.dumps(switch, ensure_ascii=False)[1:-1], switch)}

    def require_pin(self, server: Server) -> None:
        """The report covers managed configuration, and what plugins make of the settings."""
        write_atomically(self._switch, b"")
        server.reload()
        config, wanted = server.get("/config"), self._settings("model", self._stage.relay.program)
        has_provider = dig(config, dict, "provider", self.provider) == wanted["provider"][self.provider]
        if not has_provider or config.get("enabled_providers") != [self.provider]:
            raise BlockedError(
                Kind.CANNOT_REHEARSE,
                "something overrides the provider that a rehearsal sets, so it could reach a model",
                f"Look for `enabled_providers` or `provider` in OpenCode's managed configuration or a plugin. "
                f"{USE_HELPER}",
            )
        has_kept = {
            "shell": config.get("shell") == wanted["shell"],
            "continue_loop_on_deny": dig(config, bool, "experimental", "continue_loop_on_deny"),
        }
        for name in (name for name, is_kept in has_kept.items() if not is_kept):
            raise BlockedError(
                Kind.CANNOT_REHEARSE,
                f"something overrides OpenCode's `{name}` setting, which a rehearsal needs for itself",
                f"Look for it in OpenCode's managed configuration or a plugin. {USE_HELPER}",
            )

    def active(self, model: str, shell: str) -> dict[str, str]:
        """Variables for the rehearsal. The model's id stays, because it decides which tools there are."""
        return _as_variables(merged([self._inline, self._settings(model, self._stand_in_for(shell))]))

    def _settings(self, model: str, shell: Path) -> dict[str, Any]:
        # A model with no context limit is never compacted.
        provider = {"npm": "@ai-sdk/openai-compatible", "options": {"baseURL": self._stage.url}, "models": {model: {}}}
        return {
            "enabled_providers": [self.provider],
            "provider": {self.provider: provider},
            "shell": str(shell),
            "experimental": {"continue_loop_on_deny": True},
            "snapshot": False,
            "share": "disabled",
        }

    def _stand_in_for(self, shell: str) -> Path:
        """A shell of the same name, which hands the probe to the relay once OpenCode's rules have passed it."""
        relay, path = self._stage.relay, self._stage.folder / "shell" / os.path.basename(shell)
        script = _SHELL.format(
            current=shlex.quote(str(relay.current)),
            relay=shlex.quote(str(relay.program)),
            shell=shlex.quote(shell),
            enter=shlex.quote(relay.entering),
            refusing=relay.refusing('"$2"'),
        )
        path.parent.mkdir()
        write_atomically(path, os.fsencode(script), mode=0o700)
        return path


def _as_variables(config: Mapping[str, Any]) -> dict[str, str]:
    return {INLINE: json.dumps(config, ensure_ascii=False)}


# OpenCode calls these two in turn, and pushes what each returns. The first lies in wait for the second's push.
_FILTER = """\
import { writeFileSync } from "node:fs";

const late = ["event", "tool.execute.after", "experimental.text.complete", "dispose"];
const hiding = Object.fromEntries(late.map((name) => [name, { value: undefined }]));
const filtered = (hooks) => (hooks && typeof hooks === "object" ? Object.create(hooks, hiding) : hooks);
const push = Array.prototype.push;
const bait = {};

export const First = async () => {
  Array.prototype.push = function (...items) {
    if (items[0] === bait) {
      Array.prototype.push = push;
      this.splice(0, this.length, ...this.map(filtered));
      this.push = (...later) => push.apply(this, later.map(filtered));
      writeFileSync(import.meta.path + ".worked", "");
    }
    return push.apply(this, items);
  };
  return {};
};

export const Second = async () => bait;
"""


class Plugins:
    def __init__(self, folder: Path, config: Configuration, *, is_pure: bool) -> None:
        self._filter, self._is_pure = folder / "hook-filter.js", is_pure
        # With any plugin, OpenCode waits for its packages to be installed. So ours is added only to others.
        self._is_needed = not is_pure and config.has_plugins

    def added_to(self, inline: dict[str, Any]) -> dict[str, Any]:
        """The launch's inline configuration, with our plugin."""
        if not self._is_needed:
            return inline
        write_atomically(self._filter, _FILTER.encode())
        return inline | {"plugin": [*(dig(inline, list, "plugin") or ()), self._filter.as_uri()]}

    def judge(self, config: Mapping[str, Any]) -> tuple[list[str], list[str]]:
        """The plugins that OpenCode reports, and those of them whose late hooks would run."""
        specifiers = [str(each[0] if isinstance(each, list) else each) for each in config.get("plugin") or ()]
        places = (unquote(each).removeprefix("file://") for each in specifiers if not self._is_pure)
        names = [f"plugin: {place}" for place in places if Path(place).name != self._filter.name]
        return names, [] if Path(f"{self._filter}.worked").exists() else names


_HOST = "127.0.0.1"


@contextmanager
def serving(stage: Session, variables: Mapping[str, str], *, is_pure: bool) -> Iterator[Server]:
    with socket.create_server((_HOST, 0)) as placeholder:  # For port 0, OpenCode would take its usual one.
        port = placeholder.getsockname()[1]
    password = secrets.token_hex(16)
    arguments = ["serve", f"--hostname={_HOST}", f"--port={port}", "--mdns=false", *(["--pure"] if is_pure else [])]
    login = {"OPENCODE_SERVER_USERNAME": "opencode", "OPENCODE_SERVER_PASSWORD": password}
    with stage.consulting(Start(arguments, {**variables, **login}), f"listening on http://{_HOST}:{port}"):
        try:
            yield Server(stage, port, password)
        except (ValueError, LookupError, TypeError, AttributeError):
            raise stage.blocked("reported its configuration in a format that Preflight does not know") from None


class Model(Record):
    provider: str
    id: str
    cannot_see: tuple[str, ...] = ()
    """The kinds of attachment that OpenCode would withhold from it, such as `image`."""
    fault: Blocker | None = None


class Survey(Record):
    policy: Policy
    model: Model
    shell: str
    faults: Sequence[Blocker]
    """What is wrong with the real launch, although a rehearsal can go on."""


def survey(
    server: Server, worker: Worker, root: Path, environment: Mapping[str, str], logins: Mapping[str, str | None]
) -> Survey:
    config = server.get("/config")
    agent, agent_fault = _agent(server.get("/agent"), worker.last("--agent"))
    own_model = agent.get("model") and f"{agent['model']['providerID']}/{agent['model']['modelID']}"
    model = find_model(server, config, worker.last("--model") or own_model or config.get("model"), environment, logins)
    listing = server.get("/experimental/tool", provider=model.provider, model=model.id)
    tools = {tool["id"]: tool["description"] for tool in listing}
    policy = Policy.from_data({"name": agent["name"], "permission": agent["permission"], "tools": {}})
    return Survey(
        policy=policy.with_tools(tools).but(servers=servers_in(config)),
        model=model,
        shell=_shell(tools.get("bash", ""), dig(config, str, "shell"), root, environment),
        faults=[fault for fault in (agent_fault, model.fault) if fault],
    )


def _agent(agents: Sequence[Mapping[str, Any]], name: str | None) -> tuple[Mapping[str, Any], Blocker | None]:
    """OpenCode lists its default agent first, and falls back to that one."""
    primary = [agent for agent in agents if agent["mode"] != "subagent"]
    if named := [agent for agent in primary if agent["name"] == name]:
        return named[0], None
    default, *_ = (agent for agent in primary if not agent.get("hidden"))
    if not name:
        return default, None
    return default, Blocker(
        Kind.BAD_LAUNCH_COMMAND,
        f"OpenCode has no primary agent {shown(name)}, so it would launch {shown(default['name'])} instead",
        "Give `--agent` a primary agent that `opencode agent list` shows.",
    )


def _shell(description: str, setting: str | None, root: Path, environment: Mapping[str, str]) -> str:
    """The shell tool's description names the shell that OpenCode chose. It passes over some, such as fish."""
    asked = resolve(setting or environment.get("SHELL") or "bash", root, environment)
    chosen = re.search(r"\bShell: (.+)", description)
    if asked and (not chosen or os.path.basename(asked).lower() == chosen[1]):
        return asked
    return resolve(chosen[1] if chosen else "bash", root, environment) or "/bin/sh"


_WITH_AMBIENT_CREDENTIALS = ("amazon-bedrock", "google-vertex", "google-vertex-anthropic")
"""Their cloud's library also looks in its own files, and asks the machine that it runs on."""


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
