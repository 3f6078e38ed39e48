import pytest

from tests.support.console import console
from tests.support.projects import check
from tests.support.workers import in_worker


@pytest.mark.slow
async def test_the_cause_and_the_way_forward_fit_in_80_by_24(project):
    script = "import atexit; atexit.register(print, 'noise\\n' * 50); import absent"
    project.manifest(check("a", "{python}", "-c", script, recovery="Ask for help. " * 60 + "The end."))
    async with console(project, (80, 24)) as operator:
        await operator.settles("BLOCKED")
        await operator.sees("tab more")
        rows = operator.screen.split("\n")
        panel = " ".join(" ".join(row.split("┃")[1] for row in rows if "┃" in row).split())
        (hint,) = operator.item("a").hints
        for expected in ("exit 1", "No module named 'absent'", "RECOVERY Ask for help.", hint.fix.replace("`", "")):
            assert expected in panel
        assert "The end." not in panel and "too small" not in operator.screen
        await operator.press("tab", "G")
        await operator.sees("end.")


async def test_a_terminal_that_is_too_small_says_so_until_it_grows(project):
    project.manifest(check("a", "false"))
    async with console(project, (60, 20)) as operator:
        await operator.sees("Terminal too small: 60×20, needs 80×24")
        await operator.pilot.resize_terminal(8, 3)
        await operator.pilot.resize_terminal(80, 24)
        await operator.until(lambda: "too small" not in operator.screen and "Mend a." in operator.screen)


async def test_a_long_name_hides_neither_the_workers_method_nor_the_last_keys(agents):
    agents.manifest(in_worker("a-check-with-a-name-that-fills-the-title", "false"))
    builder = {"phase": "build", "command": ["codex", "exec", "-s", "workspace-write"]}
    agents.settings(probe="helper", workers={"builder": builder})
    async with console(agents, (80, 24)) as operator:
        await operator.settles("BLOCKED")
        await operator.sees("… · builder: codex helper ━")
        await operator.sees("F Fix  r Resume")
        await operator.sees("? Help  q Quit")
        await operator.pilot.resize_terminal(170, 45)
        await operator.sees("fills-the-title · builder: codex helper, workspace-write")
