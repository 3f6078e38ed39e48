"""Detects changes to the source and to other bindings while probes run."""

import math
import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from preflight_tui.admission.reinstalling import MOVE_TO_SETUP
from preflight_tui.common.status import PLACES, Blocker, Context
from preflight_tui.common.text import listed
from preflight_tui.observe.snapshot import MAY_CHANGE_DURING_PROBES, ROOM, Snapshot
from preflight_tui.state.results import Result
from preflight_tui.state.store import Store
from preflight_tui.workspace.copy import Copy
from preflight_tui.workspace.source import differing


class ChangeDetector:
    """Probes that end together share one scan. A change blocks for the rest of the attempt, even if it is undone."""

    def __init__(self, baseline: Snapshot, store: Store) -> None:
        self._baseline, self._store = baseline, store
        self._guard = threading.Lock()
        self._scanned_at: dict[Context, float] = {"workspace": 0.0, "copy": 0.0}
        self._ended_at: dict[str, float] = {}
        """When each check's latest probe ended. It tells which checks may have made a change."""
        self.latest = baseline
        self.changed: dict[Context, Blocker] = {}

    @contextmanager
    def running(self, name: str) -> Iterator[None]:
        self._ended_at[name] = math.inf
        try:
            yield
        finally:
            self._ended_at[name] = time.monotonic()

    def begin_copy(self) -> None:
        self._scanned_at["copy"] = time.monotonic()

    def source_blockers(self, copy: Copy | None) -> list[Blocker]:
        """Call this after a probe ends. It scans the workspace, and the copy if there is one."""
        asked_at = time.monotonic()
        with self._guard:
            self._scan("workspace", asked_at, self._workspace_changes)
            if copy and (written := written_through(copy, self._baseline.project.root)):
                self.changed.setdefault("copy", written)
            elif copy and (lost := copy.lost_guards()):
                self.changed.setdefault("copy", _guards_lost(lost, self._baseline.project.root))
            elif copy:
                self._scan("copy", asked_at, copy.changes)
            return list(self.changed.values())

    def binding_blockers(self, result: Result) -> list[Blocker]:
        """Call this after a check's last probe, once `source_blockers` has found nothing."""
        with self._guard:
            changes = self.latest.changes_since(result, self._store, MAY_CHANGE_DURING_PROBES)
        return [Blocker(reason=f"while probes ran, {change}", recovery=self._recovery(change)) for change in changes]

    def is_reusable(self, result: Result) -> bool:
        with self._guard:
            return not self.latest.changes_since(result, self._store, [ROOM])

    def _recovery(self, change: str) -> str:
        is_in_packages = any(change.startswith(f"{each.packages_binding} changed") for each in self.latest.toolchains)
        advice = MOVE_TO_SETUP if is_in_packages else "A check must not change what it depends on."
        return f"Check again once nothing else is writing there. {advice}"

    def _workspace_changes(self) -> list[str]:
        self.latest = self.latest.again()
        return [
            path
            for name in ("source", "HEAD")
            for path in differing(self._baseline.named(name).entries, self.latest.named(name).entries)
        ]

    def _scan(self, context: Context, asked_at: float, changes: Callable[[], list[str]]) -> None:
        previous = self._scanned_at[context]
        if previous > asked_at:
            return  # another thread began a scan after this probe ended
        self._scanned_at[context] = time.monotonic()
        if (paths := changes()) and context not in self.changed:
            suspects = [name for name, end in self._ended_at.copy().items() if end >= previous]
            prefix = self._baseline.project.prefix or "."
            names = [path if path == "HEAD" else os.path.relpath(path, prefix) for path in paths]
            self.changed[context] = Blocker(
                reason=f"source changed in {PLACES[context]} while probes ran: {listed(names)} "
                f"(running: {listed(suspects)})",
                recovery="Nothing was reverted. If a check writes there, add the path to .gitignore. "
                "If you or an agent did, check again once the edits have stopped.",
            )


def written_through(copy: Copy, root: Path) -> Blocker | None:
    if not (paths := copy.written_through()):
        return None
    return Blocker(
        reason="installed files that the source copy shares with the workspace, because they are over 1 MiB, were "
        f"changed in both while probes ran: {listed([os.path.relpath(path, root) for path in sorted(paths)])}",
        recovery="Nothing was reverted, so reinstall those packages. If a check changes them, move that to `setup` in "
        "the settings.",
    )


def _guards_lost(paths: list[str], root: Path) -> Blocker:
    return Blocker(
        reason="the files that keep the source copy apart from the workspace were removed or changed while probes "
        f"ran: {listed([os.path.relpath(path, root) for path in sorted(paths)])}",
        recovery="Check again. `git clean -x` does this, so don't run it during a check, or give it `-e .preflight`.",
    )
