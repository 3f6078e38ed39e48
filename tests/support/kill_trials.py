"""Kills an executor or a recorder at a seeded moment of its work, and checks what it leaves."""

import random
import subprocess
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from tests.support.agents import agent_project
from tests.support.in_process import InProcessProject
from tests.support.projects import contents, is_alive, shell, wait_for
from tests.support.workers import role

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
    """An attempt at three runner checks."""

    def __init__(self, folder):
        self._folder = folder
        with self._shop("timing") as shop:
            executor = self._begin(shop)
            began = time.monotonic()
            shop.finish(executor)
            self._length = time.monotonic() - began

    def run(self, seed):
        with self._shop(seed) as shop:
            if seed % 2:  # the killed attempt then has receipts to withdraw
                shop.check()
            before = _operators_files(shop)
            self._kill(self._begin(shop), seed)
            killed = time.monotonic()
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

    def _kill(self, process, seed):
        with suppress(subprocess.TimeoutExpired):
            process.wait(random.Random(seed).uniform(0, self._length))
        process.kill()
        process.wait()

    @contextmanager
    def _shop(self, name):
        with InProcessProject.new_repository(self._folder / str(name)) as shop:
            yield self._filled(shop)

    def _filled(self, shop, **fields):
        for number in range(100):
            shop.write(f"src/{number}.py", str(number))
        shop.write(".gitignore", "local\n")
        shop.write("local")
        scripts = {"first": WORK, "unclean": f"{WORK}; test -e local", "last": WORK}
        shop.manifest(*(shell(name, script, **fields) for name, script in scripts.items()))
        shop.commit()
        shop.write("src/0.py", "edited")
        return shop

    def _begin(self, shop):
        """Start an executor, and return once it holds the attempt lock."""
        executor = shop.start("check", "--force", "--jobs", "2")
        wait_for(lambda: any(f" {executor.pid})" in lock.read_text() for lock in shop.state.glob("*/lock")))
        return executor


class RehearsedTrials(Trials):
    """The same checks inside a rehearsed Codex. It needs a private network."""

    @contextmanager
    def _shop(self, name):
        with agent_project() as shop:
            shop.env["LOCAL_API_KEY"] = "made-up-key-0123"
            shop.settings(probe="rehearsal", workers={"builder": role("codex exec -s workspace-write")})
            yield self._filled(shop, execution="worker")


class RecordedTrials(Trials):
    """A recorded launch, from when its agent starts. The agent must finish, with all its output."""

    LINES = 20

    def run(self, seed):
        with self._shop(seed) as shop:
            recorder = self._begin(shop)
            self._kill(recorder, seed)
            had_finished = (shop.root / "finished").exists()
            assert shop.finish(recorder).out.split() == [str(number + 1) for number in range(self.LINES)]
            ended, orphans = time.monotonic(), _processes_of(shop)
            wait_for(lambda: not _processes_of(shop))
            seconds = time.monotonic() - ended
            [launch] = shop.launches()
            assert launch["status"] == "ended", launch
            assert launch["outcome"] in ("lost", "unknown", "succeeded" if had_finished else "lost"), launch
            assert (launch["exit_code"] is None) == (launch["outcome"] != "succeeded"), launch
            if launch["log"]:
                assert len(Path(launch["log"]).read_text().split()) == self.LINES
            return Trial(launch["outcome"], len(orphans), seconds, bool(shop.copies()))

    def _begin(self, shop):
        shop.manifest(shell("first", "true"))
        shop.run("approve")
        script = f"touch started; for n in $(seq {self.LINES}); do echo $n; sleep 0.01; done; touch finished"
        recorder = shop.start("exec", "--phase", "build", "--record", "--", "sh", "-c", script)
        wait_for((shop.root / "started").exists)
        return recorder


def _operators_files(shop):
    """A Codex that is ended just as it sets up a sandbox may leave the folders to mount over. They must be empty."""
    mounted_over = {shop.root / name for name in (".agents", ".aws", ".codex") if (shop.root / name).is_dir()}
    found = contents(shop.root).items()
    return {path: content for path, content in found if ".preflight" not in path.parts and path not in mounted_over}


def _processes_of(shop):
    """All that descend from the executor inherit its home, whatever became of their parents."""
    found = []
    for pid in set(psutil.pids()) - {psutil.Process().pid}:
        with suppress(psutil.Error, OSError):
            if psutil.Process(pid).environ().get("HOME") == str(shop.home) and is_alive(pid):
                found.append(pid)
    return found
