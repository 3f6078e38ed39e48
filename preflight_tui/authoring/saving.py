"""Saving a change to one of the operator's files."""

import codecs
import stat
from pathlib import Path

from preflight_tui.common.files import write_atomically
from preflight_tui.manifest.syntax import require_small


def save_text(path: Path, name: str, text: str) -> None:
    """The file keeps its mode and any byte order mark, and a symlink stays one."""
    path = path.resolve()
    has_mark = path.exists() and path.read_bytes().startswith(codecs.BOM_UTF8)
    content = text.encode("utf-8-sig" if has_mark else "utf-8")
    require_small(len(content), name)
    write_atomically(path, content, mode=stat.S_IMODE(path.stat().st_mode) if path.exists() else 0o644, durable=True)
