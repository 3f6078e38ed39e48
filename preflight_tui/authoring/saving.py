"""Saving a change to one of the operator's files."""

import codecs
import os
import stat
from pathlib import Path

from preflight_tui.common.errors import UnusableError
from preflight_tui.common.files import naming, write_atomically
from preflight_tui.manifest.syntax import require_small


def save_text(path: Path, name: str, text: str) -> None:
    """The file keeps its owner, its mode and any byte order mark, and a symlink stays one."""
    path = path.resolve()
    has_mark = path.exists() and path.read_bytes().startswith(codecs.BOM_UTF8)
    content = text.encode("utf-8-sig" if has_mark else "utf-8")
    require_small(len(content), name)
    is_root = os.geteuid() == 0
    if not path.exists():
        folder = path.parent.stat()
        owner = (folder.st_uid, folder.st_gid) if is_root else None
        write_atomically(path, content, mode=0o644, owner=owner, durable=True)
        return
    status = path.stat()
    if not status.st_mode & 0o222 or not os.access(path, os.W_OK):  # the system would let root write it
        raise UnusableError(f"{name} is read-only, so nothing was written. Make it writable, and try again.")
    is_ours = status.st_uid == os.geteuid() and status.st_gid in (os.getegid(), *os.getgroups())
    if (is_root or is_ours) and status.st_nlink == 1:
        owner = (status.st_uid, status.st_gid)
        write_atomically(path, content, mode=stat.S_IMODE(status.st_mode), owner=owner, durable=True)
    else:  # a new file could not have the same owner, or the same other names
        with naming(path), path.open("r+b") as file:
            file.write(content)
            file.truncate()
