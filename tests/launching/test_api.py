import logging
import pickle
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

import preflight_tui
from preflight_tui import RefusedError
from preflight_tui.launching.admit import admit
from preflight_tui.launching.request import LaunchListener, LaunchRequest
from preflight_tui.verdict.run import find_run
from tests.support.projects import wait_until_held


def launch(project, *command, env=None, **options):
    places = {"project": project.root, "state_dir": project.state, "env": project.env | (env or {})}
    return preflight_tui.launch("build", command, **places, **{"stdin": subprocess.DEVNULL} | options)


def test_it_starts_the_worker_in_the_probed_environment(agents, codex, caplog):
    caplog.set_level(logging.INFO, "preflight_tui")
    env = {"DEPLOY_TOKEN": "c81d35", "AGENT_EXIT": "3"}
    with launch(agents, args=["Go"], env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        [record] = agents.launches()
        assert (record["status"], record["pid"]) == ("running", process.pid)
        assert process.communicate("more") == ("agent out\n", None)
    [seen] = codex.launches
    assert (process.returncode, seen["argv"][-1], seen["stdin"]) == (3, "Go", "more")
    assert "DEPLOY_TOKEN" not in seen["env"] and "PREFLIGHT_HANDOFF" in seen["env"]
    assert "DEPLOY_TOKEN" in caplog.text


def test_threads_get_their_own_verdicts(agents, codex):
    def verdict(mode):
        try:
            return launch(agents, "codex", "exec", "-s", mode).wait()
        except RefusedError as error:
            return error.cause

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(verdict, ["read-only", "workspace-write"] * 2)) == ["blocked", 0] * 2
    assert len(codex.launches) == 2


def test_a_refusal_says_why_and_crosses_processes(agents, codex):
    (agents.root / "ready").unlink()
    with pytest.raises(RefusedError, match="ready: exit 1") as caught:
        launch(agents)
    error = pickle.loads(pickle.dumps(caught.value))
    assert (str(error), error.cause, error.report["launched"]) == (str(caught.value), "blocked", False)
    assert (error.report["checks"][0]["status"], codex.launches) == ("BLOCKED", [])


def test_an_order_that_cannot_be_carried_out_is_a_refusal(agents, codex):
    with pytest.raises(RefusedError, match="no-such-agent") as caught:
        launch(agents, "no-such-agent")
    assert caught.value.cause == "invalid"


def test_a_pause_after_the_last_probe_still_stops_it(agents, codex):
    class PausingOnTheLastNote(LaunchListener):
        def note(self, text):
            assert "Withheld" in text
            agents.run("pause")

    request = LaunchRequest("launch", "build", environment=agents.env | {"DEPLOY_TOKEN": "c81d35"})
    run = find_run(agents.root, None, agents.state)
    assert admit(run, request, PausingOnTheLastNote(), lambda: False).cause == "paused"
    assert len(codex.calls) == 3


def test_it_waits(agents, codex):
    agents.run("pause")
    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(launch, agents, wait_timeout=100)
        wait_until_held(agents)
        agents.run("resume")
        assert future.result().wait() == 0


@pytest.mark.parametrize(
    ("phase", "options", "error"),
    [
        ("deploy", {}, ValueError),
        ("build", {"command": "codex exec"}, TypeError),
        ("build", {"cwd": "."}, TypeError),
        ("build", {"shell": True}, TypeError),
    ],
)
def test_misuse_is_not_a_refusal(tmp_path, phase, options, error):
    with pytest.raises(error):
        preflight_tui.launch(phase, project=tmp_path, **options)
