"""Dependencies that a Python project names by a relative path."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from preflight_tui.toolchains.python.projects import read_text
from preflight_tui.workspace.source import Source

_IN_PYPROJECT = r"""(?m)^[^#\n]*?\bpath\s*=\s*["'](\.\./[^"'\n]+)"""
_IN_REQUIREMENTS = r"(?m)^(?:(?:-e|--editable)[ =]*)?(?:file:)?(\.\./[^\s\[;#]+)"
_PATTERNS = {
    "pyproject.toml": _IN_PYPROJECT,
    "requirements.txt": _IN_REQUIREMENTS,
    "requirements-dev.txt": _IN_REQUIREMENTS,
    "requirements-test.txt": _IN_REQUIREMENTS,
}


def neighbours(source: Source) -> Iterator[Path]:
    """Those outside the repository, and theirs in turn. Every launch asks, so no file is parsed whole."""
    files = [source.top / path for name in _PATTERNS for path in source.named(name)]
    seen = set()
    while files:
        file = files.pop()
        text = read_text(file)
        for relative in re.findall(_PATTERNS[file.name], text) if "../" in text else ():
            folder = Path(os.path.normpath(file.parent / relative))
            is_beside = not folder.is_relative_to(source.top) and not source.top.is_relative_to(folder)
            if is_beside and folder not in seen and os.path.isdir(folder):
                seen.add(folder)
                files.append(folder / "pyproject.toml")
                yield folder
