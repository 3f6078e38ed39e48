"""A probe's command, spelt so that an agent's allow rule can name it."""

import os
from pathlib import Path

from preflight_tui.agents.base import Job

_LAUNCHERS = ("run", "exec")
"""After one of these subcommands, the program that matters is still to come."""


def command_line(job: Job, root: Path) -> str:
    """A program in the project is named from the probe's folder, so one rule fits the copy and every worktree."""
    program, *arguments = job.argv
    if Path(program).is_relative_to(root):
        relative = os.path.relpath(program, os.path.realpath(job.folder))
        program = relative if "/" in relative else f"./{relative}"
    return job.but(argv=[program, *arguments]).line


def leading_words(job: Job, root: Path) -> str | None:
    """The job's program and subcommand, without their flags. It is None if an argument is itself a program.

    `init` allows these with any flags, since tests that can only be collected would be of no use.
    """
    if {"-c", "-e"} & set(job.argv):
        return None
    words, has_subcommand = [job.argv[0]], False
    for word in job.argv[1:]:
        if word.startswith("-") and has_subcommand:
            break
        words.append(word)
        has_subcommand = not word.startswith("-") and word not in _LAUNCHERS
    return command_line(job.but(argv=words), root)
