"""What is source: tracked files and untracked, unignored ones, as they are on disk."""

import os
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cached_property

from msgspec import field

from preflight_tui.common.record import Record
from preflight_tui.workspace.git import Question, Repository
from preflight_tui.workspace.identity import FOLDER, LINK, MISSING, Identities

DEPENDENCY_FOLDERS = ("node_modules", ".venv", "venv", "vendor")

_NEVER_SOURCE = re.compile(r"(?:^|/)(?:__pycache__|\.preflight)/")


class Head(Record):
    repository: Repository
    commit: str
    """Empty before the first commit."""
    ref: str


class Source(Record):
    """Paths are relative to the top of the repository."""

    files: dict[str, str] = field(default_factory=dict)
    heads: dict[str, Head] = field(default_factory=dict)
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
    def commits(self) -> dict[str, str]:
        return {f"{prefix}HEAD": f"{head.commit} {head.ref}" for prefix, head in self.heads.items()}

    def links(self, wanted: Sequence[str]) -> list[str]:
        """The paths that are not source but that the copy needs: dependency folders, and `wanted`."""
        top = self.heads[""].repository.top
        candidates = (f"{folder}/{name}".lstrip("/") for folder in self.folders for name in DEPENDENCY_FOLDERS)
        found = {
            path
            for path in candidates
            if os.access(f"{top}/{path}/", os.F_OK) and path not in self.folders and path not in self.files
        }
        found.update(link for path in wanted for link in self._unlisted(path))
        return sorted(path for path in found if not any(path.startswith(f"{other}/") for other in found))

    def _unlisted(self, path: str) -> Iterator[str]:
        """Link around source, never over it, or a write to the copy would reach the workspace."""
        place = self.heads[""].repository.top / path
        if path in self.folders:
            for name in set(os.listdir(place)) - {".git", ".preflight", "__pycache__"}:
                yield from self._unlisted(f"{path}/{name}")
        elif path not in self.files and place.exists():
            yield path


def scan(repository: Repository, identities: Identities, outputs: Collection[str] = ()) -> Source:
    """`outputs` are the absolute paths of our own output, which is source only where it is tracked."""
    source = Source()
    _scan_into(source, "", repository, identities, outputs)
    links = tuple(f"{path}/" for path, identity in source.files.items() if identity.startswith(LINK))
    # The index still lists what was in a folder that has since become a symlink.
    for path in [path for path in source.files if path.startswith(links)] if links else ():
        del source.files[path]
    return source


def _scan_into(
    source: Source, prefix: str, repository: Repository, identities: Identities, outputs: Collection[str]
) -> None:
    top = f"{repository.top}/"
    listing = Question(repository.top, "ls-files", "-ztco", "--exclude-standard")
    head = Question(repository.top, "rev-parse", "HEAD", "--symbolic-full-name", "HEAD")
    commit, _, ref = head.answer(may_fail=True).strip().partition("\n")
    source.heads[prefix] = Head(repository, commit, ref)
    for entry in listing.answer().split("\0")[:-1]:
        path = entry[2:]
        if ("__pycache__" in path or ".preflight" in path) and _NEVER_SOURCE.search(path):
            continue
        if entry[0] == "?" and (path.endswith((".pyc", ".pyo")) or top + path in outputs):
            continue
        identity = identities.of(top + path)
        if identity == FOLDER:
            path = path.rstrip("/")
            if os.path.isfile(f"{top}{path}/.git") or os.path.isfile(f"{top}{path}/.git/HEAD"):
                nested = Repository.around(repository.top / path)
                if nested.common_dir == repository.common_dir:
                    continue  # another worktree, with workers of its own
                _scan_into(source, f"{prefix}{path}/", nested, identities, outputs)
        if identity != MISSING:
            source.files[prefix + path] = identity


def differing(old: Mapping[str, str], new: Mapping[str, str]) -> list[str]:
    """The names that were added, removed or changed."""
    return [] if old == new else sorted({name for name, _ in old.items() ^ new.items()})
