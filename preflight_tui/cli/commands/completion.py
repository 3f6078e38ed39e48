"""`preflight completion`."""

from argparse import Namespace

from argcomplete import shellcode

from preflight_tui.cli.streams import emit


def main(options: Namespace) -> int:
    emit(shellcode(["preflight"], shell=options.shell, use_defaults=False))
    return 0
