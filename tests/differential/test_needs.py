"""Each kind of need, and the tool check, against what the real launch is given and may do."""

import json
import shlex

import pytest

from tests.support.calls import shell_call, tool_call
from tests.support.endpoint import Call
from tests.support.equipment import (
    INSTRUCTIONS,
    declare_servers,
    gate_statuses,
    server,
    settle,
    tool_calls,
    tool_check,
    write_skill,
)
from tests.support.workers import check_with

ALLOWED, DENIED = "python3 allowed.py", "perl denied.pl"
LAUNCHES = {
    "claude": "claude -p --allowedTools 'Bash(python3 *)' mcp__my-db__put_item mcp__my-db__fail --",
    "codex": "codex exec -s workspace-write "
    """-c 'mcp_servers.my-db.tools={"put.item"={approval_mode="approve"},fail={approval_mode="approve"}}'""",
    "copilot": "copilot --trust-folder --allow-tool 'shell(python3),my-db(put-item),my-db(fail)' -p",
    "gemini": "gemini -m gemini-2.5-pro --allowed-tools "
    "'run_shell_command(python3),mcp_my-db_put.item,mcp_my-db_fail,activate_skill' -p",
    "opencode": "opencode run --pure",
}
"""Each allows one program, the tools put.item and fail, and the skill release."""
TOOLS = ("put.item", "fail", "flood")


def skill_call(agent, name):
    return {
        "claude": Call("Skill", {"skill": name}),
        "codex": shell_call("codex", f"cat .agents/skills/{name}/SKILL.md"),
        "copilot": Call("skill", {"skill": name}),
        "gemini": Call("activate_skill", {"name": name}),
        "opencode": Call("skill", {"name": name}),
    }[agent]


def model(agent):
    yield from (shell_call(agent, line) for line in (ALLOWED, DENIED))
    if agent == "codex":  # a model would think for longer than its servers take to start
        yield Call("list_mcp_resources", {"server": "my-db"})
    yield from (tool_call(agent, "my-db", tool) for tool in TOOLS)
    yield tool_call(agent, "dead", "look_up")
    yield from (skill_call(agent, name) for name in ("release", "misplaced"))


def set_up(project, agent):
    settle(project, agent)
    rules = {"external_directory": "deny", "bash": {"perl *": "deny"}, "my-db_flood": "deny"}
    project.opencode_config(permission=rules)
    project.write(project.codex_home / "rules/own.rules", 'prefix_rule(pattern = ["perl"], decision = "forbidden")')
    project.env["CLAUDE_CODE_MCP_STARTUP_WAIT_MS"] = "60000"
    declare_servers(project, agent, **{"my-db": server(project, "works"), "dead": server(project, "crashes")})
    write_skill(project, agent, "release")
    project.write_all(
        {
            "allowed.py": "open('allowed-ran', 'w').close()",
            "denied.pl": "open(my $file, '>', 'denied-ran');",
            "skills/misplaced/SKILL.md": "---\nname: misplaced\ndescription: Lost.\n---\nThe steps of misplaced.\n",
            INSTRUCTIONS[agent]: "Keep the shop tidy.\n",
            "STYLE.md": "Use long names.\n",
        }
    )


@pytest.mark.parametrize("agent", LAUNCHES)
def test_each_verdict_is_what_the_real_launch_finds(agents, agent):
    set_up(agents, agent)
    needs = {
        "commands": [ALLOWED, DENIED],
        "servers": ["my-db", "dead"],
        "tools": [f"my-db/{tool}" for tool in TOOLS],
        "instructions": [INSTRUCTIONS[agent], "STYLE.md"],
        "skills": ["release", "misplaced"],
    }
    agents.manifest(tool_check("stores", "my-db/put.item"), *(tool_check(name, f"my-db/{name}") for name in TOOLS[1:]))
    outcome = check_with(agents, LAUNCHES[agent], needs=needs)
    assert not list(agents.root.glob("*-ran")), "a need's command was run"
    assert tool_calls(agents) == ["put.item", "fail"], "only the two checks that are allowed may reach the server"
    (agents.outside / "tool-calls").unlink()

    with agents.endpoint.playing(model(agent)):
        agents.call(*shlex.split(LAUNCHES[agent]), "Work.", timeout=200)
    heard = " ".join(json.dumps(json.loads(request.content)) for request in agents.endpoint.requests if request.content)
    real = {
        f"command:{ALLOWED}": (agents.root / "allowed-ran").exists(),
        f"command:{DENIED}": (agents.root / "denied-ran").exists(),
        "server:my-db": "stored" in heard and "put.item" in tool_calls(agents),
        "server:dead": "three in stock" in heard,
        **{f"tool:my-db/{tool}": tool in tool_calls(agents) for tool in TOOLS},
        f"instructions:{INSTRUCTIONS[agent]}": "Keep the shop tidy." in heard,
        "instructions:STYLE.md": "Use long names." in heard,
        "skill:release": "The steps of release." in heard,
        "skill:misplaced": "The steps of misplaced." in heard,
    }
    assert list(real.values()) == [True, False, True, False, True, True, False, True, False, True, False], real
    assert gate_statuses(outcome) == {name: "READY" if works else "BLOCKED" for name, works in real.items()}, outcome
    assert outcome.gate("agent")["status"] == "READY"
    kinds = {name: outcome[name]["kind"] for name in outcome.statuses}
    assert kinds == {"stores": None, "fail": "tool-failed", "flood": "tool-refused"}, outcome
    assert "the shelf is locked" in outcome["fail"]["reason"] and "the shelf is locked" in heard
