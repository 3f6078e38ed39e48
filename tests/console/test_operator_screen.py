"""The keys that act."""

import re
import shutil
import subprocess

import pytest
import yaml

from tests.support.agents import (
    install_wrapper,
)
from tests.support.console import console
from tests.support.projects import MANIFEST, ROOT, release, shell, until_released


@pytest.mark.slow
async def test_rerun_reuses_nothing_for_one_check_or_for_all(project):
    project.manifest(project.counted("a"), project.counted("b"))
    async with console(project) as operator:
        await operator.settles("READY")
        await operator.press("2", "R")
        await operator.settles("READY", 2)
        assert sorted(project.probes()) == ["a"] * 4 + ["b"] * 2
        await operator.press("ctrl+r")
        await operator.settles("READY", 3)
        assert sorted(project.probes()) == ["a"] * 2 + ["b"] * 2


@pytest.mark.slow
async def test_a_check_without_a_copy_says_so(project):
    project.manifest(shell("a", "true", copy=False, env={"MODE": "[b]x"}))
    async with console(project) as operator:
        await operator.settles("READY")
        await operator.press("2")
        await operator.sees("probed in the workspace only")
        await operator.press("]")
        await operator.sees("MODE='[b]x'")


@pytest.mark.slow
async def test_approval_stores_what_was_shown_and_not_what_was_saved_since(project):
    project.manifest(shell("a", "echo one"))
    project.check()
    project.manifest(shell("a", "echo two"))
    async with console(project) as operator:
        await operator.settles("BLOCKED", 2)
        await operator.press("A")
        await operator.sees("Approve these changes?")
        assert re.search(r"\+ .*echo two", operator.screen)
        project.manifest(shell("a", "echo three"))
        await operator.press("y")
        await operator.settles("BLOCKED", 3)
        assert operator.view.review.approved.manifest.checks[0].argv[2] == "echo two"
        await operator.press("A", "escape")
        assert operator.view.review.changes
        await operator.press("A", "y")
        await operator.settles("READY", 4)
        assert not operator.app.clipboard  # the dialog's y is not the screen's


@pytest.mark.slow
async def test_auto_rerun_makes_one_attempt_for_each_save_by_rename(project):
    project.write(".gitignore", "*.cache\n*.swp\n")
    project.write("app.txt", "0")
    project.manifest(shell("a", "date +%N >probe.cache"))
    async with console(project) as operator:
        await operator.settles("READY")
        await operator.press("a")
        for number in (2, 3, 4):
            project.write("app.swp", str(number)).replace(project.root / "app.txt")
            await operator.settles("READY", number)
            assert operator.item("a").ran_because == ["source changed: app.txt"]
        await operator.press("p")
        project.write("app.txt", "paused")
        await operator.until(lambda: operator.view.paused_in and operator.item("a").changed)
        assert (operator.view.attempt, operator.opened.is_busy) == (4, False)


@pytest.mark.slow
async def test_auto_rerun_gives_up_on_a_probe_that_changes_source_every_time(project):
    project.manifest(shell("writer", "echo again >>made.txt"))
    async with console(project) as operator:
        await operator.settles("BLOCKED")
        await operator.press("a")
        await operator.settles("BLOCKED", 2)
        assert operator.item("writer").changed


@pytest.mark.slow
async def test_quitting_asks_first_while_its_own_probes_run(project):
    project.manifest(shell("slow", until_released(project, "echo be''gun")))
    async with console(project) as operator:
        await operator.sees("│ begun")
        await operator.press("q")
        await operator.sees("still running")
        await operator.press("escape")
        assert operator.view.is_running
        await operator.press("q", "y")
    assert project.status().report["status"] == "INTERRUPTED"


async def test_it_follows_another_process_and_can_pause_it(project):
    project.manifest(shell("slow", until_released(project, "echo be''gun"), reuse=False))
    release(project)
    async with console(project) as operator:
        await operator.settles("READY")
        (project.outside / "released").unlink()
        other = project.start("check")
        await operator.until(lambda: operator.view.attempt == 2 and operator.item("slow").probes)
        await operator.press("p")
        await operator.settles("PAUSED", 2)
        assert project.finish(other).code == 3


@pytest.mark.slow
async def test_the_copied_command_reproduces_the_probe(project):
    project.env["SHOP_TOKEN"] = "hunter22"
    project.manifest(shell("a", 'echo "$CI/$SHOP_TOKEN/$PWD"'))
    async with console(project) as operator:
        await operator.settles("READY")
        await operator.press("y")
        assert operator.app.clipboard.startswith(f"cd {project.root}/.preflight/0")  # the copy's tab is shown
        await operator.press("left_square_bracket", "y")
        line = operator.app.clipboard
    assert "hunter22" not in line
    assert subprocess.check_output(["sh", "-c", line], env=project.env, text=True) == f"1//{project.root}\n"


async def test_text_selected_with_the_mouse_is_copied(project):
    project.manifest(shell("a", "echo alpha beta; echo gamma delta; false"))
    async with console(project) as operator:
        await operator.settles("BLOCKED")
        await operator.sees("│ gamma delta")
        await operator.pilot.mouse_down(operator.log, (7, 0))
        await operator.pilot.hover(operator.log, (5, 1))
        await operator.pilot.mouse_up(operator.log, (5, 1))
        await operator.press("y")
        assert operator.app.clipboard.startswith("beta\ngamm") and "delta" not in operator.app.clipboard


@pytest.mark.slow
async def test_with_no_manifest_it_offers_init_and_runs_nothing_until_approved(project):
    async with console(project) as operator:
        await operator.sees("no manifest yet")
        await operator.press("i")
        await operator.sees("Nothing is approved yet")
        assert not project.state.exists()
        await operator.press("A", "y")
        await operator.settles("READY")


async def test_a_held_launch_rings_and_starts_on_resume_or_is_cancelled(agents):
    codex = install_wrapper(agents, "codex")
    agents.manifest(shell("has-file", "test -e needed", execution="worker"))
    builder = {"phase": "build", "command": ["codex", "exec", "-s", "read-only"]}
    agents.settings(probe="helper", workers={"builder": builder})
    async with console(agents) as operator:
        rings = []
        operator.app.bell = lambda: rings.append(True)

        async def hold():
            process = agents.start("exec", "--phase", "build", "--wait")
            await operator.until(lambda: [launch.state for launch in operator.view.launches[-1:]] == ["held"])
            return process

        await operator.settles("BLOCKED")
        assert "builder: codex helper, read-only" in operator.screen
        cancelled = await hold()
        await operator.press("2", "j")
        await operator.sees("environment is frozen")
        await operator.press("x")
        await operator.until(lambda: operator.view.launches[-1].cause == "cancelled")
        assert (agents.finish(cancelled).code, codex.launches, rings) == (125, [], [True])

        started = await hold()
        agents.write("needed")
        await operator.press("r")
        await operator.until(lambda: operator.view.launches[-1].state == "ended")
        assert (agents.finish(started).code, len(codex.launches)) == (0, 1)


@pytest.mark.slow
async def test_it_opens_on_the_result_as_it_stands_while_a_launch_is_held(project):
    project.manifest(shell("broken", "false"))
    project.run("approve")
    project.start("exec", "--phase", "build", "--wait", "--", "true")
    async with console(project, watch=True) as watcher:
        await watcher.until(lambda: [launch.state for launch in watcher.view.launches] == ["held"])
    async with console(project) as operator:
        assert (operator.view.attempt, operator.opened.is_busy) == (1, False)


@pytest.mark.slow
async def test_a_proof_shows_as_case_by_control_with_the_mismatch_marked(project):
    shutil.copytree(ROOT / "examples/visual-task/qualification/proof", project.root / "qualification/proof")
    shutil.copy(project.root / "qualification/proof/reference/cart.py", project.root / "qualification/proof/broken")
    example = yaml.safe_load((ROOT / "examples/visual-task/qualification/preflight.yaml").read_text())
    proof = next(check for check in example["checks"] if check.get("contract", {}).get("kind") == "proof")
    project.manifest(proof | {"execution": "runner"})
    project.run("pin", "qualification/proof")
    assert "inventory.json" in (project.root / MANIFEST).read_text()
    async with console(project) as operator:
        await operator.settles("BLOCKED")
        rows = [line.rpartition("││")[2].strip(" │").split() for line in operator.screen.splitlines()]
        assert ["case", "kind", "baseline", "reference", "broken"] in [row[-5:] for row in rows]
        assert ["C1", "fail_to_pass", "FAIL", "PASS", "✗", "PASS,", "not", "FAIL"] in [row[-8:] for row in rows]


@pytest.mark.slow
async def test_a_search_started_from_the_log_takes_the_keys_as_text(project):
    project.manifest(shell("a", "echo pq; false"))
    async with console(project) as operator:
        await operator.settles("BLOCKED")
        await operator.press("enter", "/", "p", "q", "enter")
        await operator.until(lambda: operator.log.match == 0)
        assert project.status().report["status"] == "BLOCKED"


@pytest.mark.slow
async def test_a_search_with_no_log_takes_the_keys_as_text_too(project):
    project.manifest(shell("a", "false"))
    async with console(project) as operator:
        await operator.settles("BLOCKED")
        await operator.press("1", "/", "a", "p", "p")
        await operator.until(lambda: operator.main_screen.inspector.search.value == "app")
        await operator.press("enter")
        await operator.sees("no log to search")
        assert project.status().report["status"] == "BLOCKED"


@pytest.mark.slow
async def test_a_long_recovery_can_be_read_to_its_end(project):
    project.manifest(shell("a", "false", recovery="word " * 400 + "finis"))
    async with console(project, (80, 24)) as operator:
        await operator.settles("BLOCKED")
        await operator.press("tab", "G")
        await operator.sees("finis")


@pytest.mark.slow
async def test_the_key_bar_takes_clicks(project):
    project.manifest(shell("a", "true"))
    async with console(project) as operator:
        await operator.settles("READY")
        await operator.pilot.click("KeyBar", offset=(operator.screen.splitlines()[-1].index("Pause"), 0))
        await operator.settles("PAUSED")


async def test_drawing_a_project_approves_and_starts_nothing(project):
    project.manifest(shell("a", "true"))
    async with console(project, checks_automatically=False) as operator:
        await operator.sees("Nothing is approved yet")
        assert not operator.opened.is_busy
    assert not project.state.exists()
