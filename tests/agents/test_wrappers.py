"""Agents behind programs such as `timeout`, and what is recognised as an agent at all."""

import shlex

import pytest

from tests.agents.test_rehearsal import KEY, WRITER, rehearse
from tests.support.agents import install_wrapper
from tests.support.projects import check, real_part
from tests.support.reports import log_of
from tests.support.workers import check_with, in_worker, worker

SECRET = "made-up-5c1e77"


@pytest.mark.parametrize(
    "start",
    [
        "/usr/bin/timeout --signal INT -k5 1h codex",
        "nice -n 5 nohup stdbuf -o L -eL codex",
        "nice -5 codex",
        "env -i -u codex -- A=1 B=a=b bin/codex",
        "npx codex",
        "npx -y @openai/codex@0.177.3",
        "timeout 60 npx --package @openai/codex -- codex",
        "uv -q run --index-url URL --no-sync -- codex",
        "direnv exec . codex",
        "mise -E ci exec node python@3 --jobs 2 -- codex",
        "mise x -- codex",
    ],
)
def test_the_agent_and_its_flags_are_found_behind_a_wrapper(start):
    found = worker(f"{start} exec -s read-only -- 'Fix it'")
    assert (found.provider, found.options, found.refused) == ("codex", (("--sandbox", "read-only"),), ())
    assert [*found.wrapper, *found.program] == shlex.split(start)


@pytest.mark.parametrize(
    "line",
    [
        *("timeout", "timeout 60", "env A=1", "npx", "uv run", "mise exec codex", "direnv allow codex"),
        *("env -S 'codex exec'", "npx -c codex", "npx -w app codex", "uv run -m codex", "mise x -c true -- codex"),
        *("timeout 60 sh codex", "npx codex-lookalike exec", "sudo codex exec"),
    ],
)
def test_anything_else_is_a_command_provider(line):
    assert worker(line).provider == "command"


def test_an_agent_behind_a_wrapper_keeps_its_key_with_nothing_to_probe(agents):
    codex = install_wrapper(agents, "codex")
    agents.manifest(check("runner", "true"))
    for fields in ({}, {"provider": "command"}):
        assert check_with(agents, "timeout 60 codex exec", env=KEY, probe="helper", **fields).code == 0
        assert agents.run("exec", "--phase", "build", env=KEY).code == 0
    assert ["LOCAL_API_KEY" in launch["env"] for launch in codex.launches] == [True, False]


@pytest.mark.parametrize(
    "line", ["env A=1 codex exec", "npx codex exec", "nice direnv exec . opencode run", "uv run opencode run"]
)
def test_the_helper_blocks_behind_a_wrapper_that_could_change_the_result(agents, line):
    agents.manifest(in_worker("ok", "true"))
    outcome = check_with(agents, line, probe="helper")
    assert (outcome.code, outcome["ok"]["probes"]) == (1, [])
    assert "Take `probe: helper` out" in outcome.gate("worker")["recovery"]


def test_a_probe_gets_what_each_wrapper_gives(agents):
    (agents.root / "node_modules/.bin").mkdir(parents=True)
    (agents.root / "node_modules/.bin/codex").symlink_to(agents.real_bin / "codex")
    agents.write(".gitignore", "node_modules\n")
    agents.write(".envrc", "export FROM_DIRENV=1\n")
    agents.write("mise.toml", '[env]\nFROM_MISE = "1"\n')
    agents.write("uv.env", "FROM_UV=1\n")
    agents.env |= {"MISE_OFFLINE": "1", "UV_OFFLINE": "1"}
    agents.output("direnv", "allow")
    agents.output(agents.real_bin / "mise", "trust")
    script = 'echo "$FROM_DIRENV $FROM_MISE $FROM_UV $FROM_ENV $_STDBUF_O $npm_command $(nice)"'
    agents.manifest(in_worker("all", script, copy=False))
    uv = real_part(".venv/tools/bin/uv")
    wrappers = f"timeout 600 nohup nice -n 19 stdbuf -oL direnv exec . mise exec -- {uv} run --env-file uv.env"
    outcome = rehearse(agents, f"{wrappers} env FROM_ENV=1 npx {WRITER}")
    assert outcome.code == 0, outcome
    assert log_of(outcome["all"]).endswith("1 1 1 1 L exec 19\n")


def test_a_result_ends_with_the_wrappers_permission(agents):
    agents.write(".envrc", f"export LOCAL_API_KEY={SECRET}\n")
    agents.output("direnv", "allow")
    agents.manifest(in_worker("key", 'echo "$LOCAL_API_KEY"', copy=False))
    outcome = rehearse(agents, f"direnv exec . {WRITER}", env={})
    assert outcome.code == 0, outcome
    assert log_of(outcome["key"]).endswith("[secret]\n")
    agents.output("direnv", "deny")
    assert agents.check().code == 1


@pytest.mark.parametrize(
    ("wrapper", "words"),
    [
        ("env -C qualification", "not in this project"),
        ("direnv exec .", "direnv did not start the builder worker's agent"),
        ("timeout 2", "the launch's `timeout` ended Codex"),
    ],
)
def test_a_wrapper_that_gets_in_the_way_is_named(agents, wrapper, words):
    agents.write(".envrc", "export UNAPPROVED=1\n")
    agents.manifest(in_worker("slow", "sleep 600", copy=False))
    outcome = rehearse(agents, f"{wrapper} {WRITER}")
    assert words in f"{outcome.gate('agent')['reason']} {outcome['slow']['reason']}"


def test_a_launchs_own_command_is_checked_again_without_its_secrets(agents):
    """What is stored has a mask in the secret's place, so its results must not admit the real command."""
    real = shlex.quote(str(agents.real_bin / "codex"))
    (agents.bin / "codex").write_text(f'#!/bin/sh\ntest -z "$PREFLIGHT_REHEARSAL" || exec {real} "$@"\n')
    (agents.bin / "codex").chmod(0o755)
    agents.manifest(in_worker("short", 'echo "$LOCAL_API_KEY $STORE"; test ${#LOCAL_API_KEY} -lt 10', copy=False))
    agents.settings(probe="rehearsal")
    command = f"env LOCAL_API_KEY={SECRET} STORE=db://me:{SECRET[::-1]}@place {WRITER}".split()
    outcomes = [agents.check("--approve"), agents.run("exec", "--phase", "build", "--", *command)]
    outcomes += [agents.check(), agents.run("exec", "--phase", "build", "--", *command)]
    assert [outcome.code == 0 for outcome in outcomes] == [False, False, True, False], outcomes
    stored = b"".join(path.read_bytes() for path in agents.state.rglob("*") if path.is_file())
    for secret in (SECRET, SECRET[::-1]):
        assert secret not in f"{stored} {outcomes}"


@pytest.mark.parametrize(
    ("line", "added", "fault"),
    [
        ("codex exec", ["Fix it"], ""),
        ("codex exec -i a.png --", ["Fix it"], ""),
        ("codex exec Fix -i a.png", [], ""),
        ("codex exec Fix", ["-i", "a.png"], ""),
        ("codex exec -i a.png", [], "-i would take"),
        ("codex exec Fix -i a.png", ["and test"], "-i would take"),
        ("codex exec --model", [], "--model would take"),
        ("codex exec Fix", ["and test"], "Codex takes one prompt"),
    ],
)
def test_an_added_argument_must_arrive_as_the_prompt(line, added, fault):
    found = worker(line, added=added, probe="rehearsal").rehearsed.prompt_fault
    assert found.startswith(fault)
    assert bool(found) == bool(fault)


def test_a_flag_that_would_swallow_the_prompt_blocks_the_agent_gate(agents):
    agents.manifest(in_worker("ok", "true", copy=False))
    assert "End the role's command with `--`" in rehearse(agents, f"{WRITER} -i a.png").gate("agent")["recovery"]
