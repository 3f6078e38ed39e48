"""`preflight clean`."""

from argparse import Namespace

from preflight_tui.admission import operations
from preflight_tui.cli.conclusion import run_of
from preflight_tui.cli.streams import note, say


def main(options: Namespace) -> int:
    operations.clean(run_of(options), lambda holder: note(f"Waiting for {holder}."))
    say("Removed copies, logs and receipts. The approval, any pause and live launches are kept.")
    return 0
