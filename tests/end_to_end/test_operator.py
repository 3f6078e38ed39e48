"""An operator at the keyboard, in tmux."""

import os
import signal

import psutil
import pytest

from tests.support.projects import MANIFEST, check, is_alive, release, shell, until_released, wait_for
from tests.support.terminal import terminal

pytestmark = pytest.mark.real_parts

TEST = "import unittest\n{}\n\nclass Example(unittest.TestCase):\n    def test_it(self):\n        pass\n"


def test_a_broken_import_is_fixed_and_resumed_while_another_terminal_watches(project):
    project.write("tests/__init__.py")
    project.write("tests/test_example.py", TEST.format("import no_such_module"))
    argv = ["{python}", "{runtime}/autocode_preflight_unittest.py", "--named", "tests.test_example"]
    project.manifest(check("imports", *argv, recovery="Repair the test's imports."))
    with terminal(project) as console, terminal(project, "t2") as watch:
        watch.open("watch")
        watch.verdict_is("PENDING")
        console.open("--task-preflight", MANIFEST)
        for window in (console, watch):
            window.verdict_is("BLOCKED")
            window.sees("Traceback", "No module named 'no_such_module'", "Repair the test's imports.")

        project.write("tests/test_example.py", TEST.format("import json"))
        watch.press(*"prRaAexs", "C-r", "?")
        watch.sees("READ-ONLY", "Search the whole log")
        watch.press("q")
        assert [project.status().report[key] for key in ("status", "attempt")] == ["BLOCKED", 1]

        console.press("r")
        for window in (console, watch):
            window.verdict_is("READY")
        console.quit()
        console.sees("exit=0")

        logs = set(project.state.rglob("*.log"))
        watch.press("q")
        watch.sees("exit=0")
        watch.open("resume")
        watch.sees("reused, ", "m old", "exit=0")
        assert set(project.state.rglob("*.log")) == logs
        project.write("tests/test_example.py", TEST.format("import csv"))
        watch.open("check")
        watch.sees("imports in the workspace: source changed: tests/test_example.py", "exit=0")


def test_a_check_that_needs_an_ignored_file_blocks_in_the_copy(project):
    project.write(".gitignore", "local.cfg\n")
    project.write("local.cfg")
    project.manifest(check("config", "cat", "local.cfg"))
    with terminal(project) as console:
        console.open()
        console.verdict_is("BLOCKED")
        console.sees("exit 1 in the source copy", "✓ workspace", "✗ copy", "git add -f local.cfg")


def test_a_pause_ends_the_probe_and_outlasts_the_console(project):
    pids = project.outside / "pids"
    project.manifest(shell("slow", until_released(project, f"sleep 600 & echo $$ $! >{pids}; echo be''gun")))
    with terminal(project) as console:
        console.open()
        console.sees("│ begun")
        console.press("p")
        console.sees("It was stopped before it had a verdict")
        assert not any(is_alive(int(pid)) for pid in pids.read_text().split())
        console.quit()
        console.sees("exit=3")
        release(project)
        console.open()
        console.verdict_is("PAUSED")
        assert project.status().report["attempt"] == 1
        console.press("r")
        console.verdict_is("READY")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_ends_the_probes_and_restores_the_terminal(project, number):
    pid = project.outside / "pid"
    project.manifest(shell("slow", f"echo $$ >{pid}; echo be''gun; exec sleep 600"))
    with terminal(project) as console:
        console.type(f"stty -g >{project.outside}/before")
        console.open()
        console.sees("│ begun")
        probe = psutil.Process(int(pid.read_text()))
        os.kill(console.processes()[0].pid, number)
        console.sees(f"exit={128 + number}")
        assert not is_alive(probe.pid)
        assert console.tmux("display", "-p", "#{alternate_on}#{mouse_any_flag}#{cursor_flag}") == "001\n"
        console.type(f"stty -g | cmp - {project.outside}/before; echo same=$?")
        console.sees("same=0")


def test_closing_the_terminal_leaves_no_process(project):
    pid = project.outside / "pid"
    project.manifest(shell("slow", f"echo $$ $PPID >{pid}; echo be''gun; exec sleep 600"))
    with terminal(project) as console:
        console.open()
        console.sees("│ begun")
    wait_for(lambda: not any(is_alive(int(each)) for each in pid.read_text().split()))
    assert project.status().report["status"] == "INTERRUPTED"


def test_the_demo_is_mended_in_the_editor_at_the_line_that_failed(project):
    editor = project.write("bin/nano", '#!/bin/sh\nsed -i.old "${1#+}s/shop.price /shop.prices /" "$2"\n', 0o755)
    project.env |= {"EDITOR": str(editor), "NO_COLOR": "1"}
    with terminal(project, size=(80, 24)) as console:
        console.open("demo", project.outside / "demo")
        console.verdict_is("BLOCKED")
        console.sees("RECOVERY", "e edit cart.py")
        console.press("e")
        console.sees("Changed since: shop/cart.py")
        console.press("r")
        console.verdict_is("READY")


def test_the_shell_is_inside_the_workers_sandbox(agents):
    agents.env |= {"SHELL": "/bin/sh", "SHOP_TOKEN": "hunter22"}
    agents.settle_in()
    agents.manifest(shell("write", "touch made", execution="worker"))
    agents.settings(workers={"builder": {"phase": "build", "command": ["codex", "exec", "-s", "read-only"]}})
    with terminal(agents) as console:
        console.open()
        console.verdict_is("BLOCKED")
        console.press("s")
        console.sees("Exit it to go back")
        console.type('touch by-hand; echo "token=<$SHOP_TOKEN>"')
        console.sees("by-hand': Read-only file system", "token=<>")
        console.type("exit")
        console.verdict_is("BLOCKED")
        console.quit()
        console.sees("exit=1")


def test_a_search_typed_in_one_burst_loses_no_key(project):
    project.manifest(shell("a", "printf 'app%sx\\n' /; seq 200; false"))
    with terminal(project) as console:
        console.open()
        console.verdict_is("BLOCKED")
        console.type("/app/x")
        console.sees("app/x", "n next match")
