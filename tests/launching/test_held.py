import json
import signal

import pytest

from preflight_tui.state.launches import read_launches, request_cancel
from preflight_tui.state.pause import write_pause
from preflight_tui.verdict.run import find_run
from tests.support.projects import MANIFEST, shell, wait_for
from tests.support.workers import role


class Held:
    def __init__(self, project, cause, *arguments):
        self.project, self.path = project, project.outside / "report.json"
        self.store = find_run(project.root, None, project.state).store
        self.process = project.start("exec", "--phase", "build", "--wait", "--report", self.path, *arguments)
        self.record = self.held_as(cause)

    def held_as(self, cause):
        def held():
            assert self.process.poll() is None, self.project.finish(self.process)
            return next(
                (each for each in read_launches(self.store) if (each.state, each.cause) == ("held", cause)), None
            )

        return wait_for(held)

    def ending(self):
        code = self.project.finish(self.process).code
        return code, json.loads(self.path.read_text())["cause"]


@pytest.fixture
def blocked(agents, codex):
    (agents.root / "ready").unlink()
    return Held(agents, "blocked")


def test_it_starts_on_the_first_resume_after_the_fix(agents, codex, blocked):
    status = agents.status()
    [launch] = status.report["launches"]
    assert (status.code, launch["status"]) == (1, "held")
    assert launch["errors"][0].startswith("ready: exit 1")
    assert agents.run("resume").code == 1
    blocked.held_as("blocked")
    assert codex.launches == []
    agents.write("ready")
    assert agents.run("resume").code == 0
    assert blocked.ending() == (0, None)
    assert len(codex.launches) == 1


def test_it_starts_when_a_pause_is_lifted(agents, codex):
    agents.run("pause")
    held = Held(agents, "paused")
    assert codex.calls == []
    agents.run("resume")
    assert held.ending() == (0, None)


def test_it_starts_on_approval_with_the_settings_as_approved(agents, codex):
    agents.settings(probe="helper", workers={"builder": role("codex exec -s read-only")})
    held = Held(agents, "unapproved", "--arg", "Go")
    changed = role("codex exec -s workspace-write -m new", env={"STEP": "2"})
    agents.settings(probe="helper", workers={"builder": changed})
    agents.run("approve")
    assert held.ending() == (0, None)
    [launch] = codex.launches
    assert (launch["argv"], launch["env"]["STEP"]) == (["exec", "-s", "workspace-write", "-m", "new", "Go"], "2")


def test_it_outlasts_a_manifest_in_the_middle_of_an_edit(agents, blocked):
    approved = (agents.root / MANIFEST).read_text()
    agents.write(MANIFEST, "{")
    write_pause(blocked.store, paused=False)  # as if the edit came just after a resume
    blocked.held_as("invalid")
    agents.write(MANIFEST, approved)
    agents.write("ready")
    agents.run("resume")
    assert blocked.ending() == (0, None)


def test_it_can_be_cancelled(agents, codex, blocked):
    request_cancel(blocked.store, blocked.record.id)
    assert (blocked.ending(), codex.launches) == ((125, "cancelled"), [])
    [launch] = agents.launches()
    assert (launch["status"], launch["cause"]) == ("refused", "cancelled")


def test_a_signal_cancels_it(blocked):
    blocked.process.terminate()
    assert blocked.ending() == (128 + signal.SIGTERM, "cancelled")


def test_one_that_was_killed_is_not_shown_as_held(agents, blocked):
    blocked.process.kill()
    agents.finish(blocked.process)
    assert agents.launches()[0]["status"] == "refused"


def test_it_runs_out_of_time(agents, codex):
    (agents.root / "ready").unlink()
    path = agents.outside / "report.json"
    outcome = agents.run("exec", "--phase", "build", "--wait-timeout", "0.1", "--report", path)
    assert (outcome.code, json.loads(path.read_text())["cause"], codex.launches) == (125, "timeout", [])
    assert "Mend ready." in outcome.err


def test_resume_agrees_with_status_about_a_launch_that_stays_held(project):
    project.manifest(shell("mode", 'test "$MODE" != wrong'))
    project.run("approve")
    project.env["MODE"] = "wrong"
    held = Held(project, "blocked", "--", "true")
    del project.env["MODE"]
    resumed, status = project.run("resume", "--json"), project.status()
    assert (resumed.code, resumed.report["status"]) == (status.code, status.report["status"]) == (1, "BLOCKED")
    assert held.process.poll() is None


@pytest.mark.slow
def test_the_time_limit_holds_while_a_stopped_executor_has_the_lock(project):
    started = project.outside / "started"
    project.manifest(shell("slow", f"touch '{started}'; sleep 300"))
    executor = project.start("check")
    wait_for(started.exists)
    executor.send_signal(signal.SIGSTOP)
    outcome = project.run("exec", "--phase", "build", "--wait-timeout", "0.2", "--", "true")
    assert outcome.code == 125
    assert f"preflight check (process {executor.pid}) still holds the attempt lock" in outcome.err
    assert "Nothing was launched: timeout." in outcome.err
