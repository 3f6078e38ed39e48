"""The commands that write the operator's own files."""

from argparse import Namespace
from contextlib import chdir

from preflight_tui.authoring.pin import pin as pin_inputs
from preflight_tui.authoring.starter import write_starter
from preflight_tui.cli.outcome import run_of
from preflight_tui.cli.streams import say
from preflight_tui.common.bundle import design_helper


def init(options: Namespace) -> int:
    say(*write_starter(run_of(options)), "", "Read them, then run `preflight`.")
    return 0


def pin(options: Namespace) -> int:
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


def split(options: Namespace) -> int:
    arguments = [f"--encoding={options.encoding}", f"--output={options.output}", "--", options.source]
    with chdir(options.directory or "."):  # so that the paths it prints can go straight into the manifest
        return int(design_helper()["main"](arguments, prog="preflight split"))
