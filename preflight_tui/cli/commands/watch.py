"""`preflight watch`."""

from argparse import Namespace
from contextlib import closing

from preflight_tui.cli.conclusion import run_of
from preflight_tui.cli.streams import has_terminal
from preflight_tui.common.errors import UnusableError


def main(options: Namespace) -> int:
    if not has_terminal():
        raise UnusableError("`preflight watch` needs a terminal. Use `preflight status` here.")
    if options.all:
        from preflight_tui.cli.all_projects import watch

        return watch(options)

    from preflight_tui.console.app import Console
    from preflight_tui.console.watch_screen import WatchScreen
    from preflight_tui.live.watched import WatchedProject

    with closing(WatchedProject(run_of(options))) as project:
        app = Console(lambda: WatchScreen(project))
        app.run()
    return app.return_code or 0
