import os
import pty
import signal

import pytest

from tests.support.kill_trials import RecordedTrials, RehearsedTrials, Trials
from tests.support.projects import is_alive, shell, wait_for


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_ends_the_attempt_after_clean_up(shop, number):
    shop.manifest(shop.held("a", "copy"))
    # A test run in the background, or under nohup, would hand down a signal as ignored.
    previous = signal.signal(number, signal.SIG_DFL)
    running = shop.start("check", "--json")
    signal.signal(number, previous)
    probe = shop.pid_of("a")
    running.send_signal(number)
    outcome = shop.finish(running)
    assert (outcome.code, outcome.report["status"]) == (128 + number, "INTERRUPTED")
    assert not is_alive(probe)
    assert shop.copies() == []
    assert shop.status()["a"]["status"] == "INTERRUPTED"


def test_a_signal_keeps_its_status_when_the_terminal_has_gone(shop):
    shop.manifest(shop.held("a", "copy"))
    ours, theirs = pty.openpty()
    running = shop.start("check", stdout=theirs, stderr=theirs)
    os.close(theirs)
    shop.pid_of("a")
    os.close(ours)
    running.terminate()
    assert running.wait() == 128 + signal.SIGTERM
    assert shop.copies() == []


@pytest.mark.slow
def test_a_killed_executors_stubborn_probe_is_ended(shop):
    shop.manifest(shell("a", f"trap '' TERM; echo $$ > '{shop.outside}/a.pid'; while :; do sleep 1; done"))
    running = shop.start("check")
    probe = shop.pid_of("a")
    running.kill()
    running.wait()
    assert shop.status().report["status"] == "INTERRUPTED"
    wait_for(lambda: not is_alive(probe))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "count"),
    [(Trials, 4), (RecordedTrials, 3), pytest.param(RehearsedTrials, 1, marks=pytest.mark.real_parts)],
)
def test_sigkill_at_seeded_moments(tmp_path, kind, count):
    trials = kind(tmp_path)
    for seed in range(count):
        trials.run(seed)
