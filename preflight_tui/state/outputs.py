"""The files in a repository that Preflight's own output went to.

What Preflight writes there is not source. Once anything else has written to such a file, it is source again.
"""

import fcntl
import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from preflight_tui.common.files import digest
from preflight_tui.common.record import Record
from preflight_tui.process.birth import birth
from preflight_tui.state.store import Store
from preflight_tui.workspace.identity import Identities
from preflight_tui.workspace.project import Project


class _OwnOutput(Record):
    path: str
    earlier: str
    """The file's identity before Preflight added to it. It is empty if the file was."""
    pid: int
    born: str
    final: str | None = None
    """The file's `stat` once its writer had finished."""

    @property
    def name(self) -> str:
        return f"outputs/{digest(self.path)}.json"

    @property
    def is_still_ours(self) -> bool:
        return birth(self.pid) == self.born if self.final is None else _stat_mark(self.path) == self.final


def own_outputs(descriptors: Iterable[int] = (1, 2), *, also: Path | None = None) -> frozenset[str]:
    """The files that this process's output is redirected to, and `also` the report that it will write."""
    found = {os.path.realpath(also)} if also else set()
    for descriptor in descriptors:
        with suppress(OSError):
            if stat.S_ISREG(os.fstat(descriptor).st_mode):
                found.add(_path_of(descriptor))
    return frozenset(found)


@contextmanager
def writing_to(store: Store, paths: Iterable[str], project: Project) -> Iterator[None]:
    """Say that this process writes to the files until the block ends. Those outside the repository need no record."""
    if inside := [path for path in paths if Path(path).is_relative_to(project.repository.top)]:
        _begin(store, inside)
    try:
        yield
    finally:
        finish_outputs(store)


def finish_outputs(store: Store) -> None:
    """Call this after the last write. If it fails or is never called, the files are simply source."""
    with suppress(OSError):
        for output in _records(store):
            if output.final is None and output.pid == os.getpid():
                store.write(output.name, output.but(final=_stat_mark(output.path)))


def read_outputs(store: Store) -> dict[str, str]:
    """The files that only Preflight has written to since it opened them, each with its identity before that."""
    return {output.path: output.earlier for output in _records(store) if output.is_still_ours}


def _path_of(descriptor: int) -> str:
    if get_path := getattr(fcntl, "F_GETPATH", None):  # macOS
        return os.fsdecode(fcntl.fcntl(descriptor, get_path, bytes(1024)).rstrip(b"\0"))
    return os.readlink(f"/proc/self/fd/{descriptor}")


def _begin(store: Store, paths: Iterable[str]) -> None:
    ours = read_outputs(store)
    for output in _records(store):
        if output.path not in ours:
            (store.folder / output.name).unlink(missing_ok=True)
    for path in paths:
        earlier = ""
        if os.path.isfile(path) and os.path.getsize(path):
            earlier = ours[path] if path in ours else Identities().of(path)
        output = _OwnOutput(path, earlier, os.getpid(), birth(os.getpid()))
        store.write(output.name, output)


def _records(store: Store) -> list[_OwnOutput]:
    records = (store.read_if_intact(f"outputs/{name}", _OwnOutput) for name in store.names("outputs"))
    return [record for record in records if record]


def _stat_mark(path: str) -> str:
    try:
        status = os.stat(path)
    except OSError:
        return ""
    return f"{status.st_ino} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
