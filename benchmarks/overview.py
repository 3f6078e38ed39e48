"""The overview of 50 projects of 2,000 files each, measured from outside like the console."""

import time

from benchmarks.commands import add_files, project_with
from benchmarks.console import opened
from benchmarks.measure import p95, ratio
from tests.support.projects import PREFLIGHT

CHECKOUTS, WORKTREES, FILES = 10, 4, 2000


def add_projects(first):
    """Ten checkouts with four worktrees each, all READY."""
    for number in range(CHECKOUTS):
        checkout = first.beside(f"checkout{number}") if number else first
        if number:
            checkout.git("clone", "-q", str(first.root), ".")
        assert checkout.run("check").code == 0
        for other in range(WORKTREES):
            assert checkout.worktree(f"worktree{number}-{other}").run("check").code == 0


def overview():
    with project_with(1, "true", copy=False) as project:
        add_files(project, FILES)
        add_projects(project)

        def until(text, *arguments, in_cpu_time):
            began = time.perf_counter()
            with opened(project, PREFLIGHT, *arguments) as screen:
                screen.wait_for(text)
                return cpu_seconds(screen) if in_cpu_time else time.perf_counter() - began

        def console(in_cpu_time=False):
            return until("c0", in_cpu_time=in_cpu_time)

        def first_frame(in_cpu_time=False):
            return until("(?s)50 projects.*worktree", "--all", in_cpu_time=in_cpu_time)

        def last_row_is_ready():
            began = time.perf_counter()
            with opened(project, PREFLIGHT, "--all") as screen:
                screen.wait_for("50 projects")
                screen.answer_time("G", "READY: planning")
                return time.perf_counter() - began

        yield "Overview of 50 projects, first frame with every row", ratio(first_frame, console, 7), "2×"
        yield "The same, in CPU time", ratio(lambda: first_frame(True), lambda: console(True), 7), ""
        yield "The same, until the last row is compared with its files", ratio(last_row_is_ready, console, 3), ""
        with opened(project, PREFLIGHT, "--all") as screen:
            yield from idle(screen)
            yield "A launch's end reaching it, 95th percentile", p95(list(delays(project, screen))), "1 s"


def cpu_seconds(screen):
    """Its own, and those of the child processes that have ended."""
    return sum(screen.process.cpu_times()[:4])


def idle(screen):
    screen.wait_for(None, 30)  # every project is compared once, and again when its folders are watched
    before = cpu_seconds(screen)
    screen.wait_for(None, 60)
    yield "Idle, with child processes", f"{(cpu_seconds(screen) - before) / 60:.1%} of a core", "2%"
    yield "Memory", f"{screen.process.memory_info().rss / 1e6:.0f} MB", "150 MB"


def delays(project, screen):
    """From an agent's last act until the screen says that it failed."""
    ended = project.outside / "ended"
    for status in range(10, 30):
        agent = ["sh", "-c", f"sleep 0.{status * 3}; touch '{ended}'; exit {status}"]
        launch = project.start("exec", "--phase", "build", "--record", "--", *agent)
        screen.wait_for(f"exited {status}")
        yield time.time() - ended.stat().st_mtime
        project.finish(launch)


ALL = (overview,)
