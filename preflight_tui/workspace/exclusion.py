"""Keeps Git from seeing the source copy, even if `.preflight/.gitignore` goes.

`git clean -x` removes that file but spares the copy, which is a repository, and `git add -A` would then stage it. So
while a copy exists, the repository's `info/exclude` has a line for it too. If that file can't be written, then Git
can't stage anything either.
"""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from preflight_tui.common.files import close_private, open_private
from preflight_tui.workspace.repository import Repository

_LINES = b"\n# Preflight removes these two lines when its check ends.\n.preflight/\n"


@contextmanager
def hidden_from_git(repository: Repository) -> Iterator[None]:
    """Worktrees share the file. Each holder has a shared lock on it, and the last to leave restores it."""
    path, descriptor = repository.common_dir / "info/exclude", None
    with suppress(OSError):
        path.parent.mkdir(exist_ok=True)
        descriptor = open_private(path, os.O_RDWR | os.O_CREAT | os.O_APPEND, mode=0o666)
        fcntl.flock(descriptor, fcntl.LOCK_SH)
        if _LINES not in path.read_bytes():
            os.write(descriptor, _LINES)
    try:
        yield
    finally:
        if descriptor is not None:
            with suppress(OSError):
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                _remove_lines(path)
            close_private(descriptor)


def _remove_lines(path: Path) -> None:
    """This is done in place, so that the file keeps its owner, its mode and any link to it."""
    with path.open("r+b") as file:
        before, _, after = file.read().partition(_LINES)
        after = after.replace(_LINES, b"")
        if after and not before.endswith(b"\n"):  # the operator added a line meanwhile
            after = b"\n" + after
        file.seek(len(before))
        file.write(after)
        file.truncate()
