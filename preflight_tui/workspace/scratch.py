"""The project's `.preflight/`, which holds only copies and hand-offs, and ignores itself."""

import os
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from preflight_tui.common.errors import UnusableError
from preflight_tui.common.files import (
    close_private,
    is_held,
    open_private,
    start_process,
    token,
    try_lock,
    write_atomically,
)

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


def cache(root: Path) -> Path:
    """What `{cache}` stands for in a role's `env`."""
    return root / NAME / "cache"


@contextmanager
def claim(root: Path, purpose: str) -> Iterator[Path]:
    """A folder that lasts as long as the block. Its lock tells it from what a killed process left."""
    folder = prepare(root) / f"{purpose}-{token()}.tmp"
    folder.mkdir(mode=0o700)
    descriptor = open_private(folder, os.O_RDONLY)
    try:
        try_lock(descriptor)
        yield folder
    finally:
        remove(folder)
        close_private(descriptor)


def sweep(root: Path) -> None:
    """Remove what killed executors left."""
    if not (root / NAME).is_symlink():
        for folder in (root / NAME).glob("*.tmp"):
            if not is_held(folder):
                remove(folder)


def remove(folder: Path) -> None:
    """`rm` is quicker than `shutil.rmtree`, and takes any depth. A probe may leave folders that can't be written."""
    # Only folders are unlocked, as a file may be a hard link to one elsewhere.
    script = r'rm -rf "$0" || { find "$0" -type d ! -perm -700 -exec chmod u+rwx {} \; ; rm -rf "$0"; }'
    start_process(
        ["/bin/sh", "-c", script, folder],
        env={"PATH": os.pathsep.join([os.defpath, *os.get_exec_path()])},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,  # ctrl+c must not leave half a copy
    ).wait()
