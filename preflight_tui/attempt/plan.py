"""What an attempt can settle without a probe, and the tasks that are left, with all that they are bound to."""

import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from preflight_tui.agents.base import Prober, WorkerProber, load_agent
from preflight_tui.agents.instructions import usual_instruction_files
from preflight_tui.agents.worker import Worker
from preflight_tui.attempt.base import Attempt
from preflight_tui.attempt.gates import BOUND_TO, design_gates, file_gates
from preflight_tui.attempt.pins import fixture_blockers
from preflight_tui.attempt.places import cwd_blockers, paths_blockers
from preflight_tui.attempt.probers import Probers
from preflight_tui.attempt.reuse import Reuse
from preflight_tui.attempt.tasks import AgentGateTask, CheckTask, DesignReadsTask, NeedTask, Task
from preflight_tui.common.blockers import BlockedError, Blocker, Kind
from preflight_tui.common.files import digest
from preflight_tui.common.status import Phase, Status
from preflight_tui.common.text import shown
from preflight_tui.contracts.proof import contract_blockers
from preflight_tui.manifest.manifest import Check, ProofContract
from preflight_tui.manifest.settings import AGENTS, COMMAND, Need
from preflight_tui.state.receipts import Fingerprint
from preflight_tui.state.results import Result
from preflight_tui.toolchains.base import Binding, Call
from preflight_tui.verdict.review import gate
from preflight_tui.verdict.snapshot import MAY_CHANGE_DURING_PROBES, Snapshot
from preflight_tui.verdict.verdict import AGENT_GATE, DESIGN_READS_GATE, WORKER_GATE
from preflight_tui.workspace.room import Room


class Planner:
    def __init__(self, attempt: Attempt, probers: Probers, *, is_set_up: bool, is_mending: bool) -> None:
        """Unless every setup step is done, only the gates are reported."""
        self.attempt, self.probers, self._is_set_up = attempt, probers, is_set_up
        self._reuse = Reuse(attempt.run, attempt.before, force=attempt.request.force, is_mending=is_mending)

    def plan(self) -> list[Task]:
        """Report the gates, the refusals and what is reused, and return the tasks that need a probe."""
        attempt, to_probe = self.attempt, []
        for task in self._tasks(*self._report_gates()):
            if self._is_proven(task):
                continue
            attempt.save_fingerprints(task.fingerprints)
            receipt = self._reuse.take_or_withdraw(task)
            if not receipt:
                status = Status.BLOCKED if task.result.blockers else Status.PENDING
                result = attempt.report(task.result.but(status=status, ran_because=self._reuse.why_not(task)))
                if status is Status.PENDING:
                    to_probe.append(task.but(result=result))
            elif isinstance(task, CheckTask) and self._reuse.must_ask(task):
                to_probe.append(task.but(result=attempt.report(task.result), receipt=receipt))
            else:
                attempt.report(receipt)
        for worker_id, prober in (*self.probers.of_workers.items(), ("", self.probers.runner)):
            attempt.report_facts(worker_id, prober.facts)
        return to_probe

    def _is_proven(self, task: Task) -> bool:
        """Whether this very attempt has already probed it, and that pass still holds."""
        own = self.attempt.results.get(task.result.key)
        if not own or own.status is not Status.READY or own.reused_from:
            return False
        return not self.attempt.snapshot.changes_since(own, self.attempt.store, MAY_CHANGE_DURING_PROBES)

    def _report_gates(self) -> tuple[list[Phase], list[Phase]]:
        """Returns the phases whose checks may be probed, and those whose design may be read."""
        attempt = self.attempt
        for phase in attempt.workers:
            for result in attempt.review.gates(phase):
                attempt.report(result)
        phases = [phase for phase in attempt.workers if attempt.review.allows(phase)]
        if not phases:
            return [], []
        files = [self._report_gate(result) for result in file_gates(attempt.snapshot, phases)]
        designs = [self._report_gate(result) for result in design_gates(attempt.snapshot, phases)]
        if not attempt.request.scope.runner_only:
            self._report_worker_gates(phases)
        if not self._is_set_up or any(result.blockers for result in files):
            return [], []
        return phases, [result.phase for result in designs if not result.blockers]

    def _report_gate(self, result: Result) -> Result:
        attempt = self.attempt
        if result.name == "design" and not result.blockers and not attempt.workers[result.phase]:
            result = result.but(summary=f"{result.summary}; no worker, so reads are skipped")
        fingerprints = {name: attempt.snapshot.named(name) for name in BOUND_TO[result.name]}
        return attempt.report(result.but(bindings=attempt.save_fingerprints(fingerprints)))

    def _report_worker_gates(self, phases: Sequence[Phase]) -> None:
        """A launch needs its prober even if it has no check. A worker that can't have one blocks a gate."""
        for worker in (worker for phase in phases for worker in self.attempt.workers[phase]):
            try:
                self.probers.of_worker(worker)
            except BlockedError as error:
                result = gate(WORKER_GATE, worker.phase, (error.blocker,))
                self.attempt.report(result.but(worker=worker.id, role=worker.role))

    def _tasks(self, phases: Sequence[Phase], design_phases: Sequence[Phase]) -> Iterator[Task]:
        scope, workers = self.attempt.request.scope, self.attempt.workers
        for phase in phases if scope.selects_worker_gate(AGENT_GATE) else ():
            yield from (self.gate_task(AGENT_GATE, worker) for worker in workers[phase] if worker.rehearsed)
        for worker in (worker for phase in phases for worker in workers[phase]):
            needs = (need for need in worker.needs.entries if scope.selects_worker_gate(need.gate))
            yield from (self.gate_task(need.gate, worker, need) for need in needs)
        for phase in design_phases if scope.selects_worker_gate(DESIGN_READS_GATE) else ():
            yield from (self.gate_task(DESIGN_READS_GATE, worker) for worker in workers[phase])
        for check in self.attempt.definition.manifest.checks:
            if check.phase in phases and scope.selects(check):
                yield from self._check_tasks(check, workers[check.phase])

    def gate_task(self, name: str, worker: Worker, need: Need | None = None) -> Task:
        """The agent gate, the design reads or a need, for one worker."""
        result = Result("gate", name, worker.phase, Status.PENDING, worker=worker.id, role=worker.role)
        try:
            prober = self.probers.of_worker(worker)
        except BlockedError as error:
            return Task(_stopped_by_worker(result, error), self.probers.runner)
        if need:
            task = NeedTask(result.but(blockers=tuple(_without_a_rehearsal(worker))), prober=prober, need=need)
            return _bound(task, self._launch_fingerprints(prober, prober.files_behind(need)))
        if name == AGENT_GATE:
            return _bound(AgentGateTask(result, prober), self._launch_fingerprints(prober))
        design = {each: self.attempt.snapshot.named(each) for each in ("design files", "helpers")}
        return _bound(DesignReadsTask(result, prober), self._prober_fingerprints(prober, {}) | design)

    def _launch_fingerprints(self, prober: WorkerProber, needed: Sequence[Path] = ()) -> dict[str, Fingerprint]:
        """What binds the agent gate or, with the files behind it, a need."""
        paths = (*usual_instruction_files(self.attempt.run.project), *needed)
        files = Binding("instructions and skills", tuple(map(str, paths)))
        own = {files.name: self.attempt.snapshot.of_binding(files)}
        return self._prober_fingerprints(prober, prober.launch_traits()) | own

    def _check_tasks(self, check: Check, workers: Sequence[Worker]) -> Iterator[Task]:
        """One for each worker, or one for the runner. Any that must not be probed already has its blockers."""
        blockers = tuple(_reasons_not_to_probe(check, workers, self.attempt.snapshot))
        result = Result("check", check.id, check.phase, Status.PENDING, blockers=blockers)
        if check.execution == "runner" or not workers:
            yield self._check_task(check, result, self.probers.runner)
            return
        for worker in workers:
            own = result.but(worker=worker.id, role=worker.role)
            if check.tool:
                own = own.but(blockers=(*blockers, *_without_a_rehearsal(worker)))
            try:
                prober = self.probers.of_worker(worker)
            except BlockedError as error:
                yield CheckTask(own if blockers else _stopped_by_worker(own, error), self.probers.runner, check=check)
            else:
                yield self._check_task(check, own, prober)

    def _check_task(self, check: Check, result: Result, prober: Prober) -> Task:
        snapshot, toolchains = self.attempt.snapshot, self.probers.toolchains
        fingerprints = self._prober_fingerprints(prober, {})
        snapshot.start_listing()
        if check.tool:
            return _bound(CheckTask(result, prober, check=check), fingerprints | snapshot.bound_to(check))
        call = self.probers.call(check, prober)
        tools = [_executable(call), *(binding for each in toolchains for binding in each.bindings(call, snapshot))]
        blockers = (*result.blockers, *(blocker for each in toolchains for blocker in each.blockers(call, snapshot)))
        fingerprints |= snapshot.bound_to(check)
        fingerprints |= {binding.name: snapshot.of_binding(binding) for binding in tools}
        return _bound(CheckTask(result.but(blockers=blockers), prober, check=check), fingerprints)

    def _prober_fingerprints(self, prober: Prober, more_traits: Mapping[str, str]) -> dict[str, Fingerprint]:
        fingerprints = {"environment": Fingerprint(prober.environment.binding)}
        if isinstance(prober, WorkerProber):
            worker = prober.worker
            traits = {"command": worker.id, "model": prober.facts.model, "policy": prober.facts.sandbox}
            traits["options"] = digest(worker.options)  # a stored launch's worker has its secrets masked
            if worker.program:
                traits["wrapper"] = digest([worker.wrapper, worker.program])
            fingerprints["worker"] = Fingerprint.of_values({**traits, **prober.traits, **more_traits})
            files = Binding("worker files", tuple(prober.files()))
            fingerprints["worker files"] = self.attempt.snapshot.of_binding(files)
        return fingerprints


def _bound(task: Task, fingerprints: Mapping[str, Fingerprint]) -> Task:
    """The task with its bindings, and with the free space that its temporary files need."""
    room, blockers = Room.for_temporary_files(task.prober.environment.values), task.result.blockers
    if not room.is_free():
        blockers += (Blocker(Kind.NO_SPACE, room.shortage, "Free some space there, or point TMPDIR elsewhere."),)
    bindings = {name: each.digest for name, each in fingerprints.items()}
    result = task.result.but(bindings=bindings, room=(room,), blockers=blockers)
    return task.but(result=result, fingerprints=fingerprints)


def _stopped_by_worker(result: Result, error: BlockedError) -> Result:
    return result.but(blockers=(error.blocker,), stopped_by=WORKER_GATE)


def _without_a_rehearsal(worker: Worker) -> Iterator[Blocker]:
    """Only a rehearsal sees what an agent is given, and can have it call a tool."""
    if worker.rehearsed:
        return
    if worker.provider == COMMAND:
        reason = f"{shown(worker.executable)} is no agent that Preflight knows, so nothing shows what it is given"
        yield Blocker(Kind.UNPROVABLE, reason, "Set the role's `provider` if it is one, or else take this out.")
    else:
        reason = f"the {worker.role} worker has `probe: helper`, and only a rehearsal sees what an agent is given"
        yield Blocker(Kind.UNPROVABLE, reason, "Take `probe: helper` out of the settings.")


def _executable(call: Call) -> Binding:
    return Binding("executable", (call.executable,) if call.executable and os.path.isfile(call.executable) else ())


def _reasons_not_to_probe(check: Check, workers: Sequence[Worker], snapshot: Snapshot) -> Iterator[Blocker]:
    if check.execution == "worker" and not workers:
        command = ", ".join(load_agent(AGENTS[0]).starter_command)
        path = snapshot.definition.settings_path
        yield Blocker(
            Kind.NO_WORKER,
            f"it must run in a worker, and the {check.phase} phase has none",
            f"Add one under `workers:` in {path}, such as `builder: {{phase: {check.phase}, "
            f"command: [{command}]}}`, and approve. Or launch through `preflight exec`.",
            file=path,
        )
    if isinstance(check.contract, ProofContract):
        yield from contract_blockers(check.contract)
    yield from cwd_blockers(check, snapshot)
    yield from paths_blockers(check, snapshot)
    yield from fixture_blockers(check, snapshot)
