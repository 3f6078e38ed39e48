"""Noticing that the source, the packages or another binding changed while probes ran."""

import math
import os
import stat
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from preflight_tui.agents.base import WorkerProber
from preflight_tui.attempt.tasks import Task
from preflight_tui.common.blockers import Blocker, Kind
from preflight_tui.common.record import Record
from preflight_tui.common.status import PLACES, Context
from preflight_tui.common.text import listed, shown
from preflight_tui.process.redaction import Redactor
from preflight_tui.state.results import Result
from preflight_tui.state.store import Store
from preflight_tui.verdict.snapshot import MAY_CHANGE_DURING_PROBES, ROOM, BindingChange, Snapshot
from preflight_tui.workspace.copy import Copy
from preflight_tui.workspace.source import differing

_MOST_SUBJECTS = 20
_MOVE_TO_SETUP = "If a check installs packages, move that command to `setup` in the settings."


class _Difference(Record):
    """What one scan found, by paths from the top of the repository."""

    files: list[str]
    heads: list[str] = []
    suspects: list[str] = []
    """The checks that had been running since the scan before."""
    hooks: list[str] = []
    """The agents' hooks that had run."""


class ChangeDetector:
    """Probes that end together share one scan. A change blocks for the rest of the attempt, even if it is undone."""

    def __init__(self, baseline: Snapshot, store: Store, probers: Sequence[WorkerProber]) -> None:
        self._baseline, self._store, self._probers = baseline, store, probers
        self._guard = threading.Lock()
        self._scanned_at: dict[Context, float] = {"workspace": 0.0, "copy": 0.0}
        self._ended_at: dict[str, float] = {}
        """When each check's latest probe ended. It tells which checks may have made a change."""
        self.latest = baseline
        self._in_workspace: list[_Difference] = []
        """A path is only in the first change that had it."""
        self._copy_blocker: Blocker | None = None

    @contextmanager
    def running(self, name: str) -> Iterator[None]:
        self._ended_at[name] = math.inf
        try:
            yield
        finally:
            self._ended_at[name] = time.monotonic()

    def begin_copy(self) -> None:
        self._scanned_at["copy"] = time.monotonic()

    def scan_workspace(self) -> None:
        asked_at = time.monotonic()
        with self._guard:
            if change := self._scan("workspace", asked_at, self._workspace_changes):
                self._in_workspace.append(change)

    def source_blockers(self, paths: list[str] | None, copy: Copy | None) -> list[Blocker]:
        """Call this after a probe ends, with its check's `paths`. It scans the workspace, and any copy."""
        asked_at = time.monotonic()
        self.scan_workspace()
        with self._guard:
            if copy and not self._copy_blocker:
                self._copy_blocker = self._inspect_copy(copy, asked_at)
            return [blocker for blocker in (self.workspace_blocker([paths]), self._copy_blocker) if blocker]

    def workspace_blocker(self, watched: Sequence[list[str] | None]) -> Blocker | None:
        """The first change to source that one of these lists of patterns selects. None selects all of it."""
        selections = [paths for paths in watched if paths is not None]
        for change in self._in_workspace:
            if len(selections) < len(watched):
                return self._blocker("workspace", change)
            if files := {path for paths in selections for path in self._baseline.selected(paths, change.files)}:
                return self._blocker("workspace", change.but(files=sorted(files), heads=[]))
        return None

    def warnings(self) -> list[str]:
        """For a check that is READY thanks to its `paths`. It may itself have written to the operator's files."""
        with self._guard:
            changes = [change.but(heads=[]) for change in self._in_workspace if change.files]
        return [f"{self._reason('workspace', change)}. Nothing was reverted." for change in changes[:1]]

    def binding_blockers(self, result: Result) -> list[Blocker]:
        """Call this after a check's last probe, once `source_blockers` has found nothing."""
        with self._guard:
            changes = self.latest.changes_since(result, self._store, MAY_CHANGE_DURING_PROBES)
        return [
            Blocker(
                Kind.BINDING_CHANGED,
                f"while probes ran, {change.text}",
                self._recovery(change),
                subjects=(change.binding,),
            )
            for change in changes
        ]

    def is_reusable(self, result: Result) -> bool:
        with self._guard:
            return not self.latest.changes_since(result, self._store, [ROOM])

    def _recovery(self, change: BindingChange) -> str:
        is_in_packages = any(change.binding == each.packages_binding for each in self.latest.toolchains)
        advice = _MOVE_TO_SETUP if is_in_packages else "A check must not change what it depends on."
        return f"Check again once nothing else is writing there. {advice}"

    def _workspace_changes(self) -> _Difference:
        self.latest = self.latest.again()
        known = {path for change in self._in_workspace for path in (*change.files, *change.heads)}

        def newly_changed(name: str) -> list[str]:
            paths = differing(self._baseline.named(name).entries, self.latest.named(name).entries)
            return [path for path in paths if path not in known]

        return _Difference(newly_changed("source"), newly_changed("HEAD"))

    def _inspect_copy(self, copy: Copy, asked_at: float) -> Blocker | None:
        """Only probes write to the copy, so a change there blocks whatever a check's `paths` are."""
        if lost := copy.lost_guards():
            return _guards_lost(lost, self._baseline.project.root)
        change = self._scan("copy", asked_at, lambda: _Difference(copy.changes()))
        return self._blocker("copy", change) if change else None

    def _scan(self, context: Context, asked_at: float, look: Callable[[], _Difference]) -> _Difference | None:
        previous = self._scanned_at[context]
        if previous > asked_at:
            return None  # another thread began a scan after this probe ended
        self._scanned_at[context] = time.monotonic()
        change = look()
        if not change.files and not change.heads:
            return None
        suspects = [name for name, end in self._ended_at.copy().items() if end >= previous]
        return change.but(suspects=suspects, hooks=hooks_of(self._probers))

    def _reason(self, context: Context, change: _Difference) -> str:
        prefix = self._baseline.project.prefix or "."
        names = [path if path == "HEAD" else os.path.relpath(path, prefix) for path in (*change.files, *change.heads)]
        causes = {"running": change.suspects, "hooks that ran": change.hooks}
        suspects = "; ".join(f"{kind}: {listed(each)}" for kind, each in causes.items() if each)
        reason = f"source changed in {PLACES[context]} while probes ran: {listed(names)}"
        return f"{reason} ({suspects})" if suspects else reason

    def _blocker(self, context: Context, change: _Difference) -> Blocker:
        for_hooks = (
            "If a hook does, have it leave files alone when PREFLIGHT_REHEARSAL is set. " if change.hooks else ""
        )
        return Blocker(
            Kind.SOURCE_CHANGED,
            self._reason(context, change),
            f"Nothing was reverted. If a check writes there, add the path to .gitignore. {for_hooks}"
            "If you or an agent edited it, check again once the edits have stopped.",
            subjects=tuple(change.files[:_MOST_SUBJECTS]),
        )


def _guards_lost(paths: list[str], root: Path) -> Blocker:
    return Blocker(
        Kind.COPY_FAILED,
        "the files that keep the source copy apart from the workspace were removed or changed while probes "
        f"ran: {listed([os.path.relpath(path, root) for path in sorted(paths)])}",
        "Check again. `git clean -x` does this, so don't run it during a check, or give it `-e .preflight`.",
    )


def hooks_of(probers: Sequence[WorkerProber]) -> list[str]:
    """The hooks that have run in their rehearsals, fit to be shown."""
    return [Redactor(prober.environment.secrets).text(hook) for prober in probers for hook in prober.hooks]


def with_reinstall_warnings(task: Task, result: Result, root: Path) -> Result:
    """Call this after the check's probe in the workspace. No binding changes if it installed the same packages."""
    warnings = [
        f"The packages in {shown(folder.removeprefix(f'{root}/'))} were reinstalled while {result.name} ran in the "
        f"workspace, which would break an agent that is using them. {_MOVE_TO_SETUP}"
        for binding in task.fingerprints.values()
        if binding.kind == "packages"
        for folder in binding.paths
        if _was_reinstalled(folder, binding.entries, result.probes[-1].started)
    ]
    return result.but(warnings=(*result.warnings, *warnings))


def _was_reinstalled(folder: str, packages: Iterable[str], since: float) -> bool:
    """Whether most of the folder's packages are new. Files can't tell, as they may be hard links into a store."""
    if not any(status.st_ctime >= since for status in _statuses([folder])):
        return False
    statuses = _statuses(path for path in packages if path.startswith(f"{folder}/"))
    are_new = [status.st_ctime >= since for status in statuses if not stat.S_ISREG(status.st_mode)]
    return sum(are_new) > len(are_new) / 2


def _statuses(paths: Iterable[str]) -> Iterator[os.stat_result]:
    for path in paths:
        with suppress(OSError):
            yield os.lstat(path)
