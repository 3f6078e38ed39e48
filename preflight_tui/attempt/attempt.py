"""One attempt, from taking the lock to the verdict."""

import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, nullcontext, suppress

from preflight_tui.actions import approve, remember_review
from preflight_tui.agents.base import WorkerProber
from preflight_tui.agents.roles import configured_workers
from preflight_tui.agents.worker import Worker
from preflight_tui.attempt.base import Attempt, AttemptRequest, Listener, Stop
from preflight_tui.attempt.plan import Planner
from preflight_tui.attempt.probe import probe_all
from preflight_tui.attempt.probers import Probers
from preflight_tui.attempt.setup import set_up
from preflight_tui.common.errors import UnusableError
from preflight_tui.common.record import Record
from preflight_tui.common.status import GATES, PHASES, Phase, Status
from preflight_tui.common.text import listed
from preflight_tui.manifest.definition import Definition, read_definition
from preflight_tui.process.command import StoppedError
from preflight_tui.process.supervisor import Supervisor
from preflight_tui.state import retention
from preflight_tui.state.caches import save_identities
from preflight_tui.state.journal import (
    INCIDENTS,
    RAN_TO_END,
    Ended,
    Journal,
    JournalReader,
    PhaseProgress,
    PhaseReceipt,
    RunState,
    phase_receipt_name,
)
from preflight_tui.state.launches import Launch, read_launches
from preflight_tui.state.results import Result
from preflight_tui.state.store import Lock, attempt_lock
from preflight_tui.verdict.judge import judge_attempt, judge_run, phase_workers
from preflight_tui.verdict.observer import Observer, gather_evidence
from preflight_tui.verdict.review import Review, review
from preflight_tui.verdict.run import Run
from preflight_tui.verdict.snapshot import MAY_CHANGE_DURING_PROBES, Snapshot
from preflight_tui.verdict.verdict import PhaseVerdict, Scope, Verdict
from preflight_tui.workspace import scratch


class AttemptOutcome(Record):
    verdict: Verdict
    probers: Mapping[str, WorkerProber] = {}
    """The probers that the verdict is about, by worker id. A launch takes its environment from one of them."""
    lock_holder: str | None = None
    """The executor that still held the lock when the request's time ran out. No attempt was made."""
    has_run_a_step: bool = False


def run_attempt(
    run: Run, request: AttemptRequest, listener: Listener, interrupted: Callable[[], bool]
) -> AttemptOutcome:
    """Check what the request asks for. The verdict is READY only by what this very attempt probed or reused."""
    reviewed = review(run)
    require_known_ids(reviewed, request.scope)
    if reviewed.is_first_use and request.may_approve_first_use:
        approve(run, reviewed.disk.definition)
        reviewed = reviewed.but(approved=reviewed.disk.definition)
        listener.note(f"First use: approved {reviewed.definition.manifest_path} and its settings as they are.")

    stop = Stop(run, interrupted)
    with ExitStack() as stack:
        lock = stack.enter_context(_taking_lock(run, request, listener, stop))
        if lock.descriptor is None:
            verdict = judge_run(Observer(run).evidence(), stop.status or Status.INTERRUPTED)
            return AttemptOutcome(verdict, lock_holder=None if stop.status else lock.waited_for)
        if lock.waited_for:
            reviewed = review(run)  # the files may have changed during the wait
        remember_review(run, reviewed)
        attempt = stack.enter_context(closing(_begin(run, request, listener, stop, reviewed)))
        _sweep(run)

        worker_probers: Mapping[str, WorkerProber] = {}
        problems: tuple[str, ...] = ()
        # The supervisor's own process starts while the rest is planned.
        with closing(Supervisor(lock.descriptor, stop)) as supervisor, suppress(StoppedError):
            is_set_up = set_up(attempt, supervisor)
            # Toolchains choose their programs when they are made, so this comes after the setup steps.
            probers = Probers(run, attempt.definition, request.environment, request.launch_argv)
            worker_probers = probers.of_workers

            planner = Planner(attempt, probers, is_set_up=is_set_up, is_mending=request.is_mending)
            has_probed = probe_all(planner, supervisor)
            if _would_launch_on_reuse(attempt):
                planner = Planner(attempt, probers, is_set_up=is_set_up, is_mending=False)
                has_probed |= probe_all(planner, supervisor)
            if has_probed or attempt.has_run_a_step:
                problems = _review_again(attempt)

        verdict = _conclude(attempt)
        if problems:
            raise UnusableError(*problems)
        return AttemptOutcome(verdict, worker_probers, has_run_a_step=attempt.has_run_a_step)


def require_known_ids(reviewed: Review, scope: Scope) -> None:
    checks = (*reviewed.definition.manifest.checks, *reviewed.disk.definition.manifest.checks)
    known = dict.fromkeys(check.id for check in checks if scope.but(only=()).selects(check))
    for name in scope.only:
        if name not in known:
            raise UnusableError(f"--only: no check {name!r} is among those asked for: {listed(known, 20) or 'none'}.")


def _taking_lock(run: Run, request: AttemptRequest, listener: Listener, stop: Stop) -> AbstractContextManager[Lock]:
    give_up_at = time.monotonic() + request.lock_timeout

    def gives_up() -> bool:
        return stop() or time.monotonic() >= give_up_at

    def on_wait(holder: str) -> None:
        if request.deadline:
            request.deadline.start()
        listener.note(f"Waiting for {holder}.")

    if stop():
        return nullcontext(Lock(None, None))
    return attempt_lock(run.store, f"preflight {request.trigger}", gives_up, on_wait)


def _begin(run: Run, request: AttemptRequest, listener: Listener, stop: Stop, reviewed: Review) -> Attempt:
    """Choose the phases and their workers, and open the journal."""
    scope, definition = request.scope, reviewed.definition
    launches, before = read_launches(run.store), JournalReader(run.store).latest()
    selected = {check.phase for check in definition.manifest.checks if scope.selects(check)}
    is_narrowed = scope.only and selected  # an attempt at some checks leaves the other phases alone
    workers = {
        phase: [scope.worker] if scope.worker else phase_workers(definition, phase, launches)
        for phase in scope.phases
        if phase in selected or not is_narrowed
    }
    opening = _opening_state(request, definition, before, workers, launches)
    snapshot = Snapshot.of(run, definition)
    if request.repeats:  # on a full disk, no attempt gets as far as pruning at its end
        retention.prune(run.store, before, launches, request.repeats)
    journal = Journal(run.store, opening)
    return Attempt(
        run,
        request,
        listener,
        stop,
        review=reviewed,
        snapshot=snapshot,
        workers=workers,
        before=before,
        journal=journal,
    )


def _opening_state(
    request: AttemptRequest,
    definition: Definition,
    before: RunState,
    workers: Mapping[Phase, Sequence[Worker]],
    launches: Sequence[Launch],
) -> RunState:
    """The state that the next journal starts with. It keeps the earlier results whose check and worker still exist."""
    known = {worker.id for phase in PHASES for worker in configured_workers(definition, phase)}
    known |= {"", *(launch.worker.id for launch in launches)}
    attempted = {"", *(worker.id for own in workers.values() for worker in own)}
    names = {(check.phase, check.id) for check in definition.manifest.checks}
    gates = {*GATES, *(need.gate for role in definition.settings.workers.values() for need in role.needs.entries)}

    def is_kept(result: Result) -> bool:
        if result.kind == "gate" and result.name in INCIDENTS:  # dropped if this attempt will test it again
            is_skipped = result.name == "worker" and request.scope.runner_only
            return is_skipped or not (result.phase in workers and result.worker in attempted)
        if result.kind == "step":
            return any(step.id == result.name for step in definition.settings.setup)
        return result.name in gates if result.kind == "gate" else (result.phase, result.name) in names

    number = before.attempt + 1
    return RunState(
        attempt=number,
        started=time.time(),
        trigger=request.trigger,
        phases=before.phases | dict.fromkeys(workers, PhaseProgress(attempt=number, status=Status.RUNNING)),
        results={key: result for key, result in before.results.items() if result.worker in known and is_kept(result)},
        workers={key: facts for key, facts in before.workers.items() if key in known},
    )


def _sweep(run: Run) -> None:
    """Remove what an executor has left behind. Only a power cut or the like leaves a folder in the store."""
    scratch.sweep(run.root)
    for left in run.store.folder.glob("*.tmp"):
        scratch.remove(left)


def _would_launch_on_reuse(attempt: Attempt) -> bool:
    """Whether a held launch's block has cleared. What the attempt reused to find that out is no proof to go on."""
    results = attempt.results.values()
    is_clear = all(result.status is Status.READY for result in results)
    is_held_launch = attempt.request.is_mending and attempt.request.launch_id is not None
    return is_held_launch and is_clear and any(result.reused_from for result in results)


def _review_again(attempt: Attempt) -> tuple[str, ...]:
    """The manifest and settings are not source, so nothing else notices an edit made while probes ran.

    Returns the problems, if they can no longer be used.
    """
    before = attempt.review.disk.definition
    try:
        attempt.review = attempt.review.but(disk=read_definition(attempt.run.root, before.manifest_path, before))
    except UnusableError as error:
        return error.problems
    return ()


def _conclude(attempt: Attempt) -> Verdict:
    """Judge the attempt, and store its receipts. The journal's last line comes last, since readers act on it."""
    store, request = attempt.store, attempt.request
    save_identities(store, attempt.snapshot.identities)
    ended = Ended(status=attempt.stop.status or RAN_TO_END)
    state = attempt.journal.state_after(ended)
    evidence = gather_evidence(attempt.run, state, attempt.review, attempt.snapshot, MAY_CHANGE_DURING_PROBES)
    verdict = judge_attempt(evidence, request.scope, attempt.stop.status)
    for phase in attempt.workers:
        store.write(phase_receipt_name(attempt.number, phase), _phase_receipt(verdict.phase(phase)))
    attempt.journal.append(ended)
    retention.prune(store, evidence.state, evidence.launches, request.repeats)
    return verdict


def _phase_receipt(phase: PhaseVerdict) -> PhaseReceipt:
    return PhaseReceipt(
        phase=phase.phase,
        status=phase.status,
        blockers=tuple(blocker for item in phase.items for blocker in item.blockers),
        results=tuple(result for item in phase.items for result in item.results),
    )
