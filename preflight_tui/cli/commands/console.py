"""`preflight` with no command."""

from argparse import Namespace
from contextlib import closing

from preflight_tui.cli.conclusion import exit_code, run_of
from preflight_tui.cli.streams import has_terminal


def main(options: Namespace) -> int:
    if not has_terminal():
        from preflight_tui.cli.commands import check

        return check.main(options)

    from preflight_tui.admission.queue import AttemptQueue
    from preflight_tui.console.app import Console
    from preflight_tui.observe.observer import Observer

    run = run_of(options)
    with closing(AttemptQueue(run)) as queue:
        app = Console(run, queue)
        app.run()
    return app.return_code or exit_code(Observer(run).view())
