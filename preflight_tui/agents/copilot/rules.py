"""The flags that let Copilot CLI run a command.

An allow rule names a program, and for some programs a subcommand too. Only a deny rule can name further arguments.
"""

import os
import re
import shlex
import shutil
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import dropwhile
from pathlib import Path

from preflight_tui.agents.base import Job, Spellings
from preflight_tui.agents.command_line import Option
from preflight_tui.agents.grants import command_line
from preflight_tui.common.bundle import RUNTIME
from preflight_tui.common.files import real_path
from preflight_tui.common.shell import commands_in, tokens_in

WRITE = ("--allow-tool", "write")

_WITH_SUBCOMMANDS = "bundle cargo composer conda dotnet gh git glab go gradle mvn npm npx pip pnpm poetry swift yarn"


def role_command(root: Path, jobs: Sequence[Job], usual: Spellings, may_edit: bool) -> list[str]:
    flags = [*([WRITE] if may_edit else []), *(flag for job in jobs for flag in _flags_for(job, root))]
    flags += [allowing(_name_of(commands_in(start)[-1])) for start in usual.starts]
    for line in usual.barred:
        if allowing(_name_of(line)) in flags or allowing(f"{line.split()[0]}:*") in flags:
            flags.append(("--deny-tool", f"shell({line})"))
    return ["copilot", *(word for flag in dict.fromkeys(flags) for word in flag), "-p"]


def typed(job: Job, root: Path) -> str:
    """Each command starts in the project's folder, and Copilot CLI judges its paths by where a `cd` has led."""
    line = command_line(job, root)
    return line if job.folder == root else f"cd {shlex.quote(str(job.folder))} && {line}"


def allowing(name: str) -> Option:
    return "--allow-tool", f"shell({name})"


def reading(folder: Path | str) -> list[Option]:
    """A command may name no path outside the project unless its folder is added, which would open it for edits too."""
    return [("--add-dir", str(folder)), ("--deny-tool", f"write({folder}/**)")]


def fits_in_rule(name: str) -> bool:
    """A rule can hold no parenthesis, and a comma would split it. A star would make it a wider one."""
    return not re.search(r"[(),*\n]", name)


def _flags_for(job: Job, root: Path) -> Iterator[Option]:
    """What `init` writes for a job, without asking Copilot CLI."""
    line = command_line(job, root)
    for command in commands_in(line) if job.is_shell_line else [line]:
        if name := _name_of(command):
            yield allowing(name)
    if "/" in job.argv[0] and not (real := _real_program(job.folder / job.argv[0], root)).is_relative_to(root):
        yield from reading(real.parent)
    if uses_helpers(job.argv):
        yield from reading(RUNTIME)


def _name_of(command: str) -> str:
    """As much of the command as an allow rule can name."""
    words = (token.text for token in tokens_in(command))
    program, subcommand, *_ = [*dropwhile(lambda word: re.match(r"\w+=", word), words), "", ""]
    if program not in _WITH_SUBCOMMANDS.split():
        return program
    return f"{program} {subcommand}" if subcommand[:1].isalpha() else f"{program}:*"


def uses_helpers(argv: Sequence[str]) -> bool:
    return any(str(RUNTIME) in word for word in argv)


def _real_program(path: Path, root: Path) -> Path:
    """Copilot CLI follows links. A virtual environment that a step is yet to make will link to `python3`."""
    if path.name == "python" and not path.exists():
        path = Path(shutil.which("python3") or path)
        # Only the interpreter knows what is behind a version manager's shim. Nothing of the project's may run.
        if not real_path(path).is_relative_to(root):
            with suppress(OSError, subprocess.SubprocessError):
                asking = [str(path), "-I", "-S", "-c", "import sys; print(sys.executable, end='')"]
                answer = subprocess.check_output(asking, cwd=root, stdin=subprocess.DEVNULL, timeout=20)
                path = Path(os.fsdecode(answer))
    return real_path(path)
