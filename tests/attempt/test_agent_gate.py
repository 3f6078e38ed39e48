"""What an attempt asks of a rehearsed agent, and how it reports one that does not start."""

import json
from xml.etree import ElementTree

import pytest

from tests.support.agents import (
    hooks,
    install_wrapper,
)
from tests.support.console import console
from tests.support.projects import check, wait_for
from tests.support.workers import check_with, in_worker, role

CLAUDE = "claude -p --allowedTools Bash --"
CODEX = "codex exec -s workspace-write"


@pytest.fixture
def project(agents):
    agents.settle_in()
    agents.claude_config()
    return agents


def gate(outcome, name="agent"):
    (found,) = [entry for entry in outcome.report["gates"] if entry["id"] == name]
    return found


def hook(project, event, script):
    """The hook's own script only loads the one that is returned, so that no binding could cover it."""
    inner = project.write(project.outside / "inner.sh", script)
    outer = project.write(project.outside / "hook.sh", f"#!/bin/sh\n. '{inner}'\n", 0o755)
    project.claude_config(hooks=hooks(**{event: str(outer)}))
    return inner


def test_a_reused_command_is_still_put_to_the_agent_in_each_context(project):
    asked, ran = project.outside / "asked", project.outside / "ran"
    guard = hook(project, "PreToolUse", f"cat >> '{asked}'; echo >> '{asked}'\n")
    project.write("probe", f"#!/bin/sh\necho >> '{ran}'\n", 0o755)
    project.manifest(
        check("kept", "./probe", "{workspace}/data", execution="worker", reuse=True), in_worker("plain", "true")
    )
    assert check_with(project, CLAUDE).code == 0
    ran.unlink()
    asked.unlink()

    outcome = project.check()
    assert outcome.code == 0, outcome
    assert [entry["reused"] for entry in (outcome["kept"], outcome["plain"], gate(outcome))] == [True, False, False]
    lines = [json.loads(line)["tool_input"]["command"] for line in asked.read_text().splitlines() if line]
    assert ["/.preflight/" in line for line in lines if line.endswith("/data")] == [False, True]
    assert not ran.exists()

    guard.write_text("if grep -q '[.]preflight/.*data'; then echo 'not in there' >&2; exit 2; fi\n")
    resumed = project.run("resume", "--json")
    assert (resumed.code, resumed["kept"]["reused"], gate(resumed)["reused"]) == (0, True, True)
    refused = project.run("exec", "--phase", "build", "--arg", "Go")
    assert refused.code == 125, refused
    entry = project.status()["kept"]
    assert (entry["status"], [probe["context"] for probe in entry["probes"]]) == ("BLOCKED", ["copy"])
    assert "not in there" in entry["reason"]


def test_a_hook_that_changed_during_a_hold_keeps_the_launch_held(project):
    guard, up = hook(project, "PreToolUse", ""), project.outside / "up"
    project.manifest(in_worker("plain", "echo tests", copy=False), check("db", "test", "-e", str(up), copy=False))
    project.settings(workers={"builder": role(CLAUDE)})
    project.run("approve")
    process = project.start("exec", "--phase", "build", "--retry", "0.1", "--arg", "Go")

    def errors():
        assert process.poll() is None, project.finish(process)
        return "".join(error for launch in project.launches() for error in launch["errors"])

    wait_for(errors)
    guard.write_text("if grep -q 'echo tests'; then echo 'no tests today' >&2; exit 2; fi\n")
    up.touch()
    wait_for(lambda: "no tests today" in errors())


def test_every_phase_with_a_role_has_the_gate(project):
    del project.env["LOCAL_API_KEY"]
    project.manifest(check("a", "true"))
    project.settings(workers={"reviewer": role(CODEX, phase="validate")})
    outcome = project.check()
    assert (outcome.code, gate(outcome)["phase"], gate(outcome)["status"]) == (1, "validate", "BLOCKED")
    assert "LOCAL_API_KEY" in gate(outcome)["reason"]
    assert not outcome.report["workers"][0]["permissions_checked"]


def test_a_launch_with_its_own_command_has_the_gate_and_leaves_later_checks_alone(project):
    del project.env["LOCAL_API_KEY"]
    project.manifest(check("a", "true"))
    project.run("approve")
    outcome = project.run("exec", "--phase", "build", "--", "codex", "exec", "Go")
    assert (outcome.code, "LOCAL_API_KEY" in outcome.err) == (125, True), outcome
    later = project.check()
    assert later.code == 0, later
    assert [entry["id"] for entry in later.report["launches"][0]["checks"]] == ["agent"]


def test_a_launch_that_cannot_be_rehearsed_starts_with_a_warning_only_if_nothing_else_needs_it(project):
    """Codex refuses the flag, so the launch ends at once, with Codex's own status."""
    line = "codex exec --no-such-flag"
    project.manifest(check("a", "true"))
    entry = gate(check_with(project, line))
    assert (entry["status"], entry["summary"], entry["probes"]) == ("READY", "not rehearsed", [])
    outcome = project.run("exec", "--phase", "build")
    assert (outcome.code, "unexpected argument '--no-such-flag'" in outcome.err) == (2, True), outcome
    assert outcome.err.count("Warning: The launch can't be rehearsed") == 1
    assert gate(check_with(project, line, edits=["."]))["status"] == "BLOCKED"
    project.manifest(in_worker("a", "true"))
    assert gate(check_with(project, line))["status"] == "BLOCKED"


async def test_an_agent_that_does_not_start_is_told_once(project):
    project.manifest(*(in_worker(name, "true") for name in ("first", "second")))
    project.codex_config('sandbox_mode = "sideways"\nmodel_reasoning_summary = "never-heard-of"\n')
    outcome = check_with(project, CODEX)
    reason = gate(outcome)["reason"]
    assert (outcome.code, gate(outcome)["status"]) == (1, "BLOCKED")
    for entry in outcome.report["checks"]:
        assert (entry["status"], entry["reason"], entry["stopped_by"]) == ("PENDING", "not run", "agent")
    text = project.run("status").out
    assert (text.count(reason), text.count("RECOVERY"), text.count("see the agent gate")) == (1, 1, 2)
    markdown = project.run("report").out
    assert markdown.count("\n### ") == 1
    assert "Mend first" not in text + markdown
    junit = ElementTree.fromstring(project.run("report", "--format", "junit").out)
    assert (junit.get("failures"), junit.get("skipped")) == ("1", "2")
    only = project.check("--only", "first")
    assert (only.code, gate(only)["reason"]) == (1, reason)
    async with console(project, watch=True) as operator:
        assert operator.main_screen.selected.name == "agent"
        await operator.press("j")
        await operator.sees("The agent gate says why.")
        assert "RECOVERY" not in operator.screen


def test_a_worker_with_no_agent_gate_is_told_once_on_the_worker_gate(shop):
    shop.manifest(*(in_worker(name, "true") for name in ("first", "second")))
    outcome = check_with(shop, "env")
    assert (outcome.code, outcome.report["errors"]) == (1, [gate(outcome, "worker")["reason"]])
    assert [entry["stopped_by"] for entry in outcome.report["checks"]] == ["worker"] * 2
    assert shop.run("status").out.count("can't be probed") == 1


def test_a_launch_shows_only_the_results_of_its_own_attempts(project):
    """The role's command is the launch's at first, so a later check replaces that worker's results."""
    up = project.write(project.outside / "up")
    project.manifest(in_worker("db", f"test -e '{up}'", copy=False))
    project.settings(workers={"builder": role(CODEX, probe="helper")})
    install_wrapper(project, "codex")
    project.run("approve")
    assert project.run("exec", "--phase", "build").code == 0
    up.unlink()
    assert project.check().code == 1
    up.touch()
    outcome = check_with(project, "codex exec -s read-only", probe="helper")
    assert (outcome.code, outcome.report["launches"][0]["checks"]) == (0, [])
    assert "✗" not in project.run("status").out


@pytest.mark.parametrize("event", ["SessionStart", "PreToolUse"])
def test_a_hook_that_ran_is_named_when_source_changes(project, event):
    hook(project, event, f"echo $$ >> '{project.root}/notes.txt'\n")
    project.manifest(in_worker("a", "true", copy=False))
    outcome = check_with(project, CLAUDE)
    told = outcome.err if event == "SessionStart" else outcome["a"]["reason"]
    assert outcome.code == (0 if event == "SessionStart" else 1), outcome
    assert "notes.txt" in told
    assert event in told and "hook.sh" in told
