"""The grant of Git's folders, for any agent whose sandbox keeps them read-only."""

from collections.abc import Callable, Sequence

from preflight_tui.advice.grant import Grant, RoleChange
from preflight_tui.workspace.project import Project


def git_grant(project: Project, opening: Callable[[Sequence[str]], RoleChange]) -> Grant:
    """`opening` makes folders writable. A linked worktree needs both its own and the shared one."""
    repository = project.repository
    folders = tuple(dict.fromkeys([repository.common_dir, repository.git_dir]))
    names = [str(each.relative_to(project.root) if each.is_relative_to(project.root) else each) for each in folders]
    return Grant(
        "git",
        "Write to Git's own folders, to stage and commit.",
        opening(names),
        opens=folders,
        needs_consent=True,
        warning="The agent could then write a Git hook or setting, which would later run outside the sandbox.",
    )
