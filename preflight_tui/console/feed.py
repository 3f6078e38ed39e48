"""A thread that hands the console a new view whenever the run or the project changes."""

import os
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from preflight_tui.common.errors import UnusableError
from preflight_tui.common.status import Status
from preflight_tui.console.file_watch import FileWatch
from preflight_tui.observe.observer import Observer
from preflight_tui.observe.run import DEFAULT_MANIFESTS, Run
from preflight_tui.observe.view import RunView
from preflight_tui.state.approval import APPROVAL
from preflight_tui.state.journal import attempt_folder
from preflight_tui.state.launches import as_it_stands
from preflight_tui.state.pause import PAUSE

_BUSY_SECONDS = 0.03
_IDLE_SECONDS = 0.25
_SWEEP_SECONDS = 5.0
"""The least time between looks that nothing asked for. They find what file events can't, such as a package."""


class Feed:
    def __init__(self, run: Run, deliver: Callable[[RunView, str], object]) -> None:
        """`deliver` also gets a digest of the source, which tells one edit from the next."""
        self._run, self._deliver = run, deliver
        self._folders = [str(store.folder) for store in run.stores]
        self._wake, self._changed = threading.Event(), threading.Event()
        self._watch = FileWatch(self.look_again)
        self._thread = threading.Thread(target=self._follow_or_say_why, name="feed", daemon=True)
        self._hurry_until = 0.0
        self._is_closing = False

    def start(self) -> None:
        self._thread.start()

    def close(self) -> None:
        self._is_closing = True
        self._wake.set()
        if self._thread.is_alive():
            self._thread.join()
        self._watch.close()

    def look_again(self) -> None:
        self._changed.set()
        self._hurry_until = time.monotonic() + 1  # an attempt may be about to start
        self._wake.set()

    def _follow_or_say_why(self) -> None:
        """A screen that has silently stopped could go on showing READY."""
        try:
            self._follow()
        except Exception as error:
            problem = f"The console can no longer follow this run: {error!r}. Quit, and open it again."
            self._deliver(RunView(self._run.root, self._run.store.folder, Status.BLOCKED, errors=(problem,)), "")

    def _follow(self) -> None:
        observer = Observer(self._run)
        view: RunView | None = None
        seen: tuple[list[object], list[object]] = ([], [])
        next_sweep, stamp, folders = 0.0, "", frozenset[str]()
        while not self._is_closing:
            controls, progress = self._controls(), self._progress(view)
            is_running = bool(view and view.is_running)
            is_due = not is_running and (self._changed.is_set() or time.monotonic() >= next_sweep)
            look_again = is_due or controls != seen[0]
            if look_again or is_running or progress != seen[1]:
                if look_again:
                    self._changed.clear()
                began, seen = time.monotonic(), (controls, progress)
                latest = observer.view(look_again=look_again)
                old_stamp = stamp
                if not latest.is_running:
                    stamp, folders = self._source(observer)
                if latest != view or stamp != old_stamp:
                    self._deliver(view := latest, stamp)
                cost = time.monotonic() - began
                if look_again:
                    rest = cost * 400 if next_sweep else 0  # 0.25% of a core; the first look is no measure
                    next_sweep = began + min(max(_SWEEP_SECONDS, rest), 60)
                time.sleep(min(cost * 3, 0.4))  # leave the interpreter to the keyboard most of the time
                self._watch.cover(folders)  # after the pause, since loading the watcher would delay the first frame
            is_busy = (view and view.is_running) or time.monotonic() < self._hurry_until
            self._wake.wait(_BUSY_SECONDS if is_busy else _IDLE_SECONDS)
            self._wake.clear()

    def _controls(self) -> list[object]:
        return [_mark(f"{folder}/{APPROVAL}") for folder in self._folders]

    def _progress(self, view: RunView | None) -> list[object]:
        own = self._folders[0]
        paths = [f"{own}/attempts", f"{own}/launches", f"{own}/{attempt_folder(view.attempt if view else 0)}"]
        paths += [f"{folder}/{PAUSE}" for folder in self._folders]
        live = [as_it_stands(launch).state for launch in view.launches if launch.is_live] if view else []
        return [*map(_mark, paths), *live]

    def _source(self, observer: Observer) -> tuple[str, frozenset[str]]:
        """Its digest, and the folders to watch: those that hold source, and so no ignored tree."""
        run, stamp = self._run, ""
        folders = {run.root, (run.root / (run.manifest_path() or DEFAULT_MANIFESTS[0])).parent}
        with suppress(UnusableError, OSError):
            if snapshot := observer.snapshot:
                folders.update(run.project.repository.top / folder for folder in snapshot.source.folders)
                stamp = snapshot.named("source").digest
        return stamp, frozenset(map(str, folders))


def _mark(path: str) -> tuple[int, int] | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_ino, status.st_mtime_ns
