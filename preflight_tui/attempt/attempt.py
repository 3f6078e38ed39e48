"""One attempt, from taking the lock to the verdict."""

import math
import time
from collections.abc import Callable, Mapping
from contextlib import closing, suppress
from functools import partial

from preflight_tui.actions import approve, remember_review
from preflight_tui.agents.base import WorkerProber
from preflight_tui.attempt.planning import Planner
from preflight_tui.attempt.probers import Probers
from preflight_tui.attempt.recorder import Recorder, opening_state
from preflight_tui.attempt.request import AttemptRequest, Stop
from preflight_tui.attempt.reuse import Reuse
from preflight_tui.common.errors import UnusableError
from preflight_tui.common.record import Record
from preflight_tui.common.status import Status
from preflight_tui.common.text import listed
from preflight_tui.manifest.definition import read_definition
from preflight_tui.process.command import StoppedError
from preflight_tui.state import retention
from preflight_tui.state.caches import load_identities, save_identities
from preflight_tui.state.journal import RAN_TO_END, Ended, JournalReader
from preflight_tui.state.launches import read_launches
from preflight_tui.state.outputs import read_outputs
from preflight_tui.state.store import attempt_lock
from preflight_tui.verdict.judge import judge_attempt, judge_run, phase_workers
from preflight_tui.verdict.observer import Observer, gather_evidence
from preflight_tui.verdict.review import Review, review
from preflight_tui.verdict.run import Run
from preflight_tui.verdict.snapshot import MAY_CHANGE_DURING_PROBES, Snapshot
from preflight_tui.verdict.verdict import Scope, Verdict
from preflight_tui.workspace import scratch


class AttemptOutcome(Record):
    verdict: Verdict
    adapters: Mapping[str, WorkerProber] = {}
    """The adapters that the verdict is about, by worker id. A launch takes its environment from one of them."""
    lock_holder: str | None = None
    """The executor that still held the lock when the request's time ran out. No attempt was made."""
    has_run_a_step: bool = False


def attempt(run: Run, request: AttemptRequest, interrupted: Callable[[], bool]) -> AttemptOutcome:
    """Check what the request asks for. The verdict is READY only by what this very attempt probed or reused."""
    reviewed = review(run)
    require_known_ids(reviewed, request.scope)
    if reviewed.is_first_use and request.may_approve_first_use:
        approve(run, reviewed.disk.definition)
        reviewed = reviewed.but(approved=reviewed.disk.definition)
        request.on_note(f"First use: approved {reviewed.definition.manifest_path} and its settings as they are.")
    stop, holders = Stop(run, interrupted), []
    deadline = time.monotonic() + (math.inf if request.lock_timeout is None else request.lock_timeout)

    def on_wait(holder: str) -> None:
        holders.append(holder)
        request.on_lock_wait()
        request.on_note(f"Waiting for {holder}.")

    def gives_up() -> bool:
        return stop() or time.monotonic() >= deadline

    if not stop():
        with attempt_lock(run.store, f"preflight {request.trigger}", gives_up, on_wait) as lock:
            if lock is not None:
                if holders:
                    reviewed = review(run)  # the files may have changed during the wait
                remember_review(run, reviewed)
                with request.meanwhile(), closing(_Attempt(run, request, reviewed, stop, lock)) as locked:
                    return locked.carry_out()
    verdict = judge_run(Observer(run).evidence(), stop.status or Status.INTERRUPTED)
    return AttemptOutcome(verdict, lock_holder=None if stop.status else holders[-1])


def require_known_ids(reviewed: Review, scope: Scope) -> None:
    checks = (*reviewed.definition.manifest.checks, *reviewed.disk.definition.manifest.checks)
    known = dict.fromkeys(check.id for check in checks if scope.but(only=()).selects(check))
    for name in scope.only:
        if name not in known:
            raise UnusableError(f"--only: no check {name!r} is among those asked for: {listed(known, 20) or 'none'}.")


class _Attempt:
    """The part of an attempt that holds the lock."""

    def __init__(self, run: Run, request: AttemptRequest, reviewed: Review, stop: Stop, lock: int) -> None:
        self._run, self._request, self._review, self._stop, self._lock = run, request, reviewed, stop, lock
        scope, definition = request.scope, reviewed.definition
        launches, before = read_launches(run.store), JournalReader(run.store).latest()
        selected = {check.phase for check in definition.manifest.checks if scope.selects(check)}
        is_narrowed = scope.only and selected  # an attempt at some checks leaves the other phases alone
        workers = {
            phase: [scope.worker] if scope.worker else phase_workers(definition, phase, launches)
            for phase in scope.phases
            if phase in selected or not is_narrowed
        }
        opening = opening_state(request, definition, before, workers, launches)
        self._identities = load_identities(run.store)
        self._snapshot = Snapshot(run.project, definition, self._identities, partial(read_outputs, run.store))
        self._before, self._workers = before, workers
        if request.repeats:  # on a full disk, no attempt gets as far as pruning at its end
            retention.prune(run.store, before, launches, request.repeats)
        self._recorder = Recorder(run.store, opening, request.on_result, request.launch_id)
        request.on_begin(opening.attempt)
        self._has_run_a_step = False

    def close(self) -> None:
        self._recorder.journal.close()

    def carry_out(self) -> AttemptOutcome:
        scratch.sweep(self._run.root)
        for left in self._run.store.folder.glob("*.tmp"):  # only a power cut or the like leaves one
            scratch.remove(left)
        problems: tuple[str, ...] = ()
        adapters: Mapping[str, WorkerProber] = {}
        with suppress(StoppedError):
            planner = self._planner(is_set_up=self._set_up())
            adapters = planner.probers.adapters
            has_probed = self._probe(planner)
            if self._would_launch_on_reuse():
                has_probed |= self._probe(planner.but(reuse=Reuse(self._run, self._before, force=False)))
            if has_probed or self._has_run_a_step:
                problems = self._review_again()
        verdict = self._conclude()
        if problems:
            raise UnusableError(*problems)
        return AttemptOutcome(verdict, adapters, has_run_a_step=self._has_run_a_step)

    def _set_up(self) -> bool:
        """Run the setup steps that are due. Returns whether all of them are done."""
        if not self._review.definition.settings.setup:
            return True
        phase = next(filter(self._review.allows, self._workers), None)
        if not phase:
            return False
        from preflight_tui.attempt.setting_up import SettingUp

        steps = SettingUp(
            self._run, self._request, self._recorder, self._before, self._snapshot, self._stop, self._lock
        )
        try:
            return steps.carry_out(phase)
        finally:
            self._snapshot, self._has_run_a_step = steps.snapshot, steps.has_run_a_step

    def _planner(self, *, is_set_up: bool) -> Planner:
        """Toolchains choose their programs when they are made, so this must come after the setup steps."""
        request = self._request
        probers = Probers(
            self._run.project, self._run.store.folder, self._review.definition, request.environment, request.launch_argv
        )
        reuse = Reuse(self._run, self._before, force=request.force, is_mending=request.is_mending)
        return Planner(self._review, request.scope, self._workers, probers, reuse, self._recorder, is_set_up)

    def _would_launch_on_reuse(self) -> bool:
        """Whether a held launch's block has cleared. What the attempt reused to find that out is no proof to go on."""
        results = self._recorder.results.values()
        is_clear = all(result.status is Status.READY for result in results)
        is_held_launch = self._request.is_mending and self._request.launch_id is not None
        return is_held_launch and is_clear and any(result.reused_from for result in results)

    def _probe(self, planner: Planner) -> bool:
        """Plan, and probe what is left. Returns whether anything was."""
        if not (to_probe := planner.plan(self._snapshot)):
            return False
        # These are imported here, so that an attempt that reuses every result does not pay for them.
        from preflight_tui.process.supervisor import Supervisor

        with closing(Supervisor(self._lock, self._stop)) as host:
            from preflight_tui.attempt.probing import probe_all  # it loads while the supervisor's process starts

            self._snapshot = probe_all(to_probe, planner, self._snapshot, self._request, self._stop, host)
        return True

    def _review_again(self) -> tuple[str, ...]:
        """The manifest and settings are not source, so nothing else notices an edit made while probes ran."""
        before = self._review.disk.definition
        try:
            disk = read_definition(self._run.root, before.manifest_path, before)
        except UnusableError as error:
            return error.problems
        self._review = self._review.but(disk=disk)
        return ()

    def _conclude(self) -> Verdict:
        """Judge the attempt, and store its receipts. The journal's last line comes last, since readers act on it."""
        store, journal = self._run.store, self._recorder.journal
        save_identities(store, self._identities)
        ended = Ended(status=self._stop.status or RAN_TO_END)
        evidence = gather_evidence(
            self._run, journal.state_after(ended), self._review, self._snapshot, MAY_CHANGE_DURING_PROBES
        )
        verdict = judge_attempt(evidence, self._request.scope, self._stop.status)
        for phase in self._workers:
            self._recorder.write_phase_receipt(verdict.phase(phase))
        journal.append(ended)
        retention.prune(store, evidence.state, evidence.launches, self._request.repeats)
        return verdict
