"""The `preflight` command: it prepares the process, parses the command line and runs one command."""

import gc
import os
import signal
import sys
from argparse import Namespace
from collections.abc import Sequence
from importlib import import_module

from preflight_tui.cli.arguments import parse

# A command is the function `NAME_command` in one of these modules. It takes the parsed options and returns the exit
# code. Only its own module is loaded, since Textual alone takes longer to load than most commands take to run.
_COMMANDS_BY_MODULE = {
    "approve": ("validate", "approve"),
    "author": ("init", "pin", "split", "schema"),
    "check": ("check", "resume"),
    "completion": ("completion",),
    "console": ("console", "demo"),
    "exec": ("exec",),
    "fix": ("fix",),
    "inspect": ("status", "report", "watch"),
    "learn": ("learn",),
    "logs": ("logs",),
    "manage": ("pause", "clean"),
    "tryout": ("try",),
}


def main(arguments: Sequence[str] | None = None) -> int:
    _prepare_process()
    options = parse(sys.argv[1:] if arguments is None else list(arguments))
    try:
        return _run_command(options)
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    finally:
        gc.freeze()  # This spares the collector a last pass over every object as the interpreter exits.


def _prepare_process() -> None:
    for name in ("stdout", "stderr"):
        stream = getattr(sys, name) or open(os.devnull, "w")  # noqa: SIM115  (it is None after `>&-`)
        stream.reconfigure(errors="backslashreplace")
        setattr(sys, name, stream)
    # If this was inherited as ignored, every child's exit status would be lost, here and in a launched command.
    if signal.getsignal(signal.SIGCHLD) == signal.SIG_IGN:
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    # Start-up makes many objects and almost no garbage. Collecting as usual would only slow a short run.
    gc.set_threshold(100_000)


def _run_command(options: Namespace) -> int:
    from preflight_tui.cli.output import guarded, has_terminal  # `--help` and bad usage need none of what this loads

    if options.name:
        name = options.name
    elif has_terminal():
        name = "console"
    else:
        name = "status" if options.all else "check"
    module = next(module for module, names in _COMMANDS_BY_MODULE.items() if name in names)
    return guarded(getattr(import_module(f"preflight_tui.cli.{module}"), f"{name}_command"), options)
