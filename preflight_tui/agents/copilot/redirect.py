"""What holds Copilot CLI to the endpoint, keeps its late hooks from running, and hands its shell to the relay."""

import json
import os
import re
import secrets
import shlex
import shutil
import socket
from collections.abc import Mapping, Sequence
from io import BufferedRWPair
from pathlib import Path
from typing import Any

from preflight_tui.agents.copilot.config import LOGINS, STATE, CopilotConfig, read
from preflight_tui.agents.copilot.login import TOKENS
from preflight_tui.agents.rehearsal.program import Start
from preflight_tui.agents.rehearsal.relay import Relay
from preflight_tui.agents.rehearsal.session import Session
from preflight_tui.common.blockers import BlockedError, Kind
from preflight_tui.common.files import token, write_atomically
from preflight_tui.common.nested import dig, merged
from preflight_tui.common.record import Record
from preflight_tui.common.shell import words_in
from preflight_tui.common.text import shown

HIDDEN = re.compile(r"COPILOT_(?:PROVIDER|OTEL)_\w+|OTEL_EXPORTER_OTLP_\w+")
"""Variables that say where requests and telemetry go. Copilot CLI keeps these from its commands."""

IN_A_TOOL_CALL = "COPILOT_AGENT_SESSION_ID"
"""Copilot CLI gives this variable to a tool's shell, and not to that of a hook."""
_OTHER_ROUTES = ("COPILOT_ENABLE_ALT_PROVIDERS", "COPILOT_AGENT_MODEL", "COPILOT_AUTO_TIER")
_ANY_MODEL = "rehearsal"
_ROOM_IN_TOKENS = "1000000000"


def redirected(session: Session, config: CopilotConfig, home: Path, shell: Path) -> dict[str, str | None]:
    """Offline, Copilot CLI neither logs in nor calls GitHub. The variable of a provider outranks any list of them."""
    listed_model = config.listed_model
    model = dig(listed_model, str, "modelId") or dig(listed_model, str, "id") or config.model or _ANY_MODEL
    providers = session.folder / "providers.json"
    providers.write_text('{"providers": [], "models": []}')
    return {
        **dict.fromkeys([*filter(HIDDEN.fullmatch, session.environment), *_OTHER_ROUTES]),
        **{name: f"preflight-{token()}" for name in TOKENS if name in session.environment},
        IN_A_TOOL_CALL: None,
        "COPILOT_OFFLINE": "true",
        "COPILOT_PROVIDER_BASE_URL": f"{session.endpoint.url}/v1",
        "COPILOT_PROVIDERS_CONFIG": str(providers),
        "COPILOT_MODEL": model,
        # The tools on offer follow this name.
        "COPILOT_PROVIDER_MODEL_ID": config.variable("COPILOT_PROVIDER_MODEL_ID") or model,
        # For a model that it does not know, this spares it from summing up a conversation that has grown long.
        "COPILOT_PROVIDER_MAX_PROMPT_TOKENS": _ROOM_IN_TOKENS,
        "COPILOT_HOME": str(home),
        "COPILOT_BASH_PATH": str(shell),
    }


# A home with no login


_LEFT_OUT = re.compile(r"providers\.json|logs|ide|run|.*(?:session|history|oauth|secret|\.lock|\.db).*")


def make_home(config: CopilotConfig, folder: Path) -> None:
    """Files are copied, since Copilot CLI rewrites some as it starts. Folders, such as that of plugins, are linked."""
    folder.mkdir()
    try:
        for name in os.listdir(config.home) if config.home.is_dir() else ():
            path = config.home / name
            if name == STATE or _LEFT_OUT.fullmatch(name):
                continue
            if path.is_dir():
                (folder / name).symlink_to(path)
            elif path.is_file():
                shutil.copy(path, folder / name)
    except OSError as error:
        raise BlockedError(
            Kind.BAD_AGENT_CONFIG,
            f"Copilot CLI's configuration can't be copied: {shown(str(error))}",
            f"Make everything in {shown(str(config.home))} readable.",
        ) from None
    state = {key: value for key, value in config.state.items() if not LOGINS.fullmatch(key)}
    (folder / STATE).write_text(json.dumps(state))
    if config.has_sandbox:  # it would hide the rehearsal's folder, with the scripts that start a probe
        _extend(folder, ["sandbox", "userPolicy", "filesystem", "readonlyPaths"], [str(folder.parent)])


def disable_hooks(folder: Path, keys: Sequence[str]) -> None:
    """Each key stands for one hook at one event."""
    if keys:
        _extend(folder, ["disabledHooks"], keys)


def _extend(folder: Path, place: Sequence[str], values: Sequence[str]) -> None:
    """Add to a list in the settings of the rehearsal's home."""
    own = read(folder / "settings.json")
    added: Any = [*(dig(own, list, *place) or ()), *values]
    for key in reversed(place):
        added = {key: added}
    write_atomically(folder / "settings.json", json.dumps(merged([own, added])).encode())


# What Copilot CLI reports when it is asked, with no prompt


_HOST = "127.0.0.1"


class Report(Record):
    models: frozenset[str]
    """The ones that this release knows."""
    hooks: Sequence[Mapping[str, Any]]
    """Each has its `hookType`, its `source`, whether it is `enabled` and, unless it is managed, a `disableKey`."""


class _Connection:
    """JSON-RPC, where a header gives each message's length. It needs no timeout, since the server has a deadline."""

    def __init__(self, session: Session, stream: BufferedRWPair) -> None:
        self._session, self._stream = session, stream

    def call(self, method: str, **parameters: object) -> Any:
        content = json.dumps({"jsonrpc": "2.0", "id": method, "method": method, "params": parameters}).encode()
        self._stream.write(b"Content-Length: %d\r\n\r\n%s" % (len(content), content))
        self._stream.flush()
        while (message := self._receive()).get("id") != method:
            pass
        if "error" in message:
            raise self._session.blocked("did not report its configuration", message["error"]["message"])
        return message["result"]

    def _receive(self) -> Any:
        header = self._stream.readline()
        if not header:
            raise ConnectionError
        self._stream.readline()
        return json.loads(self._stream.read(int(header.partition(b":")[2])))


def consult(session: Session, flags: Sequence[str], variables: Mapping[str, str | None]) -> Report:
    """The server opens no session, so it runs none of the operator's hooks and MCP servers."""
    with socket.create_server((_HOST, 0)) as placeholder:
        port = placeholder.getsockname()[1]
    password = secrets.token_hex(16)
    start = Start([*flags, "--headless", f"--port={port}"], {**variables, "COPILOT_CONNECTION_TOKEN": password})
    with session.consulting(start, f"listening on port {port}"):
        try:
            with socket.create_connection((_HOST, port)) as connection, connection.makefile("rwb") as stream:
                return _report(session, _Connection(session, stream), password)
        except OSError:
            raise session.blocked("ended or hung before it had reported its configuration") from None
        except (ValueError, LookupError, TypeError, AttributeError):
            raise session.blocked("reported its configuration in a format that Preflight does not know") from None


def _report(session: Session, server: _Connection, password: str) -> Report:
    session.version = shown(server.call("connect", token=password)["version"])
    models = frozenset(model["id"] for model in server.call("models.getBuiltInCatalog")["models"])
    return Report(models, server.call("hooks.discover", projectPaths=[str(session.project.root)])["hooks"])


# The shell


_SHELL = """\
#!/bin/sh
if [ "$#" = 4 ] && [ -n "${{{in_a_tool_call}-}}" ]; then
    preflight_given=${{4#"stty raw -echo 2>/dev/null; "}}
    for preflight_command in {commands}; do
        if [ "$preflight_given" = "$preflight_command" ]; then {relaying}; fi
    done
    {other_line}
fi
exec {bash} "$@"
"""


class Shell:
    def __init__(self, path: Path, relay: Relay, bash: str, root: Path) -> None:
        self.path, self._relay, self._bash, self._root = path, relay, bash, root
        self._write([])

    def expect(self, line: str) -> None:
        """Copilot CLI spells a lone command anew if its program is a path: resolved, and with every word quoted."""
        spellings = [line]
        program, *arguments = words_in(line.strip()) or [""]
        if "/" in program:
            words = [os.path.realpath(self._root / program), *arguments]
            for quote in (r"'\''", "'\"'\"'"):
                spellings.append("command " + " ".join("'" + word.replace("'", quote) + "'" for word in words))
        self._write(spellings)

    def _write(self, commands: list[str]) -> None:
        relay, enter = shlex.join([str(self._relay.program), self._bash]), shlex.quote(self._relay.entering)
        relaying = f'exec /bin/sh {relay} "$1" "$2" "$3" {enter}"$preflight_given"'
        script = _SHELL.format(
            in_a_tool_call=IN_A_TOOL_CALL,
            commands=shlex.join(commands),
            bash=shlex.quote(self._bash),
            relaying=relaying,
            other_line=self._relay.taking_other_line('"$preflight_given"', relaying),
        )
        write_atomically(self.path, os.fsencode(script), mode=0o700)
