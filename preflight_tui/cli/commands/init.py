"""`preflight init`."""

from argparse import Namespace

from preflight_tui.authoring.starter import write_starter
from preflight_tui.cli.conclusion import run_of
from preflight_tui.cli.streams import say


def main(options: Namespace) -> int:
    say(*write_starter(run_of(options), options.agent), "", "Read them, then run `preflight`.")
    return 0
