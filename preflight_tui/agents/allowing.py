"""The grant of a check's own command, for any agent that has allow rules which leave its sandbox in force."""

from collections.abc import Callable, Iterable, Sequence

from preflight_tui.advice.failure import Failure
from preflight_tui.advice.grant import Grant, RoleChange
from preflight_tui.agents.base import Job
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
    found = [sign for sign in wildcards if any(sign in pattern for pattern in allowed)]
    return Grant(
        f"allow:{failure.name}",
        f"Run the command of {failure.name} without asking.",
        change,
        warning=f"The rule has a wildcard ({' and '.join(found)}), so it fits other commands too." if found else "",
    )
