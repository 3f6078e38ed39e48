"""Appearance. The pilot tests beside these assert the state."""

import os
from unittest.mock import patch

import pytest

from preflight_tui.console.app import Console
from preflight_tui.console.watch_screen import WatchScreen
from preflight_tui.live.watched_project import WatchedProject
from preflight_tui.verdict.run import find_run
from tests.support.console import Operator
from tests.support.projects import MANIFEST, shell


@pytest.fixture
def looks_right(project, snap_compare):
    def compare(awaited, *keys, theme="textual-dark"):
        async def prepare(pilot):
            pilot.app.theme = theme
            operator = Operator(pilot.app, pilot)
            await operator.until(lambda: True)
            await operator.press(*keys)
            await operator.sees(awaited)

        with patch.dict(os.environ, project.env):
            for name in ("NO_COLOR", "FORCE_COLOR"):
                os.environ.pop(name, None)
            app = Console(lambda: WatchScreen(WatchedProject(find_run(project.root))))
            return snap_compare(app, terminal_size=(80, 24), run_before=prepare)

    # The names are long enough to leave no room for a duration, which would differ from run to run.
    project.write(".gitignore", "local.cfg\n")
    project.write("local.cfg", "debug = true\n")
    script = "test -e local.cfg || { echo 'local.cfg is missing'; exit 1; }"
    project.manifest(
        shell("compiler-is-present", "true", phase="planning"),
        shell("configuration-loads", script, recovery="Commit a default configuration."),
    )
    return compare


@pytest.mark.slow
@pytest.mark.parametrize("theme", ["textual-dark", "textual-light"])
def test_a_block_with_its_recovery(project, looks_right, theme):
    assert project.check().code == 1
    assert looks_right("│ local.cfg is missing", theme=theme)


def test_the_help(looks_right):
    assert looks_right("Search the whole log", "?")


def test_an_invalid_manifest(project, looks_right):
    project.write(MANIFEST, '{"version": 2, "check": []}')
    assert looks_right("known key")
