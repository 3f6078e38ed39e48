"""One attempt: approval, files, design, workspace probes, copy probes, receipts."""

from collections.abc import Callable
from contextlib import closing, suppress

from preflight_tui.admission.planning import Planner
from preflight_tui.admission.probers import PlannedCheck, Probers
from preflight_tui.admission.recorder import Recorder, opening
from preflight_tui.admission.request import AttemptRequest, Stop
from preflight_tui.admission.reuse import Reuse
from preflight_tui.common.errors import BlockedError, UnusableError
from preflight_tui.common.status import Blocker, Status
from preflight_tui.common.text import listed
from preflight_tui.manifest.definition import read_definition
from preflight_tui.observe.compose import phase_workers
from preflight_tui.observe.observer import Observer, view_of
from preflight_tui.observe.review import Review, gate, review
from preflight_tui.observe.run import Run
from preflight_tui.observe.snapshot import Snapshot, describe
from preflight_tui.observe.view import RunView
from preflight_tui.process.command import Host, StartError, StoppedError
from preflight_tui.process.redaction import Redactor
from preflight_tui.state import retention
from preflight_tui.state.approval import write_approval
from preflight_tui.state.hashes import load_identities, save_identities
from preflight_tui.state.journal import JournalReader
from preflight_tui.state.launches import read_launches
from preflight_tui.state.lock import attempt_lock
from preflight_tui.state.receipts import withdraw_receipt
from preflight_tui.state.run_state import Ended
from preflight_tui.workspace import scratch


def attempt(run: Run, request: AttemptRequest, interrupted: Callable[[], bool]) -> RunView:
    """Its view is READY only by what this very attempt probed or reused."""
    reviewed = review(run)
    require_known(reviewed, request)
    if reviewed.is_first_use and request.may_approve_first_use:
        write_approval(run.store, reviewed.disk.definition)
        reviewed = reviewed.but(approved=reviewed.disk.definition)
        request.on_note(f"First use: approved {reviewed.definition.manifest_path} and its settings as they are.")
    stop, holders = Stop(run, interrupted), []

    def on_wait(holder: str) -> None:
        holders.append(holder)
        request.on_note(f"Waiting for {holder}.")

    if not stop():
        with attempt_lock(run.store, f"preflight {request.trigger}", stop, on_wait) as lock:
            if lock is not None:
                with closing(_Attempt(run, request, review(run) if holders else reviewed, stop, lock)) as held:
                    return held.carry_out()
    return Observer(run).view().but(status=stop.status or Status.INTERRUPTED)


def require_known(reviewed: Review, request: AttemptRequest) -> None:
    checks = (*reviewed.definition.manifest.checks, *reviewed.disk.definition.manifest.checks)
    known = list(dict.fromkeys(check.id for check in checks if request.scope.selects(check)))
    for name in request.scope.only:
        if name not in known:
            others = dict.fromkeys(c.id for c in checks if request.scope.but(only=()).selects(c))
            raise UnusableError(f"--only: no check {name!r} is among those asked for: {listed(others, 20) or 'none'}.")


class _Attempt:
    def __init__(self, run: Run, request: AttemptRequest, reviewed: Review, stop: Stop, lock: int) -> None:
        self._run, self._request, self._review, self._stop, self._lock = run, request, reviewed, stop, lock
        self._store, scope, definition = run.store, request.scope, reviewed.definition
        launches, before = read_launches(self._store), JournalReader(self._store).latest()
        selected = {check.phase for check in definition.manifest.checks if scope.selects(check)}
        self._workers = {
            phase: [scope.worker] if scope.worker else phase_workers(definition, phase, launches)
            for phase in scope.phases
            if phase in selected or not scope.only or not selected
        }
        first = opening(run, request, definition, before, self._workers, launches)
        self._identities = load_identities(self._store)
        self._snapshot = Snapshot(run.project, definition, self._identities, first.outputs)
        probers, reuse = Probers(run.project, definition, request.environment), Reuse(run, before, force=request.force)
        self._recorder = Recorder(self._store, first, request.on_result)
        self._planner = Planner(reviewed, scope, self._workers, probers, reuse, self._recorder)

    def close(self) -> None:
        self._recorder.journal.close()

    def carry_out(self) -> RunView:
        scratch.sweep(self._run.root)
        problems: tuple[str, ...] = ()
        with suppress(StoppedError):
            if units := self._planner.plan(self._snapshot):
                self._probe(units)
                problems = self._review_again()
        save_identities(self._store, self._identities)
        ended = Ended(status=self._stop.status or Status.READY)
        state = self._recorder.journal.state_after(ended)
        view = view_of(self._run, state, self._review, self._snapshot, self._request.scope)
        for phase in self._workers:
            self._recorder.certify(view.phase(phase))
        self._recorder.journal.append(ended)
        retention.prune(self._store, state)
        if problems:
            raise UnusableError(*problems)
        return view.but(status=self._stop.status or view.status)

    def _review_again(self) -> tuple[str, ...]:
        """The manifest and settings are not source, so nothing else notices an edit made while probes ran."""
        before = self._review.disk.definition
        try:
            disk = read_definition(self._run.root, before.manifest_path, before)
        except UnusableError as error:
            return error.problems
        self._review = self._review.but(disk=disk)
        return ()

    def _probe(self, units: list[PlannedCheck]) -> None:
        # An attempt that reuses everything never pays for these imports.
        from preflight_tui.admission.change_detector import ChangeDetector
        from preflight_tui.admission.probing import Probing
        from preflight_tui.process.supervisor import Supervisor

        with closing(Supervisor(self._lock, self._stop)) as host:
            units = self._prepare(units, host)
            if not units:
                return
            detector = ChangeDetector(self._snapshot, self._store)
            jobs = self._request.jobs or self._review.definition.settings.jobs
            Probing(self._snapshot, self._planner.probers, self._recorder, host, detector, jobs, self._stop).carry_out(
                units
            )
        self._snapshot = detector.latest
        if blocker := detector.changed.get("workspace"):
            for phase in self._workers:
                self._recorder.report(gate("source", phase, (blocker,)))

    def _prepare(self, units: list[PlannedCheck], host: Host) -> list[PlannedCheck]:
        """Ask each worker for its policy, and return the units that can be probed."""
        from preflight_tui.reporting.failure import Failure
        from preflight_tui.reporting.hints import hints_for

        refusals: dict[str, Blocker] = {}
        for worker_id, adapter in {unit.result.worker: unit.adapter for unit in units if unit.adapter}.items():
            try:
                adapter.prepare(host)
            except BlockedError as error:
                refusals[worker_id] = error.blocker
            except StartError as error:
                refusals[worker_id] = Blocker(reason=str(error), recovery="Install the agent again.")
        if any(unit.adapter and unit.adapter.worker.provider == "opencode" for unit in units):
            units = self._absorb_rewrites(units)
        for unit in units:
            if blocker := refusals.get(unit.result.worker):
                withdraw_receipt(self._store, unit.result)
                blocker = blocker.but(reason=Redactor(unit.prober.environment.secrets).text(blocker.reason))
                hints = hints_for(Failure(blocker.reason, project=self._run.project))
                self._recorder.report(unit.result.but(status=Status.BLOCKED, blockers=(blocker,), hints=hints))
        return [unit for unit in units if unit.result.worker not in refusals]

    def _absorb_rewrites(self, units: list[PlannedCheck]) -> list[PlannedCheck]:
        """OpenCode rewrites its configuration as it loads it. Start from what it left, and say so."""
        old, new = self._snapshot, self._snapshot.again()
        if not any(new.drift(unit.result.bindings, unit.result.name, self._store) for unit in units):
            return units
        if old.own("source").digest != new.own("source").digest:
            change = describe("source", old.own("source"), new.own("source"), self._run.project)
            self._request.on_note(f"OpenCode adds $schema to the configuration that it loads, so {change}.")
        self._snapshot = new
        return self._planner.plan(new)
