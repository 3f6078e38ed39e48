"""What is source: tracked files and untracked, unignored ones, as they are on disk. Patterns choose among them."""

import os
import re
from collections.abc import Collection, Container, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import filterfalse
from pathlib import Path

from preflight_tui.common.files import digest
from preflight_tui.common.record import Record
from preflight_tui.workspace.git import GitCall
from preflight_tui.workspace.identity import FOLDER, LINK, MISSING, Identities, is_file, stamps_of
from preflight_tui.workspace.project import Repository

_VENDOR = "vendor"
"""Where many languages keep other people's code. If Git ignores it, the source copy still needs it."""

_NEVER_SOURCE = re.compile(r"(?:^|/)(?:__pycache__|\.preflight)/")


class Head(Record):
    repository: Repository
    commit: str
    """Empty before the first commit."""
    ref: str


class Source(Record):
    """Paths are relative to the top of the repository."""

    files: dict[str, str]
    heads: dict[str, Head]
    """By the folder of the repository (the empty string) or submodule (with a final slash)."""

    @cached_property
    def folders(self) -> set[str]:
        found = {""}
        for folder in {path.rpartition("/")[0] for path in self.files}:
            parent = folder
            while parent not in found:
                found.add(parent)
                parent = parent.rpartition("/")[0]
        return found

    @property
    def top(self) -> Path:
        return self.heads[""].repository.top

    def named(self, name: str) -> list[str]:
        """The files with that name, in any folder."""
        if name not in self._by_name:
            candidates = (f"{folder}/{name}".lstrip("/") for folder in self.folders)
            self._by_name[name] = sorted(path for path in candidates if path in self.files)
        return self._by_name[name]

    @cached_property
    def _by_name(self) -> dict[str, list[str]]:
        return {}

    @property
    def commits(self) -> dict[str, str]:
        return {f"{prefix}HEAD": f"{head.commit} {head.ref}" for prefix, head in self.heads.items()}

    def packages(self, package_folders: Sequence[str]) -> list[str]:
        """The folders and files with those names that are not source, and the symlinks to such folders."""
        top = str(self.top)
        names = (*package_folders, _VENDOR)
        candidates = (f"{folder}/{name}".lstrip("/") for folder in self.folders for name in names)
        return _outermost({path for path in candidates if os.access(f"{top}/{path}", os.F_OK) and self._lacks(path)})

    def shared(self, wanted: Sequence[str]) -> list[str]:
        """All that is at or below the wanted paths and is not source."""
        return _outermost({link for path in wanted for link in self._unlisted(path)})

    def _lacks(self, path: str) -> bool:
        """Whether what is at the path is not source. A pattern that ends in a slash does not match a symlink."""
        if path in self.folders or is_below(path, self.files):
            return False
        if not self.files.get(path, "").startswith(LINK):
            return path not in self.files
        destination = os.path.relpath(os.path.realpath(self.top / path), self.top)
        return (self.top / path).is_dir() and destination != "." and destination not in self.folders

    def _unlisted(self, path: str) -> Iterator[str]:
        """Link around source, never over it, or a write to the copy would reach the workspace."""
        place = self.top / path
        if path in self.folders:
            for name in set(os.listdir(place)) - {".git", ".preflight", "__pycache__"}:
                yield from self._unlisted(f"{path}/{name}")
        elif path not in self.files and place.exists():
            yield path


class Listing:
    """Git's part of a scan, which starts at once."""

    def __init__(self, repository: Repository) -> None:
        self.repository = repository
        # Tracked and untracked in one call, since a file that was staged between two would be in neither.
        self.files = GitCall(repository.top, "ls-files", "-ztco", "--exclude-standard")
        self.head = GitCall(repository.top, "rev-parse", "HEAD", "--symbolic-full-name", "HEAD")


class Scanner:
    """Scans one repository again and again. If nothing has changed, it returns the same `Source` as before.

    Every file is examined each time. Git's record would be quicker, but `assume-unchanged` can hide an edit from it.
    """

    def __init__(self, identities: Identities, expected: Iterable[str] = ()) -> None:
        """The `expected` paths, or those of the last scan, are examined while Git is still listing."""
        self.identities, self._paths = identities, list(expected)
        self._last: _Scan | None = None

    def scan(self, listing: Listing, outputs: Collection[str] = ()) -> Source:
        """`outputs` are the absolute paths of our own output, which is source only where it is tracked."""
        top, last = listing.repository.top, self._last
        stamps = stamps_of(top, self._paths)
        head, listed = listing.head.output(may_fail=True), listing.files.output()
        seen = (head, listed, set(outputs), stamps)
        if (
            last
            and last.seen == seen
            and all(self.identities.of(f"{top}/{path}") == was for path, was in last.unstamped.items())
        ):
            return last.source
        if (paths := _source_paths(listed, f"{top}/", outputs)) != self._paths:
            self._paths, stamps[:] = paths, stamps_of(top, paths)
        files, unknown = self.identities.of_each(top, self._paths, stamps)
        unstamped = {path: files[path] for path in unknown}
        source = _source_of(listing.repository, head, files, unstamped, self.identities, outputs)
        has_nested = FOLDER in unstamped.values()  # what happens in another repository shows in no stamp here
        self._last = None if has_nested else _Scan(seen, unstamped, source)
        return source


class _Scan(Record):
    """All that a `Source` followed from."""

    seen: tuple[object, ...]
    """What Git said, our own outputs, and each file's stamp."""
    unstamped: dict[str, str]
    """The identities that a stamp did not stand for, such as a symlink's, or that of a file that was just written."""
    source: Source


def _source_of(
    repository: Repository,
    head: str,
    files: dict[str, str],
    unstamped: Mapping[str, str],
    identities: Identities,
    outputs: Collection[str],
) -> Source:
    commit, _, ref = head.strip().partition("\n")
    heads = {"": Head(repository, commit, ref)}
    # The index still lists what was deleted, and what was in a folder that has since become a symlink.
    others = {path: identity for path, identity in unstamped.items() if not is_file(identity)}
    links = {path for path, identity in others.items() if identity.startswith(LINK)}
    if links or MISSING in others.values():
        files = {path: each for path, each in files.items() if each != MISSING and not is_below(path, links)}
    for path in [path for path in others if files.get(path) == FOLDER and _is_checkout(repository.top / path)]:
        nested = Repository.around(repository.top / path)
        if nested.common_dir == repository.common_dir:
            del files[path]  # another worktree, with workers of its own
        else:
            inner = Scanner(identities).scan(Listing(nested), outputs)
            files |= {f"{path}/{name}": identity for name, identity in inner.files.items()}
            heads |= {f"{path}/{prefix}": head for prefix, head in inner.heads.items()}
    return Source(files, heads)


def staged(repository: Repository, identities: Identities) -> str:
    """A digest of what Git's index holds. The file itself changes with a mere `git status`, so Git has to read it."""
    index = str(repository.git_dir / "index")
    return identities.derived(index, lambda: digest(GitCall(repository.top, "ls-files", "-zsv").output()))


def _source_paths(listing: str, top: str, outputs: Collection[str]) -> list[str]:
    """Each entry is a tag, which is `?` for an untracked file, a space and a path."""
    paths = [
        entry[2:].rstrip("/")
        for entry in listing.split("\0")[:-1]
        if entry[0] != "?" or not (entry.endswith((".pyc", ".pyo")) or top + entry[2:] in outputs)
    ]
    if "__pycache__" in listing or ".preflight" in listing:
        return list(filterfalse(_NEVER_SOURCE.search, paths))
    return paths


def _is_checkout(folder: Path) -> bool:
    return os.path.isfile(folder / ".git") or os.path.isfile(folder / ".git/HEAD")


def _outermost(paths: set[str]) -> list[str]:
    return sorted(path for path in paths if not is_below(path, paths))


def is_below(path: str, folders: Container[str]) -> bool:
    while path := path.rpartition("/")[0]:
        if path in folders:
            return True
    return False


def differing(old: Mapping[str, str], new: Mapping[str, str]) -> list[str]:
    """The names that were added, removed or changed."""
    return [] if old is new or old == new else sorted({name for name, _ in old.items() ^ new.items()})


def within(prefix: str, paths: Iterable[str]) -> list[str]:
    """Of paths from the top of the repository, those in the project, made relative to it."""
    return [path.removeprefix(prefix) for path in paths if path.startswith(prefix)]


def matching(patterns: Sequence[str], paths: Iterable[str]) -> list[str]:
    """The paths that the patterns select, which read as the lines of a `.gitignore` in the project's root.

    Paths are relative to the project, and one outside it never matches.
    """
    if not patterns:
        return []
    from pathspec import GitIgnoreSpec

    selection = GitIgnoreSpec.from_lines(patterns)
    return [path for path in paths if not path.startswith("../") and selection.match_file(path)]


def unmatched(patterns: Sequence[str], paths: Iterable[str]) -> list[str]:
    """The patterns that select none of the paths. One that starts with `!` only takes away, so it need not match."""
    candidates = list(paths)
    return [pattern for pattern in patterns if not pattern.startswith("!") and not matching([pattern], candidates)]
