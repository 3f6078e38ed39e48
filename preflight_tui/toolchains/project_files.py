"""What every toolchain does with a project's files: reading them, following their paths, and detecting projects."""

import glob
import os
import posixpath
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

from preflight_tui.common.files import text_of
from preflight_tui.common.text import listed
from preflight_tui.workspace.git import GitCall

_NOT_THE_PROJECTS_OWN = frozenset(
    {"benches", "benchmarks", "deps", "doc", "docs", "example", "examples", "extern", "external", "fixtures", "fuzz"}
    | {"samples", "templates", "test", "testdata", "tests", "third-party", "third_party", "vendor", "__tests__"}
)
_DEEPEST_PROJECT = 3
_LONGEST_SHORT_FILE = 256 * 1024


# Reading a project's files


def short_text_of(path: Path) -> str:
    """As `text_of`, but a file that is too long to have been written by hand counts as empty."""
    is_short = os.path.isfile(path) and os.path.getsize(path) <= _LONGEST_SHORT_FILE
    return text_of(path) if is_short else ""


def toml_of(path: Path) -> dict[str, Any]:
    """Don't change the result, which is shared. A file that can't be parsed is for the project's tools to report."""
    text = text_of(path)
    return _parsed_toml(text) if text else {}


@lru_cache(maxsize=256)
def _parsed_toml(text: str) -> dict[str, Any]:
    import tomllib

    try:
        return tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError):
        return {}


# Finding neighbours


def reached_from(
    top: Path, build_files: Iterable[Path], paths_in: Callable[[Path], Iterable[str]], follow: str
) -> Iterator[Path]:
    """What is outside `top`, of the paths that `paths_in` finds in each build file. They may have wildcards.

    If such a place is a build file called `follow`, or has one, what that reaches is included.
    """
    waiting, seen = list(build_files), set()
    while waiting:
        file = waiting.pop()
        for path in paths_in(file):
            for place in _outside(top, file.parent, path):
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


# Detecting projects, in a repository that may mix several


def project_folders(files: Sequence[str], markers: Collection[str]) -> list[str]:
    """The outermost folders that have a file with one of those names, apart from examples and others' code."""
    marked = {posixpath.dirname(path) for path in files if posixpath.basename(path) in markers}
    found: list[str] = []
    for folder in sorted(filter(may_hold_a_project, marked)):
        if not any(outer == "" or folder.startswith(f"{outer}/") for outer in found):
            found.append(folder)
    return found


def may_hold_a_project(folder: str) -> bool:
    parts = folder.split("/")
    return len(parts) <= _DEEPEST_PROJECT and not any(
        part.startswith(".") or part in _NOT_THE_PROJECTS_OWN for part in parts
    )


def files_in(folder: str, files: Sequence[str]) -> list[str]:
    """Those of the files that are below the folder, relative to it."""
    prefix = f"{folder}/" if folder else ""
    return [path.removeprefix(prefix) for path in files if path.startswith(prefix)]


def is_ignored(folder: Path, path: str) -> bool:
    """Whether Git would ignore it. It need not exist, so a folder's path must end in a slash."""
    return bool(GitCall(folder, "check-ignore", "--", path).output(may_fail=True))


def unignored_outputs(root: Path, folder: str, outputs: Sequence[str]) -> list[str]:
    """A note for the operator, if a build would write there and so change the source."""
    paths = [posixpath.join(folder, output) for output in outputs]
    unignored = [path for path in paths if not is_ignored(root, path)]
    if not unignored:
        return []
    return [f"Add {listed(unignored)} to .gitignore. The build writes there, and a check must not add source."]
