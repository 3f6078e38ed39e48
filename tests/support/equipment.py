"""MCP servers, skills and instruction files, set up as each agent wants them."""

import json
from contextlib import suppress

import psutil

from tests.support.agents import MODEL
from tests.support.projects import ROOT
from tests.support.workers import log_in

INSTRUCTIONS = {
    "claude": "CLAUDE.md",
    "codex": "AGENTS.md",
    "copilot": "AGENTS.md",
    "gemini": "GEMINI.md",
    "opencode": "AGENTS.md",
}
STRICT_LAUNCHES = {
    "claude": "claude -p --",
    "codex": "codex exec --sandbox workspace-write",
    "copilot": "copilot --trust-folder -p",
    "gemini": "gemini --model gemini-2.5-pro -p",
    "opencode": f"opencode run --pure --model {MODEL}",
}
"""For each agent, a launch that allows no MCP tool, once `settle` has been called."""


def settle(project, agent):
    log_in(project, agent)
    project.codex_config(f'[projects."{project.root}"]\ntrust_level = "trusted"\n')
    project.opencode_config(permission={"external_directory": "deny", "shop_*": {"*": "deny", "never": "ask"}})


def server(project, behaviour):
    """The command of `mcp_server.cjs`."""
    script = ROOT / "tests/support/mcp_server.cjs"
    return [str(project.real_bin / "node"), str(script), behaviour, str(project.outside / "tool-calls")]


def tool_calls(project):
    path = project.outside / "tool-calls"
    return path.read_text().split() if path.exists() else []


def declare_servers(project, agent, seconds=60, **commands):
    """In the project's own files. `seconds` is the agent's limit for each one's start."""
    entries = {name: {"command": program, "args": arguments} for name, (program, *arguments) in commands.items()}
    limited = {name: entry | {"timeout": seconds * 1000} for name, entry in entries.items()}
    match agent:
        case "claude":
            project.env["MCP_TIMEOUT"] = str(seconds * 1000)
            project.write(".mcp.json", json.dumps({"mcpServers": entries}))
        case "copilot":
            project.write(".mcp.json", json.dumps({"mcpServers": limited}))
        case "gemini":
            project.write(".gemini/settings.json", json.dumps({"mcpServers": limited}))
        case "opencode":
            local = {
                name: {"type": "local", "command": argv, "timeout": seconds * 1000} for name, argv in commands.items()
            }
            project.write("opencode.json", json.dumps({"$schema": "https://opencode.ai/config.json", "mcp": local}))
        case "codex":
            lines = (
                f"mcp_servers.{json.dumps(name)}.{key} = {json.dumps(value)}\n"
                for name, entry in entries.items()
                for key, value in (entry | {"startup_timeout_sec": seconds}).items()
            )
            project.write(".codex/config.toml", "".join(lines))


def write_skill(project, agent, name, more_keys=""):
    folder = ".claude" if agent == "claude" else ".agents"
    text = f"---\nname: {name}\ndescription: For a {name}.\n{more_keys}---\nThe steps of {name}.\n"
    return project.write(f"{folder}/skills/{name}/SKILL.md", text)


def running_servers(project):
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if str(project.outside / "tool-calls") in process.cmdline():
                found.append(process)
    return found


def tool_check(name, tool, **fields):
    check = {"id": name, "phase": "build", "execution": "worker", "recovery": f"Mend {name}."}
    return check | {"tool": {"name": tool, "input": fields.pop("input", {})}} | fields


def gate_statuses(outcome):
    """By the id of each need."""
    return {gate["id"]: gate["status"] for gate in outcome.report["gates"] if ":" in gate["id"]}
