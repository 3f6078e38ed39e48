"""The project's `.preflight/`, which holds only copies, caches and hand-offs, and ignores itself."""

import os
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

from preflight_tui.common.descriptors import close_private, is_held, open_private, start_process, try_lock
from preflight_tui.common.errors import UnusableError
from preflight_tui.common.files import token, write_atomically

NAME = ".preflight"

# Only folders are unlocked, as a file may be a hard link to one elsewhere.
_REMOVE = r'rm -rf "$0" || { find "$0" -type d ! -perm -700 -exec chmod u+rwx {} \; ; rm -rf "$0"; }'
# A large copy goes in half the time if two processes share its inner folders. `find` follows no symlink.
_REMOVE_SIDE_BY_SIDE = 'find "$0" -mindepth 3 -maxdepth 3 -type d -print0 | xargs -0 -n 100 -P 2 rm -rf --; '


def prepare(root: Path) -> Path:
    folder = root / NAME
    if folder.is_symlink() or folder.is_file():
        raise UnusableError(f"{folder} must be a plain folder, for the source copy. Remove or rename it.")
    folder.mkdir(exist_ok=True)  # without its parents, so that a project that was deleted stays so
    ignore = folder / ".gitignore"
    if not ignore.is_file() or ignore.read_bytes() != b"*\n":
        write_atomically(ignore, b"*\n", mode=0o644)
    return folder


def handoffs(root: Path) -> Path:
    return root / NAME / "handoffs"


def cache(root: Path) -> Path:
    """What `{cache}` stands for in a role's `env`."""
    return root / NAME / "cache"


def expected_copy(root: Path, top: Path) -> Path:
    """Where the copy of the repository at `top` is made, unless another run of the project is probing.

    One with neighbours may lie deeper.
    """
    return root / NAME / "0" / top.name


def kept_packages(slot: Path) -> Path:
    """Where a slot's packages are between attempts. They belong to whoever holds the slot."""
    return slot.with_name(f"packages-{slot.name}")


@contextmanager
def claim_slot(root: Path) -> Iterator[Path]:
    """An empty folder for the source copy. It is `0`, unless another run of the project is using that."""
    folder = prepare(root)
    for number in count():
        with _holding(folder / str(number)) as slot:
            if slot:
                yield slot
                return


@contextmanager
def _holding(slot: Path) -> Iterator[Path | None]:
    """Lock and empty the slot, and remove it afterwards. Gives None if another process has it."""
    if slot.is_symlink() or slot.is_file():
        slot.unlink()
    descriptor = None
    with suppress(FileExistsError):
        slot.mkdir(mode=0o700)
    with suppress(FileNotFoundError):  # its holder has just removed it
        descriptor = open_private(slot, os.O_RDONLY)
    if descriptor is None:
        yield None
        return
    try:
        if not try_lock(descriptor) or not _is_at(descriptor, slot):
            yield None
            return
        try:
            for leftover in slot.iterdir():
                remove(leftover)
            # What another user's process left, as a container may, can't be removed.
            yield None if any(slot.iterdir()) else slot
        finally:
            _run_on(slot, _REMOVE_SIDE_BY_SIDE + _REMOVE)
    finally:
        close_private(descriptor)


def _is_at(descriptor: int, path: Path) -> bool:
    try:
        return os.path.samestat(os.fstat(descriptor), path.lstat())
    except FileNotFoundError:
        return False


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
        for slot in (root / NAME).glob("[0-9]*"):
            if slot.name.isdecimal():
                with suppress(OSError), _holding(slot):
                    pass


def remove_kept_packages(root: Path) -> None:
    if not (root / NAME).is_symlink():
        for kept in (root / NAME).glob("packages-[0-9]*"):
            with _holding(kept.with_name(kept.name.removeprefix("packages-"))) as slot:
                if slot:
                    remove(kept)


def remove_cache(root: Path) -> None:
    if not (root / NAME).is_symlink():
        remove_if_there(cache(root))


def remove_if_there(folder: Path) -> None:
    if os.path.lexists(folder):
        remove(folder)


def remove(folder: Path) -> None:
    """`rm` is quicker than `shutil.rmtree`, and takes any depth. A probe may leave folders that can't be written."""
    _run_on(folder, _REMOVE)


def _run_on(folder: Path, script: str) -> None:
    start_process(
        ["/bin/sh", "-c", script, folder],
        env={"PATH": os.pathsep.join([os.defpath, *os.get_exec_path()])},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,  # ctrl+c must not leave half a copy
    ).wait()
