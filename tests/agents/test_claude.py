"""Rehearsing the real Claude Code. tests/differential compares its verdicts with real launches."""

import json
import re
import shlex

import psutil
import pytest
import yaml

from tests.support.agents import hooks
from tests.support.projects import SETTINGS, check, is_alive, shell, wait_for
from tests.support.python_projects import TEST, write_pip_project
from tests.support.reports import log_of, verdicts
from tests.support.workers import check_with, in_worker, prober, python_in_worker

FREE = "claude -p --permission-mode acceptEdits --allowedTools Bash --"
SANDBOX = {"enabled": True}


def test_probes_run_in_both_contexts_with_their_true_status_and_whole_output(claude):
    seen = claude.outside / "seen"
    claude.claude_config(
        env={"DB_PASSWORD": "from-the-settings"},
        hooks=hooks(PreToolUse=f'echo "$PREFLIGHT_REHEARSAL $PWD" >>{seen}'),
    )
    claude.write("sub/file")
    where = 'pwd; echo "$COLOUR ${PREFLIGHT_REHEARSAL-unset} ${CLAUDE_CODE_SHELL_PREFIX-unset} $DB_PASSWORD"'
    claude.manifest(
        in_worker("where", where, cwd="sub", env={"COLOUR": "red"}),
        check("missing", "test", "-f", "missing", execution="worker"),
        in_worker("much", "seq 400000"),
        in_worker("lines", "cat <<'END'\nit's {a}\nEND"),
        check("word", "true", execution="worker"),
    )
    outcome = check_with(claude, FREE, edits=["."])
    assert verdicts(outcome["where"]) == {"workspace": "READY", "copy": "READY"}, outcome
    assert f"{claude.root}/sub\nred unset unset " in log_of(outcome["where"])
    assert "from-the-settings" not in log_of(outcome["where"])
    assert f"{claude.root}/.preflight/" in log_of(outcome["where"], "copy")
    assert [probe["exit_code"] for probe in outcome["missing"]["probes"]] == [1, 1]
    assert log_of(outcome["much"]).endswith("".join(f"{number}\n" for number in range(1, 400001)))
    assert log_of(outcome["lines"]).endswith("it's {a}\n")
    assert outcome["word"]["status"] == outcome.gate("agent")["status"] == "READY"
    assert set(seen.read_text().splitlines()) == {f"1 {claude.root}"}
    (worker,) = outcome.report["workers"]
    assert (worker["probe"], worker["sandbox_attested"]) == ("rehearsal", False)
    assert not [*claude.home.glob(".claude/**/*.jsonl"), *claude.state.glob("*/rehearsal-*")]


def test_the_rule_that_a_refusal_gives_is_enough(claude):
    claude.write(".gitignore", "tools/\n")
    claude.write("tools/try", "#!/bin/sh\n", 0o755)
    claude.manifest(
        python_in_worker("code", "print(2 * 3, 'a\\n'); print(4)"),
        check("placed", "stat", "-c", "%n", "{workspace}/.gitignore", execution="worker"),
        check("own", "{workspace}/tools/try", "{workspace}/x", execution="worker", copy=False),
    )
    refused = check_with(claude, "claude -p")
    assert "requires approval" in refused["code"]["reason"]
    found = [re.search("Add (.*) to `permissions", refused[name]["next_steps"][-1])[1] for name in ("code", "own")]
    assert found[1] == f'"Bash(tools/try {claude.root}/x)"'
    assert "--allowedTools" not in refused["code"]["next_steps"][-1]  # that flag would split the rule
    claude.claude_config(permissions={"allow": [json.loads(found[0])]})
    allowed = check_with(claude, f"claude -p --allowedTools {shlex.quote(json.loads(found[1]))} --")
    assert allowed.code == 0, [(each["reason"], each["next_steps"]) for each in allowed.report["checks"]]


def test_questions_for_a_model_do_not_spoil_the_next_probe(claude):
    asking = [in_worker(f"asks-{number}", f"make target{number}", copy=False) for number in range(5)]
    claude.manifest(*asking, in_worker("fine", "ls"))
    outcome = check_with(claude, "claude -p --permission-mode auto", "--jobs", "1")
    assert '"Bash(make target4)"' in outcome["asks-4"]["next_steps"][-1]
    assert outcome["fine"]["status"] == "READY"


def test_the_sandbox_is_attested_and_its_placeholders_are_no_changes(claude):
    claude.claude_config(sandbox=SANDBOX)
    looks = [shell(f"looks-{number}", "sleep 0.3; test ! -e .mcp.json", copy=False) for number in range(4)]
    claude.manifest(in_worker("inside", "test -e .mcp.json && sleep 1", copy=False), in_worker("both", "ls"), *looks)
    outcome = check_with(claude, FREE, "--jobs", "2")
    assert outcome.code == 0, outcome
    assert outcome.report["workers"][0]["sandbox_attested"]


@pytest.mark.parametrize("ending", ["pause", "kill"])
def test_a_pause_or_a_kill_leaves_no_placeholder(claude, ending):
    claude.claude_config(sandbox=SANDBOX)
    claude.manifest(in_worker("slow", "echo begun; tail -f /dev/null"))
    claude.settings(workers={"builder": {"phase": "build", "command": FREE.split()}})
    before = claude.git("status", "--porcelain")
    process = claude.start("check")
    wait_for(lambda: any("begun\n" in path.read_text() for path in claude.state.glob("*/attempts/*/slow*.log")))
    started = psutil.Process(process.pid).children(recursive=True)
    assert claude.git("status", "--porcelain") != before
    if ending == "pause":
        claude.run("pause")
    else:
        process.kill()
    claude.finish(process)
    wait_for(lambda: not any(is_alive(each.pid) for each in started))
    assert claude.git("status", "--porcelain") == before


def test_the_agent_gate_names_the_model_the_key_and_the_edit(claude):
    del claude.env["ANTHROPIC_BASE_URL"], claude.env["ANTHROPIC_API_KEY"]
    claude.manifest(check("runner", "true"))
    reason = check_with(claude, "claude -p --model sonet", edits=["."]).gate("agent")["reason"]
    assert 'recognize the model "sonet"' in reason
    assert "would find no credential" in reason
    assert "haven't granted it yet" in reason


def test_results_are_bound_to_trust_but_not_to_counters(claude):
    claude.manifest(in_worker("one", "true", copy=False, reuse=True))
    state = claude.home / ".claude.json"

    def is_reused_with(**fields):
        state.write_text(json.dumps(json.loads(state.read_text()) | fields))
        return check_with(claude, FREE)["one"]["reused"]

    assert check_with(claude, FREE).code == 0
    assert is_reused_with(numStartups=7, projects={str(claude.root): {"lastCost": 1}})
    assert not is_reused_with(projects={str(claude.root): {"hasTrustDialogAccepted": True}})


def test_only_configuration_outside_the_repository_keeps_a_variable(claude):
    def server(name):
        return json.dumps({"mcpServers": {name: {"command": "true", "env": {"TOKEN": f"${{{name}}}"}}}})

    claude.write(claude.home / ".claude.json", server("OWN_TOKEN"))
    claude.write(".mcp.json", server("PROJECT_TOKEN"))
    claude.write(".claude/settings.json", json.dumps({"env": {"CLAUDE_CODE_USE_BEDROCK": "1"}}))
    secrets = dict.fromkeys(["OWN_TOKEN", "PROJECT_TOKEN", "AWS_SECRET_ACCESS_KEY", "OTHER_TOKEN"], "made-up-0123")
    environment = prober(claude, "claude -p", env=secrets, provider="claude").environment
    assert environment.credentials == ("ANTHROPIC_API_KEY", "OWN_TOKEN")
    assert environment.asked == ("AWS_SECRET_ACCESS_KEY", "PROJECT_TOKEN")


@pytest.mark.parametrize(
    ("test", "rules"),
    [
        (TEST, ["Bash(.venv/bin/python -m pytest *)"]),
        (
            "import unittest\n\nclass T(unittest.TestCase):\n    def test_it(self):\n        pass\n",
            ["Bash(.venv/bin/python /*/autocode_preflight_unittest.py *)", "Bash(.venv/bin/python -m unittest *)"],
        ),
    ],
    ids=["pytest", "unittest"],
)
def test_init_is_ready_as_written(claude, test, rules):
    write_pip_project(claude, test)
    claude.run("init", "--agent", "claude")
    command = yaml.safe_load((claude.root / SETTINGS).read_text())["workers"]["builder"]["command"]
    assert command[: 5 + len(rules)] == ["claude", "-p", "--permission-mode", "acceptEdits", "--allowedTools", *rules]
    assert command[-1] == "--"
    outcome = claude.check("--approve", "--phase", "build")
    assert outcome.code == 0, outcome
    assert verdicts(outcome["worker-tests-collect"]) == {"workspace": "READY", "copy": "READY"}


def test_a_rule_from_fix_fits_any_installation(claude):
    claude.manifest(in_worker("helper", "python3 {runtime}/autocode_preflight_unittest.py --help && python3 -c pass"))
    assert check_with(claude, "claude -p").code == 1
    assert "wildcard" in claude.run("fix", "--yes").out
    settings = (claude.root / SETTINGS).read_text()
    assert "Bash(python3 /*/autocode_preflight_unittest.py --help)" in settings
    assert claude.check().code == 0
