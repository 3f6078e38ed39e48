"""The real launch's agent, model and shell, as OpenCode itself reports them."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from preflight_tui.agents.opencode.config import servers_in
from preflight_tui.agents.opencode.model import Model, find_model
from preflight_tui.agents.opencode.policy import Policy
from preflight_tui.agents.opencode.server import Server
from preflight_tui.agents.worker import Worker
from preflight_tui.common.blockers import Blocker, Kind
from preflight_tui.common.nested import dig
from preflight_tui.common.record import Record
from preflight_tui.common.text import shown
from preflight_tui.workspace.environment import resolve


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
