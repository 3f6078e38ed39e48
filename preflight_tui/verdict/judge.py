"""The pure functions from evidence to a verdict."""

from collections.abc import Sequence

from preflight_tui.agents.reading import configured_workers, has_worker_probes
from preflight_tui.agents.worker import Worker
from preflight_tui.common.status import PHASES, Phase, Status, overall
from preflight_tui.manifest.definition import Definition
from preflight_tui.state.journal import phase_receipt_name
from preflight_tui.state.launches import Launch
from preflight_tui.verdict.items import AGENT_GATE, DESIGN_READS_GATE, PhaseItems
from preflight_tui.verdict.scope import Scope
from preflight_tui.verdict.verdict import Evidence, Item, PhaseVerdict, Verdict


def judge_run(evidence: Evidence, stopped: Status | None = None) -> Verdict:
    """The run as it stands: every phase that has been attempted, the approval, and any held launch.

    `stopped` says why a command that was asked for an attempt did not make one.
    """
    phases = tuple(_judge_phase(evidence, phase, None) for phase in PHASES)
    statuses = [phase.status for phase in phases if phase.is_attempted]
    is_unapproved = evidence.review.blockers and not evidence.review.is_first_use
    if is_unapproved or any(launch.state == "held" for launch in evidence.launches):
        statuses.append(Status.BLOCKED)
    return Verdict(stopped or _unless_paused(overall(statuses), evidence), phases, evidence)


def judge_attempt(evidence: Evidence, scope: Scope, stopped: Status | None = None) -> Verdict:
    """What the latest attempt was asked for. Only what it probed or reused itself counts towards READY."""
    phases = tuple(_judge_phase(evidence, phase, scope if phase in scope.phases else None) for phase in PHASES)
    statuses = [_status_of_what_was_asked(phase, evidence, scope) for phase in phases if phase.phase in scope.phases]
    return Verdict(stopped or _unless_paused(overall(statuses), evidence), phases, evidence)


def phase_workers(definition: Definition, phase: Phase, launches: Sequence[Launch]) -> list[Worker]:
    """The phase's workers in the settings or, if it has none there, the worker of its latest launch."""
    launched = [launch.worker for launch in launches if launch.worker.phase == phase][-1:]
    if not has_worker_probes(definition, phase):  # the agent gate of a past launch must not block what needs no agent
        launched = [worker for worker in launched if not worker.rehearsed]
    return configured_workers(definition, phase) or launched


def _judge_phase(evidence: Evidence, phase: Phase, scope: Scope | None) -> PhaseVerdict:
    if scope and scope.worker:
        workers = [scope.worker]
    else:
        workers = phase_workers(evidence.review.definition, phase, evidence.launches)
    maker = PhaseItems(evidence, phase, is_latest_only=bool(scope))
    shared = (*maker.review_gates(), *maker.file_gates(), *maker.steps())
    items = (*shared, *maker.worker_gates(workers), *maker.checks(workers))
    progress, receipt = evidence.state.phases.get(phase), None
    if progress and progress.status is Status.READY:
        receipt = evidence.run.store.folder / phase_receipt_name(progress.attempt, phase)
    own_status = maker.after_resume(progress.status) if progress else Status.PENDING
    status = _unless_paused(overall([own_status, *(item.status for item in items)]), evidence)
    return PhaseVerdict(phase, status, items, tuple(workers), bool(progress), receipt)


def _status_of_what_was_asked(phase: PhaseVerdict, evidence: Evidence, scope: Scope) -> Status:
    progress = evidence.state.phases.get(phase.phase)
    if progress and progress.attempt == evidence.state.attempt:
        return overall([progress.status, *(item.status for item in phase.items if _is_asked(item, scope))])
    # An attempt at some checks leaves out the phases that have none of them.
    is_left_out = scope.only and not any(_is_asked(item, scope) for item in phase.checks)
    return Status.READY if is_left_out else Status.PENDING


def _is_asked(item: Item, scope: Scope) -> bool:
    if item.check:
        return scope.selects(item.check)
    if item.blockers:  # an agent that does not start blocks its gate, whatever it was started for
        return True
    return item.name not in (DESIGN_READS_GATE, AGENT_GATE) or scope.selects_worker_gate(item.name)


def _unless_paused(status: Status, evidence: Evidence) -> Status:
    return Status.PAUSED if evidence.paused_in else status
