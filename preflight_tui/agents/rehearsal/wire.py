"""Tool calls and their answers, whatever format carries them."""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol

from preflight_tui.common.record import Record


class Call(Record):
    tool: str
    arguments: Mapping[str, Any] | str
    """It is text for a tool that takes free-form input."""


class Answer(Record):
    """What a tool told the model."""

    text: str
    is_error: bool = False
    """Not every format says so."""
    images: Sequence[str] = ()
    """Each is in Base64."""
    id: str = ""
    """The call's id, by which the agent's own output may refer to it."""


class Request(Record):
    path: str
    headers: Mapping[str, str]
    """Their names are in lower case."""
    body: Mapping[str, Any]


class Reply(Record):
    """What the stand-in for the model says: some calls by their ids, or else a text that ends the run."""

    calls: Mapping[str, Call] = {}
    text: str = ""


class Wire(Protocol):
    """One model API's format. Replies are always server-sent events."""

    keep_alive: str = ": waiting\n\n"
    """An event that means nothing, for while the next call is not yet known."""

    def serves(self, path: str) -> bool:
        """Whether this is a path at which a model is asked."""

    def tools(self, request: Request) -> list[str]:
        """The names of the tools that the agent offers."""

    def answers(self, request: Request) -> dict[str, Answer]:
        """Every tool's answer in the request, by its call's id."""

    def events(self, reply: Reply, request: Request) -> str: ...
