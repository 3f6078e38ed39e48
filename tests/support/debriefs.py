"""Real agents that allow only scripts, deny `git push`, and have a hook that refuses the word `guarded`."""

import json

from tests.support.agents import copilot_hooks, hooks
from tests.support.calls import shell_calls
from tests.support.equipment import settle
from tests.support.projects import EXEC, check
from tests.support.workers import role

LAUNCHES = {
    "claude": "claude -p --",
    "codex": "codex exec --sandbox workspace-write --dangerously-bypass-hook-trust",
    "copilot": "copilot --trust-folder --allow-tool 'shell(sh)' --deny-tool 'shell(git push)' -p",
    "gemini": "gemini --model gemini-2.5-pro --allowed-tools 'run_shell_command(sh)' --allowed-tools invoke_agent -p",
    "opencode": "opencode run --agent build",
}
PROMPT = "Add the cart.\nThen test it."
_GUARD = "if grep -q guarded; then echo 'not on my watch' >&2; exit 2; fi"
_COPILOT_GUARD = """if grep -q guarded; then echo '{"permissionDecision": "deny"}'; fi"""
_PLUGIN = """
export const Guard = async () => ({
  "tool.execute.before": async (_, call) => {
    if (JSON.stringify(call.args).includes("guarded")) throw new Error("not on my watch");
  },
});
"""
_GEMINI_RULE = (
    'rule = [{toolName = "run_shell_command", commandPrefix = "git push", decision = "deny", priority = 900}]'
)


def restrict(project, agent, *, has_hook=False, has_sandbox=False, launch=None, **settings):
    """Set the agent up, as the builder of an approved project."""
    settle(project, agent)
    match agent:
        case "claude":
            project.claude_config(
                permissions={"allow": ["Bash(sh *)"], "deny": ["Bash(git push *)"]},
                hooks=hooks(PreToolUse=_GUARD) if has_hook else {},
                sandbox={"enabled": has_sandbox, "autoAllowBashIfSandboxed": False},
            )
        case "codex":
            project.write(project.codex_home / "rules/own.rules", 'prefix_rule(["git", "push"], decision="forbidden")')
            if has_hook:
                project.write(project.codex_home / "hooks.json", json.dumps({"hooks": hooks(PreToolUse=_GUARD)}))
        case "copilot":
            project.copilot_config(hooks=copilot_hooks(preToolUse=_COPILOT_GUARD) if has_hook else {})
        case "gemini":
            project.gemini_config(hooks=hooks(BeforeTool=_GUARD) if has_hook else {})
            project.write(project.home / ".gemini/policies/own.toml", _GEMINI_RULE)
        case "opencode":
            commands = {"*": "deny", "sh *": "allow", "echo *": "allow", "git push*": "deny"}
            tools = {"shop_*": {"*": "deny", "never": "ask"}}
            project.opencode_config(permission={"external_directory": "deny", "bash": commands} | tools)
            if has_hook:
                project.write(project.opencode_home / "plugins/guard.js", _PLUGIN)
    project.write_all(
        {
            "ok.sh": "echo fine\n",
            "fail.sh": "echo looking\necho 'error: no such shelf'\necho bye\nexit 3\n",
            "outside.sh": f"touch {project.home}/made\n",
            "Makefile": "test:\n\t@echo tests pass\n",
        }
    )
    project.manifest(check("fine", "true", copy=False))
    project.settings(workers={"builder": role(launch or LAUNCHES[agent])}, **settings)
    project.commit()
    assert project.run("approve").code == 0


def launch(project, script, *flags, prompt=PROMPT):
    """The outcome of `exec`, with the answers that the model got as `answers`."""
    with project.endpoint.playing(script) as answers:
        outcome = project.run(*EXEC, "--arg", prompt, *flags)
    outcome.answers = [answer.text for answer in answers]
    return outcome


def launch_lines(project, agent, *lines):
    outcome = launch(project, shell_calls(agent, *lines))
    assert outcome.code == 0, outcome
    return outcome


def last_debrief(project):
    last = project.launches()[-1]
    assert last["debrief"], last["notes"]
    return last["debrief"]


def causes(debrief):
    """By the command or, for another call, the tool."""
    return {denial["command"] or denial["tool"]: denial["by"] for denial in debrief["denied"]}
