"""The commands that open the console: `preflight` alone, `watch` and `demo`."""

from argparse import Namespace
from contextlib import closing

from preflight_tui.authoring.demo import demo_agent, without_agent_note, write_demo
from preflight_tui.cli.check import check_command
from preflight_tui.cli.inspect import status_command
from preflight_tui.cli.output import exit_code, has_terminal, note, run_of
from preflight_tui.common.errors import UnusableError
from preflight_tui.verdict.observer import Observer
from preflight_tui.verdict.run import find_state_dir


def console_command(options: Namespace) -> int:
    if not has_terminal():
        return status_command(options) if options.all else check_command(options)
    return _open_overview(options) if options.all else _open_project(options)


def watch_command(options: Namespace) -> int:
    if not has_terminal():
        raise UnusableError("`preflight watch` needs a terminal. Use `preflight status` here.")
    return _watch_overview(options) if options.all else _watch_project(options)


def demo_command(options: Namespace) -> int:
    agent = demo_agent()
    options.directory, options.manifest = write_demo(options.folder, agent), None
    code = console_command(options)
    note(f"The demo is in {options.directory}. Open it again with `preflight -C {options.directory}`.")
    if not agent:
        note(without_agent_note())
    return 0 if has_terminal() and code < 128 else code


def _open_project(options: Namespace) -> int:
    from preflight_tui.console.app import Console
    from preflight_tui.console.operator_screen import OperatorScreen
    from preflight_tui.live.project import OpenProject

    run = run_of(options)
    with closing(OpenProject(run)) as project:
        project.enable_automatic_checks()
        app = Console(lambda: OperatorScreen(project))
        app.run()
    return app.return_code or exit_code(Observer(run).view())


def _watch_project(options: Namespace) -> int:
    from preflight_tui.console.app import Console
    from preflight_tui.console.watch_screen import WatchScreen
    from preflight_tui.live.watched_project import WatchedProject

    with closing(WatchedProject(run_of(options))) as project:
        app = Console(lambda: WatchScreen(project))
        app.run()
    return app.return_code or 0


def _open_overview(options: Namespace) -> int:
    from preflight_tui.console.app import Console
    from preflight_tui.console.operator_screen import OperatorOverviewScreen
    from preflight_tui.live.project import OpenOverview

    with closing(OpenOverview(find_state_dir(options.state_dir))) as projects:
        app = Console(lambda: OperatorOverviewScreen(projects))
        app.run()
    return app.return_code or 0


def _watch_overview(options: Namespace) -> int:
    from preflight_tui.console.app import Console
    from preflight_tui.console.overview_screen import OverviewScreen
    from preflight_tui.live.watched_overview import WatchedOverview

    with closing(WatchedOverview(find_state_dir(options.state_dir))) as projects:
        app = Console(lambda: OverviewScreen(projects))
        app.run()
    return app.return_code or 0
