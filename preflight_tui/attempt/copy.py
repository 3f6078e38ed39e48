"""Making an attempt's source copy."""

import errno
import os
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

from preflight_tui.common.blockers import BlockedError, Kind
from preflight_tui.common.text import listed, shown
from preflight_tui.process.command import StoppedError
from preflight_tui.toolchains.base import Toolchain
from preflight_tui.verdict.snapshot import Snapshot
from preflight_tui.workspace import scratch
from preflight_tui.workspace.copy import Copy, hidden_from_git
from preflight_tui.workspace.source import is_below


def make_copy(
    snapshot: Snapshot, toolchains: Sequence[Toolchain], stopped: Callable[[], bool], stack: ExitStack
) -> Copy:
    """The copy lasts until the stack closes."""
    project = snapshot.project
    if snapshot.is_project_ignored:
        raise BlockedError(
            Kind.PROJECT_IGNORED,
            f"the repository at {project.repository.top} ignores the whole project, so there is no source to copy",
            "Run `git init` in the project, or take it out of .gitignore.",
        )
    packages = _packages(snapshot, toolchains)
    try:
        # A half-made copy is removed at once, with its packages: the disk may be too full even to record the block.
        with ExitStack() as making:
            making.enter_context(hidden_from_git(project.repository))
            slot = making.enter_context(scratch.claim_slot(project.root))
            copy = Copy(snapshot.source, slot, packages, snapshot.shared, snapshot.neighbours)
            copy.make(stopped)
            if stopped():
                copy.keep_packages()
                raise StoppedError
            for toolchain in toolchains:
                toolchain.prepare_copy(copy)
            stack.enter_context(making.pop_all())
    except OSError as error:
        is_full = error.errno in (errno.ENOSPC, errno.EDQUOT)
        raise BlockedError(
            Kind.COPY_FAILED,
            f"the source copy can't be made in {shown(str(project.root / scratch.NAME))}: {error.strerror}",
            _advice_on_space(snapshot, packages) if is_full else "Make sure that you can write there, and check again.",
        ) from None
    stack.callback(copy.keep_packages)
    copy.remember_guards()
    return copy


def _packages(snapshot: Snapshot, toolchains: Sequence[Toolchain]) -> list[str]:
    in_use = {path for toolchain in toolchains for path in toolchain.packages_in_use(snapshot.source)}
    return [*snapshot.packages, *sorted(path for path in in_use if not is_below(f"{path}/", snapshot.links))]


def _advice_on_space(snapshot: Snapshot, packages: Sequence[str]) -> str:
    """It is about the packages or the source, whichever is the larger."""
    root, top = snapshot.project.root, snapshot.source.top
    of_source = sum(_size(top / path) for path in snapshot.source.files)
    trees = (os.walk(top / path) for path in packages)
    of_packages = sum(_size(Path(folder, name)) for tree in trees for folder, _, names in tree for name in names)
    need = f"The copy needs about {(of_source + of_packages) / 1e6:,.1f} MB"
    if of_packages > of_source:
        names = listed([os.path.relpath(top / path, root) for path in packages])
        need += f", mostly for its own {names}"
        other_way = "give the checks `copy: false`, or share the packages with `link`, which lets the copy change them"
    else:
        other_way = "have Git ignore large files that are not source, or give the checks `copy: false`"
    return f"{need}. What was copied has been removed. Free that much space, or {other_way}."


def _size(path: Path) -> int:
    with suppress(OSError):
        return path.lstat().st_blocks * 512
    return 0
