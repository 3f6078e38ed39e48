"""Deadlines and clean-up as on macOS, where no process adopts orphans and a system program's environment is hidden."""

import os
import signal
import subprocess
import sys
from contextlib import closing, suppress

import psutil
import pytest

from preflight_tui.process.command import Command, Exit
from preflight_tui.process.supervisor import _START_KEEPER, Supervisor
from tests.support.projects import check, is_alive, wait_for
from tests.support.reports import log_of
from tests.support.workers import check_with, in_worker

AS_ON_MACOS = (
    "import psutil, preflight_tui.process.keeper as keeper; "
    "keeper.adopt_orphans = lambda: False; psutil.Process.environ = lambda self: {}; "
)
ORPHAN = "(sleep 900 >/dev/null 2>&1 & echo $! >> pids)"
ORPHAN_IN_A_SESSION = "setsid sh -c '(sleep 900 & echo $! >> pids); echo $$ >> pids; exec sleep 900' >/dev/null 2>&1 &"


@pytest.fixture
def pids(project):
    """Gives the ids that the commands have added to `pids`. A failed test leaves none of them running."""
    path = project.write("pids")
    project.write(".gitignore", "pids\n")

    def read():
        return [int(word) for word in path.read_text().split()]

    yield read
    for pid in read():
        with suppress(psutil.Error):
            if psutil.Process(pid).cwd() == str(project.root):
                os.kill(pid, signal.SIGKILL)


@pytest.fixture
def run(project, monkeypatch):
    as_on_macos = _START_KEEPER.replace("from ", f"{AS_ON_MACOS}from ")
    monkeypatch.setattr("preflight_tui.process.supervisor._START_KEEPER", as_on_macos)
    with closing(Supervisor(None, bool)) as supervisor:

        def run(script, timeout=100, **fields):
            command = Command(["sh", "-c", script], project.root, {"PATH": os.defpath}, timeout, **fields)
            return supervisor.run(command, lambda chunk: None)

        yield run


def test_a_probes_orphans_are_found_by_their_sessions(run, pids):
    assert run(f"{ORPHAN}; {ORPHAN_IN_A_SESSION} wait", is_unwanted=lambda: len(pids()) == 3).timed_out
    assert not any(map(is_alive, pids()))


@pytest.mark.slow
def test_a_daemon_is_remembered_from_before_it_lost_its_parent(run, pids):
    assert run(f"({ORPHAN_IN_A_SESSION} sleep 2); sleep 0.1") == Exit(0)
    assert (len(pids()), any(map(is_alive, pids()))) == (2, False)


def test_background_work_may_finish(project, run):
    assert run("(sleep 0.3; touch done) &", includes_background=True) == Exit(0)
    assert (project.root / "done").exists()


@pytest.mark.slow
@pytest.mark.parametrize("leads_group", [False, True], ids=["from a script", "as a job of its own"])
def test_a_launchs_deadline_ends_its_orphans_and_spares_its_neighbours(project, pids, leads_group):
    project.manifest(check("ok", "true"))
    project.run("approve")
    program = f"{AS_ON_MACOS}from preflight_tui.cli import main; raise SystemExit(main())"
    script = f"{ORPHAN}; {ORPHAN_IN_A_SESSION} sleep 900"
    command = [sys.executable, "-c", program, "exec", "--phase", "build", "--timeout", "2", "--", "sh", "-c", script]
    places = {"cwd": project.root, "env": project.env, "stdin": subprocess.DEVNULL}
    with subprocess.Popen(command, start_new_session=leads_group, **places) as launch:
        wait_for(lambda: len(pids()) == 3)
        own = pids()
        subprocess.run(["sh", "-c", ORPHAN], check=True, **places)
        assert launch.wait() == 124
    assert [pid for pid in pids() if is_alive(pid)] == [pid for pid in pids() if pid not in own] != []


@pytest.mark.parametrize(
    "command",
    [
        "codex exec -s danger-full-access",
        "claude -p --allowedTools Bash --",
        "opencode run",
        "gemini --yolo -p",
        "copilot --allow-all -p",
    ],
    ids=lambda command: command.split()[0],
)
def test_a_rehearsed_probe_is_ended_though_the_agent_is_its_parent(agents, monkeypatch, command):
    """The last check looks while the agent still runs, since the agent's own end would clear up in any case."""
    monkeypatch.setattr(psutil.Process, "environ", lambda self: {})
    agents.settle_in()
    agents.claude_config()
    agents.gemini_config()
    agents.copilot_config()
    agents.opencode_config(permission="allow")
    agents.write(".gitignore", "pids\n")
    scripts = {
        "leaves": f"trap '' HUP; {ORPHAN}",
        "hangs": f"trap '' HUP; {ORPHAN}; {ORPHAN_IN_A_SESSION} sleep 900",
        "looks": "cat pids; test $(wc -l < pids) = 4 && ! ps -o pid=,stat=,args= -p $(paste -sd, pids) | grep -v Z",
    }
    for name, script in scripts.items():
        agents.write(name, script)
    limits = {"hangs": {"timeout_seconds": 2}}
    agents.manifest(*(in_worker(name, f"sh {name}", copy=False, **limits.get(name, {})) for name in scripts))
    outcome = check_with(agents, command, "--jobs", "1")
    assert [outcome[name]["status"] for name in scripts] == ["READY", "BLOCKED", "READY"], log_of(outcome["looks"])
    assert outcome["hangs"]["probes"][0]["timed_out"]
