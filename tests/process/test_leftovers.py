"""Whatever a probe starts is gone when its check ends, or the check says what is left."""

import os
import signal
from contextlib import suppress

import psutil
import pytest

from tests.support.projects import PREFLIGHT, is_alive, release, shell, until_released, wait_for

WORKSPACE_ONLY = "case $PWD in */.preflight/*) exit;; esac"


@pytest.fixture
def started(shop):
    """A file to which a probe adds the id of each process that it starts. A failed test leaves none running."""
    path = shop.outside / "started"
    path.touch()
    yield path
    for pid in ids_in(path):
        with suppress(psutil.Error):
            process = psutil.Process(pid)
            if process.cwd().startswith(str(shop.root)):
                process.kill()


def ids_in(path):
    return [int(word) for word in path.read_text().split()]


def check_without(capability, shop):
    """Check as a user who lacks one of root's powers."""
    prefix = ["setpriv", f"--bounding-set=-{capability}", f"--inh-caps=-{capability}"] if os.geteuid() == 0 else []
    return shop.call(*prefix, PREFLIGHT, "check", "--json")


def test_800_background_processes_are_all_gone(shop, started):
    shop.manifest(shell("a", f"{WORKSPACE_ONLY}; for i in $(seq 800); do sleep 300 & echo $!; done > '{started}'"))
    assert shop.check().code == 0
    assert len(ids_in(started)) == 800
    assert not any(map(is_alive, ids_in(started)))


@pytest.mark.slow
@pytest.mark.parametrize("launcher", ["", "setsid"])
def test_a_spawner_that_ignores_sigterm_is_ended_before_it_finishes(shop, started, launcher):
    spawn = f"for i in $(seq 1500); do {launcher} sleep 60 & echo $! >> '{started}'; sleep 0.01; done"
    shop.manifest(shell("a", f"{WORKSPACE_ONLY}; trap '' TERM; {spawn}", timeout_seconds=3))
    assert shop.check()["a"]["reason"] == "timed out after 3s in the workspace"
    assert 0 < len(ids_in(started)) < 1500
    assert not any(map(is_alive, ids_in(started)))


@pytest.mark.real_parts
def test_ssh_agent_is_gone_although_its_environment_cannot_be_read(shop, started):
    shop.manifest(shell("a", f"eval $(ssh-agent -s) && echo $SSH_AGENT_PID >> '{started}'"))
    assert check_without("sys_ptrace", shop).code == 0
    survivors = list(filter(is_alive, ids_in(started)))
    for pid in survivors:
        os.kill(pid, signal.SIGTERM)
    assert (len(ids_in(started)), survivors) == (2, [])


@pytest.mark.real_parts
def test_a_daemon_that_sets_its_title_is_gone(shop, started):
    daemon = 'use POSIX; exit if fork; setsid; $0 = "daemon " x 2000; print "$$\\n"; close STDOUT; sleep 300'
    shop.manifest(shell("a", f"perl -e '{daemon}' | cat >> '{started}'"))
    assert shop.check().code == 0
    assert len(ids_in(started)) == 2
    assert not any(map(is_alive, ids_in(started)))


@pytest.mark.real_parts
def test_a_process_that_cannot_be_ended_blocks_its_own_check_by_name(shop, started):
    assert os.geteuid() == 0, "only root can start another user's process"
    other_user = "setpriv --reuid=65534 sh -c 'echo $$; exec sleep 300 >&-'"
    shop.manifest(shell("a", f"{WORKSPACE_ONLY}; ({other_user} &) | cat > '{started}'"), shell("b", "true"))
    shop.settings(jobs=1)
    outcome = check_without("kill", shop)
    (survivor,) = ids_in(started)
    os.kill(survivor, signal.SIGKILL)
    assert (outcome.code, outcome["b"]["status"]) == (1, "READY")
    assert f"sleep (process {survivor})" in outcome["a"]["reason"]
    assert "sudo kill -9" in outcome.out


def test_the_daemon_of_a_probe_running_beside_it_is_spared(shop, started):
    daemon = f"(env -i setsid sh -c 'echo $$; exec sleep 300 >&-' &) | cat >> '{started}'"
    slow = until_released(shop, f"{WORKSPACE_ONLY}; {daemon}")
    quick = f"{WORKSPACE_ONLY}; until [ -s '{started}' ]; do sleep 0.02; done; {daemon}"
    shop.manifest(shell("slow", slow), shell("quick", quick))
    running = shop.start("check", "--jobs", "2")
    wait_for(lambda: len(ids_in(started)) == 2)
    wait_for(lambda: [probe["status"] for probe in shop.status()["quick"]["probes"]] == ["READY"])
    assert list(map(is_alive, ids_in(started))) == [True, False]
    release(shop)
    assert shop.finish(running).code == 0
    assert not any(map(is_alive, ids_in(started)))


@pytest.mark.slow
def test_a_killed_executors_hidden_daemon_is_gone_before_the_next_attempt(shop, started):
    daemon = f"(env -i setsid sh -c 'trap \"\" TERM; echo $$; exec sleep 300 >&-' &) | cat > '{started}'"
    shop.manifest(shell("a", f"[ -s '{started}' ] || {{ {daemon}; sleep 300; }}; ! kill -0 $(cat '{started}')"))
    running = shop.start("check")
    wait_for(lambda: ids_in(started))
    running.kill()
    assert shop.check().code == 0
