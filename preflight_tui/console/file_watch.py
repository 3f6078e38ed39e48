"""File events, as a prompt to look again. Where they can't be had, the feed's own sweeps remain."""

import os
import threading
from collections.abc import Callable
from contextlib import suppress


class FileWatch:
    """It watches folders, not files, so that a save by rename is seen like any other."""

    def __init__(self, on_change: Callable[[], object]) -> None:
        self._on_change = on_change
        self._folders: frozenset[str] = frozenset()
        self._stop = threading.Event()
        self._thread: threading.Thread | None = None

    def cover(self, folders: frozenset[str]) -> None:
        if folders != self._folders:
            self.close()
            self._folders, self._stop = folders, threading.Event()
            self._thread = threading.Thread(target=self._watch, name="file-watch", daemon=True)
            self._thread.start()

    def close(self) -> None:
        self._stop.set()
        if self._thread:
            self._thread.join()

    def _watch(self) -> None:
        from watchfiles import watch

        with suppress(OSError, RuntimeError, UnicodeError):  # such as the system's limit on watches
            events = watch(
                *filter(os.path.isdir, self._folders),
                watch_filter=lambda _, path: os.path.basename(path) not in (".preflight", ".git"),
                step=100,  # the steps of one save come closer together than this
                rust_timeout=100,
                yield_on_timeout=True,
                stop_event=self._stop,
                recursive=False,
            )
            next(events, None)
            self._on_change()  # for whatever happened before the watches were in place
            for changes in events:
                if changes:
                    self._on_change()
