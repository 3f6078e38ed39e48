"""Notices what changes while probes run."""

import math
import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from preflight_tui.common.status import PLACES, Blocker, Context
from preflight_tui.common.text import listed
from preflight_tui.observe.snapshot import Snapshot
from preflight_tui.state.results import Result
from preflight_tui.state.store import Store
from preflight_tui.workspace.source import differing


class ChangeDetector:
    """One look serves every probe that ended before it began. A change, once seen, is never forgotten."""

    def __init__(self, baseline: Snapshot, store: Store) -> None:
        self._baseline, self._store = baseline, store
        self._guard = threading.Lock()
        self._looked: dict[Context, float] = {"workspace": 0.0, "copy": 0.0}
        self._ended: dict[str, float] = {}
        """When each check's latest probe ended."""
        self.latest = baseline
        self.changed: dict[Context, Blocker] = {}

    @contextmanager
    def running(self, name: str) -> Iterator[None]:
        self._ended[name] = math.inf
        try:
            yield
        finally:
            self._ended[name] = time.monotonic()

    def source_blockers(self, copy_changes: Callable[[], list[str]] | None) -> list[Blocker]:
        asked = time.monotonic()
        with self._guard:
            self._look("workspace", asked, self._workspace_changes)
            if copy_changes:
                self._look("copy", asked, copy_changes)
            return list(self.changed.values())

    def binding_blockers(self, result: Result) -> list[Blocker]:
        """For a unit whose last probe has ended, and whose source has just been found unchanged."""
        with self._guard:
            drift = self.latest.drift(result.bindings, result.name, self._store)
        recovery = "Check again once nothing else is writing there. A check must not change what it depends on."
        return [Blocker(reason=f"while probes ran, {change}", recovery=recovery) for change in drift]

    def _workspace_changes(self) -> list[str]:
        old, new = self._baseline, self.latest.again()
        self.latest = new
        return [p for name in ("source", "HEAD") for p in differing(old.own(name).entries, new.own(name).entries)]

    def _look(self, context: Context, asked: float, changes: Callable[[], list[str]]) -> None:
        last = self._looked[context]
        if last > asked:
            return
        self._looked[context] = time.monotonic()
        if (paths := changes()) and context not in self.changed:
            suspects = [name for name, end in self._ended.copy().items() if end >= last]
            prefix = self._baseline.project.prefix or "."
            names = [path if path == "HEAD" else os.path.relpath(path, prefix) for path in paths]
            self.changed[context] = Blocker(
                reason=f"source changed in {PLACES[context]} while probes ran: {listed(names)} "
                f"(running: {listed(suspects)})",
                recovery="Nothing was reverted. If a check writes there, add the path to .gitignore. "
                "If you or an agent did, check again once the edits have stopped.",
            )

    def begin_copy(self) -> None:
        self._looked["copy"] = time.monotonic()
