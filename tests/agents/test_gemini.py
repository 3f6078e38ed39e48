"""Rehearsing the real Gemini CLI. tests/differential compares its verdicts with real launches."""

import json
import re
import shlex

import pytest
import yaml

from preflight_tui.agents.base import load_agent
from tests.support.agents import hooks
from tests.support.projects import SETTINGS, check, contents
from tests.support.python_projects import write_pip_project
from tests.support.reports import log_of, verdicts
from tests.support.visual_task import install
from tests.support.workers import check_with, in_worker, prober, python_in_worker, role, supervising

FREE = "gemini --yolo -p"
GOOGLE_LOGIN = {"auth": {"selectedType": "oauth-personal"}}


@pytest.fixture
def gemini(agents):
    agents.gemini_config()
    return agents


def test_probes_run_in_both_contexts_with_their_true_status_and_whole_output(gemini):
    seen = gemini.outside / "seen"
    gemini.gemini_config(
        hooks=hooks(BeforeTool=f'echo "$PREFLIGHT_REHEARSAL $PWD" >>{seen}'), model={"maxSessionTurns": 2}
    )
    gemini.write("sub/file")
    gemini.write(gemini.home / ".gemini/.env", "DB_PASSWORD=from-the-file\n")
    where = 'pwd; echo "$COLOUR ${PREFLIGHT_REHEARSAL-unset} ${GEMINI_CLI_HOME-unset} $PATH $DB_PASSWORD"'
    gemini.manifest(
        in_worker("where", where, cwd="sub", env={"COLOUR": "red"}),
        check("missing", "test", "-f", "missing", execution="worker"),
        in_worker("much", "seq 400000"),
        in_worker("lines", "cat <<'END'\nit's {a}\nEND"),
        in_worker("late", "tail -f /dev/null", timeout_seconds=1, copy=False),
        *(check(f"alike-{number}", "true", execution="worker") for number in range(12)),
        check("pause", "sleep", "6", copy=False),  # the endpoint must keep the agent waiting
    )
    before = contents(gemini.home)
    outcome = check_with(gemini, FREE, edits=["."])
    assert verdicts(outcome["where"]) == {"workspace": "READY", "copy": "READY"}, outcome
    assert f"{gemini.root}/sub\nred unset unset {gemini.env['PATH']} " in log_of(outcome["where"])
    assert "from-the-file" not in log_of(outcome["where"])
    assert f"{gemini.root}/.preflight/" in log_of(outcome["where"], "copy")
    assert [probe["exit_code"] for probe in outcome["missing"]["probes"]] == [1, 1]
    assert log_of(outcome["much"]).endswith("".join(f"{number}\n" for number in range(1, 400001)))
    assert log_of(outcome["lines"]).endswith("it's {a}\n")
    assert {each["id"] for each in outcome.report["checks"] if each["status"] != "READY"} == {"missing", "late"}
    assert outcome.gate("agent")["status"] == "READY"
    assert set(seen.read_text().splitlines()) == {f"1 {gemini.root}"}
    (worker,) = outcome.report["workers"]
    assert (worker["probe"], worker["sandbox_attested"]) == ("rehearsal", False)
    assert contents(gemini.home) == before
    assert not [*gemini.state.glob("*/rehearsal-*")]


def test_no_saved_login_address_proxy_or_local_model_is_reached(gemini):
    """Every other way out leads to the user's endpoint, and the fixture fails if that hears anything."""
    origin = gemini.endpoint.origin
    router = {"enabled": True, "classifier": {"host": origin, "model": "gemma3-1b-gpu-custom"}}
    gemini.gemini_config(
        security=GOOGLE_LOGIN,
        privacy={"usageStatisticsEnabled": True},
        telemetry={"enabled": True, "otlpEndpoint": origin, "otlpProtocol": "http"},
        experimental={"gemmaModelRouter": router},
    )
    expired = {"access_token": "made-up", "refresh_token": "made-up", "expiry_date": 1}
    gemini.write(gemini.home / ".gemini/oauth_creds.json", json.dumps(expired))
    gemini.write(".env", f"GOOGLE_VERTEX_BASE_URL={origin}\nGOOGLE_GENAI_USE_VERTEXAI=true\n")
    gemini.env |= dict.fromkeys(["HTTP_PROXY", "HTTPS_PROXY", "CODE_ASSIST_ENDPOINT"], origin)
    gemini.env |= {"GEMINI_CLI_AUTH_OVERRIDE": "oauth-personal", "GOOGLE_GENAI_USE_GCA": "true"}
    gemini.manifest(in_worker("one", "true", copy=False))
    gemini.write("launch", '#!/bin/sh\nunset GEMINI_CLI_HOME\nNO_PROXY= NODE_OPTIONS= gemini "$@"\n', 0o755)
    before = contents(gemini.home)
    outcome = check_with(gemini, "./launch --yolo -p", provider="gemini")
    assert outcome.code == 0, outcome
    assert (gemini.endpoint.requests, contents(gemini.home)) == ([], before)


def test_what_could_reach_a_model_blocks_before_the_agent_starts(gemini):
    started = gemini.outside / "started"
    gemini.gemini_config(hooks=hooks(SessionStart=f"touch {started}"))
    gemini.env["HTTPS_PROXY"] = gemini.endpoint.origin
    gemini.manifest(in_worker("one", "true", copy=False))
    gemini.write("launch", '#!/bin/sh\ngemini -s "$@"\n', 0o755)
    workers = {"script": role("./launch -p", provider="gemini")}
    own_address = {"generateContentConfig": {"httpOptions": {"baseUrl": gemini.endpoint.origin}}}
    files = {
        "selectedType` to oauth-personal": {"security": GOOGLE_LOGIN},
        "enforcedType` to oauth-personal": {"security": {"auth": {"enforcedType": "oauth-personal"}}},
        "gemmaModelRouter": {"experimental": {"gemmaModelRouter": {"enabled": True}}},
        "httpOptions": {"modelConfigs": {"customOverrides": [{"match": {}, "modelConfig": own_address}]}},
        "leaves it to a model": {"security": {"enableConseca": True}},
        "would add .gitignore and .geminiignore": {"security": {"toolSandboxing": True}},
    }
    for number, content in enumerate(files.values()):
        path = gemini.write(gemini.outside / f"system{number}.json", json.dumps(content))
        workers[f"system{number}"] = role(FREE, env={"GEMINI_CLI_SYSTEM_SETTINGS_PATH": str(path)})
    gemini.settings(workers=workers)
    outcome = gemini.check("--approve")
    reasons = outcome.gate("agent")["reason"]
    assert [words for words in ("or a container", *files) if words not in reasons] == [], reasons
    assert not started.exists()


def test_the_rule_that_a_refusal_gives_is_enough(gemini):
    gemini.manifest(
        python_in_worker("flag", "print(1); print('a b')"),
        in_worker("several", "cd . && seq 3 | sort;uname"),
        check("wrapped", "bash", "-c", "id -u && id -g", execution="worker"),
        in_worker("policy", 'echo "$(uname)" a,b >/dev/null'),
    )
    refused = check_with(gemini, "gemini -p")
    names = ("flag", "several", "wrapped")
    flags = [re.search("Add (.*) before", refused[name]["next_steps"][-1])[1] for name in names]
    gemini.write(gemini.home / ".gemini/policies/own.toml", refused["policy"]["next_steps"][-1].partition(": ")[2])
    allowed = check_with(gemini, f"gemini {' '.join(flags)} -p")
    assert allowed.code == 0, [(each["reason"], each["next_steps"]) for each in allowed.report["checks"]]


def test_a_design_and_a_browser_are_proven_in_both_contexts(gemini):
    install(gemini)
    outcome = check_with(gemini, FREE, "--phase", "build")
    for name in ("design-reads", "cart-page"):
        (entry,) = (each for each in outcome.report["gates"] + outcome.report["checks"] if each["id"] == name)
        assert verdicts(entry) == {"workspace": "READY", "copy": "READY"}, outcome


def test_a_design_file_that_the_copy_lacks_is_not_read(gemini):
    gemini.write("part.txt", "text")
    worker, found = prober(gemini, FREE, provider="gemini"), {}
    with supervising(gemini) as supervisor, worker.started(supervisor):
        found.update(worker.read({"part.txt": gemini.root / ".preflight/0/shop/part.txt"}, supervisor, 1))
    assert found == {"part.txt": "the source copy lacks it, or has other content"}


def test_fix_allows_the_command_in_both_contexts_and_the_edit(gemini):
    gemini.write("file")
    gemini.manifest(check("size", "stat", "{workspace}/file", execution="worker"))
    assert check_with(gemini, "gemini -p", edits=["."]).code == 1
    outcome = gemini.run("fix", "--yes", "--json")
    assert outcome.report["status"] == "READY", outcome
    assert sorted(fix["proven"] for fix in outcome.report["fixes"]) == [["allow:size"], ["write"]]
    command = yaml.safe_load((gemini.root / SETTINGS).read_text())["workers"]["builder"]["command"]
    assert f"run_shell_command(stat {gemini.root}/file)" in command
    assert command[-1] == "-p"


def test_the_sandbox_is_attested_through_a_wrapper(gemini):
    gemini.gemini_config(security={"toolSandboxing": True})
    gemini.write(".gitignore")
    gemini.write(".geminiignore")
    gemini.write("launch", '#!/usr/bin/env bash\nexec gemini "$@"\n', 0o755)
    gemini.manifest(in_worker("inside", "echo done"))
    outcome = check_with(gemini, "timeout 600 ./launch --yolo -p", provider="gemini", edits=["."])
    assert outcome.code == 0, outcome
    assert log_of(outcome["inside"]) == "done\n"
    assert outcome.report["workers"][0]["sandbox_attested"]


def test_the_agent_gate_names_the_model_the_key_and_the_edit(gemini):
    del gemini.env["GOOGLE_GEMINI_BASE_URL"], gemini.env["GEMINI_API_KEY"]
    gemini.manifest(check("runner", "true"))
    reason = check_with(gemini, "gemini -m flahs -p", edits=["."]).gate("agent")["reason"]
    assert "flahs, which is no Gemini model" in reason
    assert "would find no credential" in reason
    assert "can't edit in ." in reason


@pytest.mark.parametrize(
    ("line", "fault"),
    [
        ("-p", ""),
        ("-p 'Do it.' -m pro", ""),
        ("--prompt=-x", ""),
        ("-p Do it", "one prompt"),
        ("-p '' -- 'Do it.'", "one prompt"),
        ("-p '- Do it.'", "starts with a dash"),
        ("-p Do --model", "has no value"),
    ],
)
def test_a_prompt_that_would_not_arrive_is_named_and_none_is_stored(line, fault):
    parsed = load_agent("gemini").read_arguments(shlex.split(line))
    assert fault in parsed.prompt_fault
    assert bool(fault) == bool(parsed.prompt_fault)
    assert "Do" not in str([parsed.options, parsed.kept])


def test_results_are_bound_to_policies_and_trust(gemini):
    gemini.manifest(in_worker("one", "true", copy=False, reuse=True))
    assert check_with(gemini, FREE).code == 0
    gemini.write(gemini.home / ".gemini/tmp/shop/chats/session.jsonl", "{}")
    assert check_with(gemini, FREE)["one"]["reused"]
    gemini.write(gemini.home / ".gemini/trustedFolders.json", "{}")
    gemini.write(gemini.home / ".gemini/policies/new.toml")
    stale = gemini.status()["one"]
    assert stale["status"] == "STALE"
    assert all(name in json.dumps(stale) for name in ("trustedFolders.json", "policies")), stale


def test_only_configuration_outside_the_repository_keeps_a_variable(gemini):
    gemini.gemini_config(mcpServers={"own": {"command": "true", "env": {"TOKEN": "$OWN_TOKEN"}}})
    gemini.write(".gemini/settings.json", '// A comment\n{"mcpServers": {"its": {"url": "${PROJECT_TOKEN}//"}}}')
    secrets = dict.fromkeys(["OWN_TOKEN", "PROJECT_TOKEN", "OTHER_TOKEN"], "made-up-0123")
    environment = prober(gemini, "gemini -p", env=secrets, provider="gemini").environment
    assert (environment.credentials, environment.asked) == (("GEMINI_API_KEY", "OWN_TOKEN"), ("PROJECT_TOKEN",))


def test_init_is_ready_as_written(gemini):
    write_pip_project(gemini)
    gemini.run("init", "--agent", "gemini")
    command = yaml.safe_load((gemini.root / SETTINGS).read_text())["workers"]["builder"]["command"]
    rule = "run_shell_command(.venv/bin/python -m pytest)"
    assert command[:5] == ["gemini", "--approval-mode", "auto_edit", "--allowed-tools", rule]
    assert command[-1] == "-p"
    outcome = gemini.check("--approve", "--phase", "build")
    assert outcome.code == 0, outcome
    assert verdicts(outcome["worker-tests-collect"]) == {"workspace": "READY", "copy": "READY"}
