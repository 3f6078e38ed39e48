"""`preflight demo`."""

from argparse import Namespace

from preflight_tui.cli.commands import console
from preflight_tui.cli.streams import has_terminal, note


def main(options: Namespace) -> int:
    from preflight_tui.authoring.demo import write_demo

    options.directory, options.manifest = write_demo(options.folder), None
    code = console.main(options)
    note(f"The demo is in {options.directory}. Open it again with `preflight -C {options.directory}`.")
    return 0 if has_terminal() and code < 128 else code
