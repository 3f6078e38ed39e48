"""Asking Copilot CLI about itself. It is started as a server for that, and is given no prompt."""

import json
import secrets
import socket
from collections.abc import Mapping, Sequence
from io import BufferedRWPair
from typing import Any

from preflight_tui.agents.rehearsal.agent import Start
from preflight_tui.agents.rehearsal.stage import Session
from preflight_tui.common.record import Record
from preflight_tui.common.text import shown

_HOST = "127.0.0.1"


class Report(Record):
    models: frozenset[str]
    """The ones that this release knows."""
    hooks: Sequence[Mapping[str, Any]]
    """Each has its `hookType`, its `source`, whether it is `enabled` and, unless it is managed, a `disableKey`."""


class _Connection:
    """JSON-RPC, where a header gives each message's length. It needs no timeout, since the server has a deadline."""

    def __init__(self, stage: Session, stream: BufferedRWPair) -> None:
        self._stage, self._stream = stage, stream

    def call(self, method: str, **parameters: object) -> Any:
        content = json.dumps({"jsonrpc": "2.0", "id": method, "method": method, "params": parameters}).encode()
        self._stream.write(b"Content-Length: %d\r\n\r\n%s" % (len(content), content))
        self._stream.flush()
        while (message := self._receive()).get("id") != method:
            pass
        if "error" in message:
            raise self._stage.blocked("did not report its configuration", message["error"]["message"])
        return message["result"]

    def _receive(self) -> Any:
        header = self._stream.readline()
        if not header:
            raise ConnectionError
        self._stream.readline()
        return json.loads(self._stream.read(int(header.partition(b":")[2])))


def consult(stage: Session, flags: Sequence[str], variables: Mapping[str, str | None]) -> Report:
    """The server opens no session, so it runs none of the operator's hooks and MCP servers."""
    with socket.create_server((_HOST, 0)) as placeholder:
        port = placeholder.getsockname()[1]
    password = secrets.token_hex(16)
    start = Start([*flags, "--headless", f"--port={port}"], {**variables, "COPILOT_CONNECTION_TOKEN": password})
    with stage.consulting(start, f"listening on port {port}"):
        try:
            with socket.create_connection((_HOST, port)) as connection, connection.makefile("rwb") as stream:
                return _report(stage, _Connection(stage, stream), password)
        except OSError:
            raise stage.blocked("ended or hung before it had reported its configuration") from None
        except (ValueError, LookupError, TypeError, AttributeError):
            raise stage.blocked("reported its configuration in a format that Preflight does not know") from None


def _report(stage: Session, server: _Connection, password: str) -> Report:
    stage.script.version = shown(server.call("connect", token=password)["version"])
    models = frozenset(model["id"] for model in server.call("models.getBuiltInCatalog")["models"])
    return Report(models, server.call("hooks.discover", projectPaths=[str(stage.project.root)])["hooks"])
