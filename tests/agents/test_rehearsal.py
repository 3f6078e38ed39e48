"""The rehearsal engine, with the real Codex as its agent."""

import shlex

import psutil
import pytest

from tests.support.agents import install_as_agent
from tests.support.projects import check, is_alive, wait_for
from tests.support.reports import log_of, verdicts
from tests.support.workers import check_with, in_worker, role

WRITER = "codex exec --sandbox workspace-write"
KEY = {"LOCAL_API_KEY": "made-up-key-0123"}


def rehearse(project, line=WRITER, *arguments, env=KEY, **fields):
    return check_with(project, line, *arguments, env=env, **fields)


def leftovers(project):
    return [*project.state.glob("*/rehearsal-*"), *project.root.glob("preflight-*")]


def test_probes_run_in_both_contexts_with_their_true_status_and_whole_output(agents):
    agents.write("sub/file")
    agents.manifest(
        in_worker(
            "where",
            'pwd; echo "$COLOUR ${PREFLIGHT_REHEARSAL-unset} ${BASH_ENV-unset}"',
            cwd="sub",
            env={"COLOUR": "red"},
        ),
        in_worker("seven", "echo 'to stderr' >&2; exit 7"),
        in_worker("much", "seq 400000"),
        check("words", "printf", "%s|", "a b", "$HOME", "it's", execution="worker"),
    )
    outcome = rehearse(agents, edits=["."])
    assert verdicts(outcome["where"]) == {"workspace": "READY", "copy": "READY"}
    assert log_of(outcome["where"]).endswith(f"{agents.root}/sub\nred unset unset\n")
    assert f"{agents.root}/.preflight/" in log_of(outcome["where"], "copy")
    assert [probe["exit_code"] for probe in outcome["seven"]["probes"]] == [7, 7]
    assert "to stderr" in log_of(outcome["seven"])
    assert log_of(outcome["much"]).endswith("".join(f"{number}\n" for number in range(1, 400001)))
    assert log_of(outcome["words"]).endswith("a b|$HOME|it's|")
    assert outcome.gate("agent")["status"] == "READY"
    (worker,) = outcome.report["workers"]
    assert (worker["probe"], worker["sandbox_attested"]) == ("rehearsal", True)
    assert not leftovers(agents)
    assert not list(agents.codex_home.glob("sessions/**/*.jsonl"))


def test_a_timeout_or_a_denial_does_not_spoil_the_next_probe(agents):
    agents.manifest(
        in_worker("slow", "echo begun; sleep 600", timeout_seconds=0.5, copy=False),
        in_worker("denied", "rm -rf build", copy=False),
        in_worker("fine", "true"),
    )
    outcome = rehearse(agents, WRITER, "--jobs", "1")
    assert outcome["slow"]["probes"][0]["timed_out"]
    assert "begun" in log_of(outcome["slow"])
    assert "Codex did not run it, and said" in outcome["denied"]["reason"]
    assert outcome["fine"]["status"] == "READY"


def test_the_agent_gate_names_a_missing_key_and_a_folder_that_cannot_be_edited(agents):
    agents.manifest(check("runner", "true"))
    gate = rehearse(agents, "codex exec -s read-only", env={}, edits=[".", "gone"]).gate("agent")
    assert "LOCAL_API_KEY is not set" in gate["reason"]
    assert "it can't edit in .: Codex said" in gate["reason"]
    assert "gone is not a folder" in gate["reason"]


def test_the_agent_is_started_twice_in_each_attempt_with_no_real_key(agents):
    """The third start, after a failure, asks for the release."""
    real, starts = shlex.quote(str(agents.real_bin / "codex")), agents.outside / "starts"
    note = f'echo "$PREFLIGHT_REHEARSAL ${{LOCAL_API_KEY%%-*}} $1" >>{starts}'
    install_as_agent(agents, "codex", f'#!/bin/sh\n{note}\nexec {real} "$@"\n')
    agents.manifest(in_worker("one", "true", reuse=True), in_worker("two", "true", reuse=True))
    assert rehearse(agents, edits=["."]).code == 0
    outcome = rehearse(agents, edits=["."])
    assert (outcome.gate("agent")["reused"], outcome["one"]["reused"]) == (False, True)
    assert rehearse(agents, "codex exec --sandbox nonsense").code == 1
    assert starts.read_text().splitlines() == [*["1 preflight exec"] * 5, "1 preflight --version"]


def test_it_goes_through_wrappers(agents):
    agents.manifest(in_worker("ok", 'test "$COLOUR" = red && echo "$LOCAL_API_KEY"'))
    outcome = rehearse(agents, f"timeout -k 5 600 env COLOUR=red LOCAL_API_KEY=from-the-wrapper nice {WRITER}", env={})
    assert outcome.code == 0, outcome
    assert "from-the-wrapper" not in log_of(outcome["ok"])


@pytest.mark.parametrize(("ending", "wrapper"), [("pause", ""), ("interrupt", "timeout 600"), ("kill", "")])
def test_a_pause_an_interrupt_or_a_kill_leaves_nothing_behind(agents, ending, wrapper):
    agents.manifest(in_worker("slow", "echo begun; sleep 600", copy=False))
    agents.settings(probe="rehearsal", workers={"builder": role(f"{wrapper} {WRITER}")})
    before = set(agents.root.iterdir())
    process = agents.start("check", env=KEY)
    wait_for(lambda: any("begun" in path.read_text() for path in agents.state.glob("*/attempts/*/slow*.log")))
    started = psutil.Process(process.pid).children(recursive=True)
    assert leftovers(agents)
    assert set(agents.root.iterdir()) > before  # The sandbox has made folders to mount over.
    assert any(agents.codex_home.glob("shell_snapshots/*"))
    if ending == "pause":
        agents.run("pause")
    elif ending == "interrupt":
        process.terminate()
    else:
        process.kill()
    agents.finish(process)
    wait_for(lambda: not any(is_alive(each.pid) for each in started))
    assert not leftovers(agents)
    assert set(agents.root.iterdir()) == before
    assert not any(agents.codex_home.glob("shell_snapshots/*"))
