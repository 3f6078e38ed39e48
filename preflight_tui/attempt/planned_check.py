"""An attempt's work: each check for each of its workers, with all that it is bound to."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from preflight_tui.agents.base import Prober, WorkerProber, load_agent
from preflight_tui.agents.worker import Worker
from preflight_tui.attempt.check_places import cwd_blockers, paths_blockers
from preflight_tui.attempt.fixtures import fixture_blockers
from preflight_tui.attempt.probers import Probers
from preflight_tui.common.blockers import BlockedError, Blocker, Kind
from preflight_tui.common.files import digest
from preflight_tui.common.status import Phase, Status
from preflight_tui.contracts.proof import contract_blockers
from preflight_tui.manifest.manifest import Check, ProofContract
from preflight_tui.manifest.settings import AGENTS
from preflight_tui.state.receipts import Fingerprint
from preflight_tui.state.results import Result
from preflight_tui.toolchains.base import Binding, Call
from preflight_tui.verdict.snapshot import Snapshot
from preflight_tui.verdict.verdict import AGENT_GATE, DESIGN_READS_GATE, WORKER_GATE
from preflight_tui.workspace.room import Room


@dataclass
class PlannedCheck:
    """One check for one worker, or for the runner. If `check` is None, it is a gate that needs the worker."""

    result: Result
    """It is replaced as the probes start and end."""
    check: Check | None
    prober: Prober
    adapter: WorkerProber | None
    fingerprints: dict[str, Fingerprint] = field(default_factory=dict)
    receipt: Result | None = None
    """If it has one, its command is not run. The agent is only asked whether it would run it."""

    @property
    def is_agent_gate(self) -> bool:
        return not self.check and self.result.name == AGENT_GATE

    @property
    def source_paths(self) -> list[str] | None:
        """The patterns for the source that must not change while it is probed. None is all of it."""
        if self.check:
            return self.check.paths
        return [] if self.is_agent_gate else None

    @property
    def needs_copy(self) -> bool:
        return self.check.copy if self.check else self.result.name == DESIGN_READS_GATE


def plan_check(check: Check, workers: Sequence[Worker], probers: Probers, snapshot: Snapshot) -> Iterator[PlannedCheck]:
    """Yields one for each worker, or one for the runner. Any that must not be probed already has its blockers."""
    blockers = tuple(_reasons_not_to_probe(check, workers, snapshot))
    blank = Result(kind="check", name=check.id, phase=check.phase, status=Status.PENDING, blockers=blockers)
    if check.execution == "runner" or not workers:
        yield _bound(PlannedCheck(blank, check, probers.runner, None), probers, snapshot)
    else:
        yield from (_for_worker(blank, check, worker, probers, snapshot) for worker in workers)


def plan_worker_gate(
    name: str, phase: Phase, workers: Sequence[Worker], probers: Probers, snapshot: Snapshot
) -> Iterator[PlannedCheck]:
    blank = Result(kind="gate", name=name, phase=phase, status=Status.PENDING)
    return (_for_worker(blank, None, worker, probers, snapshot) for worker in workers)


def _for_worker(
    blank: Result, check: Check | None, worker: Worker, probers: Probers, snapshot: Snapshot
) -> PlannedCheck:
    result = blank.but(worker=worker.id, role=worker.role)
    try:
        adapter = probers.prober(worker)
    except BlockedError as error:
        stopped = result if result.blockers else result.but(blockers=(error.blocker,), stopped_by=WORKER_GATE)
        return PlannedCheck(stopped, check, probers.runner, None)
    return _bound(PlannedCheck(result, check, adapter, adapter), probers, snapshot)


def _bound(planned: PlannedCheck, probers: Probers, snapshot: Snapshot) -> PlannedCheck:
    fingerprints, blockers = planned.fingerprints, planned.result.blockers
    fingerprints["environment"] = Fingerprint(planned.prober.environment.binding)
    if adapter := planned.adapter:
        traits = {"command": adapter.worker.id, "model": adapter.facts.model, "policy": adapter.facts.sandbox}
        traits["options"] = digest(adapter.worker.options)  # a stored launch's worker has its secrets masked
        if adapter.worker.program:
            traits["wrapper"] = digest([adapter.worker.wrapper, adapter.worker.program])
        traits |= adapter.traits
        if planned.is_agent_gate:
            traits |= adapter.launch_traits()
        fingerprints["worker"] = Fingerprint.of_values(traits)
        fingerprints["worker files"] = snapshot.of_binding(Binding("worker files", tuple(adapter.files())))
    if planned.check:
        snapshot.start_listing()
        call = probers.call(planned.check, planned.prober)
        tools = list(_tool_bindings(call, probers, snapshot))
        blockers += tuple(blocker for each in probers.toolchains for blocker in each.blockers(call, snapshot))
        fingerprints |= snapshot.bound_to(planned.check)
        fingerprints |= {binding.name: snapshot.of_binding(binding) for binding in tools}
    elif planned.result.name == DESIGN_READS_GATE:
        fingerprints |= {name: snapshot.named(name) for name in ("design files", "helpers")}
    room = Room.for_temporary_files(planned.prober.environment.values)
    if not room.is_free():
        blockers += (Blocker(Kind.NO_SPACE, room.shortage, "Free some space there, or point TMPDIR elsewhere."),)
    bindings = {name: each.digest for name, each in fingerprints.items()}
    planned.result = planned.result.but(bindings=bindings, room=(room,), blockers=blockers)
    return planned


def _tool_bindings(call: Call, probers: Probers, snapshot: Snapshot) -> Iterator[Binding]:
    yield Binding("executable", (call.executable,) if call.executable and os.path.isfile(call.executable) else ())
    for toolchain in probers.toolchains:
        yield from toolchain.bindings(call, snapshot)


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
