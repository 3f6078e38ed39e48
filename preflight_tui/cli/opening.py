"""The commands that open the console."""

import sys
from argparse import Namespace
from contextlib import closing

from preflight_tui.cli.outcome import exit_code, run_of
from preflight_tui.cli.streams import note
from preflight_tui.common.errors import UnusableError


def _has_terminal() -> bool:
    return sys.stdin is not None and sys.stdin.isatty() and sys.stdout.isatty()


def console(options: Namespace) -> int:
    if not _has_terminal():
        from preflight_tui.cli.checking import check

        return check(options)

    from preflight_tui.admission.desk import Desk
    from preflight_tui.console.app import Console
    from preflight_tui.observe.observer import Observer

    run = run_of(options)
    with closing(Desk(run)) as desk:
        app = Console(run, desk)
        app.run()
    return app.return_code or exit_code(Observer(run).view())


def watch(options: Namespace) -> int:
    if not _has_terminal():
        raise UnusableError("`preflight watch` needs a terminal. Use `preflight status` here.")

    from preflight_tui.console.app import Console

    app = Console(run_of(options))
    app.run()
    return app.return_code or 0


def demo(options: Namespace) -> int:
    from preflight_tui.authoring.demo import write_demo

    options.directory, options.manifest = write_demo(options.folder), None
    code = console(options)
    note(f"The demo is in {options.directory}. Open it again with `preflight -C {options.directory}`.")
    return 0 if _has_terminal() and code < 128 else code
