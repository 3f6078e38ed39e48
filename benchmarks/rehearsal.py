"""The rehearsal against the bare agent, and against the helper method."""

import json

import yaml

from benchmarks.commands import project_with
from benchmarks.measure import ratio, timed
from tests.support import visual_task as example
from tests.support.agents import Agents, agent_project
from tests.support.endpoint import Call
from tests.support.equipment import INSTRUCTIONS, declare_servers, server, settle, write_skill
from tests.support.projects import PREFLIGHT, SETTINGS
from tests.support.workers import role

KEY = {"LOCAL_API_KEY": "made-up-key-0123"}
APPROVING = "mcp_servers.shop.default_tools_approval_mode=approve"
LAUNCHES = {
    "Codex": ("codex exec -s workspace-write", ("exec_command", {"cmd": "true"})),
    "Claude Code": ("claude -p --allowedTools Bash --", ("Bash", {"command": "true"})),
}


def both_methods(project, settings, *arguments):
    """A timer for a forced check under each method."""

    def under(method):
        def run():
            project.settings(**settings | {"probe": method})
            project.run("approve")
            return timed(project, PREFLIGHT, "check", "--force", *arguments)()

        return run

    project.env |= KEY
    project.use_opencodes_catalogue()
    return under("rehearsal"), under("helper")


def builder(line):
    return {"workers": {"builder": {"phase": "build", "command": line.split()}}}


def launches():
    """The bare agent is asked for the commands by the scripted endpoint. The launched one is asked for nothing."""
    for title, (line, call) in LAUNCHES.items():
        with project_with(10, "true", execution="worker") as project:
            project.env |= KEY | {"SHELL": "/bin/bash"}
            project.claude_config()
            project.settings(**builder(line))
            project.run("approve")
            bare, idle = (scripted(project, [call] * count, *line.split(), "Work.") for count in (20, 0))
            launch = scripted(project, [], PREFLIGHT, "exec", "--phase", "build", "--arg", "Work.")
            admission = less(launch, idle)
            yield f"A launch with 10 {title} checks, less the agent's own run", ratio(admission, bare), "1.3×"
            yield "The same, with that run", ratio(launch, bare, count=7), ""
            floor = more(bare, timed(project, PREFLIGHT, "status"))
            yield "Floor: the bare agent, after `preflight status`", ratio(floor, bare, count=7), ""


def needs():
    """Both sides have the server, the skills and the file, so the needs alone make the difference."""
    for agent, (title, (line, _)) in zip(("codex", "claude"), LAUNCHES.items(), strict=True):
        with project_with(1, "true", execution="worker") as project:
            settle(project, agent)
            declare_servers(project, agent, shop=server(project, "works"))
            project.write(INSTRUCTIONS[agent], "Keep the shop tidy.\n" * 200)
            skills = [write_skill(project, agent, f"skill-{number}").parent.name for number in range(4)]
            commands = [f"make target-{number}" for number in range(20)]
            mixed = {
                "commands": commands[:10],
                "servers": ["shop"],
                "tools": [f"shop/{name}" for name in ("look_up", "put.item", "fail", "hang")],
                "instructions": [INSTRUCTIONS[agent]],
                "skills": skills,
            }
            launch = line.replace("Bash", "Bash mcp__shop") if agent == "claude" else f"{line} -c {APPROVING}"
            for kind, named in (("needs of all kinds", mixed), ("needed commands", {"commands": commands})):
                timers = checking(project, launch, named), checking(project, launch, {})
                yield f"One {title} check with 20 {kind}, against none", ratio(*timers, count=5), "1.5×"


def checking(project, line, needs):
    def run():
        project.settings(workers={"builder": role(line, needs=needs)})
        project.run("approve")
        return timed(project, PREFLIGHT, "check", "--phase", "build")()

    return run


def first_answer():
    with agent_project(Agents) as project:
        settle(project, "claude")
        project.write("CLAUDE.md", "Keep the shop tidy.\n")
        line, call = LAUNCHES["Claude Code"]
        bare = scripted(project, [call], *line.split(), "Work.")
        for title, arguments in (("with a command", ("--", "true")), ("for the list", ())):
            trying = timed(project, PREFLIGHT, "try", "--launch", line, *arguments)
            yield f"`try` {title}, against one bare scripted run of Claude Code", ratio(trying, bare), "3×"


def more(one, other):
    return lambda: one() + other()


def less(whole, part):
    return lambda: whole() - part()


def scripted(project, calls, *argv):
    def run():
        with project.endpoint.playing(Call(*call) for call in calls) as answers:
            seconds = timed(project, *argv)()
        assert len(answers) == len(calls) and not any(answer.is_error for answer in answers), answers
        return seconds

    return run


def rehearsed_opencode():
    with project_with(10, "true", execution="worker") as project:
        project.opencode_config(permission={"external_directory": "deny"})
        methods = both_methods(project, builder("opencode run"))
        yield "10 OpenCode checks, rehearsed, against the helper", ratio(*methods, count=3), "0.4×"


def rehearsed_reads():
    with agent_project(Agents) as project:
        example.use_whole_chromium(example.install(project))
        text = b"".join((project.root / part).read_bytes() for part in example.PARTS).decode()
        parts = [f"qualification/readable/part-{number:04}.txt" for number in range(20)]
        for number, part in enumerate(parts):
            project.write(part, text[number * len(text) // 20 : (number + 1) * len(text) // 20])
        example.edit(project, example.MANIFEST, lambda data: data["design"]["cases"][0].update(context_parts=parts))
        example.edit_check(project, "tests-collect", lambda check: check.update(phase="build"))
        example.pin(project, *parts)
        project.opencode_config(permission={"external_directory": "deny"})
        model = {"modalities": {"input": ["text", "image"], "output": ["text"]}}
        project.write("opencode.json", json.dumps({"provider": {"local": {"models": {"test": model}}}}))
        settings = yaml.safe_load((project.root / SETTINGS).read_text())
        settings["workers"] = {"planner": {"phase": "planning", "command": ["opencode", "run"]}}
        methods = both_methods(project, settings, "--phase", "planning")
        yield "20 design parts read by OpenCode, rehearsed, against the helper", ratio(*methods, count=3), "0.35×"


ALL = (launches, needs, first_answer, rehearsed_opencode, rehearsed_reads)
