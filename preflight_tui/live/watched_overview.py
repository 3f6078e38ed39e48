"""Every project in a state directory, followed at once. This is all that `watch --all` gets."""

import os
import threading
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from preflight_tui.common.errors import problems_of
from preflight_tui.common.record import Record
from preflight_tui.live.file_watch import FileWatch
from preflight_tui.live.watched_project import Follower, WatchedProject
from preflight_tui.reporting.overview import Summary, arranged, summarise
from preflight_tui.state.checkout import NOTES
from preflight_tui.state.journal import JournalReader
from preflight_tui.state.launches import as_it_stands
from preflight_tui.state.store import Store
from preflight_tui.verdict.observer import Comparison, Observer, awaits_comparison, compare, view_by
from preflight_tui.verdict.projects import KnownProject, known_project, stores_in, unreadable
from preflight_tui.verdict.run import DEFAULT_MANIFESTS, Run
from preflight_tui.verdict.view import RunView
from preflight_tui.workspace.identity import is_settled

_POLL_SECONDS = 0.5
_BUSY_SHARE = 0.1
"""The share of one core that scanning may take for a project whose files keep changing."""
_IDLE_SHARE = 0.005
"""The share that periodic scans may take in all. They find what file events can't, such as a new package."""
_LEAST_IDLE_SECONDS = 5.0
_MOST_IDLE_SECONDS = 60.0


class WatchedOverview:
    """Keeps a summary of every project up to date. It writes nothing and runs no check.

    One thread reads what is stored, which is quick. Another compares results with the files, one project at a time, so
    that a large project does not delay the news of a launch.
    """

    def __init__(self, state_dir: Path) -> None:
        self.state_dir = state_dir
        self.summaries: Sequence[Summary] | None = None
        """In the order in which to show them, or None until every store has first been read."""
        self.problem = ""
        """Why the projects can't be listed."""
        self._projects: dict[Store, _ListedProject] = {}
        self._as_read: list[Summary] = []
        self._arranged: tuple[Summary, ...] = ()
        self._follower = Follower()
        self._file_watch = FileWatch(self._files_changed)
        self._reader = threading.Thread(target=self._keep_reading, name="overview", daemon=True)
        self._scanner = threading.Thread(target=self._keep_scanning, name="overview-scans", daemon=True)
        self._wake_reader, self._closing = threading.Event(), threading.Event()

    def follow(self, follower: Follower) -> None:
        """Start reading the projects in threads. Call this once."""
        self._follower = follower
        self._reader.start()
        self._scanner.start()

    def stop_following(self) -> None:
        """Once this returns, the summaries no longer change."""
        self._closing.set()
        self._wake_reader.set()
        for thread in (self._reader, self._scanner):
            if thread.is_alive():
                thread.join()
        self._file_watch.close()

    def close(self) -> None:
        self.stop_following()

    def open(self, summary: Summary) -> WatchedProject:
        """Raises `UnusableError` if the project is damaged or has gone."""
        return WatchedProject(summary.project.find_run())

    def _keep_reading(self) -> None:
        while not self._closing.is_set():
            try:
                summaries, problem = self._read(), ""
            except OSError as error:
                summaries, problem = (), problems_of(error)[0]
            except Exception as error:  # if the thread ended silently, a screen could go on showing READY
                summaries, problem = (), f"The projects can't be followed: {error!r}"
            if (summaries, problem) != (self.summaries, self.problem):
                self.summaries, self.problem = summaries, problem
                self._follower.changed()
            self._wake_reader.wait(_POLL_SECONDS)
            self._wake_reader.clear()

    def _read(self) -> tuple[Summary, ...]:
        projects = {store: self._projects.get(store) or _ListedProject(store) for store in stores_in(self.state_dir)}
        if self.summaries is None:
            with ThreadPoolExecutor(4) as pool:  # a first reading mostly waits for Git
                list(pool.map(_ListedProject.read, projects.values()))
        else:
            for project in projects.values():
                project.read()
        self._projects = projects
        summaries = [project.summary for project in projects.values() if project.summary]
        if summaries != self._as_read:
            self._as_read, self._arranged = summaries, arranged(summaries)
        return self._arranged

    def _keep_scanning(self) -> None:
        next_renewal = next_idle_scan = time.monotonic()
        while not self._closing.is_set():
            projects = [project for project in self._projects.values() if project.summary]
            now = time.monotonic()
            if due := [project for project in projects if project.is_due(now)]:
                project = min(due, key=lambda project: (not project.has_unknown_phase, project.scan_ended))
            elif projects and now >= next_idle_scan:
                project = min(projects, key=lambda project: project.scan_ended)
            else:
                if now >= next_renewal and projects:
                    self._file_watch.watch(frozenset().union(*(project.folders for project in projects)))
                    # New watches have every project scanned again, and even finding that none are needed takes time.
                    next_renewal = now + sum(project.scan_cost for project in projects) / _BUSY_SHARE + 1
                self._closing.wait(_POLL_SECONDS)
                continue
            project.scan()
            self._wake_reader.set()
            pause = min(max(project.scan_cost / _IDLE_SHARE, _LEAST_IDLE_SECONDS / len(projects)), _MOST_IDLE_SECONDS)
            next_idle_scan = project.scan_ended + pause

    def _files_changed(self, folders: set[str]) -> None:
        for project in self._projects.values():
            if not folders.isdisjoint(project.folders):
                project.wants_scan = True


class _Scan(Record):
    """What was learned from the project's own folder. `failure` says why it can't be judged."""

    project: KnownProject
    run: Run | None = None
    branch: str = ""
    comparison: Comparison = Comparison()
    failure: RunView | None = None
    folders: frozenset[str] = frozenset()


class _ListedProject:
    """One thread calls `read` often, and another calls `scan` when the files may have changed.

    Neither raises, since whatever is wrong with one project must not take the others with it.
    """

    def __init__(self, store: Store) -> None:
        self.summary: Summary | None = None
        """None while the store does not say which project it serves."""
        self._latest_scan: _Scan | None = None
        self.wants_scan = False
        self.scan_ended = 0.0
        self.scan_cost = 0.0
        self._store, self._journal = store, JournalReader(store)
        self._paths = [f"{store.folder}/{name}" for name in ("", NOTES, "attempts", "launches")]
        self._project_paths: list[str] = []
        self._stamps: list[object] = []
        self._summarised_scan: _Scan | None = None
        self._is_attempt_running = False

    @property
    def has_unknown_phase(self) -> bool:
        summary = self.summary
        return bool(summary and None in summary.phases)

    @property
    def folders(self) -> frozenset[str]:
        """The folders in which a change calls for another scan."""
        scan = self._latest_scan
        return scan.folders if scan else frozenset()

    def is_due(self, now: float) -> bool:
        """Whether it wants a scan, and has rested since the last. With a phase that has no status, it rests less."""
        rest = self.scan_cost if self.has_unknown_phase else self.scan_cost / _BUSY_SHARE
        return self.wants_scan and now >= self.scan_ended + rest

    def read(self) -> None:
        """Bring the summary up to date with what is stored, and with the latest scan."""
        stamps = [*map(_stamp, (*self._paths, *self._project_paths)), *self._live_launches()]
        has_news, self._stamps = stamps != self._stamps, stamps
        if not (has_news or self._is_attempt_running or self._latest_scan is not self._summarised_scan):
            return
        if not (project := known_project(self._store)):
            self.summary = self._latest_scan = self._summarised_scan = None
            return
        if not self._latest_scan or self._latest_scan.project != project:
            self._latest_scan = _located(project)
        scan = self._summarised_scan = self._latest_scan
        self._project_paths = [str(project.root)]
        if project.main_root:  # its approval and its pause count here too
            self._project_paths.append(str(Store.of(project.main_root, self._store.folder.parent).folder))
        self.summary = self._summarise(scan)
        if has_news or self.has_unknown_phase:
            self.wants_scan = True

    def scan(self) -> None:
        """Compare its results with its files. Only the conclusions are kept."""
        self.wants_scan, began = False, time.monotonic()
        if self._latest_scan:
            self._latest_scan = _compared(_located(self._latest_scan.project))
        self.scan_ended = time.monotonic()
        self.scan_cost = self.scan_ended - began

    def _summarise(self, scan: _Scan) -> Summary:
        try:
            view = scan.failure or self._view(scan)
        except Exception as error:
            view = unreadable(scan.project, error)
        self._is_attempt_running = view.is_running
        phases = tuple(None if awaits_comparison(phase) else phase.status for phase in view.phases)
        return summarise(scan.project, view, scan.branch).but(phases=phases)

    def _view(self, scan: _Scan) -> RunView:
        run = scan.run or scan.project.find_run()
        journal = self._journal if run.store == self._store else JournalReader(run.store)  # results don't follow a move
        return view_by(scan.comparison, run, journal.latest())

    def _live_launches(self) -> Iterator[str]:
        """A process that ends leaves no mark in the store."""
        launches = self.summary.launches if self.summary else ()
        return (as_it_stands(each.launch).state for each in launches if each.launch.is_live)


def _located(project: KnownProject) -> _Scan:
    try:
        run = project.find_run()
        return _Scan(project, run, run.project.repository.branch())
    except Exception as error:
        return _Scan(project, failure=unreadable(project, error))


def _compared(scan: _Scan) -> _Scan:
    if not (run := scan.run):
        return scan
    repository = run.project.repository
    folders: set[Path] = {run.root, repository.git_dir}  # a commit changes no source, but results are bound to it
    try:
        folders.add((run.root / (run.manifest_path() or DEFAULT_MANIFESTS[0])).parent)
        observer = Observer(run)
        scan = scan.but(comparison=compare(observer.evidence()))
        if snapshot := observer.snapshot:
            folders.update(repository.top / folder for folder in snapshot.source.folders)
    except Exception as error:
        scan = scan.but(failure=unreadable(scan.project, error))
    return scan.but(folders=frozenset(map(str, folders)))


def _stamp(path: str) -> object:
    """A value that changes when a folder's entries do."""
    with suppress(OSError):
        status = os.stat(path)
        return (status.st_ino, status.st_ctime_ns) if is_settled(status) else object()
    return None
