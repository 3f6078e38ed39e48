"""The `preflight` command."""

import gc
import os
import signal
import sys
from collections.abc import Sequence
from importlib import import_module

from preflight_tui.cli.arguments import parse


def main(arguments: Sequence[str] | None = None) -> int:
    for name in ("stdout", "stderr"):
        stream = getattr(sys, name) or open(os.devnull, "w")  # noqa: SIM115  (it is None after `>&-`)
        stream.reconfigure(errors="backslashreplace")
        setattr(sys, name, stream)
    # If this was inherited as ignored, every child's exit status would be lost, here and in a launched command.
    if signal.getsignal(signal.SIGCHLD) == signal.SIG_IGN:
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    # Start-up makes many objects and almost no garbage. Collecting as usual would only slow a short run.
    gc.set_threshold(100_000)
    options = parse(sys.argv[1:] if arguments is None else list(arguments))
    try:
        from preflight_tui.cli.conclusion import guarded

        # Each command imports only what it needs: Textual alone takes longer than most of them.
        command = import_module(f"preflight_tui.cli.commands.{options.name or 'console'}")
        return guarded(command.main, options)
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    finally:
        gc.freeze()  # This spares the collector a last pass over every object as the interpreter exits.
