"""The real console, with a real executor behind it, under Textual's pilot."""

import asyncio
import os
import time
from contextlib import asynccontextmanager, closing
from unittest.mock import patch

from preflight_tui.console.app import Console
from preflight_tui.console.operator_screen import OperatorScreen
from preflight_tui.console.watch_screen import WatchScreen
from preflight_tui.observe.run import find_run
from preflight_tui.open_project.project import OpenProject
from preflight_tui.open_project.watched import WatchedProject


class Operator:
    def __init__(self, app, pilot):
        self.app, self.pilot, self.main_screen, self.opened = app, pilot, app.main_screen, app.main_screen.project
        self.press = pilot.press

    @property
    def view(self):
        return self.main_screen.view

    @property
    def log(self):
        return self.main_screen.inspector.log_view

    @property
    def screen(self):
        return "\n".join(strip.text for strip in self.app.screen._compositor.render_strips())

    def item(self, name):
        return next(item for item in self.view.rows if item.name == name)

    async def until(self, condition):
        deadline = time.monotonic() + 90
        while not (self.view and condition()):
            assert time.monotonic() < deadline, self.screen
            await asyncio.sleep(0.02)
        await self.pilot.pause()

    async def sees(self, text):
        await self.until(lambda: text in self.screen)

    async def settles(self, status, attempt=1):
        await self.until(
            lambda: (
                (self.view.status, self.view.attempt, self.view.is_running, self.opened.is_busy)
                == (status, attempt, False, False)
            )
        )


@asynccontextmanager
async def console(project, size=(140, 40), *, watch=False, checks_automatically=True):
    with patch.dict(os.environ, project.env, clear=True):
        run = find_run(project.root)
        with closing(WatchedProject(run) if watch else OpenProject(run)) as opened:
            if checks_automatically and not watch:
                opened.enable_automatic_checks()
            app = Console(lambda: WatchScreen(opened) if watch else OperatorScreen(opened))
            async with app.run_test(size=size, notifications=True) as pilot:
                operator = Operator(app, pilot)
                await operator.until(lambda: True)
                yield operator


def until_released(project, before=""):
    """Shell that waits until `release(project)`."""
    return f"{before}\nwhile [ ! -e '{project.outside}/released' ]; do sleep 0.02; done"


def release(project):
    (project.outside / "released").touch()
