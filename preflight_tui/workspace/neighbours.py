"""Folders outside the repository that the project reaches by a relative path, such as `../common`."""

import os
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

from preflight_tui.common.errors import UnusableError
from preflight_tui.workspace.project import kept_files

_NEVER_SOURCE = frozenset({".git", ".preflight", "__pycache__"})
_USUAL_OUTPUTS = frozenset({"build", "dist", "out", "target"})


def outside(top: Path, folders: Iterable[Path]) -> list[Path]:
    """Those of the folders that are not in the repository, each once and with no `..` left in it."""
    places = {Path(os.path.normpath(top / folder)) for folder in folders}
    return sorted(place for place in places if not place.is_relative_to(top))


def common_parent(top: Path, neighbours: Sequence[Path]) -> Path:
    return Path(os.path.commonpath([top.parent, *neighbours]))


def branches(top: Path, neighbours: Sequence[Path]) -> set[Path]:
    """Where the ways to the neighbours leave the way to the repository. A symlink for each reaches them all."""
    way, found = {top, *top.parents}, set()
    for neighbour in neighbours:
        if neighbour in way:
            folders = [folder for folder in top.parents if folder.is_relative_to(neighbour)]
            found |= {entry for folder in folders for entry in folder.iterdir() if entry.name not in _NEVER_SOURCE}
        else:
            found |= {place for place in (neighbour, *neighbour.parents) if place.parent in way}
    return found - way


def source_files(neighbour: Path, top: Path, package_folders: Collection[str]) -> list[str]:
    """A neighbour's files by their full paths, without its packages and build outputs."""

    @cache
    def is_left_out(folder: Path) -> bool:
        if folder == neighbour:
            return False
        is_named = folder.name in _NEVER_SOURCE or folder.name in package_folders
        return is_named or folder == top or os.path.exists(folder / "CACHEDIR.TAG") or is_left_out(folder.parent)

    if not neighbour.is_dir():
        return [str(neighbour)]
    with suppress(UnusableError):  # it need not be in a repository
        if kept := [neighbour / name for name in kept_files(neighbour)]:
            return [str(path) for path in kept if not is_left_out(path.parent)]
    return list(_guess_source_files(neighbour, is_left_out))


def _guess_source_files(neighbour: Path, is_left_out: Callable[[Path], bool]) -> Iterator[str]:
    """Without Git to ask, hidden folders and the usual names at the top are taken for build outputs."""
    for folder, folders, files in os.walk(neighbour):
        outputs = _USUAL_OUTPUTS if folder == str(neighbour) else ()
        folders[:] = [
            name for name in folders if not (name in outputs or name[0] == "." or is_left_out(Path(folder, name)))
        ]
        yield from (f"{folder}/{name}" for name in files)
