"""The overview of every project, on real projects and launches."""

import shutil

import pytest

from preflight_tui.common.files import write_atomically
from preflight_tui.state.checkout import Location
from preflight_tui.state.store import Store
from tests.support.console import overview
from tests.support.projects import EXEC, MANIFEST, contents, shell, wait_until_held


def checked(project, script="true"):
    project.git("init", "-q", "-b", "main")
    project.manifest(shell("db", script, copy=False))
    project.commit()
    project.run("check")
    return project


def held(project):
    process = project.start(*EXEC, "--wait", "--", "true")
    wait_until_held(project)
    return process


@pytest.mark.slow
async def test_what_needs_the_operator_comes_first_and_the_selection_keeps_its_project(project):
    checked(project, "test ! -e down || { echo 'error: [bold]no database'; echo bye; exit 1; }")
    checked(project.beside("archive"))
    checked(project.beside("billing"), "false")
    done, waiting, failing = (project.worktree(name, f"night/{name}") for name in ("cart", "orders", "search"))
    done.run(*EXEC, "--record", "--", "true")
    waiting.write("down")
    held(waiting)
    async with overview(project) as operator:
        await operator.has_compared()
        assert (list(operator.rows), operator.selected) == (["shop", "orders", "cart", "billing", "archive"], "orders")
        await operator.sees("db: exit 1 in the workspace · error: [bold]no database")
        assert all(words in operator.screen for words in ("2 need you", "night/orders", "Recovery: Mend db."))

        failing.run(*EXEC, "--record", "--", "sh", "-c", "echo gave up; exit 7")
        await operator.sees("· gave up")
        assert (list(operator.rows)[:3], operator.selected) == (["shop", "search", "orders"], "orders")
        for name in ("billing", "search", "orders"):
            await operator.press("n")
            assert operator.selected == name

        await operator.press("enter")
        await operator.sees("RECOVERY")
        await operator.pilot.resize_terminal(80, 24)
        await operator.press("escape")
        await operator.sees("Plan  Build  Validate")
        await operator.sees("build failed")


@pytest.mark.slow
async def test_opening_runs_nothing_and_keys_act_on_the_selected_row_only(project):
    up = project.outside / "up"
    checked(project, f"test -e '{up}'")
    other = checked(project.beside("blog"))
    other.write("edited")
    launch = held(project)
    up.touch()
    async with overview(project) as operator:
        await operator.has_compared()
        before = contents(project.state)
        await operator.press("j", "enter")
        await operator.sees("~ STALE")
        await operator.press("escape")
        assert contents(project.state) == before

        await operator.press("p")
        await operator.sees("1 held · 1 paused")
        await operator.press("k", "r")
        await operator.sees("Nothing needs you")
        assert project.finish(launch).code == 0
        await operator.sees("1 paused · 1 finished")
    assert other.status().report["status"] == "PAUSED"


@pytest.mark.slow
async def test_watch_mode_changes_nothing_from_the_overview_or_from_a_project(project):
    checked(project, "false")
    launch = held(project)
    project.manifest(shell("db", "true"))
    before = contents(project.root.parent)
    async with overview(project, watch=True) as operator:
        await operator.sees("READ-ONLY")
        await operator.has_compared()
        assert "Resume" not in operator.screen
        offered = {command.title for command in operator.app.get_system_commands(operator.app.screen)}
        assert offered == {"Open", "Next", "Help", "Quit", "Theme"}
        await operator.press(*"prRaAyx", "ctrl+r", "enter")
        await operator.sees("esc Projects")
        assert "READ-ONLY" in operator.screen
        await operator.press(*"prRaAxeEsF", "ctrl+r", "escape")
        await operator.sees("1 project")
    assert (contents(project.root.parent), launch.poll()) == (before, None)


@pytest.mark.slow
async def test_ready_is_shown_only_while_the_files_match(project):
    checked(project)
    project.write("edited")
    async with overview(project) as operator:
        seen = set()

        def build_is(status):
            seen.update(row.phases[1] for row in operator.rows.values())
            return status in seen

        await operator.until(lambda: build_is("STALE"))
        assert "READY" not in seen
        (project.root / "edited").unlink()
        await operator.until(lambda: build_is("READY"))
        seen.clear()
        project.write("edited")
        await operator.until(lambda: build_is("STALE"))


@pytest.mark.slow
async def test_a_project_that_goes_or_is_damaged_is_one_row_and_the_others_go_on(project):
    async with overview(project, (80, 24)) as operator:
        await operator.sees("No project has used")
        await operator.press(*"jnpr", "enter")
        checked(project, "test ! -e down")
        worktree = project.worktree("cart")
        broken, unreadable = checked(project.beside("blog")), checked(project.beside("docs"))
        worktree.write("down")
        launch = held(worktree)
        await operator.sees("1 held")
        await operator.select("cart")
        await operator.press("enter")
        await operator.sees("RECOVERY")
        shutil.rmtree(worktree.root)
        assert project.finish(launch).code == 125
        await operator.press("escape")
        await operator.sees("its folder has gone")
        await operator.press("enter", "r", "p")
        assert "clean --all" in operator.screen and not worktree.root.exists()

        broken.write(MANIFEST, "{")
        [note] = Store.of(unreadable.root, project.state).folder.glob("checkouts/*")
        write_atomically(note, b"{")  # damage in place would wait for a periodic scan
        await operator.sees("2 damaged")
        await operator.sees("Its state can't be read")
        await operator.until(lambda: operator.rows["shop"].phases[1] == "READY")
        assert len(operator.rows) == 4

        assert project.run("clean", "--all").out == f"Forgot {worktree.root}, which has gone.\n"
        broken.git("checkout", MANIFEST)
        assert unreadable.run("check").code == 0
        await operator.until(lambda: list(operator.rows) == ["blog", "docs", "shop"])
        await operator.sees("Nothing needs you")


async def test_the_selection_stays_in_sight_in_a_long_list_whatever_the_size(project):
    for number in range(30):
        root = project.root.with_name(f"old{number:02}")
        Store.of(root, project.state).write("checkouts/note.json", Location(str(root), "", 0))
    async with overview(project, (120, 60)) as operator:
        await operator.sees("old29")
        await operator.press("G")
        for size, heading in (((120, 24), "Planning"), ((80, 24), "Plan  Build")):
            await operator.pilot.resize_terminal(*size)
            await operator.until(lambda: "old00" not in operator.screen)
            await operator.sees("›- old29")
            await operator.sees(heading)
        await operator.press("g")
        await operator.sees("›- old00")
