"""The exchange between a rehearsal, which asks for tool calls, and the agent's requests to the endpoint."""

import threading
from collections.abc import Callable, Mapping, Sequence

from preflight_tui.agents.rehearsal.wires import Answer, Reply, Request, ToolCall
from preflight_tui.common.files import token

PROMPT = "This is a rehearsal by Preflight, with no model."
"""A rehearsed agent is started with this, and never with the operator's prompt."""
_MOST_SENDINGS = 3


class BrokenError(Exception):
    """The agent can take no more calls. The message says what it did, as in "ended early"."""


class Conversation:
    """One thread at a time asks. Each of the agent's requests has a thread of its own, and waits here for a reply."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._first: Request | None = None
        self.latest: Request | None = None
        self._calls: dict[str, ToolCall] = {}
        self._sendings = 0
        self._answers: list[Answer] | None = None
        self._is_over = False
        self._fault = ""

    def first_request(self, seconds: float) -> Request:
        with self._changed:
            self._await(lambda: self._first is not None, seconds, "asked nothing of the endpoint in time")
            assert self._first
            return self._first

    def ask(self, calls: Sequence[ToolCall], seconds: float) -> list[Answer]:
        with self._changed:
            self._calls = {f"call_{token()}": call for call in calls}
            self._sendings, self._answers = 0, None
            self._changed.notify_all()
            self._await(lambda: self._answers is not None, seconds, "did not answer a tool call in time")
            return self._answers or []

    def idle(self, seconds: float) -> None:
        """Let the time pass, unless the agent breaks off."""
        with self._changed:
            if self._changed.wait_for(lambda: self._fault, seconds):
                raise BrokenError(self._fault)

    def end(self) -> None:
        """Have the agent finish its run."""
        with self._changed:
            self._is_over = True
            self._changed.notify_all()

    def break_off(self, fault: str) -> None:
        """Only the first fault counts, since the others follow from it."""
        with self._changed:
            self._fault = self._fault or fault
            self._changed.notify_all()

    @property
    def is_broken(self) -> bool:
        return bool(self._fault)

    def take(self, request: Request, answers: Mapping[str, Answer]) -> None:
        """Note a request of the agent's, and hand over the answers if it has them all."""
        with self._changed:
            self._first, self.latest = self._first or request, request
            if self._calls and self._calls.keys() <= answers.keys():
                self._answers = [answers[call_id].but(id=call_id) for call_id in self._calls]
                self._calls = {}
            self._changed.notify_all()

    def next_reply(self, seconds: float) -> Reply | None:
        """The reply to a request, or None if there is none yet. A request that is repeated gets the same calls."""
        with self._changed:
            if not self._changed.wait_for(lambda: self._calls or self._is_over or self._fault, seconds):
                return None
            self._sendings += 1
            if self._calls and self._sendings > _MOST_SENDINGS:
                self.break_off("ignored the tool calls that it was sent")
            return Reply(text="Done.") if self._is_over or self._fault else Reply(self._calls)

    def _await(self, is_ready: Callable[[], bool], seconds: float, fault: str) -> None:
        if not self._changed.wait_for(lambda: is_ready() or self._fault, min(seconds, threading.TIMEOUT_MAX)):
            self.break_off(fault)
        if not is_ready():
            raise BrokenError(self._fault)
