"""Finding what a project reaches outside its repository, from the paths that its build files name."""

import glob
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any


def reached_from(
    top: Path, build_files: Iterable[Path], paths_in: Callable[[Path], Iterable[str]], follow: str
) -> Iterator[Path]:
    """What is outside `top`, of the paths that `paths_in` finds in each build file. They may have wildcards.

    If such a place is a build file called `follow`, or has one, what that reaches is included.
    """
    waiting, seen = list(build_files), set()
    while waiting:
        file = waiting.pop()
        for place in (place for path in paths_in(file) for place in _outside(top, file.parent, path)):
            if place not in seen:
                seen.add(place)
                yield place
                waiting.append(place if place.name == follow else place / follow)


def _outside(top: Path, start: Path, path: str) -> Iterator[Path]:
    if "\0" in path:
        return
    for match in glob.glob(path, root_dir=start) if "*" in path and "**" not in path else [path]:
        place = Path(os.path.normpath(start / match))
        if place.is_relative_to(top):
            place = Path(os.path.realpath(place))  # it may be a symlink that leads out
        is_above = os.path.isabs(path) and top.is_relative_to(place)
        if os.path.exists(place) and not place.is_relative_to(top) and not is_above:
            yield place


def texts_in(data: Any, key: str = "") -> Iterator[tuple[str, str]]:
    """Each text at any depth of a parsed file, after the nearest key above it."""
    if isinstance(data, str):
        yield key, data
    elif isinstance(data, list):
        for item in data:
            yield from texts_in(item, key)
    elif isinstance(data, dict):
        for name, item in data.items():
            yield from texts_in(item, name)


def home_of(environment: Mapping[str, str]) -> Path:
    return Path(environment.get("HOME") or Path.home())
