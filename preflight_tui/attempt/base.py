"""What the steps of an attempt share: its request, its listener, and the attempt itself."""

import math
import os
import time
from collections.abc import Callable, Mapping, Sequence

from msgspec import field

from preflight_tui.agents.worker import Facts, Worker
from preflight_tui.common.record import Record
from preflight_tui.common.status import Phase, Status
from preflight_tui.process.command import StoppedError
from preflight_tui.state.journal import Inspected, Journal, Reported, RunState
from preflight_tui.state.receipts import Fingerprint, save_fingerprint
from preflight_tui.state.results import Result
from preflight_tui.state.secret_marks import SecretMarks
from preflight_tui.verdict.review import Review
from preflight_tui.verdict.run import Run
from preflight_tui.verdict.snapshot import Snapshot
from preflight_tui.verdict.verdict import Scope

_SECONDS_BETWEEN_LOOKS = 0.03


class Deadline:
    """A launch's time limit. It starts when the launch first has to wait, for the lock or for a block to clear."""

    def __init__(self, seconds: float | None) -> None:
        self._seconds = math.inf if seconds is None else seconds
        self._at = math.inf

    def start(self) -> None:
        self._at = min(self._at, time.monotonic() + self._seconds)

    @property
    def has_passed(self) -> bool:
        return self._seconds == 0 or time.monotonic() >= self._at


class AttemptRequest(Record):
    trigger: str
    """The command that asked, such as `check`."""
    scope: Scope = field(default_factory=Scope)
    environment: Mapping[str, str] = field(default_factory=lambda: dict(os.environ))
    jobs: int | None = None
    force: bool = False
    is_mending: bool = False
    """Whether it follows up an earlier attempt, and so also reuses the passes of checks that don't set `reuse`."""
    may_approve_first_use: bool = False
    by_operator: bool = False
    """Whether the operator asked for this very attempt. Only then may a step run files that an agent could edit."""

    # Only a launch sets these
    launch_id: str | None = None
    launch_argv: tuple[str, ...] = ()
    """The whole command of the scope's worker."""
    is_retry: bool = False
    """A retry only asks whether a block has cleared, so what fails in the workspace is not tried in the copy."""
    repeats: frozenset[int] = frozenset()
    """Earlier attempts that only repeated a failure, and need not be kept."""
    deadline: Deadline | None = None
    """The attempt starts it, if it has to wait for the lock."""
    lock_timeout: float = math.inf
    """How long to wait for another executor's attempt to end."""


class Listener:
    """Is told how an attempt goes, and has no say in it. This one ignores it all."""

    def note(self, text: str) -> None:
        """A sentence for the operator."""

    def attempt_began(self, number: int) -> None:
        """It holds the lock, and has opened its journal."""

    def result_changed(self, result: Result) -> None:
        """Probes that run side by side call this from their own threads."""

    def attempt_ended(self) -> None:
        """This follows `attempt_began`, however the attempt ends."""


class Stop:
    """Call it to learn whether the attempt was interrupted or paused. Once it says yes, it always will."""

    def __init__(self, run: Run, interrupted: Callable[[], bool]) -> None:
        self._run, self._interrupted = run, interrupted
        self._next_look = 0.0
        self.status: Status | None = None

    def __call__(self) -> bool:
        if not self.status and (now := time.monotonic()) >= self._next_look:
            self._next_look = now + _SECONDS_BETWEEN_LOOKS
            if self._interrupted():
                self.status = Status.INTERRUPTED
            elif self._run.paused_in():
                self.status = Status.PAUSED
        return self.status is not None


class Attempt:
    """An attempt that holds the lock: what it goes by, and the results that it has reported. Close it in any case."""

    def __init__(
        self,
        run: Run,
        request: AttemptRequest,
        listener: Listener,
        stop: Stop,
        *,
        review: Review,
        snapshot: Snapshot,
        workers: Mapping[Phase, Sequence[Worker]],
        before: RunState,
        journal: Journal,
    ) -> None:
        self.run, self.request, self.listener, self.stop = run, request, listener, stop
        self.review, self.definition = review, review.definition
        self.snapshot = snapshot
        """The project as it was last seen. It is replaced after anything has run."""
        self.workers = workers
        """The workers of each phase that is attempted."""
        self.before = before
        """What earlier attempts have left."""
        self.journal, self.number, self.store = journal, journal.attempt, journal.store
        self.results: dict[str, Result] = {}
        """This attempt's own, by key."""
        self.has_run_a_step = False
        self._saved_fingerprints: set[str] = set()
        listener.attempt_began(self.number)

    def report(self, result: Result) -> Result:
        """Write the result to the journal, and return it as it was written."""
        result = _masked(result, SecretMarks.of(self.store))
        result = self.results[result.key] = result.but(attempt=self.number, launch=self.request.launch_id)
        self.journal.append(Reported(result=result))
        self.listener.result_changed(result)
        return result

    def report_facts(self, worker_id: str, facts: Facts) -> None:
        """The runner has an empty id."""
        self.journal.append(Inspected(worker=worker_id, facts=facts))

    def save_fingerprints(self, fingerprints: Mapping[str, Fingerprint]) -> dict[str, str]:
        """Returns them as a result's bindings."""
        for fingerprint in fingerprints.values():
            if fingerprint.digest not in self._saved_fingerprints:
                save_fingerprint(self.store, fingerprint)
                self._saved_fingerprints.add(fingerprint.digest)
        return {name: fingerprint.digest for name, fingerprint in fingerprints.items()}

    def raise_if_stopped(self) -> None:
        if self.stop():
            raise StoppedError

    def close(self) -> None:
        self.journal.close()
        self.listener.attempt_ended()


def _masked(result: Result, marks: SecretMarks) -> Result:
    """These may name files, and a probe or an agent may have named one after a secret."""
    return result.but(
        blockers=tuple(blocker.masked(marks.masked) for blocker in result.blockers),
        warnings=tuple(map(marks.masked, result.warnings)),
        ran_because=tuple(map(marks.masked, result.ran_because)),
    )
