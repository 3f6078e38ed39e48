"""Finding Python projects, and the tool that installs each one's packages."""

import os
from pathlib import Path
from typing import Literal

from preflight_tui.common.nested import dig
from preflight_tui.toolchains.starting import toml_of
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
    tools = dig(toml_of(folder / "pyproject.toml"), dict, "tool") or {}
    if "poetry" in tools:
        return "poetry"
    return "uv" if "uv" in tools else "pip"
