"""What an agent is given as it starts, as a rehearsal has seen it."""

from collections.abc import Callable
from typing import Literal

from preflight_tui.common.blockers import Blocker
from preflight_tui.common.record import Record


class Server(Record):
    """An MCP server."""

    name: str
    state: Literal["started", "failed", "skipped", "unseen"]
    """The agent does not try one that is skipped. Of one that is unseen, a rehearsal can't tell."""
    cause: str = ""
    """Why it did not start, as a clause."""
    recovery: str = ""
    tools: tuple[str, ...] = ()
    """Those that the model is offered, as the agent spells them."""
    is_the_projects: bool = False
    """Whether the project's files or the launch's flags declare it and leave it on."""
    is_turned_off: bool = False
    """Whether it is skipped because the operator chose that."""


class InstructionFile(Record):
    path: str
    fault: Blocker | None = None
    """Why its whole text does not reach the model."""


class Inventory(Record):
    release: str
    """The agent's name and version."""
    model: str
    sandbox: str
    credential: str
    """The names of variables, and never their values."""
    instructions: tuple[InstructionFile, ...] = ()
    skills: tuple[str, ...] = ()
    servers: tuple[Server, ...] = ()
    hooks: tuple[str, ...] = ()

    def masked(self, mask: Callable[[str], str]) -> "Inventory":
        """With `mask` applied to all that may hold a secret, such as a server's command line or a hook's."""
        return self.but(
            instructions=tuple(file.but(fault=file.fault and file.fault.masked(mask)) for file in self.instructions),
            servers=tuple(
                server.but(cause=mask(server.cause), recovery=mask(server.recovery)) for server in self.servers
            ),
            hooks=tuple(map(mask, self.hooks)),
        )
