"""The real console, with a real executor behind it, under Textual's pilot."""

import asyncio
import os
import time
from contextlib import asynccontextmanager, closing
from unittest.mock import patch

from preflight_tui.console.app import Console
from preflight_tui.console.operator_screen import OperatorOverviewScreen, OperatorScreen
from preflight_tui.console.overview_screen import OverviewScreen
from preflight_tui.console.watch_screen import WatchScreen
from preflight_tui.live.project import OpenOverview, OpenProject
from preflight_tui.live.watched_overview import WatchedOverview
from preflight_tui.live.watched_project import WatchedProject
from preflight_tui.verdict.run import find_run
from tests.support.projects import polling_gap


class Viewer:
    def __init__(self, app, pilot):
        self.app, self.pilot, self.main_screen, self.press = app, pilot, app.main_screen, pilot.press

    @property
    def screen(self):
        return "\n".join(strip.text for strip in self.app.screen._compositor.render_strips())

    async def until(self, condition):
        start = time.monotonic()
        while not condition():
            assert time.monotonic() < start + 90, self.screen
            await asyncio.sleep(polling_gap(start))
        await self.pilot.pause()

    async def sees(self, text):
        await self.until(lambda: text in self.screen)


class Operator(Viewer):
    def __init__(self, app, pilot):
        super().__init__(app, pilot)
        self.opened = self.main_screen.project

    @property
    def view(self):
        return self.main_screen.view

    @property
    def log(self):
        return self.main_screen.inspector.log_view

    def item(self, name):
        return next(item for item in self.view.rows if item.name == name)

    async def until(self, condition):
        await super().until(lambda: self.view and condition())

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


class OverviewOperator(Viewer):
    @property
    def rows(self):
        return {summary.name: summary for summary in self.main_screen.summaries}

    @property
    def selected(self):
        return self.main_screen.selected.name

    async def select(self, name):
        await self.press("g", *"j" * list(self.rows).index(name))

    async def has_compared(self):
        await self.until(lambda: self.rows and all(None not in row.phases for row in self.rows.values()))


@asynccontextmanager
async def overview(project, size=(140, 40), *, watch=False):
    """The overview of all that shares the project's state directory.

    Its clock is stopped, since each tick draws all again and would hide a missed redraw.
    """
    with (
        patch("preflight_tui.console.overview_screen._SECONDS_BETWEEN_CLOCK_UPDATES", 3600),
        patch.dict(os.environ, project.env, clear=True),
        closing((WatchedOverview if watch else OpenOverview)(project.state)) as projects,
    ):
        app = Console(lambda: (OverviewScreen if watch else OperatorOverviewScreen)(projects))
        async with app.run_test(size=size, notifications=True) as pilot:
            yield OverviewOperator(app, pilot)
