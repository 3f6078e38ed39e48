"""A probe's command as Claude Code is asked for it, and the rules that allow it."""

import json
import os
import re
from collections.abc import Sequence
from pathlib import Path

from preflight_tui.common.bundle import RUNTIME
from preflight_tui.providers.protocol import Job

_LAUNCHERS = ("run", "exec")
"""After one of these subcommands, the program that matters is still to come."""


def command_line(job: Job, root: Path) -> str:
    """A program in the project is named from the probe's folder, so one rule fits the copy and every worktree."""
    program, *arguments = job.argv
    if Path(program).is_relative_to(root):
        relative = os.path.relpath(program, os.path.realpath(job.folder))
        program = relative if "/" in relative else f"./{relative}"
    return job.but(argv=[program, *arguments]).line


def exact_rule(line: str) -> str:
    """The paths that differ between two attempts or two machines are left open, and so is a `*` in the line."""
    pattern = line.replace("\\", "\\\\").replace(str(RUNTIME), "*")
    return f"Bash({re.sub(r'/[.]preflight/[^ ]*', '*', pattern)})"


def rule_for_kind(job: Job, root: Path) -> str:
    """Allows the job's program and subcommand with any flags. Tests that can only be collected would be of no use."""
    if {"-c", "-e"} & set(job.argv):  # what follows is a program
        return exact_rule(command_line(job, root))
    words, has_subcommand = [job.argv[0]], False
    for word in job.argv[1:]:
        if word.startswith("-") and has_subcommand:
            break
        words.append(word)
        has_subcommand = not word.startswith("-") and word not in _LAUNCHERS
    return exact_rule(command_line(job.but(argv=words), root)).removesuffix(")") + " *)"


def fits_in_flag(rule: str) -> bool:
    """`--allowedTools` splits its value at a space or comma that follows a closing parenthesis."""
    return not re.search(r"\)[^(]*[ ,]", rule)


def flags_that_allow(rules: Sequence[str]) -> list[str]:
    if all(map(fits_in_flag, rules)):
        return ["--allowedTools", *rules] if rules else []
    return ["--settings", json.dumps({"permissions": {"allow": rules}})]
