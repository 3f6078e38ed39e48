"""The endpoint, which takes the model's place: a server on loopback that forwards nothing."""

import json
import secrets
import select
import socket
import socketserver
import threading
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from typing import Any

from preflight_tui.agents.rehearsal.conversation import PROMPT, Conversation
from preflight_tui.agents.rehearsal.wires import Reply, Request, Wire

_KEEP_ALIVE_SECONDS = 5


class Endpoint(socketserver.ThreadingTCPServer):
    """It listens from the moment that it is made. Call `serve` to have it answer, and `close` in any case.

    It answers only whoever knows its token.
    """

    daemon_threads = True
    timeout = 1
    wire: Wire

    def __init__(self, conversation: Conversation) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.conversation = conversation
        self.token = secrets.token_hex(16)
        self.url = f"http://127.0.0.1:{self.server_address[1]}/{self.token}"
        self.questions = 0
        """How many times the agent has left a decision to a model."""
        self._is_closing = False
        self._thread = threading.Thread(target=self._accept, name="endpoint", daemon=True)

    def serve(self, wire: Wire) -> None:
        self.wire = wire
        self._thread.start()

    def close(self) -> None:
        self._is_closing = True
        if self._thread.is_alive():
            with suppress(OSError):
                socket.create_connection(("127.0.0.1", self.server_address[1])).close()  # this wakes the thread
            self._thread.join()
        self.server_close()

    def handle_error(self, request: Any, client_address: Any) -> None:
        """A caller that hangs up is no fault, and standard error belongs to the console."""

    def _accept(self) -> None:
        while not self._is_closing:
            self.handle_request()


class _Handler(BaseHTTPRequestHandler):
    server: Endpoint
    disable_nagle_algorithm = True

    def do_POST(self) -> None:
        _, token, path = f"{self.path.partition('?')[0]}//".split("/", 2)
        path, wire = f"/{path.rstrip('/')}", self.server.wire
        if not secrets.compare_digest(token.encode(), self.server.token.encode()):
            return self.send_error(HTTPStatus.FORBIDDEN)
        content = self.rfile.read(int(self.headers.get("Content-Length") or 0))
        if not wire.serves(path):
            return self.send_error(HTTPStatus.NOT_FOUND)
        try:
            request = Request(path, {name.lower(): value for name, value in self.headers.items()}, json.loads(content))
            is_background_request = (
                PROMPT.encode() not in content or not wire.tools(request) or wire.is_background_request(request)
            )
            answers = wire.answers(request)
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            self.server.conversation.break_off("spoke a format that Preflight does not know")
            return self.send_error(HTTPStatus.BAD_REQUEST)
        if is_background_request:
            return self._answer_background_request(request)
        self.server.conversation.take(request, answers)
        return self._converse(request)

    def do_GET(self) -> None:
        self.send_error(HTTPStatus.NOT_FOUND)

    def log_message(self, format: str, *args: Any) -> None:
        pass

    def _answer_background_request(self, request: Request) -> None:
        text = self.server.wire.answer_background_request(request)
        if text is None:
            self.server.questions += 1
            self.send_error(HTTPStatus.BAD_REQUEST, "A rehearsal has no model")
        else:
            self._begin_events()
            self.wfile.write(self.server.wire.events(Reply(text=text), request).encode())

    def _converse(self, request: Request) -> None:
        """The next call may be minutes away, while other checks run, so the agent is kept from giving up."""
        wire = self.server.wire
        self._begin_events()
        while not (reply := self.server.conversation.next_reply(_KEEP_ALIVE_SECONDS)):
            if select.select([self.connection], [], [], 0)[0]:
                return  # the agent has hung up, and may ask again
            self.wfile.write(wire.keep_alive.encode())
        self.wfile.write(wire.events(reply, request).encode())

    def _begin_events(self) -> None:
        self.send_response(HTTPStatus.OK)
        self.send_header("Content-Type", "text/event-stream")
        self.send_header("Connection", "close")
        self.end_headers()
