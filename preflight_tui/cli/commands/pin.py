"""`preflight pin`."""

from argparse import Namespace

from preflight_tui.authoring.pin import pin as pin_inputs
from preflight_tui.cli.conclusion import run_of
from preflight_tui.cli.streams import say


def main(options: Namespace) -> int:
    run = run_of(options)
    base = run.root if options.directory else None
    changes = pin_inputs(
        run, [base / path if base else path.absolute() for path in options.paths], design=options.design
    )
    say(
        *changes,
        "This change is not approved yet: run `preflight approve`." if changes else "The inputs are up to date.",
    )
    return 0
