"""The headless commands."""

import json
import os
import shutil
import time
import venv
from contextlib import contextmanager

from benchmarks.measure import ratio, timed
from tests.support.agents import Agents, agent_project
from tests.support.projects import PREFLIGHT, check


@contextmanager
def project_with(count, *argv, **fields):
    with agent_project(Agents) as project:
        venv.create(project.root / ".venv", symlinks=True)
        project.write(".gitignore", ".venv/\n")
        project.manifest(*(check(f"c{number}", *argv, **fields) for number in range(count)))
        project.commit()
        project.run("approve")
        yield project


def add_files(project, count):
    for number in range(count):
        project.write(f"src/d{number // 50}/f{number}.py", f"value = {number}\n" * 150)
    project.commit()


def peer(project, program, count, entry, **fields):
    common = {"entry": entry, "language": "system", "always_run": True, "pass_filenames": False}
    hooks = [{"id": f"h{number}", "name": f"h{number}", **common, **fields} for number in range(count)]
    project.write(f"{program}.yaml", json.dumps({"repos": [{"repo": "local", "hooks": hooks}]}))
    project.commit()
    return timed(project, program, "run", "--all-files", "--config", f"{program}.yaml")


def trivial():
    with project_with(10, "true", reuse=True) as project:
        hooks = peer(project, "pre-commit", 20, "true")
        fresh, launch = (
            timed(project, PREFLIGHT, "check", "--force"),
            timed(project, PREFLIGHT, "exec", "--phase", "build", "--", "true"),
        )
        yield "10 checks of `true`, against 20 pre-commit hooks", ratio(fresh, hooks), "1.3×"
        yield "The same, all reused, through `exec`", ratio(launch, hooks), "1.0×"


def parallel():
    with project_with(8, "sleep", "0.5") as project:
        project.env |= {"PREK_MAX_CONCURRENCY": "8", "PREK_CONCURRENT_HOOKS": "8"}
        hooks = peer(project, "prek", 16, "sleep 0.5", priority=0)
        ours = timed(project, PREFLIGHT, "check", "--force", "--jobs", "8")
        yield "8 checks of `sleep 0.5`, against 16 prek hooks, 8 at a time", ratio(ours, hooks), "1.5×"


def large():
    with project_with(1, "true", reuse=True) as project, project_with(1, "true", reuse=True) as tiny:
        add_files(project, 20_000)

        def copy():
            elapsed = timed(project, "cp", "-a", "src", str(project.outside / "copy"))()
            shutil.rmtree(project.outside / "copy")
            return elapsed

        fresh = timed(project, PREFLIGHT, "check", "--force")
        yield "One check in 20,000 files, against `cp -a`", ratio(fresh, copy), "2.0×"
        floor = timed(project, "sh", "-c", 'cp -a src "$0" && rm -r "$0"', str(project.outside / "copy"))
        yield "Floor: `cp -a`, then `rm -r`", ratio(floor, copy), ""

        def look():
            began = time.perf_counter()
            for path in project.git("ls-files", "-zco", "--exclude-standard").split("\0")[:-1]:
                os.lstat(f"{project.root}/{path}")
            return time.perf_counter() - began

        reused, small = (timed(each, PREFLIGHT, "check") for each in (project, tiny))
        yield "The same, reused, against a tiny repository", ratio(reused, small), "2×"
        yield "Floor: the tiny run, Git's listing and a `stat` of each file", ratio(lambda: small() + look(), small), ""


def codex():
    with project_with(5, "true", execution="worker") as project:
        builder = {"phase": "build", "command": ["codex", "exec", "-s", "workspace-write"], "probe": "helper"}
        project.settings(workers={"builder": builder})
        project.run("approve")
        bare = timed(project, "codex", "sandbox", "-c", "sandbox_mode=workspace-write", "--", "true")
        ours = timed(project, PREFLIGHT, "check", "--force")
        yield (
            "5 Codex checks, against ten bare sandbox calls",
            ratio(ours, lambda: sum(bare() for _ in range(10))),
            "1.5×",
        )


ALL = (trivial, parallel, large, codex)
