"""Asking `opencode serve` how OpenCode is set up. One start answers every question, and it is given no prompt."""

import base64
import json
import secrets
import socket
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from http import HTTPStatus
from http.client import HTTPConnection, HTTPException
from typing import Any
from urllib.parse import urlencode

from preflight_tui.agents.rehearsal.agent import Start
from preflight_tui.agents.rehearsal.stage import Session

_HOST = "127.0.0.1"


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
