"""Looking and moving, which the console and watch mode share."""

import pytest

from tests.support.console import console
from tests.support.projects import MANIFEST, contents, release, shell, until_released

HOSTILE = "[/x] [k=v, w={'b[1]'}] test[param] \x1b]52;c;aGk=\x07\x1bc end"


@pytest.mark.slow
async def test_the_selection_follows_what_runs_and_lands_on_the_first_block(project):
    project.manifest(
        shell("slow", until_released(project, "echo ear''ly line"), phase="planning"),
        shell("broken", "echo no such luck; exit 3"),
        shell("worse", "exit 4", phase="validate"),
    )
    async with console(project) as operator:
        await operator.sees("│ early line")
        assert operator.main_screen.selected.name == "slow"
        release(project)
        await operator.settles("BLOCKED")
        assert operator.main_screen.selected.name == "broken"
        await operator.sees("│ no such luck")
        assert "exit 3 in the workspace and the source copy" in operator.screen
        assert "Mend broken." in operator.screen


@pytest.mark.slow
async def test_keys_and_the_mouse_move_the_selection(project):
    project.manifest(shell("a", "true", phase="planning"), shell("b", "false"), shell("c", "false", phase="validate"))
    async with console(project) as operator:
        await operator.settles("BLOCKED")
        moves = [("n", "c"), ("n", "b"), ("1", "a"), ("k", "approval"), ("k", "approval"), ("down", "a"), ("3", "c")]
        for key, name in [*moves, ("shift+tab", "c")]:
            await operator.press(key)
            assert operator.main_screen.selected.name == name
        await operator.pilot.click("#planning", offset=(5, 2))
        await operator.until(lambda: operator.main_screen.selected.name == "a")


async def test_users_text_stays_text(project):
    project.write("noise.txt", f"{HOSTILE}\r\nbar 10%\rbar 99%\n\x1b[31mred\x1b[0m\n")
    project.manifest(shell("noisy", "cat noise.txt; false", recovery=HOSTILE))
    async with console(project) as operator:
        await operator.settles("BLOCKED")
        await operator.sees("bar 99%")
        assert operator.screen.count("[/x] [k=v, w={'b[1]'}] test[param]  end") == 2
        assert "\x1b" not in operator.screen and "10%" not in operator.screen
        red = next(segment for segment in operator.log.render_line(2) if segment.text == "red")
        assert red.style.color.number == 1


@pytest.mark.slow
async def test_search_covers_the_whole_log_and_stops_following(project):
    project.manifest(shell("long", "echo the needle; seq 50000; echo another Needle; echo last line; false"))
    async with console(project) as operator:
        await operator.settles("BLOCKED")
        await operator.sees("│ last line")
        await operator.press("/", *"needle", "enter")
        await operator.until(lambda: operator.log.match == 0)
        assert "│ the needle" in operator.screen and not operator.log.is_following
        for row in (50001, 0):
            await operator.press("n")
            await operator.until(lambda row=row: operator.log.match == row)
        await operator.press("escape", "G")
        await operator.sees("│ last line")
        await operator.press("/", *"absent", "enter")
        await operator.sees("No match")


@pytest.mark.slow
async def test_following_stops_when_the_operator_scrolls_up(project):
    project.manifest(shell("grows", until_released(project, "seq 200") + "\nseq 201 400; false"))
    async with console(project) as operator:
        await operator.sees("│ 200 ")
        await operator.press("enter", "k")
        await operator.until(lambda: not operator.log.is_following)
        top = operator.log.scroll_y
        release(project)
        await operator.settles("BLOCKED")
        await operator.until(lambda: operator.log.index.rows == 400)
        assert operator.log.scroll_y == top
        await operator.press("f")
        await operator.sees("│ 400 ")
        await operator.press("g")
        await operator.sees("│ 1 ")


@pytest.mark.slow
async def test_wrap_and_zoom(project):
    project.write("wide.txt", "word " * 14 + "finis\n")
    project.manifest(shell("wide", "cat wide.txt; echo failed; false"))
    async with console(project, (80, 24)) as operator:
        await operator.settles("BLOCKED")
        await operator.sees("finis")
        await operator.press("w")
        await operator.until(lambda: "finis" not in operator.screen)
        await operator.press("z")
        await operator.until(lambda: "finis" in operator.screen and "Planning" not in operator.screen)
        await operator.press("z")
        await operator.sees("Planning")


@pytest.mark.slow
async def test_details_and_history(project):
    project.env["SHOP_TOKEN"] = "hunter22"
    project.write("note.txt", "first words\n")
    project.manifest(shell("note", "cat note.txt"))
    project.check()
    project.write("note.txt", "second words\n")
    async with console(project) as operator:
        await operator.settles("READY", 2)
        await operator.press("]")
        await operator.sees("source changed: note.txt")
        assert "sh -c 'cat note.txt'" in operator.screen and "SHOP_TOKEN" in operator.screen
        await operator.press("]")
        await operator.sees("#1 ")
        await operator.press("enter", "end", "enter")
        await operator.sees("first words")


@pytest.mark.slow
async def test_an_edit_shows_as_stale_with_the_file_named(project):
    project.write("app/db.py")
    project.manifest(shell("fine", "true"))
    project.check()
    async with console(project, watch=True) as operator:
        assert operator.view.status == "READY"
        project.write("app/db.py", "x = 1\n")
        await operator.sees("Changed since: app/db.py")
        assert operator.view.status == "STALE"


@pytest.mark.slow
async def test_no_key_or_palette_entry_of_watch_mode_changes_anything(project):
    project.manifest(shell("broken", "false"))
    project.check()
    project.manifest(shell("broken", "true"))
    before = contents(project.state, project.root)
    async with console(project, watch=True) as operator:
        assert "READ-ONLY" in operator.screen
        await operator.press(*"rRpaAyxeEsi", "ctrl+r", "enter")
        titles = {command.title for command in operator.app.get_system_commands(operator.main_screen)}
        assert titles == {"Next", "Search", "Follow", "Wrap", "Zoom", "Copy", "Help", "Quit", "Theme"}
    assert contents(project.state, project.root) == before


@pytest.mark.slow
async def test_watch_mode_opens_before_the_run_and_sees_its_executor_die(project):
    project.manifest(shell("slow", until_released(project, "echo be''gun")))
    async with console(project, watch=True) as operator:
        assert operator.view.status == "PENDING" and not project.state.exists()
        executor = project.start("check")
        await operator.sees("│ begun")
        executor.kill()
        await operator.until(lambda: operator.view.status == "INTERRUPTED")


@pytest.mark.slow
async def test_an_invalid_manifest_is_a_page_of_errors_until_it_is_saved_right(project):
    project.write(MANIFEST, '{"version": 2, "checks": [{"id": "[/x]"}]}')
    async with console(project) as operator:
        await operator.sees("checks[0].phase: is required")
        await operator.press(*"jn1]/zgGfwyrRpaA", "enter", "tab", "escape")
        assert not project.state.exists()
        project.manifest(shell("fine", "true"))
        await operator.sees("Planning")


@pytest.mark.parametrize("watch", [False, True])
async def test_the_help_lists_the_keys_that_work(project, watch):
    project.manifest(shell("fine", "true"))
    async with console(project, (80, 24), watch=watch) as operator:
        await operator.press("?")
        await operator.sees("Search the whole log")
        assert ("Pause: end the probes" in operator.screen) is not watch


@pytest.mark.slow
async def test_five_hundred_checks_scroll_with_the_selection(project):
    project.manifest(*(shell(f"check-{number}", "true") for number in range(500)), shell("z", "true", phase="validate"))
    async with console(project, (80, 24), watch=True) as operator:
        await operator.press("3", "k", "k")
        await operator.sees("›· check-499")
        assert "Planning" in operator.screen and "Validate" in operator.screen
