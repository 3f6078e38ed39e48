"""What an agent is given, as the list that `try` prints and the console shows."""

from collections.abc import Iterator
from typing import Any

from preflight_tui.agents.inventory import Inventory, Server
from preflight_tui.common.record import Record
from preflight_tui.common.status import Status
from preflight_tui.common.text import counted, listed, shown

LABEL_WIDTH = 13
_MOST_NAMES = 40


class Line(Record):
    label: str
    """Only the first line of a section has one."""
    text: str
    status: Status | None = None
    aside: str = ""


def inventory_lines(inventory: Inventory) -> Iterator[Line]:
    """In each section, what is wrong comes first."""
    files = [
        Line("", file.path, Status.BLOCKED, file.fault.reason) if file.fault else Line("", file.path, Status.READY)
        for file in inventory.instructions
    ]
    servers = sorted(inventory.servers, key=lambda server: (server.state == "started", server.name))
    sections = {
        "Agent": [Line("", inventory.release)],
        "Model": [Line("", shown(inventory.model))],
        "Sandbox": [Line("", shown(inventory.sandbox))],
        "Credential": [Line("", shown(inventory.credential))],
        "Instructions": files,
        "MCP servers": list(map(_server_line, servers)),
        "Skills": [Line("", listed(inventory.skills, _MOST_NAMES))] if inventory.skills else [],
        "Hooks": [Line("", shown(name)) for name in inventory.hooks],
    }
    for label, lines in sections.items():
        first, *rest = lines or [Line("", "none")]
        yield first.but(label=label)
        yield from rest


def _server_line(server: Server) -> Line:
    if server.state != "started":
        status = Status.BLOCKED if server.state == "failed" else Status.PENDING
        return Line("", shown(server.name), status, f"{server.state}: {server.cause}")
    tools = f"{counted(len(server.tools), 'tool')}: {listed(server.tools, _MOST_NAMES)}"
    return Line("", shown(server.name), Status.READY, tools if server.tools else "no tool is offered")


def inventory_report(inventory: Inventory) -> dict[str, Any]:
    return {
        "release": inventory.release,
        "model": inventory.model,
        "sandbox": inventory.sandbox,
        "credential": inventory.credential,
        "instructions": [
            {"path": file.path, "fault": file.fault.reason if file.fault else None} for file in inventory.instructions
        ],
        "skills": list(inventory.skills),
        "servers": [
            {"name": server.name, "state": server.state, "cause": server.cause or None, "tools": list(server.tools)}
            for server in inventory.servers
        ],
        "hooks": list(inventory.hooks),
    }
