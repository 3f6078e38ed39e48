"""Rehearsing the real Copilot CLI. tests/differential compares its verdicts with real launches."""

import json
from itertools import pairwise

import pytest

from tests.support.agents import copilot_hooks
from tests.support.projects import check
from tests.support.python_projects import TEST, write_pip_project
from tests.support.reports import log_of, verdicts
from tests.support.workers import builder, check_with, in_worker, prober

FREE = "copilot --allow-tool shell --allow-tool write -p"
UNITTEST = "import unittest\n\nclass T(unittest.TestCase):\n    def test_it(self):\n        pass\n"


@pytest.fixture
def copilot(agents):
    agents.copilot_config()
    return agents


def on_github(project):
    for name in ("COPILOT_PROVIDER_BASE_URL", "COPILOT_PROVIDER_API_KEY", "COPILOT_OFFLINE", "COPILOT_MODEL"):
        del project.env[name]


def test_probes_run_in_both_contexts_with_their_true_status_and_whole_output(copilot):
    seen = copilot.outside / "seen"
    copilot.copilot_config(hooks=copilot_hooks(preToolUse=f'echo "$PREFLIGHT_REHEARSAL" >>{seen}'), stream=False)
    copilot.write("sub/file")
    where = 'pwd; echo "$COLOUR ${PREFLIGHT_REHEARSAL-unset} ${COPILOT_HOME-unset} ${COPILOT_BASH_PATH-unset}"'
    copilot.manifest(
        in_worker("where", where, cwd="sub", env={"COLOUR": "red"}),
        check("above", "cat", "../sub/file", execution="worker", cwd="sub"),
        check("missing", "test", "-f", "missing", execution="worker"),
        in_worker("endless", "tail -f sub/file", timeout_seconds=1, copy=False),
        in_worker("much", "seq 400000"),
        in_worker("lines", "cat <<'END'\nit's {a}\nEND"),
    )
    outcome = check_with(copilot, FREE.replace("-p", "--model gpt-5.4 -p"), edits=["."])
    assert verdicts(outcome["where"]) == {"workspace": "READY", "copy": "READY"}, outcome
    assert f"{copilot.root}/sub\nred unset unset unset\n" in log_of(outcome["where"])
    assert f"{copilot.root}/.preflight/" in log_of(outcome["where"], "copy")
    assert [probe["exit_code"] for probe in outcome["missing"]["probes"]] == [1, 1]
    assert "timed out" in outcome["endless"]["reason"]
    assert log_of(outcome["much"]).endswith("".join(f"{number}\n" for number in range(1, 400001)))
    assert log_of(outcome["lines"]).endswith("it's {a}\n")
    assert outcome["above"]["status"] == outcome.gate("agent")["status"] == "READY"
    assert set(seen.read_text().splitlines()) == {"1"}
    (worker,) = outcome.report["workers"]
    assert (worker["probe"], worker["sandbox_attested"]) == ("rehearsal", False)


def test_no_login_provider_or_proxy_is_reached_and_the_home_is_untouched(copilot):
    """The user's endpoint stands for every one of them, and the fixture fails if it hears anything."""
    origin, ran, account = (
        copilot.endpoint.origin,
        copilot.outside / "ran",
        {"host": "https://github.com", "login": "a"},
    )
    copilot.copilot_config(proxyUrl=origin, model="own/gpt-4.1")
    home = copilot.home / ".copilot"
    login = {
        "loggedInUsers": [account],
        "lastLoggedInUser": account,
        "copilotTokens": {"https://github.com:a": "gho_a"},
    }
    copilot.write(home / "config.json", json.dumps(login))
    providers = {
        "providers": [{"name": "own", "baseUrl": copilot.url}],
        "models": [{"id": "gpt-4.1", "provider": "own"}],
    }
    copilot.write(home / "providers.json", json.dumps(providers))
    del copilot.env["COPILOT_OFFLINE"]
    routes = [
        "HTTP_PROXY",
        "HTTPS_PROXY",
        "COPILOT_API_URL",
        "COPILOT_DEBUG_GITHUB_API_URL",
        "OTEL_EXPORTER_OTLP_ENDPOINT",
    ]
    copilot.env |= dict.fromkeys(routes, origin) | {
        "COPILOT_GITHUB_TOKEN": "gho_made_up_0123",
        "COPILOT_PROVIDER_TYPE": "anthropic",
        "COPILOT_PROVIDER_API_KEY_COMMAND": f"touch {ran}; echo made-up",
    }
    before = {path: path.read_bytes() for path in home.iterdir()}
    copilot.manifest(in_worker("proxied", f'test "$HTTPS_PROXY" = "{origin}"', copy=False))
    flags = f"--allow-all-urls --share made.md --share-gist --usage-output-file {ran} --bash-env on"
    outcome = check_with(copilot, FREE.replace("-p", f"{flags} -p"))
    assert outcome.code == 0, outcome
    assert not copilot.endpoint.requests
    assert not ran.exists()
    assert not (copilot.root / "made.md").exists()
    assert {path: path.read_bytes() for path in home.iterdir()} == before
    assert not list(copilot.state.glob("*/rehearsal-*"))


def test_the_agent_gate_names_the_model_the_credential_and_the_edit(copilot):
    on_github(copilot)
    copilot.manifest(check("runner", "true"))
    gate = check_with(copilot, "copilot --model sonet -p", edits=["."]).gate("agent")
    assert "does not know the model sonet" in gate["reason"]
    assert "would find no credential" in gate["reason"]
    assert "`--allow-tool write`" in json.dumps(gate)


def test_a_saved_login_will_do_and_results_are_bound_to_trust(copilot):
    on_github(copilot)
    copilot.manifest(in_worker("one", "true", copy=False, reuse=True))

    def is_reused_with(**fields):
        login = {"loggedInUsers": [{"host": "https://github.com", "login": "a"}]}
        copilot.write(copilot.home / ".copilot/config.json", json.dumps(login | fields))
        outcome = check_with(copilot, FREE)
        assert outcome.code == 0, outcome
        return outcome["one"]["reused"]

    assert not is_reused_with()
    assert is_reused_with(firstLaunchAt="2026-01-01T00:00:00Z")
    assert not is_reused_with(trustedFolders=[str(copilot.root)])


def test_a_launch_keeps_only_the_variables_that_it_needs(copilot):
    def server(name):
        return json.dumps({"mcpServers": {name: {"command": "true", "env": {"TOKEN": f"${{{name}}}"}}}})

    def environment(**fields):
        secrets = dict.fromkeys(["OWN_TOKEN", "PROJECT_TOKEN", "GH_TOKEN", "GITHUB_TOKEN"], "made-up-0123")
        return prober(copilot, "copilot -p", env=secrets, **fields).environment

    copilot.write(copilot.home / ".copilot/mcp-config.json", server("OWN_TOKEN"))
    copilot.write(".mcp.json", server("PROJECT_TOKEN"))
    assert environment(provider="copilot").credentials == ("COPILOT_PROVIDER_API_KEY", "OWN_TOKEN")
    assert environment(provider="copilot").asked == ("PROJECT_TOKEN",)
    on_github(copilot)
    assert environment(provider="copilot").credentials == ("GH_TOKEN", "OWN_TOKEN")


def test_fix_allows_just_what_copilot_would_ask_about(copilot):
    copilot.manifest(in_worker("tidy", "git gc --quiet && ls", copy=False))
    assert check_with(copilot, "copilot -p", edits=["."]).code == 1
    outcome = copilot.run("fix", "--yes")
    assert outcome.code == 0, outcome
    command = builder(copilot)["command"]
    assert command[-1] == "-p"
    assert sorted(command[1:-1]) == ["--allow-tool", "--allow-tool", "shell(git gc)", "write"]


@pytest.mark.parametrize("test", [TEST, UNITTEST], ids=["pytest", "unittest"])
def test_init_is_ready_as_written(copilot, test):
    write_pip_project(copilot, test)
    copilot.run("init", "--agent", "copilot")
    command = builder(copilot)["command"]
    rules = [rule for flag, rule in pairwise(command) if flag == "--allow-tool"]
    assert rules[:4] == ["write", "shell(.venv/bin/python)", "shell(mkdir)", "shell(rmdir)"]
    assert set(command[1::2]) == {"--allow-tool", "--add-dir", "--deny-tool", "-p"}
    outcome = copilot.check("--approve", "--phase", "build")
    assert outcome.code == 0, outcome
    assert verdicts(outcome["worker-tests-collect"]) == {"workspace": "READY", "copy": "READY"}
