"""The calls by which a model asks each agent for the same thing."""

from tests.support.endpoint import Call


def shell_call(agent, line):
    return {
        "claude": Call("Bash", {"command": line}),
        "codex": Call("exec_command", {"cmd": line, "yield_time_ms": 30_000}),
        "copilot": Call("bash", {"command": line, "description": "Run it"}),
        "gemini": Call("run_shell_command", {"command": line}),
        "opencode": Call("bash", {"command": line}),
    }[agent]
