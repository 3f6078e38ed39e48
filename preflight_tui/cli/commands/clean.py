"""`preflight clean`."""

from argparse import Namespace

from preflight_tui.actions import operations
from preflight_tui.cli.conclusion import run_of
from preflight_tui.cli.streams import note, say


def main(options: Namespace) -> int:
    if options.all:
        from preflight_tui.cli.all_projects import clean

        return clean(options)

    run = run_of(options)
    run.checkouts[0].adopt()
    has_spared_caches = operations.clean(run, lambda holder: note(f"Waiting for {holder}."))
    say("Removed copies, logs and receipts. The approval, any pause and live launches are kept.")
    if has_spared_caches:
        say("So is .preflight/cache, because an agent is running. Clean again once it has ended.")
    return 0
