"""Finding Python projects, and the tool that installs each one's packages."""

import os
import re
from pathlib import Path
from typing import Any, Literal

from preflight_tui.workspace.source import Source

Manager = Literal["pip", "uv", "poetry"]

MARKERS = ("pyproject.toml", "setup.py", "setup.cfg", "requirements.txt")


def python_folders(source: Source) -> list[Path]:
    """The folders in the workspace that declare a Python project."""
    return sorted({(source.top / path).parent for name in MARKERS for path in source.named(name)})


def manager_of(folder: Path) -> Manager:
    """A lock file says more than a table in `pyproject.toml`, which may be left over or serve only the build."""
    if os.path.exists(folder / "uv.lock"):
        return "uv"
    if os.path.exists(folder / "poetry.lock"):
        return "poetry"
    text = read_text(folder / "pyproject.toml")
    if re.search(r"(?m)^\[+tool\.poetry[].]", text):
        return "poetry"
    return "uv" if re.search(r"(?m)^\[+tool\.uv[].]", text) else "pip"


def read_text(path: Path) -> str:
    """A file that can't be read is for the project's own tools to report."""
    try:
        return path.read_text("utf-8-sig", "replace")
    except OSError:
        return ""


def read_toml(path: Path) -> dict[str, Any]:
    """A file that can't be parsed is for the project's own tools to report."""
    if not (text := read_text(path)):
        return {}
    import tomllib

    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError:
        return {}
