"""Whether a check's receipt still holds, and if not, why it runs."""

from collections.abc import Iterator
from functools import cache

from preflight_tui.attempt.tasks import CheckTask, Task
from preflight_tui.common.status import Status
from preflight_tui.state.journal import RunState
from preflight_tui.state.receipts import Fingerprint, find_receipt, load_fingerprint, withdraw_receipt
from preflight_tui.state.results import Result
from preflight_tui.verdict.run import Run
from preflight_tui.verdict.snapshot import GIT_BINDINGS, describe_change
from preflight_tui.workspace.room import Room


class Reuse:
    def __init__(self, run: Run, before: RunState, *, force: bool, is_mending: bool) -> None:
        self._run, self._store, self._force, self._is_mending = run, run.store, force, is_mending
        self._by_key = before.results
        by_age = sorted(before.results.values(), key=lambda result: result.attempt)
        self._by_name = {(result.kind, result.name): result for result in by_age}
        self._by_role = {(result.kind, result.name, result.role): result for result in by_age}
        self._load = cache(lambda name: load_fingerprint(self._store, name))
        self._is_free = cache(Room.is_free)
        self._changes: dict[tuple[str, str | None, str], str] = {}

    def take_or_withdraw(self, task: Task) -> Result | None:
        """The check's receipt, if it may be reused. One that a later failure has outdated is deleted."""
        if (last := self._by_key.get(task.result.key)) and last.status is Status.BLOCKED:
            # It may have failed on something unbound, such as a service, which an older READY knows nothing of.
            withdraw_receipt(self._store, task.result)
            return None
        if task.result.blockers or not self._is_allowed(task):
            return None
        found = find_receipt(self._store, task.result)
        if not found or not all(map(self._is_free, found.room)):
            return None
        return found.but(reused_from=found.attempt, ran_because=())

    def must_ask(self, task: Task) -> bool:
        """Whether the agent must still agree to a command whose run is saved. No binding covers all that it goes by."""
        return task.prober.facts.is_rehearsed and not self._is_mending

    def why_not(self, task: Task) -> tuple[str, ...]:
        otherwise = "its receipt is missing or altered" if self._is_allowed(task) else "fresh proof"
        return tuple(dict.fromkeys(self._reasons(task))) or (otherwise,)

    def _is_allowed(self, task: Task) -> bool:
        """A gate that needs a worker is like a check that does not set `reuse`."""
        setting = task.check.reuse if isinstance(task, CheckTask) else None
        return not self._force and (self._is_mending if setting is None else setting)

    def _reasons(self, task: Task) -> Iterator[str]:
        if self._force:
            yield "forced"
        if isinstance(task, CheckTask) and task.check.reuse is False:
            yield "reuse is off"
        last = self._last(task.result)
        if not last:
            yield "first run"
            return
        if last.status is not Status.READY:
            yield f"{last.status.lower()} last time"
        yield from (room.shortage for room in last.room if not self._is_free(room))
        for name, fingerprint in task.fingerprints.items():
            if name in GIT_BINDINGS and name not in last.bindings:
                continue  # the check had `paths` then
            if last.bindings and last.bindings.get(name) != fingerprint.digest:
                yield self._change(name, last.bindings.get(name), fingerprint)

    def _last(self, result: Result) -> Result | None:
        """What to compare with. A changed command makes a new key, and then the same role's result is the nearest."""
        return (
            self._by_key.get(result.key)
            or self._by_role.get((result.kind, result.name, result.role))
            or self._by_name.get((result.kind, result.name))
        )

    def _change(self, name: str, was: str | None, now: Fingerprint) -> str:
        key = name, was, now.digest
        if key not in self._changes:
            self._changes[key] = describe_change(name, self._load(was) if was else None, now, self._run.project).text
        return self._changes[key]
