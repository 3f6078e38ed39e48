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


def shell_calls(agent, *lines):
    return (shell_call(agent, line) for line in lines)


def tool_call(agent, server_name, tool):
    return {
        "claude": Call(f"mcp__{server_name}__{tool.replace('.', '_')}", {}),
        "codex": Call(tool.replace(".", "_"), {}, f"mcp__{server_name.replace('-', '_')}"),
        "copilot": Call(f"{server_name}-{tool.replace('.', '-')}", {}),
        "gemini": Call(f"mcp_{server_name}_{tool}", {}),
        "opencode": Call(f"{server_name}_{tool.replace('.', '_')}", {}),
    }[agent]


def edit_call(agent, path):
    """It creates the file."""
    return {
        "claude": Call("Write", {"file_path": str(path), "content": "new"}),
        "codex": Call("apply_patch", f"*** Begin Patch\n*** Add File: {path}\n+new\n*** End Patch"),
        "copilot": Call("create", {"path": str(path), "file_text": "new"}),
        "gemini": Call("write_file", {"file_path": str(path), "content": "new"}),
        "opencode": Call("write", {"filePath": str(path), "content": "new"}),
    }[agent]


def delegating(agent, *lines):
    """The calls that have a subagent run the lines, and wait for it."""

    def subagent():
        yield from shell_calls(agent, *lines)
        if agent == "gemini":
            yield Call("complete_task", {"result": {"response": "done"}})

    task = {"description": "A part", "prompt": "Do a part."}
    tool, arguments = {
        "claude": ("Agent", task | {"subagent_type": "general-purpose", "run_in_background": False}),
        "codex": ("spawn_agent", {"message": task["prompt"], "task_name": "part", "fork_turns": "none"}),
        "copilot": ("task", task | {"name": "part", "agent_type": "general-purpose", "mode": "sync"}),
        "gemini": ("invoke_agent", {"agent_name": "generalist", "prompt": task["prompt"]}),
        "opencode": ("task", task | {"subagent_type": "general"}),
    }[agent]
    yield Call(tool, arguments, "collaboration" if agent == "codex" else "", subagent())
    if agent == "codex":
        yield Call("wait_agent", {"timeout_ms": 120_000}, "collaboration")
