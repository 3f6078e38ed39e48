"""Each real agent's launch, read back from the transcript that the agent itself writes."""

import json
import re
import shlex
import threading
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from preflight_tui.manifest.settings import AGENTS
from tests.support.calls import delegating, edit_call, shell_call, shell_calls, tool_call
from tests.support.debriefs import LAUNCHES, causes, last_debrief, launch, launch_lines, restrict
from tests.support.endpoint import FAREWELL, Call
from tests.support.equipment import declare_servers, server
from tests.support.projects import EXEC, PREFLIGHT, contents, wait_for
from tests.support.workers import role, run_once

UNLISTED = {"codex": "rm -rf build"}
"""Codex runs nearly anything, in its sandbox."""


@pytest.mark.parametrize("agent", AGENTS)
def test_each_denial_has_its_cause_and_a_resumed_session_counts_only_its_new_part(agents, agent):
    declare_servers(agents, agent, shop=server(agents, "works"))
    # Copilot CLI resumes no session with `--trust-folder`.
    agents.write(agents.home / ".copilot/config.json", json.dumps({"trustedFolders": [str(agents.root)]}))
    agents.write("once.sh", "exit 1")
    restrict(agents, agent, has_hook=True, has_sandbox=True, launch=LAUNCHES[agent].replace(" --trust-folder", ""))
    unlisted, has_sandbox = UNLISTED.get(agent, "make test"), agent in ("claude", "codex")

    def script():
        yield from shell_calls(agent, "sh ok.sh", "sh fail.sh", "sh once.sh")
        agents.write("once.sh", "true")
        yield from shell_calls(
            agent, "sh once.sh", "git push", "git push", "sh ok.sh guarded", "sh outside.sh", unlisted
        )
        if agent == "codex":  # a model would think for longer than its servers take to start
            yield Call("list_mcp_resources", {"server": "shop"})
        yield tool_call(agent, "shop", "put.item")
        yield from delegating(agent, "git push --tags")

    assert launch(agents, script()).code == 0
    first = agents.launches()[-1]
    debrief = last_debrief(agents)
    by_rule, by_none = ("unknown", "unknown") if agent == "gemini" else ("rule", "no-rule")
    tool = {"claude": "shop/put_item", "opencode": "shop/put_item"}.get(agent, "shop/put.item")
    assert causes(debrief) == {
        "git push": by_rule,
        "git push --tags": by_rule,
        "sh ok.sh guarded": "unknown" if agent == "opencode" else "hook",
        unlisted: by_none,
        tool: by_none,
        **({"sh outside.sh": "sandbox"} if has_sandbox else {}),
    }
    assert [(each["command"], each["count"]) for each in debrief["denied"] if each["count"] > 1] == [("git push", 2)]
    assert all(each["reason"] for each in debrief["denied"])
    assert debrief["failed"] == [{"command": "sh fail.sh", "exit_code": 3, "key_line": "error: no such shelf"}]
    assert debrief["calls"] == {"codex": 14, "gemini": 13}.get(agent, 12)
    assert (debrief["prompt"], debrief["last_message"]) == ("Add the cart.", FAREWELL)
    assert debrief["tokens"] >= 2 * 12
    assert (first["outcome"], first["notes"]) == ("succeeded", [])

    with agents.endpoint.playing(shell_calls(agent, "git push --force")):
        resumed = agents.run(*shlex.split(debrief["resume"])[1:])
    assert resumed.code == 0, resumed
    assert b"sh fail.sh" in agents.endpoint.requests[-1].content
    second = last_debrief(agents)
    assert (causes(second), second["failed"]) == ({"git push --force": by_rule}, [])
    assert (second["calls"], second["tokens"], second["prompt"]) == (1, 4, "Go on with the task.")
    assert second["resume"] == debrief["resume"]
    if agent == "claude":
        assert 0 < second["cost_usd"] < debrief["cost_usd"] / 4
    elif agent != "opencode":
        assert second["cost_usd"] is None


@pytest.mark.parametrize("agent", AGENTS)
def test_two_launches_in_one_folder_never_mix(agents, agent):
    restrict(agents, agent)
    both_are_running = threading.Barrier(2, timeout=120)

    def script(word):
        yield shell_call(agent, f"git push {word}")
        both_are_running.wait()

    with agents.endpoint.playing(iter(()), apples=script("apples"), pears=script("pears")):
        started = []
        for word in ("apples", "pears"):
            started.append(agents.start(*EXEC, "--arg", word))
            wait_for(lambda: sum(bool(each["debrief"]) for each in agents.launches()) == len(started), 120)
        assert [agents.finish(each).code for each in started] == [0, 0]
    assert [list(causes(each["debrief"])) for each in agents.launches()] == [["git push apples"], ["git push pears"]]


@pytest.mark.parametrize("agent", AGENTS)
def test_max_denials_ends_the_agent_and_the_notifier_hears_of_the_first(agents, agent):
    events = agents.outside / "events"
    restrict(agents, agent, notify=["sh", "-c", f"cat >> {events}"])
    agents.write("forever.sh", "while :; do sleep 1; done\n")

    def script():
        yield shell_call(agent, "git push one")
        wait_for(events.exists)
        yield from shell_calls(agent, "git push two", *["sh forever.sh"] * 10)

    outcome = launch(agents, script(), "--max-denials", "2")
    assert outcome.code == 124
    assert "was ended by --max-denials · 2 denied" in outcome.err
    denied, ended = map(json.loads, events.read_text().splitlines())
    assert (denied["event"], ended["event"]) == ("denied", "failed")
    assert "git push one" in denied["text"] and "still running" in denied["text"]
    (last,) = agents.launches()
    assert (last["outcome"], last["timed_out"], last["debrief"]["denied_count"]) == ("failed", False, 2)


@pytest.mark.parametrize("agent", AGENTS)
def test_a_killed_agent_leaves_what_it_had_written(agents, agent):
    restrict(agents, agent)
    agents.write("forever.sh", "while :; do sleep 1; done\n")
    with agents.endpoint.playing(shell_calls(agent, "git push", *["sh forever.sh"] * 10)):
        process = agents.start(*EXEC, "--arg", "Work.", "--timeout", "600")
        wait_for(lambda: any("forever.sh" in path.read_text() for path in agents.state.glob("*/launches/*.calls")), 120)
        own = psutil.Process(agents.launches()[0]["pid"])
        processes = [own, *own.children(recursive=True)]
        for end in (psutil.Process.suspend, psutil.Process.kill):
            for each in processes:
                with suppress(psutil.Error):
                    end(each)
        assert agents.finish(process).code == -9
    (last,) = agents.launches()
    assert list(causes(last["debrief"])) == ["git push"]
    assert any("has no result for 1 call" in note for note in last["notes"]), last


@pytest.mark.parametrize("agent", ["claude", "codex"])
def test_a_denial_that_a_filter_hides_is_seen(agents, agent):
    restrict(agents, agent, has_sandbox=True)
    agents.write("errors.txt", "EROFS\n")
    launch_lines(agents, agent, "sh outside.sh 2>&1 | tail -5", "cat errors.txt | head")
    assert causes(last_debrief(agents)) == {"sh outside.sh 2>&1 | tail -5": "sandbox"}


def test_the_resume_command_keeps_flags_where_the_prompt_was_piped(agents):
    restrict(agents, "claude", launch="claude -p")
    with agents.endpoint.playing(iter(())):
        agents.output("sh", "-c", f"echo Work. | {PREFLIGHT} {shlex.join(EXEC)} --arg=--model --arg sonnet")
    assert last_debrief(agents)["resume"].endswith("--arg=--model --arg sonnet --arg 'Go on with the task.'")
    refused = agents.run(*EXEC, "--resume", "", "--arg", "Work.")
    assert (refused.code, "not a session's id" in refused.err) == (125, True)


def test_what_codex_is_refused_inside_a_script(agents):
    restrict(agents, "codex", has_hook=True)
    scripts = [
        'text(await tools.exec_command({cmd: "sh fail.sh"}))',
        "const result = await tools.exec_command({cmd: 'sh outside.sh'}); text(result.output)",
        'text(await tools.exec_command({"cmd": "sh outside.sh \\"again\\""}))',
        'await tools.exec_command({cmd: "sh ok.sh"}); await tools.exec_command({cmd: `git push`})',
        'text(await tools.exec_command({cmd: "sh ok.sh guarded"}))',
        'await tools.exec_command({cmd: "rm -rf build"}); await tools.exec_command({cmd: "echo never"})',
        'await tools.exec_command({cmd: ["git", "push", "--all"].join(" ")})',
        "text(await tools.exec_command({cmd: 'echo Command blocked by PreToolUse hook, EROFS'}))",
    ]
    calls = [*(Call("exec", script) for script in scripts), edit_call("codex", agents.home / "new")]
    assert launch(agents, (call for call in calls)).code == 0
    debrief = last_debrief(agents)
    assert causes(debrief) == {
        "sh outside.sh": "sandbox",
        'sh outside.sh "again"': "sandbox",
        "git push": "rule",
        "sh ok.sh guarded": "hook",
        "rm -rf build": "no-rule",
        "exec": "rule",
        "apply_patch": "no-rule",
    }
    assert debrief["denied_count"] == 7
    assert [each["command"] for each in debrief["failed"]] == ["sh fail.sh"]


def test_a_codex_subagent_does_not_repeat_its_parents_denials(agents):
    restrict(agents, "codex")

    def script():
        yield shell_call("codex", "git push")
        yield Call("spawn_agent", {"message": "Do the marmalade.", "task_name": "part"}, "collaboration")
        yield Call("wait_agent", {"timeout_ms": 120_000}, "collaboration")

    with agents.endpoint.playing(script(), NEW_TASK=iter(())):
        assert agents.run(*EXEC, "--arg", "Work.").code == 0
    assert [path.read_text().count('git push\\"') > 0 for path in agents.codex_home.rglob("rollout-*")] == [True, True]
    assert last_debrief(agents)["denied_count"] == 1


@pytest.mark.parametrize(
    ("agent", "line"),
    [
        ("claude", "claude -p --continue --"),
        ("claude", "claude -p --continue --fork-session --"),
        ("codex", "codex exec resume --last"),
        ("opencode", "opencode run --agent build --continue --fork"),
    ],
)
def test_a_launch_with_no_id_is_found_by_its_prompt(agents, agent, line):
    restrict(agents, agent, launch=line)
    with agents.endpoint.playing(shell_calls(agent, "git push old")):
        agents.output(*shlex.split(LAUNCHES[agent]), "Begin.")
    launch_lines(agents, agent, "git push new")
    debrief = last_debrief(agents)
    assert (list(causes(debrief)), debrief["tokens"]) == (["git push new"], 4)
    assert "--fork-session" not in line or debrief["cost_usd"] is None


def test_a_script_gets_no_tag_and_a_doubt_gives_no_debrief(agents):
    script = agents.write(agents.outside / "run.sh", '#!/bin/sh\necho "$#" >>"$0.calls"\nexec claude -p "$1"\n', 0o755)
    restrict(agents, "claude")
    agents.settings(workers={"builder": role(str(script), provider="claude")})
    agents.run("approve")
    launch_lines(agents, "claude", "git push")
    debrief = last_debrief(agents)
    assert (list(causes(debrief)), debrief["resume"]) == (["git push"], None)
    assert set(Path(f"{script}.calls").read_text().split()) == {"1"}

    def with_a_second_session():
        yield shell_call("claude", "git push")
        agents.output("claude", "-p", "Add the cart.\nThen test it. And the marmalade.")

    with agents.endpoint.playing(with_a_second_session(), marmalade=iter(())):
        assert agents.run(*EXEC, "--arg", "Add the cart.\nThen test it.").code == 0
    last = agents.launches()[-1]
    assert last["debrief"] is None
    assert "can't be told from that of another" in last["notes"][0]
    assert "denials unknown" in agents.run("status").out
    assert "script" in agents.run(*EXEC, "--resume", "abc").err


def test_a_launch_that_stores_no_transcript_says_so(agents):
    restrict(agents, "claude", launch="claude -p --no-session-persistence --")
    refused = agents.run(*EXEC, "--arg", "Work.", "--max-denials", "1")
    assert (refused.code, "leaves no transcript" in refused.err) == (125, True)
    launch_lines(agents, "claude", "git push")
    last = agents.launches()[-1]
    assert (last["debrief"], "--no-session-persistence" in last["notes"][0]) == (None, True)
    assert "--no-session-persistence" in agents.run("learn").err


def test_secrets_are_masked_and_an_agents_text_stays_text(agents):
    restrict(agents, "claude")
    agents.env["DEPLOY_TOKEN"] = "withheld-value-0123"
    lines = [
        "make test KEY1=made-up-key-0123",
        "make withheld-value-0123",
        "curl -H 'Authorization: Bearer found-in-a-file' https://me:its-password@localhost",
        "make '[bold]red[/] | <b> \x9b2J'",
    ]
    launch_lines(agents, "claude", *lines)
    printed = [
        agents.run(*words) for words in (["status"], ["logs", "builder"], ["report"], ["learn"], ["learn", "--json"])
    ]
    stored = b"".join(content for path, (_, content) in contents(agents.state).items() if "launches" in path.parts)
    everything = "".join(each.out + each.err for each in printed) + stored.decode()
    assert not re.search("made-up-key|withheld-value|found-in-a-file|its-password|\x9b", everything)
    assert "make '[bold]red[/] | <b> \\x9b2J'" in printed[0].out
    assert r"\[bold\]red\[/\] \| \<b\>" in printed[2].out
    assert [each["why_not"] for each in printed[4].report["lessons"]] == ["It holds a secret."] * 3, printed[0].out


@pytest.mark.parametrize("agent", AGENTS)
def test_the_history_is_read_without_a_write(agents, agent):
    restrict(agents, agent)
    run_once(agents, LAUNCHES[agent])
    before = contents(agents.home)
    assert agents.run("learn", "--history", "--json").report["sessions"] == {agent: 1}
    assert contents(agents.home) == before
