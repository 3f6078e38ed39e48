"""One attempt: approval, files, design, workspace probes, copy probes, receipts."""

import time
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path

from preflight_tui.admission import gates
from preflight_tui.admission.request import Request, Stop
from preflight_tui.admission.reuse import Reuse
from preflight_tui.admission.units import Crew, Unit
from preflight_tui.common.errors import BlockedError, UnusableError
from preflight_tui.common.text import listed
from preflight_tui.common.verdict import Blocker, Phase, Status
from preflight_tui.manifest.definition import read_definition
from preflight_tui.observe.compose import phase_workers
from preflight_tui.observe.observer import Observer, view_of
from preflight_tui.observe.review import Review, gate, review
from preflight_tui.observe.run import Run
from preflight_tui.observe.survey import Survey, describe
from preflight_tui.observe.view import RunView
from preflight_tui.process.command import Host, StartError, StoppedError
from preflight_tui.process.redaction import Redactor
from preflight_tui.state import receipts, retention
from preflight_tui.state.controls import write_approval
from preflight_tui.state.journal import Follower, Journal
from preflight_tui.state.launches import read_launches
from preflight_tui.state.ledger import INCIDENTS, Ended, Inspected, Ledger, Progress, Reported
from preflight_tui.state.lock import attempt_lock
from preflight_tui.state.results import Result
from preflight_tui.workers.worker import configured_workers
from preflight_tui.workspace import scratch
from preflight_tui.workspace.identity import Identities
from preflight_tui.workspace.outputs import own_outputs


def attempt(run: Run, request: Request, interrupted: Callable[[], bool] = bool) -> RunView:
    """Its view is READY only by what this very attempt probed or reused."""
    reviewed = review(run)
    require_known(reviewed, request)
    if reviewed.is_first_use and request.may_approve_first_use:
        write_approval(run.store, reviewed.disk.definition)
        reviewed = replace(reviewed, approved=reviewed.disk.definition)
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
    return replace(Observer(run).view(), status=stop.status or Status.INTERRUPTED)


def require_known(reviewed: Review, request: Request) -> None:
    checks = (*reviewed.definition.manifest.checks, *reviewed.disk.definition.manifest.checks)
    known = list(dict.fromkeys(check.id for check in checks if request.scope.selects(check)))
    for name in request.scope.only:
        if name not in known:
            others = dict.fromkeys(c.id for c in checks if replace(request.scope, only=()).selects(c))
            raise UnusableError(f"--only: no check {name!r} is among those asked for: {listed(others, 20) or 'none'}.")


class _Attempt:
    def __init__(self, run: Run, request: Request, reviewed: Review, stop: Stop, lock: int) -> None:
        self._run, self._request, self._review, self._stop, self._lock = run, request, reviewed, stop, lock
        self._store, self._scope, self._definition = run.store, request.scope, reviewed.definition
        self._launches = read_launches(self._store)
        selected = {check.phase for check in self._definition.manifest.checks if self._scope.selects(check)}
        self._workers = {
            phase: [self._scope.worker]
            if self._scope.worker
            else phase_workers(self._definition, phase, self._launches)
            for phase in self._scope.phases
            if phase in selected or not self._scope.only or not selected
        }
        before = Follower(self._store).latest()
        self._reuse = Reuse(run, before, force=request.force)
        self._number = before.attempt + 1
        opening = self._opening(before)
        self._identities = Identities(receipts.load_hashes(self._store))
        self._survey = Survey(run.project, self._definition, self._identities, opening.outputs)
        self._crew = Crew(run.project, self._definition, request.environment)
        self._saved: set[str] = set()
        self._journal = Journal(self._store, opening)

    def close(self) -> None:
        self._journal.close()

    def carry_out(self) -> RunView:
        scratch.sweep(self._run.root)
        problems: tuple[str, ...] = ()
        with suppress(StoppedError):
            if units := self._plan():
                self._probe(units)
                problems = self._review_again()
        if self._identities.has_news:
            receipts.save_hashes(self._store, self._identities.worth_keeping())
        ended = Ended(status=self._stop.status or Status.READY)
        ledger = self._journal.ledger_after(ended)
        view = view_of(self._run, ledger, self._review, self._survey, self._scope)
        for phase in map(view.phase, self._workers):
            receipt = receipts.PhaseReceipt(
                phase=phase.phase,
                status=phase.status,
                blockers=tuple(blocker for item in phase.items for blocker in item.blockers),
                results=tuple(result for item in phase.items for result in item.results),
            )
            self._store.write(receipts.phase_receipt_name(self._number, phase.phase), receipt)
        self._journal.append(ended)
        retention.prune(self._store, ledger)
        if problems:
            raise UnusableError(*problems)
        return replace(view, status=self._stop.status or view.status)

    def _review_again(self) -> tuple[str, ...]:
        """The manifest and settings are not source, so nothing else notices an edit made while probes ran."""
        try:
            disk = read_definition(self._run.root, self._review.disk.definition.manifest_path)
        except UnusableError as error:
            return error.problems
        self._review = replace(self._review, disk=disk)
        return ()

    def _opening(self, before: Ledger) -> Ledger:
        """The earlier results that still have a check and a worker to belong to."""
        settings, checks = self._definition.settings, self._definition.manifest.checks
        known = {worker.id for role in settings.workers.values() for worker in configured_workers(settings, role.phase)}
        known |= {"", *(launch.worker.id for launch in self._launches)}
        now = {"", *(worker.id for workers in self._workers.values() for worker in workers)}
        names = {(check.phase, check.id) for check in checks}

        def is_kept(result: Result) -> bool:
            if result.kind == "gate" and result.name in INCIDENTS:
                is_skipped = result.name == "worker" and self._scope.runner_only
                return is_skipped or not (result.phase in self._workers and result.worker in now)
            return result.kind == "gate" or (result.phase, result.name) in names

        outputs = {*own_outputs(), *self._request.outputs, *(p for p in before.outputs if Path(p).exists())}
        return Ledger(
            attempt=self._number,
            started=time.time(),
            trigger=self._request.trigger,
            phases=before.phases | dict.fromkeys(self._workers, Progress(attempt=self._number, status=Status.RUNNING)),
            results={key: r for key, r in before.results.items() if r.worker in known and is_kept(r)},
            workers={key: facts for key, facts in before.workers.items() if key in known},
            outputs=tuple(
                sorted(path for path in outputs if Path(path).is_relative_to(self._run.project.repository.top))
            ),
        )

    def _report(self, result: Result) -> Result:
        result = result.but(attempt=self._number)
        self._journal.append(Reported(result=result))
        self._request.on_result(result)
        return result

    def _keep(self, facets: dict[str, receipts.Facet]) -> dict[str, str]:
        for facet in facets.values():
            if facet.digest not in self._saved:
                receipts.save_facet(self._store, facet)
                self._saved.add(facet.digest)
        return {name: facet.digest for name, facet in facets.items()}

    def _plan(self) -> list[Unit]:
        """Report all that can be settled without a probe, and return the rest."""
        pending = []
        for unit in self._units():
            self._keep(unit.facets)
            if receipt := self._reuse.receipt(unit):
                self._report(receipt)
                continue
            status = Status.BLOCKED if unit.result.blockers else Status.PENDING
            unit.result = self._report(unit.result.but(status=status, ran_because=self._reuse.why_not(unit)))
            pending += [unit] * (status is Status.PENDING)
        for worker_id, adapter in self._crew.adapters.items():
            self._journal.append(Inspected(worker=worker_id, facts=adapter.facts))
        self._journal.append(Inspected(worker="", facts=self._crew.runner.facts))
        return pending

    def _units(self) -> Iterator[Unit]:
        for result in (result for phase in self._workers for result in self._review.gates(phase)):
            self._report(result)
        phases = [phase for phase in self._workers if self._review.allows(phase)]
        if not phases:
            return
        files = [self._report_gate(result) for result in gates.file_gates(self._survey, phases)]
        designs = [self._report_gate(result) for result in gates.design_gates(self._survey, phases)]
        for phase in phases if not self._scope.runner_only else ():
            self._inspect_workers(phase)
        if any(
            result.blockers and not (result.name == "inputs" and self._survey.lacks_only_in_copy) for result in files
        ):
            return
        for result in designs if self._scope.selects(None) else ():
            if not result.blockers:
                yield from self._crew.units(None, result.phase, self._workers[result.phase], self._survey)
        for check in self._definition.manifest.checks:
            if check.phase in phases and self._scope.selects(check):
                yield from self._crew.units(check, check.phase, self._workers[check.phase], self._survey)

    def _report_gate(self, result: Result) -> Result:
        if result.name == "design" and not result.blockers and not self._workers[result.phase]:
            result = result.but(summary=f"{result.summary}; no worker, so reads are skipped")
        facets = {name: self._survey.own(name) for name in gates.BOUND_TO[result.name]}
        return self._report(result.but(bindings=self._keep(facets)))

    def _inspect_workers(self, phase: Phase) -> None:
        for worker in self._workers[phase]:
            try:
                self._crew.adapter(worker)
            except BlockedError as error:
                self._report(gate("worker", phase, (error.blocker,)).but(worker=worker.id, role=worker.role))

    def _probe(self, units: list[Unit]) -> None:
        # An attempt that reuses everything never pays for these imports.
        from preflight_tui.admission.probing import Probing
        from preflight_tui.admission.sentinel import Sentinel
        from preflight_tui.process.supervisor import Supervisor

        with closing(Supervisor(self._lock, self._stop)) as host:
            units = self._prepare(units, host)
            if not units:
                return
            sentinel = Sentinel(self._survey, self._store)
            jobs = self._request.jobs or self._definition.settings.jobs
            Probing(
                self._survey, self._crew, self._store, host, sentinel, self._number, jobs, self._stop, self._report
            ).carry_out(units)
        self._survey = sentinel.latest
        if blocker := sentinel.changed.get("workspace"):
            for phase in self._workers:
                self._report(gate("source", phase, (blocker,)))

    def _prepare(self, units: list[Unit], host: Host) -> list[Unit]:
        """Ask each worker for its policy, and return the units that can be probed."""
        from preflight_tui.reporting.hints import Failure, hints_for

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
                blocker = blocker.but(reason=Redactor(unit.prober.environment.secrets).text(blocker.reason))
                hints = hints_for(Failure(blocker.reason, project=self._run.project))
                self._report(unit.result.but(status=Status.BLOCKED, blockers=(blocker,), hints=hints))
        return [unit for unit in units if unit.result.worker not in refusals]

    def _absorb_rewrites(self, units: list[Unit]) -> list[Unit]:
        """OpenCode rewrites its configuration as it loads it. Start from what it left, and say so."""
        old, new = self._survey, self._survey.again()
        if not any(new.drift(unit.result.bindings, unit.result.name, self._store) for unit in units):
            return units
        if old.own("source").digest != new.own("source").digest:
            change = describe("source", old.own("source"), new.own("source"), self._run.project)
            self._request.on_note(f"OpenCode adds $schema to the configuration that it loads, so {change}.")
        self._survey = new
        return self._plan()
