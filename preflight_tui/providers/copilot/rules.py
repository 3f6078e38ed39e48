"""The flags that let Copilot CLI run a command.

A rule names a program, and for some programs a subcommand too. It can say nothing about the other arguments.
"""

import os
import re
import shlex
from collections.abc import Sequence
from pathlib import Path

from preflight_tui.common.bundle import RUNTIME
from preflight_tui.providers.flags import Option
from preflight_tui.providers.protocol import Job
from preflight_tui.providers.rehearsal.lines import command_line

WRITE = ("--allow-tool", "write")
HELPERS = (("--add-dir", str(RUNTIME)), ("--deny-tool", f"write({RUNTIME}/**)"))
"""A command may name no path outside the project unless its folder is added. These add that of Preflight's helpers."""

_WITH_SUBCOMMANDS = "bundle cargo composer conda dotnet gh git glab go gradle mvn npm npx pip pnpm poetry swift yarn"


def typed(job: Job, root: Path) -> str:
    """Each command starts in the project's folder, and Copilot CLI judges its paths by where a `cd` has led."""
    line = command_line(job, root)
    return line if job.folder == root else f"cd {shlex.quote(str(job.folder))} && {line}"


def allowing(name: str) -> Option:
    return "--allow-tool", f"shell({name})"


def fits_in_rule(name: str) -> bool:
    """A rule can hold no parenthesis, and a comma would split it. A star would make it a wider one."""
    return not re.search(r"[(),*\n]", name)


def flags_for(job: Job, root: Path) -> list[Option]:
    """What `init` writes for a job, without asking Copilot CLI."""
    program, *arguments = job.argv
    name = command_line(job.but(argv=[program]), root)
    if name in _WITH_SUBCOMMANDS.split():
        subcommand = arguments[0] if arguments else "-"
        name += ":*" if subcommand.startswith("-") else f" {subcommand}"
    flags = [allowing(name)]
    if os.path.isabs(name):
        flags.append(("--add-dir", os.path.dirname(os.path.realpath(program))))
    return [*flags, *HELPERS] if uses_helpers(job.argv) else flags


def uses_helpers(argv: Sequence[str]) -> bool:
    return any(str(RUNTIME) in word for word in argv)
