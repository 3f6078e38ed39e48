"""What must hold with either provider."""

import json
import sys
import uuid
import venv

import psutil
import pytest

from preflight_tui.agents.base import Job
from tests.support.agents import install_wrapper
from tests.support.projects import check, wait_for
from tests.support.reports import log_of, verdicts
from tests.support.workers import PRINT_ENVIRONMENT, check_with_helper, helper, in_worker, role, supervising

CODEX = "codex exec -s workspace-write"
OPENCODE = "opencode run --model local/other"


@pytest.fixture(autouse=True)
def _bash_is_clear(agents):
    agents.opencode_config(permission={"external_directory": "deny"})


def processes_with(word):
    """By command line, since a sandbox has process ids of its own."""
    return [p for p in psutil.process_iter(["cmdline"]) if any(word in part for part in p.info["cmdline"] or ())]


def stubborn():
    """A script that prints a line, starts a detached child and never ends, and the word that finds both."""
    word = uuid.uuid4().hex
    return word, f"trap '' TERM; setsid sh -c 'sleep 300; : {word}' & echo early; sleep 300; : {word}"


@pytest.mark.parametrize("line", [CODEX, OPENCODE])
def test_output_is_live_and_a_pause_leaves_no_process(agents, line):
    word, script = stubborn()
    agents.manifest(in_worker("slow", script))
    agents.settings(workers={"builder": role(line, probe="helper")})
    checking = agents.start("check", "--json")
    wait_for(lambda: any("early" in log.read_text() for log in agents.state.glob("*/attempts/*/*.log")))
    assert processes_with(word)
    assert agents.run("pause").code == 0
    outcome = agents.finish(checking)
    assert (outcome.code, outcome["slow"]["status"]) == (3, "PAUSED")
    assert processes_with(word) == []
    assert {path.name for path in agents.root.iterdir()} - {".preflight"} == {".git", "qualification"}


@pytest.mark.parametrize("line", [CODEX, "codex exec -s danger-full-access", OPENCODE])
def test_neither_a_timeout_nor_a_detached_child_leaves_a_process(agents, line):
    word, script = stubborn()
    worker, output = helper(agents, line), bytearray()
    with supervising(agents) as supervisor, worker.started(supervisor):
        ending = worker.probe(Job(["sh", "-c", script], agents.root, 3), supervisor, output.extend)
        assert processes_with(word) == []
        detaching = Job(["sh", "-c", f"setsid sh -c 'sleep 300; : {word}' & echo ok"], agents.root, 100)
        assert (worker.probe(detaching, supervisor, len).code, processes_with(word)) == (0, [])
    assert (ending.code, ending.timed_out) == (None, True)
    assert output.startswith(b"early\n")


@pytest.mark.parametrize(
    ("line", "added"),
    [
        (CODEX, ("CODEX_MANAGED_BY_NPM", "CODEX_MANAGED_PACKAGE_ROOT", "CODEX_SANDBOX_NETWORK_DISABLED", "PATH")),
        (OPENCODE, ("AGENT", "OPENCODE_PID", "OPENCODE")),
    ],
)
def test_a_launch_gets_the_environment_that_was_probed(agents, line, added):
    """`added` is what the provider itself gives the commands that it runs."""
    wrapper = install_wrapper(agents, line.split()[0])
    secrets = {"GH_TOKEN": "passed-4f9a1c", "LOCAL_API_KEY": "model-77b2e0", "DEPLOY_TOKEN": "withheld-c81d35"}
    inherited = secrets | {"OPENCODE_CONFIG_CONTENT": '{"snapshot": false}', "SHOP": "a b\n'c'"}
    agents.manifest(check("env", sys.executable, "-c", PRINT_ENVIRONMENT, execution="worker"))
    agents.settings(workers={"builder": role(line, probe="helper", env={"ROLE": "builder"})}, pass_env=["GH_TOKEN"])
    agents.run("approve")
    report = agents.outside / "report.json"
    outcome = agents.run("exec", "--phase", "build", "--report", report, env=inherited)
    assert outcome.code == 0, outcome
    assert "DEPLOY_TOKEN" in outcome.err

    launched, probed = wrapper.launches[0]["env"], json.loads(log_of(json.loads(report.read_text())["checks"][0]))
    assert launched.items() >= {"ROLE": "builder", "SHOP": inherited["SHOP"], "GH_TOKEN": "passed-4f9a1c"}.items()
    assert launched["LOCAL_API_KEY"] == "model-77b2e0"
    assert "DEPLOY_TOKEN" not in launched.keys() | probed.keys()
    masked = launched | {"GH_TOKEN": "[secret]", "LOCAL_API_KEY": "[secret]"}
    different = {name for name, _ in masked.items() ^ probed.items() if not name.startswith("PREFLIGHT_PROBE_")}
    stated = {"PYTHONUNBUFFERED", "PYTHONDONTWRITEBYTECODE", "PREFLIGHT_HANDOFF"}
    assert different - {"_", "SHLVL", "OLDPWD"} == stated | set(added)

    stored = [report, *agents.state.rglob("*"), *(agents.root / ".preflight").rglob("*")]
    text = outcome.err + "".join(path.read_text(errors="replace") for path in stored if path.is_file())
    assert [name for name, value in secrets.items() if value in text] == []


@pytest.mark.parametrize("line", [CODEX, OPENCODE])
def test_an_editable_install_does_not_answer_for_the_copy(agents, line):
    venv.create(agents.root / ".venv", symlinks=True)
    [packages] = agents.root.glob(".venv/lib/*/site-packages")
    (packages / "shop.pth").write_text(f"{agents.root}/src\n")
    agents.write(".gitignore", ".venv\nlocal.py\n")
    agents.write("src/shop/__init__.py", "import shop.local")
    agents.write("src/shop/local.py")
    agents.manifest(check("imports", "{python}", "-c", "import shop", execution="worker"))
    entry = check_with_helper(agents, line)["imports"]
    assert verdicts(entry) == {"workspace": "READY", "copy": "BLOCKED"}
    assert "No module named 'shop.local'" in log_of(entry, "copy")


@pytest.mark.parametrize("line", [CODEX, OPENCODE])
def test_cwd_and_env_reach_the_runner_and_the_worker_in_both_contexts(agents, line):
    awkward = 'it\'s $(false) `x` "é"\n; *'
    agents.write("my web/tools/show", '#!/bin/sh\nprintf "%s|" "$(pwd -P)" "$PLACE" "$MY_TOKEN" "${EMPTY-no}"', 0o755)
    env = {"PLACE": "{workspace}/my web", "MY_TOKEN": awkward, "EMPTY": "", "PATH": "{workspace}/my web/tools:/bin"}
    agents.manifest(*(check(kind, "show", execution=kind, cwd="my web", env=env) for kind in ("runner", "worker")))
    outcome = check_with_helper(agents, line)
    assert outcome.code == 0, outcome
    for kind in ("runner", "worker"):
        for context in ("workspace", "copy"):
            folder, *values = log_of(outcome[kind], context).split("|")
            assert values == [folder, awkward, "", ""]
            assert ("/.preflight/" in folder) == (context == "copy")
