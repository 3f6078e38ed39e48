"""A project that can be followed but not acted on, which is all that watch mode gets."""

import os
import threading
import time
from collections.abc import Iterator
from contextlib import closing, suppress

from preflight_tui.common.errors import UnusableError
from preflight_tui.common.record import Record
from preflight_tui.common.status import Status
from preflight_tui.common.waiting import wait_for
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


class Follower:
    """Whoever follows a project, an overview or a fix. It is called from other threads. This one ignores it all."""

    def changed(self) -> None:
        """What is followed has something new to show, such as a view."""

    def tell(self, message: str, *, is_error: bool = False) -> None:
        """There is a message for the operator."""


class WatchedProject:
    """Keeps a project's view up to date. It writes nothing and runs no check."""

    def __init__(self, run: Run) -> None:
        self.run = run
        self.view: RunView | None = None
        """The latest view, or None until the project has first been read."""
        self._follower = Follower()
        self._feed = _Feed(run)
        self._thread = threading.Thread(target=self._follow, name="feed", daemon=True)

    def follow(self, follower: Follower) -> None:
        """Start reading the project in a thread. Call this once."""
        self._follower = follower
        self._thread.start()

    def stop_following(self) -> None:
        """Once this returns, the view no longer changes."""
        self._feed.stop()
        if self._thread.is_alive():
            self._thread.join()

    def refresh(self) -> None:
        """Read the project again soon, without waiting for a file event."""
        self._feed.refresh()

    def close(self) -> None:
        self.stop_following()

    def _follow(self) -> None:
        try:
            for view, source_digest in self._feed.views():
                self._take(view, source_digest)
                self._follower.changed()
        except Exception as error:  # if the thread ended silently, a screen could go on showing READY
            problem = f"The console can no longer follow this run: {error!r}. Quit, and open it again."
            self._take(RunView(self.run.root, self.run.store.folder, Status.BLOCKED, errors=(problem,)), "")
            self._follower.changed()

    def _take(self, view: RunView, source_digest: str) -> None:
        self.view = view


class _Stamps(Record):
    """Values that are cheap to read from the state folder, and that change when the run does."""

    approvals: tuple[object, ...] = ()
    progress: tuple[object, ...] = ()
    """These change when an attempt, a launch or a pause begins or ends."""


class _Feed:
    """Polls the state folder, which is cheap, and scans the project only when it may have changed."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._state_folders = [str(store.folder) for store in run.stores]
        self._scan_wanted = threading.Event()
        self._poll_fast_until = 0.0
        self._is_stopped = False

    def refresh(self) -> None:
        """Scan the project again, as soon as no attempt is running."""
        self._poll_fast_until = time.monotonic() + 1  # an attempt may be about to start
        self._scan_wanted.set()

    def stop(self) -> None:
        self._is_stopped = True
        self._scan_wanted.set()

    def views(self) -> Iterator[tuple[RunView, str]]:
        """Each new view until `stop`, with a digest of the source that tells one edit from the next."""
        observer = Observer(self._run)
        view: RunView | None = None
        digest, stamps, next_scan = "", _Stamps(), 0.0
        with closing(FileWatch(lambda folders: self.refresh())) as file_watch:
            while not self._is_stopped:
                began, previous = time.monotonic(), (view, digest)
                approvals, stamps = stamps.approvals, self._stamps(view)
                is_scan_due = self._scan_wanted.is_set() or began >= next_scan
                scan = stamps.approvals != approvals or (is_scan_due and not (view and view.is_running))
                if scan:
                    self._scan_wanted.clear()

                view, folders = observer.view(look_again=scan), None
                if not view.is_running:
                    digest, folders = self._source(observer)
                if (view, digest) != previous:
                    yield view, digest

                cost = time.monotonic() - began
                if scan:
                    # The first scan also pays for imports, so its cost says nothing about the next.
                    interval = cost / _RESCAN_SHARE if next_scan else 0
                    next_scan = began + min(max(_LEAST_RESCAN_SECONDS, interval), _MOST_RESCAN_SECONDS)
                time.sleep(min(cost * 3, 0.4))  # leave the interpreter to the keyboard most of the time
                if folders:
                    file_watch.watch(folders)  # after the sleep, since loading the watcher would delay the first frame
                self._wait_for_news(view, stamps, until=next_scan)

    def _wait_for_news(self, view: RunView, stamps: _Stamps, *, until: float) -> None:
        """A running attempt always has news."""

        def has_news() -> bool:
            return self._is_stopped or self._scan_wanted.is_set() or self._stamps(view) != stamps

        if view.is_running:
            time.sleep(_BUSY_POLL_SECONDS)
            return
        for deadline, interval in ((self._poll_fast_until, _BUSY_POLL_SECONDS), (until, _IDLE_POLL_SECONDS)):
            if wait_for(has_news, seconds=deadline - time.monotonic(), interval=interval, sleep=self._scan_wanted.wait):
                return

    def _stamps(self, view: RunView | None) -> _Stamps:
        own = self._state_folders[0]
        paths = [f"{own}/attempts", f"{own}/launches", f"{own}/{attempt_folder(view.attempt if view else 0)}"]
        paths += [f"{folder}/{PAUSE}" for folder in self._state_folders]
        live = [as_it_stands(launch).state for launch in view.launches if launch.is_live] if view else []
        return _Stamps(
            approvals=tuple(_stamp(f"{folder}/{APPROVAL}") for folder in self._state_folders),
            progress=(*map(_stamp, paths), *live),
        )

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
