"""Dependencies that a Python project names by their paths."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote

from preflight_tui.common.nested import dig
from preflight_tui.toolchains.outside import reached_from, texts_in
from preflight_tui.toolchains.starting import text_of, toml_of
from preflight_tui.workspace.source import Source

_TABLES = (
    "project.dependencies project.optional-dependencies dependency-groups build-system.requires "
    "tool.uv tool.poetry tool.pdm.dev-dependencies tool.hatch.envs tool.pixi.pypi-dependencies"
)
_KEYS_OF_PATHS = ("path", "members", "find-links")
_REQUIREMENT = re.compile(
    r"(?:(?:-[efrc]|--editable|--find-links|--requirement|--constraint)[ =]*)?(?:[\w.-]+(?:\[.*?\])?\s*@\s*)?"
    r"""(?:["'](?P<quoted>[./][^"'\[]*)|file:(?://(?:localhost)?)?(?P<url>[^\s\[;#]+)|(?P<bare>[./][^\s\[;#]*))"""
)
_PROJECT_FOLDER = re.compile(r"\{root:uri\}|file:///\$\{PROJECT_ROOT\}")
"""As Hatch and PDM spell it."""


def neighbours(source: Source) -> Iterator[Path]:
    """Those beside the repository, and theirs in turn."""
    lists = (path for path in source.files if path.endswith((".txt", ".in")) and "requirements" in path)
    files = [source.top / path for path in (*source.named("pyproject.toml"), *lists)]
    reached = reached_from(source.top, files, _paths_in, "pyproject.toml")
    return (place for place in reached if not source.top.is_relative_to(place))


def _paths_in(file: Path) -> Iterator[str]:
    if file.name != "pyproject.toml":
        for path in (path for line in text_of(file).splitlines() for path in _required_path(line)):
            # pip takes a path from where it is run, which is above a folder of lists.
            yield from [path, os.path.join("..", path)] if file.parent.name == "requirements" else [path]
        return
    config = toml_of(file)
    for table in _TABLES.split():
        for key, text in texts_in(dig(config, object, *table.split("."))):
            if key in _KEYS_OF_PATHS and table != "tool.hatch.envs":  # there, `path` is where an environment goes
                yield text
            elif "@" in text or "file:" in text:
                yield from _required_path(text)


def _required_path(requirement: str) -> Iterator[str]:
    if match := _REQUIREMENT.match(_PROJECT_FOLDER.sub("file:.", requirement.strip())):
        yield match["quoted"] or match["bare"] or unquote(match["url"])
