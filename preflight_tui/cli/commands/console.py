"""`preflight` with no command."""

from argparse import Namespace
from contextlib import closing

from preflight_tui.cli.conclusion import exit_code, run_of
from preflight_tui.cli.streams import has_terminal


def main(options: Namespace) -> int:
    if options.all:
        from preflight_tui.cli import all_projects

        return all_projects.console(options) if has_terminal() else all_projects.status(options)
    if not has_terminal():
        from preflight_tui.cli.commands import check

        return check.main(options)

    from preflight_tui.console.app import Console
    from preflight_tui.console.operator_screen import OperatorScreen
    from preflight_tui.live.project import OpenProject
    from preflight_tui.verdict.observer import Observer

    run = run_of(options)
    with closing(OpenProject(run)) as project:
        project.enable_automatic_checks()
        app = Console(lambda: OperatorScreen(project))
        app.run()
    return app.return_code or exit_code(Observer(run).view())
