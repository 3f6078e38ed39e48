"""File events, which prompt a new scan of a project. Without them, it is still scanned at intervals."""

import os
import threading
from collections.abc import Callable, Iterable
from contextlib import suppress


class FileWatch:
    """Watches folders and not files, so that a save by rename is seen like any other.

    The system's watch ends with its folder, so a folder that is deleted and made again needs a new one.
    """

    def __init__(self, on_change: Callable[[set[str]], object]) -> None:
        """`on_change` is called from another thread, with the folders in which something may have changed."""
        self._on_change = on_change
        self._watched: dict[str, int] = {}
        """The inode of each folder when its watch began."""
        self._deleted: set[str] = set()
        """Folders that were deleted while watched. One that comes back is watched even before it holds a file."""
        self._lost: set[str] = set()
        """Folders whose present watch has ended. The inode can't show that, since a new folder may reuse it."""
        self._stop = threading.Event()
        self._thread: threading.Thread | None = None

    def watch(self, folders: frozenset[str]) -> None:
        """Watch those of the folders that exist. Call this after each change, so that lost watches are renewed."""
        if not self._lost and _inodes(folders | self._deleted) == self._watched:
            return
        self.close()
        still_there = _inodes(self._watched)
        self._deleted |= self._lost | {path for path, inode in self._watched.items() if still_there.get(path) != inode}
        self._watched, self._lost = _inodes(folders | self._deleted), set()
        if self._watched:
            self._stop = threading.Event()
            self._thread = threading.Thread(target=self._report_changes, name="file-watch", daemon=True)
            self._thread.start()

    def close(self) -> None:
        self._stop.set()
        if self._thread:
            self._thread.join()

    def _report_changes(self) -> None:
        from watchfiles import Change, watch

        events = watch(
            *self._watched,
            watch_filter=lambda _, path: os.path.basename(path) not in (".preflight", ".git"),
            step=100,  # the steps of one save come closer together than this
            rust_timeout=100,
            yield_on_timeout=True,
            stop_event=self._stop,
            recursive=False,
        )
        with suppress(OSError, RuntimeError, UnicodeError):  # such as the system's limit on watches
            for number, changes in enumerate(events):
                self._lost.update(path for kind, path in changes if kind is Change.deleted and path in self._watched)
                if number == 0:  # something may have changed before the watches were in place
                    self._on_change(set(self._watched))
                elif changes:
                    self._on_change({os.path.dirname(path) for _, path in changes})


def _inodes(folders: Iterable[str]) -> dict[str, int]:
    """The inode of each of the folders that exists."""
    found = {}
    for folder in folders:
        with suppress(OSError):
            found[folder] = os.stat(f"{folder}/").st_ino
    return found
