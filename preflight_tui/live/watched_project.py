"""A project that can be followed but not acted on, which is all that watch mode gets."""

import os
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from preflight_tui.common.errors import UnusableError
from preflight_tui.common.status import Status
from preflight_tui.live.file_watch import FileWatch
from preflight_tui.state.approval import APPROVAL
from preflight_tui.state.journal import attempt_folder
from preflight_tui.state.launches import as_it_stands
from preflight_tui.state.pause import PAUSE
from preflight_tui.verdict.observer import Observer
from preflight_tui.verdict.run import DEFAULT_MANIFESTS, Run
from preflight_tui.verdict.view import RunView

_BUSY_POLL_SECONDS = 0.03
_IDLE_POLL_SECONDS = 0.25
_LEAST_RESCAN_SECONDS = 5.0
_MOST_RESCAN_SECONDS = 60.0
_RESCAN_SHARE = 0.0025
"""The share of one core that periodic scans may take. They find what file events can't, such as a new package."""


class WatchedProject:
    """Keeps a project's view up to date. It writes nothing and runs no check."""

    def __init__(self, run: Run) -> None:
        self.run = run
        self.view: RunView | None = None
        """The latest view, or None until the project has first been read."""
        self._feed = Feed(run, self._receive)
        self._on_view: Callable[[RunView], object] = lambda view: None

    def follow(self, on_view: Callable[[RunView], object]) -> None:
        """Start reading the project in a thread, which calls `on_view` with each new view. Call this once."""
        self._on_view = on_view
        self._feed.start()

    def stop_following(self) -> None:
        """Once this returns, no more views are delivered."""
        self._feed.close()

    def refresh(self) -> None:
        """Read the project again soon, without waiting for a file event."""
        self._feed.refresh()

    def close(self) -> None:
        self.stop_following()

    def _receive(self, view: RunView, source_digest: str) -> None:
        self.view = view
        self._on_view(view)


class Feed:
    """Polls the state folder, which is cheap, and scans the project only when it may have changed."""

    def __init__(self, run: Run, deliver: Callable[[RunView, str], object]) -> None:
        """`deliver` gets each view, and a digest of the source that tells one edit from the next."""
        self._run, self._deliver = run, deliver
        self._state_folders = [str(store.folder) for store in run.stores]
        self._wake, self._scan_wanted = threading.Event(), threading.Event()
        self._file_watch = FileWatch(lambda folders: self.refresh())
        self._thread = threading.Thread(target=self._follow_or_say_why, name="feed", daemon=True)
        self._view: RunView | None = None
        self._source_digest = ""
        self._next_scan = 0.0
        self._poll_fast_until = 0.0
        self._is_closing = False

    def start(self) -> None:
        self._thread.start()

    def close(self) -> None:
        self._is_closing = True
        self._wake.set()
        if self._thread.is_alive():
            self._thread.join()
        self._file_watch.close()

    def refresh(self) -> None:
        """Scan the project again, as soon as no attempt is running."""
        self._scan_wanted.set()
        self._poll_fast_until = time.monotonic() + 1  # an attempt may be about to start
        self._wake.set()

    @property
    def _is_attempt_running(self) -> bool:
        return bool(self._view and self._view.is_running)

    def _follow_or_say_why(self) -> None:
        """If the thread ended silently, a screen could go on showing READY."""
        try:
            self._follow()
        except Exception as error:
            problem = f"The console can no longer follow this run: {error!r}. Quit, and open it again."
            self._deliver(RunView(self._run.root, self._run.store.folder, Status.BLOCKED, errors=(problem,)), "")

    def _follow(self) -> None:
        observer = Observer(self._run)
        last_approvals: list[object] = []
        last_progress: list[object] = []
        while not self._is_closing:
            approvals, progress = self._approval_stamps(), self._progress_stamps()
            is_scan_due = self._scan_wanted.is_set() or time.monotonic() >= self._next_scan
            if approvals != last_approvals or (is_scan_due and not self._is_attempt_running):
                self._scan_wanted.clear()
                self._update(observer, scan=True)
            elif self._is_attempt_running or progress != last_progress:
                self._update(observer, scan=False)
            last_approvals, last_progress = approvals, progress
            is_busy = self._is_attempt_running or time.monotonic() < self._poll_fast_until
            self._wake.wait(_BUSY_POLL_SECONDS if is_busy else _IDLE_POLL_SECONDS)
            self._wake.clear()

    def _update(self, observer: Observer, *, scan: bool) -> None:
        began = time.monotonic()
        view = observer.view(look_again=scan)
        digest, folders = self._source_digest, None
        if not view.is_running:
            digest, folders = self._source(observer)
        if view != self._view or digest != self._source_digest:
            self._view, self._source_digest = view, digest
            self._deliver(view, digest)
        cost = time.monotonic() - began
        if scan:
            # The first scan also pays for imports, so its cost says nothing about the next.
            interval = cost / _RESCAN_SHARE if self._next_scan else 0
            self._next_scan = began + min(max(_LEAST_RESCAN_SECONDS, interval), _MOST_RESCAN_SECONDS)
        time.sleep(min(cost * 3, 0.4))  # leave the interpreter to the keyboard most of the time
        if folders:
            self._file_watch.watch(folders)  # after the sleep, since loading the watcher would delay the first frame

    def _approval_stamps(self) -> list[object]:
        return [_stamp(f"{folder}/{APPROVAL}") for folder in self._state_folders]

    def _progress_stamps(self) -> list[object]:
        """Values that change when an attempt, a launch or a pause begins or ends."""
        own, view = self._state_folders[0], self._view
        paths = [f"{own}/attempts", f"{own}/launches", f"{own}/{attempt_folder(view.attempt if view else 0)}"]
        paths += [f"{folder}/{PAUSE}" for folder in self._state_folders]
        live = [as_it_stands(launch).state for launch in view.launches if launch.is_live] if view else []
        return [*map(_stamp, paths), *live]

    def _source(self, observer: Observer) -> tuple[str, frozenset[str]]:
        """The source's digest, and the folders to watch. Those are the ones that hold source, so none is ignored."""
        run, digest = self._run, ""
        folders = {run.root, (run.root / (run.manifest_path() or DEFAULT_MANIFESTS[0])).parent}
        with suppress(UnusableError, OSError):
            if snapshot := observer.snapshot:
                folders.update(run.project.repository.top / folder for folder in snapshot.source.folders)
                digest = snapshot.named("source").digest
        return digest, frozenset(map(str, folders))


def _stamp(path: str) -> tuple[int, int] | None:
    """A value that changes when the file is written or replaced."""
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_ino, status.st_mtime_ns
