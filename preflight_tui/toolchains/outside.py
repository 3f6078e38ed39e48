"""Finding what a project reaches outside its repository, from the paths that its build files name."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path

from preflight_tui.toolchains.starting import text_of


def reached_from(
    top: Path, build_files: Iterable[Path], paths_in: Callable[[str], Iterable[str]], follow: str = ""
) -> Iterator[Path]:
    """What is outside `top`, of the relative paths that `paths_in` finds in the text of each build file.

    If such a place has a build file called `follow`, what that one reaches is included.
    """
    waiting, seen = list(build_files), set()
    while waiting:
        file = waiting.pop()
        for path in paths_in(text_of(file)):
            place = Path(os.path.normpath(file.parent / path))
            if os.path.isabs(path) or place.is_relative_to(top) or place in seen or not os.path.exists(place):
                continue
            seen.add(place)
            yield place
            if follow:
                waiting.append(place / follow)


def home_of(environment: Mapping[str, str]) -> Path:
    return Path(environment.get("HOME") or Path.home())
