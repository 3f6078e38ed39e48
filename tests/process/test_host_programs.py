"""Preflight inside a program that ignores SIGCHLD, reaps every child, or forks."""

import signal
import subprocess
import sys
import textwrap

import psutil
import pytest

from preflight_tui.common.descriptors import is_held
from tests.support.projects import check, is_alive, release, shell, wait_for

LAUNCH = """
import os, signal, sys, threading, time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
import preflight_tui

def launch():
    try:
        preflight_tui.launch("build", ["true"]).wait()
    except preflight_tui.RefusedError as error:
        return str(error)
    return "launched"
"""

HOSTS = {
    "ignores SIGCHLD": "signal.signal(signal.SIGCHLD, signal.SIG_IGN)",
    "blocks SIGCHLD": "signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGCHLD])",
    "reaps in a handler": """
        def reap(*_):
            try:
                while os.waitpid(-1, os.WNOHANG)[0]:
                    pass
            except ChildProcessError:
                pass
        signal.signal(signal.SIGCHLD, reap)
    """,
}
SIGCHLD_IS_DEFAULT = "from signal import *; assert getsignal(SIGCHLD) == SIG_DFL and not pthread_sigmask(SIG_BLOCK, [])"


def launch_in(host, shop):
    rest = """
        before = signal.getsignal(signal.SIGCHLD)
        future = ThreadPoolExecutor().submit(launch)
        while not future.done():
            time.sleep(0.0005)  # Python runs a handler only while the main thread is awake.
        assert signal.getsignal(signal.SIGCHLD) == before
        print(future.result())
    """
    script = "\n".join(map(textwrap.dedent, (LAUNCH, HOSTS[host], rest)))
    return shop.output(sys.executable, "-c", script)


def test_the_command_gives_true_verdicts_with_sigchld_ignored(shop):
    shop.manifest(shell("bad", "exit 1"), check("good", sys.executable, "-c", SIGCHLD_IS_DEFAULT))
    outcome = shop.check(preexec_fn=lambda: signal.signal(signal.SIGCHLD, signal.SIG_IGN))
    assert (outcome.code, outcome["bad"]["status"], outcome["good"]["status"]) == (1, "BLOCKED", "READY")
    assert [probe["exit_code"] for probe in outcome["bad"]["probes"]] == [1, 1]


@pytest.mark.parametrize("host", HOSTS)
def test_launch_gives_true_verdicts(shop, host):
    shop.manifest(shell("bad", "exit 1"))
    shop.run("approve")
    assert launch_in(host, shop).startswith("Nothing was launched: blocked.\nbad: exit 1")
    shop.manifest(check("good", sys.executable, "-c", SIGCHLD_IS_DEFAULT))
    shop.run("approve")
    assert launch_in(host, shop) == "launched\n"


@pytest.mark.parametrize("host", HOSTS)
def test_a_failing_git_is_not_an_empty_listing(shop, host):
    shop.manifest(check("good", "true"))
    shop.run("approve")
    shop.write(".git/index", "damaged")
    assert "Git failed" in launch_in(host, shop)


def sabotage_git(shop, action):
    """Make Git do this in place of reading HEAD, a call that may fail in a repository without commits."""
    script = f'#!/bin/sh\ncase $* in *--symbolic-full-name*) {action}; exit;; esac\nPATH=${{PATH#*:}} exec git "$@"'
    git = shop.write("../outside/bin/git", script, mode=0o755)
    shop.env["PATH"] = f"{git.parent}:{shop.env['PATH']}"


def test_a_killed_git_is_not_a_repository_without_commits(shop):
    shop.manifest(check("good", "true"))
    sabotage_git(shop, "kill -9 $$")
    outcome = shop.finish(shop.start("check"))
    assert outcome.code == 2
    assert "Git failed" in outcome.err


def test_a_git_status_that_nothing_saw_refuses_the_launch(shop):
    shop.manifest(check("good", "true"))
    shop.run("approve")
    sabotage_git(shop, "[ $(cat /proc/$PPID/comm) = sh ] && kill -9 $PPID")
    assert "exit status was not seen" in launch_in("ignores SIGCHLD", shop)


def test_a_probe_whose_parent_is_killed_is_blocked_and_ended(shop):
    shop.manifest(shop.held("a"))
    running = shop.start("check", "--json")
    probe = shop.pid_of("a")
    psutil.Process(probe).parent().kill()
    outcome = shop.finish(running)
    assert outcome.code == 1
    assert "the exit status of sh was not seen" in outcome["a"]["reason"]
    assert not is_alive(probe)


@pytest.fixture
def forked(shop):
    """A program whose pool forked while `launch` probed the copy. The pool stays until the program's input ends."""
    shop.manifest(shop.held("a", "copy"))
    shop.run("approve")
    rest = """
        future = ThreadPoolExecutor().submit(launch)
        input()
        with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
            print(pool.submit(os.getpid).result(), flush=True)
            print(future.result(), flush=True)
            sys.stdin.read()
    """
    command = [sys.executable, "-c", f"import multiprocessing\n{LAUNCH}{textwrap.dedent(rest)}"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, cwd=shop.root, env=shop.env, **pipes) as host:
        shop.pid_of("a")
        print(file=host.stdin, flush=True)
        worker = psutil.Process(int(host.stdout.readline()))
        try:
            yield host
            assert is_alive(worker.pid)
        finally:
            worker.kill()
            host.kill()


def locks(shop):
    return [shop.store / "lock", *shop.store.glob("attempts/*/journal.jsonl"), *shop.copies()]


def test_a_forked_pool_holds_no_lock_after_the_launch(shop, forked):
    assert list(map(is_held, locks(shop))) == [True, True, True]
    release(shop)
    assert forked.stdout.readline() == "launched\n"
    assert list(map(is_held, locks(shop))) == [False, False]
    assert shop.check("--force").code == 0


def test_a_forked_pool_keeps_no_probe_or_lock_of_a_killed_program(shop, forked):
    forked.kill()
    forked.wait()
    wait_for(lambda: not is_alive(shop.pid_of("a")))
    assert len(locks(shop)) == 3
    wait_for(lambda: not any(map(is_held, locks(shop))))
    assert shop.status().report["status"] == "INTERRUPTED"


@pytest.mark.slow
def test_forks_at_any_moment_never_hold_up_a_launch(shop):
    shop.manifest(*(check(f"c{number}", "true") for number in range(5)))
    shop.run("approve")
    rest = """
        reader, writer = os.pipe()
        future = ThreadPoolExecutor().submit(launch)
        for _ in range(200):
            if os.fork() == 0:
                os.close(writer)
                os.read(reader, 1)  # It lives until the program ends.
                os._exit(0)
            time.sleep(0.002)
        try:
            print(future.result(60), flush=True)
        finally:
            os.close(writer)
    """
    command = [sys.executable, "-c", LAUNCH + textwrap.dedent(rest)]
    assert shop.output(*command) == "launched\n"
