"""Time and memory at ten times the size, and refusals past the limits."""

import json
import statistics
import subprocess
import sys
from contextlib import contextmanager

from benchmarks.commands import add_files, project_with
from benchmarks.measure import ratio, timed
from tests.support.projects import MANIFEST, PREFLIGHT, check

MEASURE = """\
import resource, subprocess, sys, time
began = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, check=True)
print(time.perf_counter() - began, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""
"""Linux counts a parent's memory in its child's peak, so a small program starts the command that is measured."""


def checks(count):
    return project_with(count, "true")


@contextmanager
def files(count):
    with project_with(1, "true") as project:
        add_files(project, count)
        yield project


@contextmanager
def inputs(count):
    with files(count) as project:
        assert project.run("pin", "src").code == project.run("approve").code == 0
        yield project


def output(lines):
    return project_with(1, "seq", str(lines))


def cost(project):
    """The seconds and the peak memory of an attempt that reuses nothing."""
    command = [sys.executable, "-IS", "-c", MEASURE, PREFLIGHT, "check", "--force", "--json"]
    seconds, kilobytes = subprocess.check_output(command, cwd=project.root, env=project.env, input=b"").split()
    return float(seconds), int(kilobytes)


def growth():
    for name, make, usual in (
        ("checks", checks, 100),
        ("source files", files, 2_000),
        ("pinned inputs", inputs, 2_000),
        ("lines of output", output, 1_000_000),
    ):
        with make(usual) as small, make(usual * 10) as large:
            rounds = [[big / little for little, big in zip(cost(small), cost(large), strict=True)] for _ in range(4)]
        slower, larger = map(statistics.median, zip(*rounds[1:], strict=True))
        yield f"{usual * 10:,} {name}, against a tenth", f"{slower:.1f}× the time, {larger:.1f}× the memory", "10×"


def refusals():
    bomb = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(99))
    too_much = {
        "A file of 80 MiB": ("big.json", " " * (80 << 20)),
        "10,000 checks": (
            "many.json",
            json.dumps({"version": 2, "checks": [check(f"c{n}", "x") for n in range(10_000)]}),
        ),
        "YAML that expands to 2¹⁰⁰ values": ("bomb.yaml", bomb),
    }
    with project_with(1, "true") as project:
        usual = project.write("usual.json", (project.root / MANIFEST).read_text() + "\n")
        accepted = timed(project, PREFLIGHT, "validate", "--task-preflight", usual)
        for name, (file, text) in too_much.items():
            refused = timed(project, PREFLIGHT, "validate", "--task-preflight", project.write(file, text), code=2)
            yield f"{name}, refused, against a small manifest validated", ratio(refused, accepted), "quick"


ALL = (growth, refusals)
