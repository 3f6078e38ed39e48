"""Making an attempt's source copy."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack

from preflight_tui.common.errors import BlockedError
from preflight_tui.common.text import shown
from preflight_tui.observe.snapshot import Snapshot
from preflight_tui.process.command import StoppedError
from preflight_tui.toolchains.protocol import Toolchain
from preflight_tui.workspace import scratch
from preflight_tui.workspace.copy import Copy
from preflight_tui.workspace.exclusion import hidden_from_git


def make_copy(
    snapshot: Snapshot, toolchains: Sequence[Toolchain], stopped: Callable[[], bool], stack: ExitStack
) -> Copy:
    """The copy lasts until the stack closes."""
    project = snapshot.project
    if snapshot.is_project_ignored:
        raise BlockedError(
            f"the repository at {project.repository.top} ignores the whole project, so there is no source to copy",
            "Run `git init` in the project, or take it out of .gitignore.",
        )
    try:
        stack.enter_context(hidden_from_git(project.repository))
        slot = stack.enter_context(scratch.claim_slot(project.root))
        copy = Copy(snapshot.source, slot, snapshot.packages, snapshot.shared, snapshot.neighbours)
        stack.callback(copy.keep_packages)
        copy.make(stopped)
        if stopped():
            raise StoppedError
        for toolchain in toolchains:
            toolchain.prepare_copy(copy)
    except OSError as error:
        raise BlockedError(
            f"the source copy can't be made in {shown(str(project.root / scratch.NAME))}: {error.strerror}",
            "If the disk is full, free some space or add large files to .gitignore. Then check again.",
        ) from None
    copy.remember_guards()
    return copy
