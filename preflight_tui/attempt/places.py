"""Whether a check's `cwd` and `paths` name what the project has."""

import os
from collections.abc import Iterator
from pathlib import Path

from preflight_tui.common.blockers import Blocker, Kind
from preflight_tui.common.text import shown
from preflight_tui.manifest.manifest import Check
from preflight_tui.verdict.snapshot import Snapshot
from preflight_tui.workspace.source import unmatched, within


def cwd_blockers(check: Check, snapshot: Snapshot) -> Iterator[Blocker]:
    root, file, name = snapshot.project.root, snapshot.definition.manifest_path, shown(check.cwd)
    folder = Path(os.path.realpath(root / check.cwd))
    if not folder.is_relative_to(root):
        reason = f"its cwd {name} leads outside the project, through a symlink, to {shown(str(folder))}"
        yield Blocker(Kind.BAD_PATH, reason, "Give cwd a folder inside the project, and approve.", file)
    elif not os.path.isdir(folder):
        yield Blocker(
            Kind.BAD_PATH, f"its cwd {name} is not a folder", "Make that folder, or correct cwd and approve.", file
        )


def paths_blockers(check: Check, snapshot: Snapshot) -> Iterator[Blocker]:
    """A result that is bound to no source by mistake would be reused after any edit."""
    project, file = snapshot.project, snapshot.definition.manifest_path
    if check.paths:
        strays = unmatched(check.paths, within(project.prefix, snapshot.source.files))
        for pattern in strays:
            yield Blocker(
                Kind.BAD_PATH,
                f"the pattern {pattern!r} in its paths matches no source file",
                "Correct or remove it, and approve. Patterns start at the project's root, whatever the cwd. "
                "An ignored file belongs in runtime_files.",
                file,
            )
        if not strays and not snapshot.selected(check.paths, snapshot.source.files):
            yield Blocker(
                Kind.BAD_PATH,
                "its paths leave no source file, since a pattern with `!` only takes files away",
                'Put a pattern such as "*" first, or write `paths: []` if no source binds the check. Then approve.',
                file,
            )
    elif check.paths is None and check.reuse is not False and not check.copy and snapshot.is_project_ignored:
        yield Blocker(
            Kind.PROJECT_IGNORED,
            f"the repository at {project.repository.top} ignores the whole project, so no edit would be noticed",
            "Run `git init` in the project, or take it out of .gitignore. Or give the check `reuse: false`.",
        )


def cwd_blockers_in_copy(check: Check, root: Path) -> Iterator[Blocker]:
    """`root` is the project's folder in the source copy."""
    folder = Path(os.path.realpath(root / check.cwd))
    if not folder.is_relative_to(os.path.realpath(root)) or not os.path.isdir(folder):
        yield Blocker(
            Kind.BAD_PATH,
            f"its cwd {shown(check.cwd)} is not in the source copy, since it is ignored or holds no source",
            "Add a file there that Git does not ignore. Or give the check `copy: false`, and approve.",
        )
