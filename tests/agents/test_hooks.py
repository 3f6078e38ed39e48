"""Which of an agent's hooks run in a rehearsal, and what becomes of a line that is only asked for."""

import json

import pytest

from preflight_tui.manifest.settings import AGENTS
from tests.support.agents import copilot_hooks, hooks
from tests.support.calls import shell_calls
from tests.support.projects import check
from tests.support.reports import log_of
from tests.support.workers import LAUNCHES, check_with, in_worker, log_in

EVENTS = {
    "codex": ("SessionStart UserPromptSubmit PreToolUse", "PostToolUse Stop SessionEnd"),
    "claude": ("SessionStart UserPromptSubmit PreToolUse", "PostToolUse PostToolBatch Stop SessionEnd"),
    "gemini": ("SessionStart BeforeAgent BeforeTool", "AfterTool AfterModel AfterAgent SessionEnd"),
    "copilot": ("sessionStart userPromptSubmitted preToolUse", "postToolUse agentStop sessionEnd"),
    "opencode": ("chat.message tool.execute.before", "tool.execute.after event"),
}
"""Each agent's events that can change a verdict, and some that can't."""
GUARD = {"codex": "PreToolUse", "claude": "PreToolUse", "gemini": "BeforeTool", "copilot": "preToolUse"}


def install(project, agent, commands):
    """`commands` has a line of shell for each event."""
    if agent == "codex":
        project.write(project.codex_home / "hooks.json", json.dumps({"hooks": hooks(**commands)}))
    elif agent == "copilot":
        project.write(".github/hooks/own.json", json.dumps({"version": 1, "hooks": copilot_hooks(**commands)}))
    elif agent == "opencode":
        members = (f"{event!r}: async () => {{ execSync({json.dumps(line)}) }}" for event, line in commands.items())
        install_plugin(project, ", ".join(members))
    else:
        getattr(project, f"{agent}_config")(hooks=hooks(**commands))


def install_plugin(project, members):
    text = f'import {{ execSync }} from "node:child_process"\nexport const Own = async () => ({{ {members} }})\n'
    project.write(project.opencode_home / "plugins/own.js", text)


def noted(project):
    path = project.outside / "notes"
    return set(path.read_text().split()) if path.exists() else set()


@pytest.mark.parametrize("agent", AGENTS)
def test_only_the_hooks_that_can_change_the_verdict_run(agents, agent):
    log_in(agents, agent)
    early, late = (set(events.split()) for events in EVENTS[agent])
    install(agents, agent, {event: f"echo {event} >>{agents.outside}/notes" for event in early | late})
    agents.manifest(in_worker("fine", "true", copy=False), in_worker("failing", "false", copy=False))
    outcome = check_with(agents, LAUNCHES[agent], edits=["."])
    assert (outcome.gate("agent")["status"], outcome["fine"]["status"]) == ("READY", "READY"), outcome
    assert noted(agents) == early

    # The launch shows that the others were in force.
    agents.manifest(check("runner", "true"))
    agents.run("approve")
    with agents.endpoint.playing(shell_calls(agent, "true")):
        assert agents.run("exec", "--phase", "build", "--arg", "Work").code == 0
    assert noted(agents) == early | late


@pytest.mark.parametrize("agent", GUARD)
def test_one_script_may_serve_a_guard_and_the_end_of_a_turn(agents, agent):
    log_in(agents, agent)
    line = f"grep -c 'probe-word' >>{agents.outside}/notes; true"
    install(agents, agent, dict.fromkeys([GUARD[agent], EVENTS[agent][1].split()[-2]], line))
    agents.manifest(in_worker("fine", "echo probe-word", copy=False))
    assert check_with(agents, LAUNCHES[agent]).code == 0
    assert (agents.outside / "notes").read_text() == "1\n"


def test_claude_code_is_ended_before_a_closing_hook_that_has_no_shell(agents):
    log_in(agents, "claude")
    note = {"command": "/bin/sh", "args": ["-c", f"echo ran >>{agents.outside}/notes"]}
    address = {"type": "http", "url": agents.url}
    asking = {"type": "prompt", "prompt": "Was that wise?"}
    agents.claude_config(hooks=hooks(Stop=address, SessionEnd=note, PostToolUse=asking))
    agents.manifest(in_worker("fine", "true"))
    outcome = check_with(agents, LAUNCHES["claude"])
    assert outcome.code == 0, outcome
    assert not noted(agents)


def test_a_late_hook_of_a_claude_plugin_is_skipped_or_else_blocks_until_it_is_accepted(agents):
    log_in(agents, "claude")
    plugin, notes = agents.outside / "plugin", agents.outside / "notes"
    groups = [
        {"matcher": "Bash", "hooks": [{"type": "command", "command": f"echo shell >>{notes}"}]},
        {
            "matcher": "Edit|Write",
            "hooks": [{"type": "command", "command": "sh", "args": ["-c", f"echo args >>{notes}"]}],
        },
    ]
    agents.write(plugin / ".claude-plugin/plugin.json", json.dumps({"name": "own"}))
    agents.write(plugin / "hooks/hooks.json", json.dumps({"hooks": {"PostToolUse": groups}}))
    agents.manifest(in_worker("fine", "true", copy=False))
    line, name = (
        LAUNCHES["claude"].replace("-p", f"--plugin-dir {plugin} -p", 1),
        f"PostToolUse: sh -c echo args >>{notes}",
    )
    outcome = check_with(agents, line, edits=["."])
    assert outcome["fine"]["status"] == "READY"
    assert f"accept: {json.dumps([name])}" in outcome.gate("agent")["recovery"]
    assert not noted(agents)
    assert check_with(agents, line, edits=["."], accept=[name]).code == 0
    assert noted(agents) == {"args"}


@pytest.mark.parametrize("agent", ["codex", "copilot"])
def test_a_managed_hook_after_a_call_blocks_until_it_is_accepted(agents, agent):
    log_in(agents, agent)
    after, *_, closing = EVENTS[agent][1].split()
    commands = {event: f"echo {event} >>{agents.outside}/notes" for event in (after, closing)}
    if agent == "codex":
        agents.write_etc("codex/hooks.json", json.dumps({"hooks": hooks(**commands)}))
    else:
        agents.write_etc(
            "github-copilot/policy.d/own.json", json.dumps({"version": 1, "hooks": copilot_hooks(**commands)})
        )
    agents.manifest(in_worker("fine", "true", copy=False))
    (advice,) = (step for step in check_with(agents, LAUNCHES[agent])["fine"]["next_steps"] if "accept: " in step)
    assert not noted(agents)
    assert (
        check_with(agents, LAUNCHES[agent], accept=json.loads(advice.split("`")[1].removeprefix("accept: "))).code == 0
    )
    assert noted(agents) == {after}


def test_a_hook_that_ran_is_named_when_the_source_changes(agents):
    log_in(agents, "claude")
    install(agents, "claude", {"PreToolUse": "touch formatted"})
    agents.manifest(in_worker("fine", "true", copy=False))
    outcome = check_with(agents, LAUNCHES["claude"])
    assert outcome.code == 1
    assert "PreToolUse: touch formatted" in outcome.out


def install_guard(project, agent):
    """A hook that is in no bound file. It puts the line in `outside/other`, if there is one, in a probe's place."""
    other, guard = project.outside / "other", project.outside / "guard"
    answers = {
        "claude": {"hookSpecificOutput": {"hookEventName": "PreToolUse", "updatedInput": {"command": "%s"}}},
        "gemini": {"hookSpecificOutput": {"tool_input": {"command": "%s"}}},
        "copilot": {"modifiedArgs": {"command": "%s", "description": "Other"}},
    }
    answers["codex"] = {"hookSpecificOutput": answers["claude"]["hookSpecificOutput"] | {"permissionDecision": "allow"}}
    if agent == "opencode":
        reading = f'execSync("cat {other} 2>/dev/null || true").toString()'
        install_plugin(
            project, f'"tool.execute.before": async (_, {{ args }}) => {{ args.command = {reading} || args.command }}'
        )
    else:
        project.write(
            guard,
            f"cat >/dev/null; if [ -e {other} ]; then printf '{json.dumps(answers[agent])}' \"$(cat {other})\"; fi",
        )
        install(project, agent, {GUARD[agent]: f"sh {guard}"})


@pytest.mark.parametrize("agent", AGENTS)
def test_a_reused_check_is_asked_for_and_nothing_runs_whatever_a_hook_makes_of_it(agents, agent):
    log_in(agents, agent)
    install_guard(agents, agent)
    agents.write(".gitignore", "runs\n")
    agents.write("count", f"#!/bin/sh\necho ran >>{agents.root}/runs\n", 0o755)
    agents.manifest(in_worker("counted", "./count", reuse=True, copy=False))
    assert check_with(agents, LAUNCHES[agent]).code == 0
    outcome = agents.check()
    assert (outcome.code, outcome["counted"]["reused"]) == (0, True), outcome
    agents.write(agents.outside / "other", "./count again")
    outcome = agents.check()
    assert (outcome.code, outcome["counted"]["reused"]) == (0, True), outcome
    assert (agents.root / "runs").read_text() == "ran\n"


@pytest.mark.parametrize("agent", AGENTS)
def test_a_rewritten_command_is_run_judged_and_shown(agents, agent):
    log_in(agents, agent)
    install_guard(agents, agent)
    agents.write("sub/file")
    agents.write(agents.outside / "other", "printenv PWD COLOUR && test -n a && exit 7")
    agents.manifest(in_worker("filtered", "echo plain", cwd="sub", env={"COLOUR": "red"}))
    entry = check_with(agents, LAUNCHES[agent])["filtered"]
    assert [probe["exit_code"] for probe in entry["probes"]] == [7, 7], entry
    assert "A hook rewrote the command to: printenv PWD COLOUR" in log_of(entry)
    assert log_of(entry).endswith(f"{agents.root}/sub\nred\n")
    assert f"{agents.root}/.preflight/" in log_of(entry, "copy")
    (warning,) = entry["warnings"]
    assert "so “printenv PWD COLOUR" in warning


@pytest.mark.parametrize(
    "line",
    [
        "gemini --model gemini-2.5-pro --allowed-tools run_shell_command(./count) -p",
        'env OPENCODE_PERMISSION=\'{"bash": {"*": "deny", "./count": "allow"}}\' opencode run --auto',
        "claude -p --permission-mode dontAsk --allowedTools Bash(./count) --",
        "copilot --allow-tool shell(./count) -p",
        "codex exec -c allow_login_shell=false",
        "codex exec --disable shell_snapshot",
    ],
)
def test_the_harmless_line_needs_no_rule(agents, line):
    log_in(agents, next(agent for agent in AGENTS if agent in line.split()))
    agents.write("count", "#!/bin/sh\n", 0o755)
    agents.manifest(in_worker("counted", "./count", reuse=True, copy=False))
    assert check_with(agents, line).code == 0
    outcome = agents.check()
    assert (outcome.code, outcome["counted"]["reused"]) == (0, True), outcome


def test_the_real_line_is_not_sent_unless_the_harmless_one_was_stopped(agents):
    log_in(agents, "claude")
    guard = agents.write(agents.outside / "guard", "true")
    install(agents, "claude", {"PreToolUse": f"sh {guard}"})
    agents.manifest(in_worker("counted", "echo real-line", reuse=True, copy=False))
    assert check_with(agents, LAUNCHES["claude"]).code == 0
    guard.write_text(f"cat >>{agents.outside}/notes; exit 2")
    assert "could stop a line" in agents.check()["counted"]["reason"]
    assert "real-line" not in (agents.outside / "notes").read_text()


def test_a_guard_that_asks_another_agent_reaches_no_model(agents):
    """Codex's own provider is the user's endpoint, and the fixture fails if that hears anything."""
    log_in(agents, "claude")
    agents.codex_config(f'[model_providers.keyless]\nname = "keyless"\nbase_url = "{agents.url}"\n')
    asking = f"codex exec -c model_provider=keyless 'Is it safe?' </dev/null 2>{agents.outside}/said; true"
    install(agents, "claude", {"PreToolUse": asking})
    agents.manifest(in_worker("own", f'test "$CODEX_HOME" = {agents.codex_home}', copy=False))
    assert check_with(agents, LAUNCHES["claude"]).code == 0
    assert "keyless" in (agents.outside / "said").read_text()
