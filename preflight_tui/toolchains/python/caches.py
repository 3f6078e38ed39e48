"""The folders outside the project that Python's package tools write to."""

import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from preflight_tui.advice.failure import Cache
from preflight_tui.toolchains.python.poetry import Poetry
from preflight_tui.toolchains.python.projects import manager_of

_UV_IS_DENIED = r"Failed to initialize cache at"


def caches(folders: Sequence[Path], environment: Mapping[str, str]) -> Iterator[Cache]:
    """pip is left out: it goes on without a cache that it can't write. uv also runs scripts that have no project."""
    home = environment.get("XDG_CACHE_HOME") or f"{environment.get('HOME') or os.path.expanduser('~')}/.cache"
    yield Cache("uv's cache", "UV_CACHE_DIR", environment.get("UV_CACHE_DIR") or f"{home}/uv", _UV_IS_DENIED)
    if folder := next((folder for folder in folders if manager_of(folder) == "poetry"), None):
        poetry = Poetry(folder, environment)
        if not poetry.cached_environment():  # it would be lost with the cache
            yield Cache("Poetry's cache", "POETRY_CACHE_DIR", str(poetry.cache))
