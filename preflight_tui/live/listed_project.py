"""One project of the overview, kept up to date at little cost."""

import os
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from preflight_tui.common.record import Record
from preflight_tui.reporting.overview import Summary, summarise
from preflight_tui.state.checkout import NOTES
from preflight_tui.state.journal import JournalReader
from preflight_tui.state.launches import as_it_stands
from preflight_tui.state.store import Store
from preflight_tui.verdict.observer import Comparison, Observer, awaits_comparison, compare, view_by
from preflight_tui.verdict.projects import KnownProject, known_project, unreadable
from preflight_tui.verdict.run import DEFAULT_MANIFESTS, Run
from preflight_tui.verdict.view import RunView
from preflight_tui.workspace.identity import is_settled


class Scan(Record):
    """What was learned from the project's own folder. `failure` says why it can't be judged."""

    project: KnownProject
    run: Run | None = None
    branch: str = ""
    comparison: Comparison = Comparison()
    failure: RunView | None = None
    folders: frozenset[str] = frozenset()
    """The folders in which a change calls for another scan."""


class ListedProject:
    """One thread calls `read` often, and another calls `scan` when the files may have changed.

    Neither raises, since whatever is wrong with one project must not take the others with it.
    """

    def __init__(self, store: Store) -> None:
        self.summary: Summary | None = None
        """None while the store does not say which project it serves."""
        self.latest_scan: Scan | None = None
        self.wants_scan = False
        self.scan_ended = 0.0
        self.scan_cost = 0.0
        self._store, self._journal = store, JournalReader(store)
        self._paths = [f"{store.folder}/{name}" for name in ("", NOTES, "attempts", "launches")]
        self._project_paths: list[str] = []
        self._stamps: list[object] = []
        self._summarised_scan: Scan | None = None
        self._is_attempt_running = False

    def read(self) -> None:
        """Bring the summary up to date with what is stored, and with the latest scan."""
        stamps = [*map(_stamp, (*self._paths, *self._project_paths)), *self._live_launches()]
        has_news, self._stamps = stamps != self._stamps, stamps
        if not (has_news or self._is_attempt_running or self.latest_scan is not self._summarised_scan):
            return
        if not (project := known_project(self._store)):
            self.summary = self.latest_scan = self._summarised_scan = None
            return
        if not self.latest_scan or self.latest_scan.project != project:
            self.latest_scan = _located(project)
        scan = self._summarised_scan = self.latest_scan
        self._project_paths = [str(project.root)]
        if project.main_root:  # its approval and its pause count here too
            self._project_paths.append(str(Store.of(project.main_root, self._store.folder.parent).folder))
        self.summary = self._summarise(scan)
        if has_news or None in self.summary.phases:
            self.wants_scan = True

    def scan(self) -> None:
        """Compare its results with its files. Only the conclusions are kept."""
        self.wants_scan, began = False, time.monotonic()
        if self.latest_scan:
            self.latest_scan = _compared(_located(self.latest_scan.project))
        self.scan_ended = time.monotonic()
        self.scan_cost = self.scan_ended - began

    def _summarise(self, scan: Scan) -> Summary:
        try:
            view = scan.failure or self._view(scan)
        except Exception as error:
            view = unreadable(scan.project, error)
        self._is_attempt_running = view.is_running
        phases = tuple(None if awaits_comparison(phase) else phase.status for phase in view.phases)
        return summarise(scan.project, view, scan.branch).but(phases=phases)

    def _view(self, scan: Scan) -> RunView:
        run = scan.run or scan.project.find_run()
        journal = self._journal if run.store == self._store else JournalReader(run.store)  # results don't follow a move
        return view_by(scan.comparison, run, journal.latest())

    def _live_launches(self) -> Iterator[str]:
        """A process that ends leaves no mark in the store."""
        launches = self.summary.launches if self.summary else ()
        return (as_it_stands(each.launch).state for each in launches if each.launch.is_live)


def _located(project: KnownProject) -> Scan:
    try:
        run = project.find_run()
        return Scan(project, run, run.project.repository.branch())
    except Exception as error:
        return Scan(project, failure=unreadable(project, error))


def _compared(scan: Scan) -> Scan:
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
