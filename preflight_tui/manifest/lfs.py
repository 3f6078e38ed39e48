"""Recognises the pointer that Git LFS leaves in place of a file whose content has not been fetched."""

import re
from pathlib import Path

IS_POINTER = "is a Git LFS pointer, not the file's content"
PULL = "Run `git lfs pull` to fetch the content."

_MAX_POINTER_BYTES = 1024
_POINTER = (
    rb"version https://(?:git-lfs|hawser)\.github\.com/spec/v1\r?\n"
    rb"(?:ext-.*\n)*"
    rb"oid sha256:[0-9a-f]{64}\r?\n"
    rb"size \d+\s*"
)


def is_pointer(content: bytes) -> bool:
    return len(content) < _MAX_POINTER_BYTES and re.fullmatch(_POINTER, content) is not None


def is_pointer_file(path: Path) -> bool:
    """Returns False for a file that can't be read, which the caller reports in its own way."""
    try:
        return path.is_file() and path.stat().st_size < _MAX_POINTER_BYTES and is_pointer(path.read_bytes())
    except OSError:
        return False
