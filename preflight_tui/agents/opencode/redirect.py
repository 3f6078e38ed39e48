"""What holds OpenCode to the endpoint, keeps its late hooks from running, and hands its shell to the relay."""

import base64
import json
import os
import secrets
import shlex
import socket
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from http import HTTPStatus
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlencode

from preflight_tui.agents.opencode.config import INLINE, OpenCodeConfig
from preflight_tui.agents.rehearsal.program import Start
from preflight_tui.agents.rehearsal.role_scripts import USE_HELPER
from preflight_tui.agents.rehearsal.session import Session
from preflight_tui.common.blockers import BlockedError, Kind
from preflight_tui.common.files import token, write_atomically
from preflight_tui.common.nested import dig, merged

_SHELL = """\
#!/bin/sh
. {current}
if [ "$1" = -c ]; then
    if [ "$2" = "$preflight_line" ]; then {relaying}; fi
    {other_line}
fi
exec {shell} "$@"
"""
_HOST = "127.0.0.1"


class Server:
    def __init__(self, session: Session, port: int, password: str) -> None:
        self._session, self._port = session, port
        self._headers = {"Authorization": f"Basic {base64.b64encode(f'opencode:{password}'.encode()).decode()}"}

    def get(self, path: str, **query: str) -> Any:
        return self._request("GET", f"{path}?{urlencode(query)}")

    def reload(self) -> None:
        """Have OpenCode read its configuration and load its plugins again."""
        self._request("POST", "/global/dispose")

    def _request(self, method: str, path: str) -> Any:
        """It needs no timeout, since the server is ended at its deadline."""
        from http.client import HTTPConnection, HTTPException  # it would slow `status` down

        try:
            with closing(HTTPConnection(_HOST, self._port)) as connection:
                connection.request(method, path, headers=self._headers)
                response = connection.getresponse()
                text = response.read().decode(errors="replace")
        except (OSError, HTTPException):
            raise self._session.blocked("ended or hung before it had reported its configuration") from None
        if response.status != HTTPStatus.OK:
            raise self._session.blocked("did not report its configuration", text or response.reason)
        return json.loads(text)


@contextmanager
def serving(session: Session, variables: Mapping[str, str], *, is_pure: bool) -> Iterator[Server]:
    with socket.create_server((_HOST, 0)) as placeholder:  # For port 0, OpenCode would take its usual one.
        port = placeholder.getsockname()[1]
    password = secrets.token_hex(16)
    arguments = ["serve", f"--hostname={_HOST}", f"--port={port}", "--mdns=false", *(["--pure"] if is_pure else [])]
    login = {"OPENCODE_SERVER_USERNAME": "opencode", "OPENCODE_SERVER_PASSWORD": password}
    with session.consulting(Start(arguments, {**variables, **login}), f"listening on http://{_HOST}:{port}"):
        try:
            yield Server(session, port, password)
        except (ValueError, LookupError, TypeError, AttributeError):
            raise session.blocked("reported its configuration in a format that Preflight does not know") from None


class Redirect:
    def __init__(self, session: Session, inline: dict[str, Any]) -> None:
        self._session, self._inline = session, inline
        self._switch = session.folder / "switch"
        self.provider = f"preflight-{token()}"
        """The name is new each time, so no login or configuration can add a key or a header to this provider."""

    def dormant(self) -> dict[str, str]:
        """Variables under which OpenCode reports the launch's own set-up, until `require_in_force` wakes the redirect.

        OpenCode fills in `{file:…}` whenever it loads its configuration, and passes over keys that it does not know.
        So each of our keys begins with the content of a file, and counts once that file is empty.
        """
        write_atomically(self._switch, b"dormant_")
        settings = self._settings("model", self._session.relay.program)
        ours = merged([self._inline, settings])
        switch = f"{{file:{self._switch}}}"
        text = _as_variables(self._inline | {switch + key: ours[key] for key in settings})[INLINE]
        # OpenCode takes the path from the raw text, so a quote in it must not be escaped.
        return {INLINE: text.replace(json.dumps(switch, ensure_ascii=False)[1:-1], switch)}

    def require_in_force(self, server: Server) -> None:
        """The report covers managed configuration, and what plugins make of the settings."""
        write_atomically(self._switch, b"")
        server.reload()
        config, wanted = server.get("/config"), self._settings("model", self._session.relay.program)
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
        return _as_variables(merged([self._inline, self._settings(model, self._shell_for(shell))]))

    def _settings(self, model: str, shell: Path) -> dict[str, Any]:
        # A model with no context limit is never compacted.
        provider = {
            "npm": "@ai-sdk/openai-compatible",
            "options": {"baseURL": self._session.endpoint.url},
            "models": {model: {}},
        }
        return {
            "enabled_providers": [self.provider],
            "provider": {self.provider: provider},
            "shell": str(shell),
            "experimental": {"continue_loop_on_deny": True},
            "snapshot": False,
            "share": "disabled",
        }

    def _shell_for(self, shell: str) -> Path:
        """A shell of the same name, which hands the probe to the relay once OpenCode's rules have passed it."""
        relay, path = self._session.relay, self._session.folder / "shell" / os.path.basename(shell)
        relaying = f'exec /bin/sh {shlex.join([str(relay.program), shell, "-c", relay.entering])}"$2"'
        script = _SHELL.format(
            current=shlex.quote(str(relay.current)),
            shell=shlex.quote(shell),
            relaying=relaying,
            other_line=relay.taking_other_line('"$2"', relaying),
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
    def __init__(self, folder: Path, config: OpenCodeConfig, *, is_pure: bool) -> None:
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
