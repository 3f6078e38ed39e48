"""A setup step in the console."""

import subprocess

import pytest

from tests.support.console import console
from tests.support.projects import release, until_released
from tests.support.setup_steps import configure, step


@pytest.mark.slow
async def test_a_step_shows_live_output_then_its_failure_and_can_be_copied_and_resumed(project):
    script = until_released(project, "echo fetching '[bold]'react") + "; mkdir -p deps; test -e deps/mended"
    project.write("web/page")
    configure(project, step(project, script=script, cwd="web", creates="web/deps"))
    async with console(project) as operator:
        await operator.sees("fetching [bold]react")
        assert "◐ setup packages" in operator.screen
        release(project)
        await operator.settles("BLOCKED")
        await operator.sees("exit 1 in the workspace")
        await operator.press("y")
        project.write("web/deps/mended")
        assert subprocess.run(operator.app.clipboard, shell=True, check=False).returncode == 0
        await operator.press("r")
        await operator.settles("READY", 2)
