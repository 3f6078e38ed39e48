"""The console, measured from outside: keys go into a pseudo-terminal, and its output is read back."""

import os
import pty
import re
import select
import subprocess
import sys
import termios
import time
from contextlib import contextmanager

import psutil

from benchmarks.commands import project_with
from benchmarks.measure import p95, ratio
from tests.support.projects import PREFLIGHT

EMPTY_APP = """
from textual.app import App
from textual.widgets import Static
class Empty(App):
    def compose(self):
        yield Static("Planning")
Empty().run()
"""


class Screen:
    def __init__(self, descriptor, process):
        self._descriptor, self.process = descriptor, psutil.Process(process.pid)

    def wait_for(self, pattern, seconds=120):
        seen, deadline = b"", time.monotonic() + seconds
        while select.select([self._descriptor], [], [], max(deadline - time.monotonic(), 0))[0]:
            seen = seen[-4096:] + os.read(self._descriptor, 1 << 16)
            if match := pattern and re.search(pattern.encode(), seen):
                return match
            if time.monotonic() > deadline:
                break
        assert not pattern, f"{pattern} never came"
        return None

    def answer_time(self, keys, pattern):
        self.wait_for(None, 0.1)
        began = time.perf_counter()
        os.write(self._descriptor, keys.encode())
        self.wait_for(pattern)
        return time.perf_counter() - began


@contextmanager
def opened(project, *argv):
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(ours, (40, 120))
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    with subprocess.Popen(argv, cwd=project.root, env=project.env | {"TERM": "xterm-256color"}, **streams) as process:
        try:
            yield Screen(ours, process)
        finally:
            process.kill()
            os.close(ours)
            os.close(theirs)


def first_frame():
    with project_with(1, "sleep", "60") as project:

        def until(text, *argv):
            began = time.perf_counter()
            with opened(project, *argv) as screen:
                screen.wait_for(text)
                return time.perf_counter() - began

        def empty():
            return until("Planning", sys.executable, "-c", EMPTY_APP)

        yield "First frame, against an empty Textual app", ratio(lambda: until("Planning", PREFLIGHT), empty), "1.6×"
        yield "The first frame that lists the checks", ratio(lambda: until("c0", PREFLIGHT), empty), ""


def latency():
    script = "import time\nfor n in range(99): time.sleep(0.23); print(f'line {n} at={time.time():.4f};')"
    with project_with(1, "{python}", "-c", script) as project, opened(project, PREFLIGHT) as screen:
        delays = []
        for number in range(5, 45):
            printed = float(screen.wait_for(rf"line {number} at=([\d.]+);")[1])
            delays.append(time.time() - printed)
        yield "A probe's line on screen, 95th percentile", p95(delays), "100 ms"


def flood():
    script = (
        "import time\nprint('the first line')\nfor block in range(1000):\n"
        "    print(*(f'line {block * 1000 + n} of a long and noisy build' for n in range(1000)), sep='\\n')\n"
        "    time.sleep(0.01)\nprint('flood', 'over')\ntime.sleep(100)"
    )
    with project_with(1, "{python}", "-c", script) as project, opened(project, PREFLIGHT) as screen:
        screen.wait_for(r"line \d+ of a long")
        answers = [screen.answer_time(*step) for _ in range(25) for step in (("k", "gate holds"), ("j", "Running in"))]
        screen.wait_for("flood over")
        screen.answer_time("/", "earch the whole")
        found = screen.answer_time("first line\r", r"(?s)first line.*line 7 of")
        yield "Keys while a million lines print, 95th percentile", p95(answers), "100 ms"
        yield "Memory after them", f"{screen.process.memory_info().rss / 1e6:.0f} MB", "150 MB"
        yield "Finding the first of them", f"{found * 1000:.0f} ms", "found"


def idle():
    with project_with(3, "true") as project, opened(project, PREFLIGHT) as screen:
        screen.wait_for("3 ready")
        screen.wait_for(None, 3)
        before = sum(screen.process.cpu_times()[:4])
        screen.wait_for(None, 30)
        yield "Idle, with child processes", f"{(sum(screen.process.cpu_times()[:4]) - before) / 30:.1%} of a core", "1%"


def many_checks():
    with project_with(500, "true") as project, opened(project, PREFLIGHT) as screen:
        steps = (("1", "gate holds"), ("2", "· runner"))
        screen.wait_for("c1")
        screen.wait_for("running")
        during = [screen.answer_time(*step) for _ in range(10) for step in steps]
        yield "Keys while 500 checks run, 95th percentile", p95(during), "usable"
        screen.wait_for("500 ready")
        screen.wait_for(None, 2)
        after = [screen.answer_time(*step) for _ in range(10) for step in steps]
        yield "Keys once they have ended, 95th percentile", p95(after), "usable"


ALL = (first_frame, latency, flood, idle, many_checks)
