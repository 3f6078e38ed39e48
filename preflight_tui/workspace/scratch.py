"""The project's `.preflight/`, which holds only copies and hand-offs, and ignores itself."""

import os
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from preflight_tui.common.errors import UnusableError
from preflight_tui.common.files import is_held, token, try_lock, write_atomically

NAME = ".preflight"


def prepare(root: Path) -> Path:
    folder = root / NAME
    if folder.is_symlink() or folder.is_file():
        raise UnusableError(f"{folder} must be a plain folder, for the source copy. Remove or rename it.")
    ignore = folder / ".gitignore"
    if not ignore.is_file() or ignore.read_bytes() != b"*\n":
        write_atomically(ignore, b"*\n", mode=0o644)
    return folder


def handoffs(root: Path) -> Path:
    return root / NAME / "handoffs"


@contextmanager
def claim(root: Path, purpose: str) -> Iterator[Path]:
    """A folder that lasts as long as the block. Its lock tells it from what a killed process left."""
    folder = prepare(root) / f"{purpose}-{token()}.tmp"
    folder.mkdir(mode=0o700)
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        try_lock(descriptor)
        yield folder
    finally:
        remove(folder)
        os.close(descriptor)


def sweep(root: Path) -> None:
    """Remove what killed executors left."""
    if not (root / NAME).is_symlink():
        for folder in (root / NAME).glob("*.tmp"):
            if not is_held(folder):
                remove(folder)


def remove(folder: Path) -> None:
    """`rm` is quicker than `shutil.rmtree`, and takes any depth. A probe may leave folders that can't be written."""
    script = 'command -p rm -rf "$0" || { command -p chmod -R u+rwx "$0"; command -p rm -rf "$0"; }'
    command = ["/bin/sh", "-c", script, str(folder)]
    subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, start_new_session=True, check=False)
