"""The grant of a check's own command, for any agent that has allow rules which leave its sandbox in force."""

import os
from collections.abc import Callable, Iterable, Sequence
from itertools import pairwise
from pathlib import Path

from preflight_tui.advice.failure import Failure
from preflight_tui.advice.grant import Grant, RoleChange
from preflight_tui.agents.base import Job
from preflight_tui.agents.typed_lines import lets_any_code_run
from preflight_tui.agents.wrappers import unwrap
from preflight_tui.common.blockers import Kind
from preflight_tui.manifest.settings import Role
from preflight_tui.workspace import scratch


def jobs_of(failure: Failure) -> list[Job]:
    """The check's command in the workspace and, if it runs there too, in the source copy."""
    root = failure.project.root
    jobs = [Job(failure.workspace_argv, root / failure.cwd, timeout=0)]
    if failure.copy_argv:
        copy = scratch.expected_copy(root, failure.project.repository.top)
        jobs.append(Job(failure.copy_argv, copy / failure.project.prefix / failure.cwd, timeout=0))
    return jobs


def patterns(failure: Failure, commands_of: Callable[[Job], Iterable[str]]) -> list[str]:
    """What the rules must match, in both contexts. `commands_of` gives the commands that the agent finds in a job.

    The source copy's folder has another name while a second run is probing, so a `*` stands for that name.
    """
    root = failure.project.root
    copy = scratch.expected_copy(root, failure.project.repository.top).relative_to(root)
    commands = (command for job in jobs_of(failure) for command in commands_of(job))
    return list(dict.fromkeys(command.replace(f"/{copy}", f"/{scratch.NAME}/*") for command in commands))


def allow_grant(failure: Failure, allowed: Sequence[str], change: RoleChange, wildcards: str = "*") -> Grant:
    """`allowed` has the patterns of the rules that the change adds."""
    found = [sign for sign in wildcards if any(sign in pattern for pattern in allowed)]
    warning = f"The rule has a wildcard ({' and '.join(found)}), so it fits other commands too." if found else ""
    effect = f"Run {command_of(failure)} without asking."
    return Grant(f"allow:{failure.name}", effect, change, warning=marked_if_open(warning, allowed))


def command_of(failure: Failure) -> str:
    """How a sentence names it. A need has its line in its name."""
    kind, _, line = failure.name.partition(":")
    return f"`{line}`" if kind == "command" and line else f"the command of {failure.name}"


def marked_if_open(warning: str, allowed: Iterable[str]) -> str:
    return f"This lets any code run. {warning}" if any(map(lets_any_code_run, allowed)) else warning


def tool_rules(failure: Failure) -> list[str]:
    """What the rules must name, to allow a tool or a skill that was refused or could not be proven."""
    return failure.subjects_of(Kind.TOOL_REFUSED, Kind.UNPROVABLE)


def tool_grant(name: str, change: RoleChange) -> Grant:
    return Grant(f"allow:{name}", f"Use {name} without asking.", change)


GIT_IS_DENIED = r"(?i)(?:\.git\b|\.lock'|unable to create temporary file).*read-only file system"


def git_grant(failure: Failure, opening: Callable[[Sequence[str]], RoleChange]) -> Grant:
    """`opening` makes folders writable. A linked worktree needs both its own and the shared one."""
    project, repository = failure.project, failure.project.repository
    folders = tuple(dict.fromkeys([repository.common_dir, repository.git_dir]))
    names = [str(each.relative_to(project.root) if each.is_relative_to(project.root) else each) for each in folders]
    return Grant(
        "git",
        "Write to Git's own folders, to stage and commit.",
        opening(names),
        opens=folders,
        needs_consent=True,
        warning="The agent could then write a Git hook or setting, which would later run outside the sandbox.",
        is_guess=not failure.shows(GIT_IS_DENIED),
    )


LAUNCHERS = ("run", "exec", "node", "gradlew", "mvnw")
"""After one of these arguments, the word that matters is still to come."""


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
        has_subcommand = not word.startswith("-") and word not in LAUNCHERS
    return command_line(job.but(argv=words), root)


def adding(*pairs: tuple[str, str], takes_several: bool = False) -> RoleChange:
    """Add each flag with its value. One that `takes_several` would swallow a prompt, so `--` must follow it."""

    def change(role: Role) -> Role:
        lead, flags, rest = _parts(role.command)
        added = [word for pair in pairs if pair not in pairwise(flags) for word in pair]
        if added and takes_several:
            rest = rest or ["--"]
        return role.but(command=[*lead, *flags, *added, *rest])

    return change


def leading(change: RoleChange) -> RoleChange:
    """Put the flags that a change adds first, for a command that ends in the flag which takes the prompt."""

    def moved(role: Role) -> Role:
        count = len(_parts(role.command)[1])
        changed = change(role)
        lead, flags, rest = _parts(changed.command)
        return changed.but(command=[*lead, *flags[count:], *flags[:count], *rest])

    return moved


def replacing(aliases: Sequence[str], value: str) -> RoleChange:
    """Give a flag another value where it stands, or else add it under the first of its names."""

    def change(role: Role) -> Role:
        lead, flags, rest = _parts(role.command)
        places = [(index, alias) for index, word in enumerate(flags) for alias in aliases if _spells(word, alias)]
        for index, alias in places:
            if flags[index] == alias:
                flags[index + 1 : index + 2] = [value]
            else:
                flags[index] = f"{alias}={value}"
        return role.but(command=[*lead, *flags, *([] if places else [aliases[0], value]), *rest])

    return change


def _spells(word: str, alias: str) -> bool:
    is_short = not alias.startswith("--")
    return word == alias or word.startswith(alias if is_short else f"{alias}=")


def _parts(command: Sequence[str]) -> tuple[list[str], list[str], list[str]]:
    """The wrappers and the program, the agent's arguments before any `--`, and the rest."""
    parts = unwrap(command)
    arguments = list(parts.arguments)
    end = arguments.index("--") if "--" in arguments else len(arguments)
    return [*parts.wrapper, *parts.program], arguments[:end], arguments[end:]
