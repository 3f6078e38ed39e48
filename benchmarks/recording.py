"""An agent that floods its output, through `exec --record`."""

import subprocess
import time
from contextlib import suppress

import psutil

from benchmarks.commands import project_with
from benchmarks.measure import ratio, timed
from tests.support.projects import PREFLIGHT

SECRETS = {f"SERVICE_{number}_TOKEN": f"made-up-token-{number}-4f9a1c07d2e8" for number in range(3)}
AGENT = ("sh", "-c", "yes 'compiling src/made/up/module.py: token check ok, 41 tests in 0.52s' | head -c 1000000000")


def recorded_flood():
    with project_with(1, "true") as project:
        project.env |= SECRETS
        project.settings(pass_env=list(SECRETS))
        project.run("check", "--approve")
        launch, peaks = [PREFLIGHT, "exec", "--phase", "build", "--record", "--", *AGENT], []

        def recorded():
            project.run("clean")
            began = time.perf_counter()
            with subprocess.Popen(
                launch, cwd=project.root, env=project.env, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
            ) as process:
                while process.poll() is None:
                    peaks.append(_memory(process.pid))
                    with suppress(subprocess.TimeoutExpired):
                        process.wait(0.2)
            assert process.returncode == 0
            return time.perf_counter() - began

        def teed():
            seconds = timed(project, "sh", "-c", '"$@" | tee "$0" >/dev/null', project.outside / "tee", *AGENT)()
            (project.outside / "tee").unlink()
            return seconds

        yield "1 GB of output through `--record`, against `tee` to a file", ratio(recorded, teed, count=3), "3×"
        yield "Memory of the recorder and its children meanwhile", f"{max(peaks) / 1e6:.0f} MB", "60 MB"


def _memory(pid):
    """The recorder's whole size, and what its children do not share with it."""
    with suppress(psutil.Error):
        recorder = psutil.Process(pid)
        return recorder.memory_info().rss + sum(child.memory_full_info().uss for child in recorder.children())
    return 0


ALL = (recorded_flood,)
