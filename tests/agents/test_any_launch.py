"""Resumed and interactive starts, flags that are new or lead elsewhere, and Claude Code's auto mode."""

import json
import re
import shlex

import pytest

from preflight_tui.agents.base import Job, load_agent
from preflight_tui.agents.help_text import help_entries
from preflight_tui.common.blockers import BlockedError
from preflight_tui.manifest.settings import AGENTS
from preflight_tui.process.command import discard
from tests.support.agents import hooks, install_as_agent
from tests.support.endpoint import Call
from tests.support.projects import EXEC, check
from tests.support.workers import (
    LAUNCHES,
    builder,
    check_with,
    in_worker,
    log_in,
    prober,
    run_once,
    supervising,
    worker,
)

# Resumed launches

RESUMED = {
    "codex": ("codex exec -s workspace-write resume --last", ".codex/sessions/**/*.jsonl"),
    "opencode": ("opencode run --auto --continue", ".local/share/opencode/opencode.db"),
    "claude": ("claude -p --continue --allowedTools Bash --", ".claude/projects/**/*.jsonl"),
    "gemini": ("gemini --yolo --model gemini-2.5-pro --resume 1 -p", ".gemini/tmp/*/chats/*"),
    "copilot": ("copilot --allow-tool shell --continue -p", ".copilot/session-state/*/*.*"),
}


@pytest.mark.parametrize("agent", AGENTS)
def test_the_stored_session_is_not_touched(agents, agent):
    line, pattern = RESUMED[agent]
    log_in(agents, agent)
    run_once(agents, LAUNCHES[agent])
    stored = {path: path.read_bytes() for path in agents.home.glob(pattern)}
    agents.manifest(in_worker("fine", "true", copy=False))
    outcome = check_with(agents, line)
    assert outcome.code == 0, outcome
    assert stored
    assert {path: path.read_bytes() for path in agents.home.glob(pattern)} == stored


def test_a_loop_that_resumes_a_session_by_its_id_is_rehearsed_with_what_that_keeps(agents):
    log_in(agents, "codex")
    run_once(agents, "codex exec -s read-only")
    (stored,) = agents.codex_home.glob("sessions/**/*.jsonl")
    before = stored.read_bytes()
    run_once(agents, "codex exec --yolo")
    agents.codex_config('sandbox_mode = "workspace-write"\n')
    agents.write("loop", f'#!/bin/sh\nwhile :; do codex exec resume {stored.stem[-36:]} "Go on"; done\n', 0o755)
    agents.manifest(in_worker("write", "touch made && rm made", copy=False))
    assert "read-only sandbox" in check_with(agents, "./loop", provider="codex").out
    assert stored.read_bytes() == before


def test_fix_puts_its_flag_where_a_resumed_codex_takes_it(agents):
    log_in(agents, "codex")
    run_once(agents, "codex exec")
    agents.manifest(in_worker("write", "touch made && rm made", copy=False))
    assert check_with(agents, "codex exec resume --last").code == 1
    assert agents.run("fix", "--yes").code == 0
    assert shlex.join(builder(agents)["command"]) == "codex --sandbox workspace-write exec resume --last"


def test_a_call_that_a_hook_put_off_is_not_made(agents):
    log_in(agents, "claude")
    answer = {"hookSpecificOutput": {"hookEventName": "PreToolUse", "permissionDecision": "defer"}}
    agents.claude_config(hooks=hooks(PreToolUse=f"echo '{json.dumps(answer)}'"))
    with agents.endpoint.playing(call for call in [Call("Bash", {"command": "touch made"})]):
        agents.output(*shlex.split(LAUNCHES["claude"]), "Go")
    agents.manifest(in_worker("fine", "true"))
    assert "a hook put off" in check_with(agents, RESUMED["claude"][0]).gate("agent")["reason"]
    assert not (agents.root / "made").exists()


@pytest.mark.parametrize(
    "line",
    [
        "codex exec resume --last",
        "codex exec resume night",
        "codex resume --last",
        "claude --resume night",
        "gemini --resume latest -i",
        "copilot --continue -i",
        "opencode --continue --prompt",
    ],
)
def test_the_prompt_of_a_resumed_launch_is_not_stored(line):
    found = worker(line, added=["zebra"])
    assert "zebra" not in str(found)
    assert (found.refused, found.rehearsal.prompt_fault) == ((), "")


# Interactive starts


@pytest.mark.parametrize(
    "line",
    [
        "codex --search --no-alt-screen resume --last -s workspace-write",
        "opencode --mini",
        "claude --permission-mode acceptEdits --allowedTools Bash",
        "gemini --yolo --model gemini-2.5-pro",
        "copilot --yolo",
    ],
)
def test_an_interactive_start_is_rehearsed_and_only_its_gate_warns(agents, line):
    log_in(agents, line.split()[0])
    agents.codex_config(f'[projects."{agents.root}"]\ntrust_level = "trusted"\n')
    trust = {"projects": {str(agents.root): {"hasTrustDialogAccepted": True}}, "trustedFolders": [str(agents.root)]}
    for name in (".claude.json", ".copilot/config.json"):
        agents.write(agents.home / name, json.dumps(trust))
    agents.manifest(in_worker("fine", "true", copy=False))
    outcome = check_with(agents, line, edits=["."])
    assert outcome.code == 0, outcome
    assert "headless twin" in outcome.gate("agent")["warnings"][0]
    assert outcome["fine"]["warnings"] == []


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("codex resume", "which session"),
        ("claude --resume", "which session"),
        ("claude --resume night", "which session"),
        ("copilot --resume", "which session"),
        ("gemini", "whether you trust"),
    ],
)
def test_a_question_that_comes_first_blocks(agents, line, words):
    log_in(agents, line.split()[0])
    agents.write(agents.home / ".gemini/trustedFolders.json", "{}")
    agents.manifest(in_worker("fine", "true"))
    assert f"would stop and ask {words}" in check_with(agents, line).gate("agent")["reason"]


@pytest.mark.parametrize(("line", "ending"), [("copilot --allow-tool shell", "`-p`"), ("claude --tools Bash", "`--`")])
def test_a_final_list_is_a_fault_only_if_it_takes_a_prompt(line, ending):
    assert not worker(line).rehearsal.prompt_fault
    assert ending in worker(line, added=["Go"]).rehearsal.prompt_fault


def test_claude_code_with_no_terminal_is_not_asked_for_trust(agents):
    log_in(agents, "claude")
    agents.manifest(check("runner", "true"))
    agents.run("approve")
    with agents.endpoint.playing(iter(())):
        outcome = agents.run(*EXEC, "--", "claude", "Go")
    assert (outcome.code, "twin" in outcome.err) == (0, False), outcome


# Flags

HELPS = {
    "codex": ["", "exec", "exec resume", "exec fork", "exec review", "resume", "fork"],
    "opencode": ["", "run"],
}


@pytest.mark.parametrize("agent", AGENTS)
def test_every_flag_in_the_agents_help_is_known(agents, agent):
    log_in(agents, agent)
    for subcommand in HELPS.get(agent, [""]):
        text = agents.output("sh", "-c", f"{agent} {subcommand} --help 2>&1")
        entries = help_entries(text)
        assert set(re.findall(r"(?m)^ {2,6}(?:-\w, )?(--[\w-]+)(?:$|,| [ <\[])", text)) <= set(entries)
        assert len(entries) > 15
        assert set(entries) - set(load_agent(agent).grammar.names) == set()


def install_newer(project, agent):
    """A release with more flags. It notes its arguments, and gives the real one all but `--pace` and its value."""
    added = "  --pace <speed>  How fast it works\\n  --orbit  Run in the cloud\\n"
    script = f"""#!/bin/bash
echo "$*" >>{project.outside}/starts
[[ ${{*: -1}} != --help ]] || printf -- '{added}'
kept=()
while (($#)); do case $1 in --pace) shift ;; --pace=*) ;; *) kept+=("$1") ;; esac; shift; done
exec {project.real_bin / agent} "${{kept[@]}}"
"""
    install_as_agent(project, agent, script)
    return project.outside / "starts"


@pytest.mark.parametrize("agent", AGENTS)
def test_an_accepted_flag_is_passed_on_with_its_value_and_without_the_prompt(agents, agent):
    log_in(agents, agent)
    starts = install_newer(agents, agent)
    agents.manifest(in_worker("fine", "true", copy=False))
    line = LAUNCHES[agent].replace(" ", " --pace slow ", 1)
    outcome = check_with(agents, f"{line} zebra", accept=["--pace"])
    assert outcome.code == 0, outcome
    assert "--pace slow" in starts.read_text().splitlines()[-1]
    assert "zebra" not in starts.read_text()


def test_a_new_flag_blocks_with_its_help_until_fix_may_accept_it(agents):
    log_in(agents, "codex")
    starts = install_newer(agents, "codex")
    agents.manifest(in_worker("fine", "true", copy=False))
    gate = check_with(agents, "codex exec --pace slow").gate("agent")
    assert (gate["kind"], "--pace <speed> How fast it works" in gate["reason"]) == ("flag-not-accepted", True)
    assert agents.run("fix", "--yes").code == 1
    assert "slow" not in starts.read_text()
    assert agents.run("fix", "--yes", "--allow", "accept:--pace").code == 0
    assert builder(agents)["accept"] == ["--pace"]
    assert re.search("--pace slow .*model_provider.* -$", starts.read_text(), re.MULTILINE)  # it confirms the redirect


def test_an_accepted_flag_does_not_take_the_prompt_for_its_value(agents):
    log_in(agents, "codex")
    starts = install_newer(agents, "codex")
    agents.manifest(in_worker("fine", "true", copy=False))
    assert "may be the prompt" in check_with(agents, "codex exec --pace", accept=["--pace"]).gate("agent")["reason"]
    assert agents.run(*EXEC, "--arg", "zebra").code == 125
    assert "zebra" not in starts.read_text()


def test_another_value_of_an_accepted_flag_makes_another_worker():
    assert len({worker(f"codex exec --pace {pace}", accept=["--pace"]).id for pace in ("slow", "fast")}) == 2


@pytest.mark.parametrize(
    ("flag", "words"),
    [("--sandbx", "nearest: --sandbox"), ("--cloud", "can't reproduce"), ("--orbit", "Run in the cloud")],
)
def test_some_flags_cannot_be_accepted(agents, flag, words):
    log_in(agents, "codex")
    starts = install_newer(agents, "codex")
    starts.touch()
    agents.manifest(in_worker("fine", "true"))
    assert words in check_with(agents, f"codex exec {flag}", accept=[flag]).gate("agent")["reason"]
    assert flag not in starts.read_text()


@pytest.mark.parametrize("line", ["claude -p -w night", "gemini --worktree=night -p", "codex exec --worktree"])
def test_a_worktree_flag_gives_two_commands_that_work(agents, line):
    log_in(agents, line.split()[0])
    agents.manifest(in_worker("fine", "true"))
    making, launching = re.findall("`(.*?)`", check_with(agents, line).gate("agent")["recovery"])
    agents.commit()
    agents.output(*shlex.split(making))
    assert launching == f"preflight -C {agents.root}-builder exec --phase build --role builder"
    assert agents.root.with_name(f"{agents.root.name}-builder").is_dir()


# Asking for a line


def test_a_line_that_codex_takes_for_an_edit_is_not_asked_for(agents):
    log_in(agents, "codex")
    line = "cd . && apply_patch <<'END'\n*** Begin Patch\n*** Add File: made\n+text\n*** End Patch\nEND"
    codex = prober(agents, LAUNCHES["codex"])
    with supervising(agents) as supervisor, codex.started(supervisor), pytest.raises(BlockedError, match="an edit"):
        codex.require_permitted(Job(["sh", "-c", line], agents.root, 10), discard)
    assert not (agents.root / "made").exists()


# Auto mode


def test_fix_proves_the_rules_that_take_the_decision_from_auto_mode(agents):
    log_in(agents, "claude")
    agents.write("package.json", '{"scripts": {"test": "true"}}')
    agents.write("run.py")
    script = check("script", "python3", "{workspace}/run.py", execution="worker")
    agents.manifest(check("test", "npm", "test", execution="worker", copy=False), script)
    assert check_with(agents, "claude -p --permission-mode auto")["test"]["kind"] == "left-to-model"
    outcome = agents.run("fix", "--yes")
    assert outcome.code == 0, outcome
    assert "Bash(npm test)" in builder(agents)["command"]
    assert "API_KEY" not in outcome.out
