"""`preflight pause`."""

from argparse import Namespace

from preflight_tui.actions import operations
from preflight_tui.cli.conclusion import run_of
from preflight_tui.cli.streams import say
from preflight_tui.common.errors import UnusableError


def main(options: Namespace) -> int:
    run = run_of(options)
    if not run.manifest_path() and not run.exists():
        raise UnusableError(f"{run.root} has no run or manifest to pause. Name the project with -C.")
    operations.pause(run)
    say("Paused. Probes are being ended, and nothing is admitted until `preflight resume`.")
    return 0
