"""What `fix` offers for the real Claude Code."""

import json
import shlex

from tests.support.projects import check
from tests.support.reports import log_of, proven
from tests.support.workers import BIND, builder, check_with, in_worker, python_in_worker


def test_each_rule_allows_its_command_and_no_other(claude):
    claude.write("try", "#!/bin/sh\n", 0o755)
    claude.write("sub/file")
    checks = [
        in_worker("piped", "./try a | ./try b", copy=False),
        in_worker("nested", './try "$(./try c)" d', copy=False),
        check("placed", "{workspace}/try", "{workspace}/x", execution="worker", cwd="sub"),
    ]
    claude.manifest(*checks)
    own = {"permissions": {"allow": ["WebSearch"], "deny": ["WebFetch"]}}
    refused = check_with(claude, f"timeout 600 claude -p --settings {shlex.quote(json.dumps(own))}", edits=["."])
    assert 'Add "Bash(./try a)", "Bash(./try b)" to' in refused["piped"]["next_steps"][-1]
    outcome = claude.run("fix", "--yes", "--json")
    assert proven(outcome) == {"agent": ["write"]} | {each["id"]: [f"allow:{each['id']}"] for each in checks}
    assert (outcome.code, outcome.err.count("wildcard") > 0) == (0, True), outcome
    own["permissions"]["allow"].append('Bash(./try "$(./try c)" d)')
    rules = ["./try a", "./try b", f"../try {claude.root}/x", f"../try {claude.root}/.preflight/*/x"]
    assert builder(claude)["command"] == [
        *("timeout", "600", "claude", "-p", "--settings", json.dumps(own), "--permission-mode", "acceptEdits"),
        *(word for rule in rules for word in ("--allowedTools", f"Bash({rule})")),
        "--",
    ]
    claude.manifest(in_worker("other", "./try a b", copy=False))
    assert claude.check("--approve")["other"]["status"] == "BLOCKED"


def test_a_hook_is_accepted_and_set_off_only_when_it_is_named(claude):
    plugin, ran = claude.outside / "plugin", claude.outside / "ran"
    hook = {"matcher": "Bash", "hooks": [{"type": "command", "command": "touch", "args": [str(ran)]}]}
    claude.write(plugin / ".claude-plugin/plugin.json", json.dumps({"name": "own"}))
    claude.write(plugin / "hooks/hooks.json", json.dumps({"hooks": {"PostToolUse": [hook]}}))
    claude.manifest(in_worker("one", "true", copy=False), in_worker("two", "true", copy=False))
    check_with(claude, f"claude --plugin-dir {plugin} -p --allowedTools Bash --")
    outcome, name = claude.run("fix", "--yes", "--json"), f"PostToolUse: touch {ran}"
    offered = [(each["name"], each["needs_allow"]) for each in outcome.report["fixes"][0]["candidates"]]
    assert (outcome.code, offered, ran.exists()) == (1, [(f"accept:{name}", True)], False), outcome
    outcome = claude.run("fix", "--yes", "--allow", f"accept:{name}")
    assert (outcome.code, builder(claude)["accept"], ran.exists()) == (0, [name], True), outcome


def test_in_its_sandbox_only_unix_sockets_need_a_change(claude):
    claude.claude_config(sandbox={"enabled": True})
    claude.manifest(
        python_in_worker("unix", "import socket; socket.socket(socket.AF_UNIX)", copy=False),
        python_in_worker("port", BIND, copy=False),
        in_worker("stage", "git add new", copy=False),
        in_worker("stage-all", "git add -A", copy=False),
    )
    claude.commit()
    claude.git("worktree", "add", "-q", "../feature")
    claude.root = claude.root.with_name("feature")
    claude.write("new", "text")
    outcome = check_with(claude, "claude -p --permission-mode acceptEdits --allowedTools Bash --")
    assert (outcome["port"]["status"], outcome["stage"]["status"]) == ("READY", "READY"), outcome
    assert "Name the files to stage" in str(outcome["stage-all"]), log_of(outcome["stage-all"])
    outcome = claude.run("fix", "unix", "--yes", "--json")
    assert (proven(outcome), outcome["unix"]["status"]) == ({"unix": ["sockets"]}, "READY")
    assert "outside the sandbox" in outcome.err


def test_a_deny_rule_and_a_file_of_settings_are_left_alone(claude):
    text = json.dumps({"permissions": {"deny": ["Bash(make *)"]}, "sandbox": {"enabled": True}})
    path = claude.write("own.json", text)
    claude.manifest(check("tests", "make", "--version", execution="worker", copy=False))
    check_with(claude, "claude -p --settings own.json")
    before, outcome = builder(claude), claude.run("fix", "--yes", "--json")
    (fix,) = outcome.report["fixes"]
    assert [each["name"] for each in fix["candidates"]] == ["allow:tests", "write"]
    assert (outcome.code, builder(claude), path.read_text()) == (1, before, text)
    assert "`permissions.deny`" in outcome.err
