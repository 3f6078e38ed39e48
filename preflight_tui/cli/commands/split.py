"""`preflight split`."""

from argparse import Namespace
from contextlib import chdir

from preflight_tui.common.bundle import design_helper


def main(options: Namespace) -> int:
    arguments = [f"--encoding={options.encoding}", f"--output={options.output}", "--", options.source]
    with chdir(options.directory or "."):  # so that the paths it prints can go straight into the manifest
        return int(design_helper()["main"](arguments, prog="preflight split"))
