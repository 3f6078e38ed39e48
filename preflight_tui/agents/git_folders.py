"""The grant of Git's folders, for any agent whose sandbox keeps them read-only."""

from collections.abc import Callable, Sequence

from preflight_tui.advice.failure import Failure
from preflight_tui.advice.grant import Grant, RoleChange

_GIT_IS_DENIED = r"(?i)(?:\.git\b|\.lock'|unable to create temporary file).*read-only file system"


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
        is_guess=not failure.shows(_GIT_IS_DENIED),
    )
