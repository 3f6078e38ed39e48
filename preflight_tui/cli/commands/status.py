"""`preflight status`."""

from argparse import Namespace

from preflight_tui.cli.conclusion import conclude, run_of
from preflight_tui.observe.observer import Observer


def main(options: Namespace) -> int:
    return conclude(Observer(run_of(options)).view(), options)
