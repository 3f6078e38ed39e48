"""What the rehearsal engine does when its agent, a probe or the machine goes wrong."""

import shlex
import sys
from contextlib import closing

import pytest

from preflight_tui.agents.base import Job
from preflight_tui.agents.rehearsal.relay import Relay
from tests.agents.test_rehearsal import KEY, WRITER, leftovers, rehearse
from tests.support.agents import Agents, install_as_agent
from tests.support.projects import PREFLIGHT, ROOT, check, is_alive, wait_for
from tests.support.reports import log_of, verdicts
from tests.support.workers import LAUNCHES, check_with, in_worker, log_in, prober, role, supervising

UNCONFINED = "codex exec --sandbox danger-full-access"
IMPATIENT = """\
import sys
from preflight_tui.cli import main
from preflight_tui.agents.rehearsal import program
program.PATIENCE_SECONDS = 3
sys.exit(main())
"""


def install_faulty_agent(project, fault, **fields):
    """Returns the environment that a check needs."""
    program = shlex.join([sys.executable, "-I", str(ROOT / "tests/support/faulty_agent.py")])
    install_as_agent(project, "codex", f'#!/bin/sh\nexec {program} "$@"\n')
    project.settings(probe="rehearsal", workers={"builder": role(UNCONFINED, **fields)})
    return KEY | {"FAULT": fault, "FAULT_NOTES": str(project.outside)}


def check_through(project, program, env):
    return project.call(*program, "check", "--json", env=env, timeout=80)


def has_live_agent(project):
    return any(is_alive(int(pid)) for pid in (project.outside / "pids").read_text().split())


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ("lacks a flag", "unexpected argument '--ephemeral'"),
        ("crashes at the start", "ended early (exit 137)"),
        ("crashes mid-probe", "ended early (exit 1): “Error: out of memory”"),
        ("ends without the call", "ended early (exit 0)"),
        ("ignores the calls", "ignored the tool calls"),
        ("speaks another format", "a format that Preflight does not know"),
        ("loses the token", "got [403, 403, 403]"),
        ("hangs at once", "in time"),
        ("hangs at the start", "in time"),
        ("hangs mid-probe", "in time"),
    ],
)
def test_a_faulty_agent_blocks_with_its_release_and_a_way_forward(agents, fault, words):
    agents.manifest(*(in_worker(name, "true", timeout_seconds=1) for name in ("one", "two")))
    program = [sys.executable, "-c", IMPATIENT] if words == "in time" else [PREFLIGHT]
    outcome = check_through(agents, program, install_faulty_agent(agents, fault))
    assert outcome.code == 1, outcome
    is_at_the_start = outcome.gate("agent")["status"] == "BLOCKED" and not outcome["one"]["probes"]
    for entry in [outcome.gate("agent")] if is_at_the_start else [outcome["one"], outcome["two"]]:
        assert entry["status"] == "BLOCKED"
        assert "Codex 9.8.7" in entry["reason"]
        assert words in entry["reason"]
        advice = " ".join([entry["recovery"], *entry["next_steps"]])
        assert "try another release of Codex" in advice
        assert ("set `probe: helper`" in advice) == ("did not start (exit" not in entry["reason"])
    assert not has_live_agent(agents)
    assert not leftovers(agents)


def test_a_release_that_is_too_old_is_named(agents):
    agents.manifest(in_worker("one", "true"))
    gate = agents.check(env=install_faulty_agent(agents, "is old")).gate("agent")
    assert (gate["reason"], gate["recovery"]) == (
        "Codex 0.125.0 is too old: Preflight needs 0.135 or later",
        "Update Codex.",
    )


def test_a_command_that_misses_the_hook_and_never_ends_is_given_up(agents):
    agents.manifest(in_worker("one", "true", timeout_seconds=1, copy=False))
    env = install_faulty_agent(agents, "never finishes a command")
    entry = check_through(agents, [sys.executable, "-c", IMPATIENT], env)["one"]
    assert entry["status"] == "BLOCKED"
    assert "did not read Preflight's start-up hook" in entry["reason"]
    assert "set `probe: helper`" in " ".join(entry["next_steps"])
    assert not has_live_agent(agents)
    assert not leftovers(agents)


@pytest.mark.parametrize(("fault", "status"), [("none", "READY"), ("only claims success", "BLOCKED")])
def test_the_agents_word_is_not_taken_for_a_result(agents, fault, status):
    agents.manifest(in_worker("one", "true", copy=False))
    assert agents.check(env=install_faulty_agent(agents, fault))["one"]["status"] == status


def test_a_kill_during_the_edits_trial_leaves_no_file(agents):
    agents.manifest(check("runner", "true"))
    process = agents.start("check", env=install_faulty_agent(agents, "hangs in an edit", edits=["."]))
    wait_for((agents.outside / "hanging").exists)
    assert list(agents.root.glob("preflight-*"))
    process.kill()
    wait_for(lambda: not leftovers(agents))
    assert not has_live_agent(agents)


def test_a_pause_gives_no_result_to_the_running_probe_or_to_those_that_wait(agents):
    begun = agents.outside / "begun"
    script = f"trap 'exit 0' TERM; echo $0 >>{begun}; sleep 600 & wait"
    names = ("one", "two", "three")
    agents.manifest(*(in_worker(name, f"{script} # {name}", copy=False) for name in names))
    agents.settings(probe="rehearsal", workers={"builder": role(UNCONFINED)})
    process = agents.start("check", "--json", "--jobs", "3", env=KEY)
    wait_for(begun.exists)
    agents.run("pause")
    outcome = agents.finish(process)
    assert outcome.report["status"] == "PAUSED"
    assert not {outcome[name]["status"] for name in names} & {"READY", "BLOCKED", "RUNNING"}
    assert len(begun.read_text().splitlines()) == 1
    assert not leftovers(agents)


def test_a_probe_is_ended_whole_even_if_it_leaves_a_daemon_or_clears_its_environment(agents):
    pid = agents.outside / "pid"
    daemon = f"(setsid sh -c 'echo $$ >{pid}; exec sleep 600' &); until test -s {pid}; do sleep 0.01; done"
    agents.manifest(
        in_worker("leaves", daemon, copy=False),
        in_worker("gone", f"test -s {pid} && ! grep -s '^State:.[^Z]' /proc/$(cat {pid})/status", copy=False),
        check("bare", "env", "-i", "sleep", "600", execution="worker", timeout_seconds=0.5, copy=False),
    )
    outcome = rehearse(agents, UNCONFINED, "--jobs", "1")
    assert (outcome["leaves"]["status"], outcome["gone"]["status"]) == ("READY", "READY")
    assert outcome["bare"]["probes"][0]["timed_out"]


def test_no_probe_runs_once_the_rehearsals_folder_is_gone(agents):
    agents.manifest(
        in_worker("cleaner", f"rm -r {agents.state}/*/rehearsal-*", copy=False),
        in_worker("next", f"touch {agents.outside}/ran", copy=False),
    )
    outcome = rehearse(agents, UNCONFINED, "--jobs", "1")
    assert "was removed while it was in use" in outcome["next"]["reason"]
    assert not (agents.outside / "ran").exists()
    assert not leftovers(agents)


def test_a_full_disk_ends_the_attempt_with_its_cause(agents):
    agents.state.mkdir()
    agents.manifest(in_worker("much", "seq 1000000"))
    env = install_faulty_agent(agents, "none")
    script = 'mount -t tmpfs -o size=1m none "$0" && "$@"; status=$?; ls -d "$0"/*/rehearsal-* >&2; exit $status'
    outcome = check_through(agents, ["unshare", "-rm", "sh", "-c", script, agents.state, PREFLIGHT], env)
    assert outcome.code == 2, outcome
    assert "No space left on device" in outcome.out + outcome.err
    assert "rehearsal-*" in outcome.err  # the pattern matched nothing
    assert not has_live_agent(agents)


@pytest.mark.parametrize("line", [WRITER, "opencode run --auto"])
def test_paths_may_have_spaces_quotes_and_dollars(agents, line):
    odd = """it's a "$HOME" `id` é"""
    with closing(Agents(agents.outside / f"{odd} shop", agents.outside / "other", agents.endpoint)) as project:
        project.git("init", "-q", "-b", "main")
        project.state = agents.outside / f"{odd} state"
        project.env["PREFLIGHT_STATE_DIR"] = str(project.state)
        project.manifest(in_worker("where", "pwd"))
        outcome = rehearse(project, line, edits=["."])
        assert outcome.code == 0, outcome.report["errors"]
        assert verdicts(outcome["where"]) == {"workspace": "READY", "copy": "READY"}
        assert log_of(outcome["where"]).endswith(f"{project.root}\n")
        assert not leftovers(project)


@pytest.mark.parametrize("agent", ["codex", "claude", "copilot"])
def test_where_the_sandbox_forbids_the_pipe_the_output_comes_with_the_answer(agents, agent, monkeypatch):
    """Seatbelt does so. Here the relay is told of a pipe that it can't open."""
    set_current = Relay._set_current
    monkeypatch.setattr(Relay, "_set_current", lambda relay, **values: set_current(relay, **values | {"pipe": "/"}))
    log_in(agents, agent)
    design = agents.write(
        "design.txt", "".join(f"line {number}\n" for number in range(20_000 * (agent == "codex") + 9))
    )
    worker, found = prober(agents, LAUNCHES[agent]), {}
    with supervising(agents) as supervisor, worker.started(supervisor):
        found.update(worker.read({"design.txt": design}, supervisor, 1))
        for line, code, end in (
            ("echo short", 0, b"short\n"),
            ("seq 12000", 0, b"\n12000\n"),
            ("seq 12000; false", 1, b"\n12000\n"),
        ):
            output = bytearray()
            assert worker.probe(Job(["sh", "-c", line], agents.root, 60), supervisor, output.extend).code == code
            assert output.endswith(end)
    assert found == {"design.txt": None}


def test_a_claude_code_that_does_not_tell_of_its_sandbox_is_too_old(agents):
    """Release 2.1.281 lacks that field in its report."""
    log_in(agents, "claude")
    agents.claude_config(sandbox={"enabled": True})
    install_as_agent(agents, "claude", f'#!/bin/sh\n{agents.real_bin}/claude "$@" | sed s/sandbox_enabled/other/\n')
    agents.manifest(in_worker("one", "true"))
    gate = check_with(agents, LAUNCHES["claude"]).gate("agent")
    assert "is too old: it does not tell whether its sandbox is on" in gate["reason"]
    assert gate["recovery"] == "Update Claude Code."
