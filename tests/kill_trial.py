"""Kills an executor at a seeded moment of its attempt, and checks what it leaves."""

import random
import subprocess
import time
from contextlib import closing, suppress
from dataclasses import dataclass

import psutil

from tests.in_process import Shop, contents
from tests.support import is_alive, shell, wait_for

WORK = "sleep 900 & sleep 0.05"


@dataclass(frozen=True)
class Trial:
    status: str
    """What `status` said straight after the kill."""
    processes: int
    """How many outlived the executor."""
    seconds: float
    """How long the last of them did."""
    left_a_copy: bool


class Trials:
    def __init__(self, folder):
        self._folder = folder
        with closing(self._shop("timing")) as shop:
            executor = self._begin(shop)
            began = time.monotonic()
            shop.finish(executor)
            self._length = time.monotonic() - began

    def run(self, seed):
        with closing(self._shop(seed)) as shop:
            if seed % 2:  # the killed attempt then has receipts to withdraw
                shop.check()
            before = _operators_files(shop)
            executor = self._begin(shop)
            with suppress(subprocess.TimeoutExpired):
                executor.wait(random.Random(seed).uniform(0, self._length))
            executor.kill()
            killed = time.monotonic()
            executor.wait()
            orphans, status = _processes_of(shop), shop.status()
            wait_for(lambda: not _processes_of(shop))
            trial = Trial(status.report["status"], len(orphans), time.monotonic() - killed, bool(shop.copies()))

            assert trial.status in ("PENDING", "INTERRUPTED", "BLOCKED"), status
            assert "RUNNING" not in status.out, status
            assert status["unclean"]["status"] != "READY", status
            after = shop.check()
            assert [entry["status"] for entry in after.report["checks"]] == ["READY", "BLOCKED", "READY"], after
            assert shop.copies() == []
            assert _operators_files(shop) == before
            assert shop.git("--no-optional-locks", "status", "--porcelain") == " M src/0.py\n"
            return trial

    def _shop(self, name):
        shop = Shop(self._folder / f"{name}/shop", self._folder / f"{name}/outside")
        shop.git("init", "-q", "-b", "main")
        for number in range(100):
            shop.write(f"src/{number}.py", str(number))
        shop.write(".gitignore", "local\n")
        shop.write("local")
        shop.manifest(shell("first", WORK), shell("unclean", f"{WORK}; test -e local"), shell("last", WORK))
        shop.commit()
        shop.write("src/0.py", "edited")
        return shop

    def _begin(self, shop):
        """Start an executor, and return once it holds the attempt lock."""
        executor = shop.start("check", "--force", "--jobs", "2")
        wait_for(lambda: any(f" {executor.pid})" in lock.read_text() for lock in shop.state.glob("*/lock")))
        return executor


def _operators_files(shop):
    return {path: content for path, content in contents(shop.root).items() if ".preflight" not in path.parts}


def _processes_of(shop):
    """All that descend from the executor inherit its home, whatever became of their parents."""
    found = []
    for pid in set(psutil.pids()) - {psutil.Process().pid}:
        with suppress(psutil.Error, OSError):
            if psutil.Process(pid).environ().get("HOME") == str(shop.home) and is_alive(pid):
                found.append(pid)
    return found
