"""Holds that clear themselves."""

import resource
import shutil
import signal

import psutil
import pytest

from preflight_tui.attempt.base import Deadline
from tests.support import setup_steps
from tests.support.agents import install_as_agent
from tests.support.night import Night
from tests.support.projects import EXEC, shell, wait_for
from tests.support.workers import in_worker, role


def attempts(project):
    return sorted(int(path.name) for path in project.state.glob("*/attempts/0*"))


@pytest.mark.slow
def test_a_night_of_one_failure_is_told_once_and_keeps_earlier_history(project, night):
    night.approve(night.check, shell("fine", "true"), shell("service", "true", reuse=False))
    project.check()
    process = night.start("--retry", "0.01")
    held = night.event(1)
    assert held == {
        "event": "held",
        "project": str(project.root),
        "role": "build",
        "phase": "build",
        "launch": night.report["launches"][0]["id"],
        "text": "shop: build (build) is held.\ndb: exit 1 in the workspace and the source copy\nRecovery: Mend db.\n"
        "It checks again every 0.01s.",
    }
    assert [night.report[key] for key in ("launched", "held", "cause")] == [False, True, "blocked"]
    assert night.report["launches"][0]["status"] == "held"
    night.after_probes(6)
    assert project.launches()[0]["status"] == "held"
    night.up.touch()
    outcome = project.finish(process)
    assert (outcome.code, outcome.out, night.kinds) == (0, "launched\n", ["held", "released", "succeeded"])
    assert [night.report[key] for key in ("launched", "held", "cause")] == [True, False, None]
    assert outcome.err.count("Mend db.") == 1 and outcome.err.count("\n") < 20
    *earlier, last = attempts(project)
    assert (earlier, last > 6) == ([1, 2], True)


def test_another_way_of_failing_is_told_and_reported(project, night):
    night.approve(night.check, shell("queue", f"test ! -e '{project.outside}/down'", reuse=False))
    process = night.start("--retry", "0.05")
    night.event(1)
    (project.outside / "down").touch()
    assert "queue: exit 1" in night.event(2)["text"]
    assert [error.partition(":")[0] for error in night.report["launches"][0]["errors"]] == ["db", "queue"]
    process.terminate()
    assert project.finish(process).code == 128 + signal.SIGTERM
    assert night.kinds == ["held", "held", "refused"]
    assert "was cancelled.\ndb: exit 1" in night.event(3)["text"]


@pytest.mark.slow
def test_a_retry_neither_approves_nor_lifts_a_pause(project, night):
    night.up.touch()
    night.approve()
    project.manifest(night.check, shell("new", "true"))
    process = night.start("--retry", "0.01", "--wait-timeout", "60")
    assert "not approved" in night.event(1)["text"]
    wait_for(lambda: attempts(project)[-1] > 4)
    project.run("pause")
    assert "paused" in night.event(2)["text"]
    project.manifest(night.check)
    assert night.run("--retry", "0.01", "--wait-timeout", "0.3").code == 125
    assert (process.poll(), night.probes, project.status().report["status"]) == (None, 0, "PAUSED")
    project.run("resume")
    assert project.finish(process).out == "launched\n"


@pytest.mark.slow
def test_a_retry_does_not_run_a_step_whose_files_an_agent_may_have_edited(project):
    setup_steps.configure(project, setup_steps.step(project))
    assert project.run(*EXEC, "--", "sh", "-c", "echo 2 > lock").code == 0
    outcome = project.run(*EXEC, "--retry", "0.01", "--wait-timeout", "1", "--", "true")
    assert (outcome.code, setup_steps.runs(project)) == (125, ["packages"])
    assert "lock changed since an agent was launched here" in outcome.err


@pytest.mark.slow
def test_the_deadline_ends_a_retry_and_one_last_attempt_follows(project, night):
    """The first attempt fails, the retry hangs, and only a later attempt can pass."""
    first, second = project.outside / "first", project.outside / "second"
    night.approve(
        shell("db", f"mkdir '{first}' && exit 1; mkdir '{second}' && sleep 600; true", copy=False, timeout_seconds=600)
    )
    outcome = night.run("--retry", "0.01", "--wait-timeout", "3")
    assert (outcome.out, night.kinds) == ("launched\n", ["held", "released", "succeeded"])


def test_without_retry_there_is_a_last_attempt_and_no_other(night):
    night.approve(night.check | {"copy": False})
    outcome = night.run("--wait-timeout", "0.2")
    assert (outcome.code, night.probes, night.kinds) == (125, 2, ["held", "refused"])
    assert (night.report["cause"], night.report["held"]) == ("timeout", False)


def test_waiting_for_the_lock_and_being_held_share_one_deadline(monkeypatch):
    now = 0
    monkeypatch.setattr("time.monotonic", lambda: now)
    deadline = Deadline(10)
    for now in (100, 109):  # noqa: B007  (the wait for the lock, and then the hold)
        deadline.start()
        assert not deadline.has_passed
    now = 110
    assert deadline.has_passed


def test_a_worktree_that_is_deleted_ends_its_hold_and_stays_deleted(project, night):
    script = project.write("tell.sh", night.keep_event)
    night.approve(notify=["sh", script.name], inputs=[script.name])
    project.commit()
    folder = project.root.with_name("cart")
    worktree = project.worktree(folder)
    process = worktree.start(*EXEC, "--wait", "--report", "out/report.json", "--", "true")
    night.event(1)
    project.git("worktree", "remove", "--force", str(folder))
    outcome = worktree.finish(process)
    assert (outcome.code, night.kinds, folder.exists()) == (125, ["held", "refused"], False)
    assert f"{folder} was deleted or moved" in outcome.err
    assert f"{folder} was deleted or moved" in night.event(2)["text"]


def test_a_launch_that_retries_tells_of_a_full_disk_and_outlasts_it(project, night):
    night.approve()
    process = night.start("--retry", "0.05")
    night.event(1)
    limit = psutil.Process(process.pid).rlimit
    limit(resource.RLIMIT_FSIZE, (0, resource.RLIM_INFINITY))
    wait_for(lambda: "free disk space" in night.events[-1]["text"])
    night.up.touch()
    limit(resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY, resource.RLIM_INFINITY))
    assert (project.finish(process).out, night.kinds[-2:]) == ("launched\n", ["released", "succeeded"])


@pytest.mark.parametrize(("failing", "is_started"), [("runner", False), ("worker", True)])
def test_a_retry_starts_a_rehearsed_agent_only_for_its_own_failing_check(agents, failing, is_started):
    night, calls = Night(agents), agents.outside / "calls"
    real = shutil.which("codex", path=agents.env["PATH"])
    install_as_agent(agents, "codex", f"#!/bin/sh\necho \"$1\" >> '{calls}'\nexec '{real}' \"$@\"\n")
    worker = role("codex exec -s workspace-write", probe="rehearsal")
    night.approve(in_worker("fine", "true"), shell("db", "false", execution=failing), workers={"builder": worker})
    process = agents.start(*EXEC, "--retry", "1", "--arg", "Go", env={"LOCAL_API_KEY": "made-up-key-0123"})
    night.event(1)
    calls.write_text("")
    wait_for(lambda: attempts(agents)[-1] > 2)
    process.terminate()
    agents.finish(process)
    assert bool(calls.read_text()) == is_started
    assert {path.parent.name for path in agents.state.glob("*/attempts/*/*.copy.log")} == {"000001"}
