"""The JSON report. Programs read it: add fields freely, but never change or remove one."""

from collections.abc import Iterable, Sequence
from typing import Any

from preflight_tui.agents.worker import Facts
from preflight_tui.common.status import Status
from preflight_tui.reporting.debrief import debrief_report
from preflight_tui.reporting.inventory import inventory_report
from preflight_tui.state.launches import Launch, Recording
from preflight_tui.state.results import Probe
from preflight_tui.verdict.verdict import DESIGN_READS_GATE, Item
from preflight_tui.verdict.view import PhaseView, RunView

SCHEMA = 1


def report(view: RunView) -> dict[str, Any]:
    gates = [item for item in view.items if item.kind == "gate"]
    steps = {item.name: item for item in view.items if item.step}.values()  # every phase has them all
    return {
        "schema": SCHEMA,
        "status": view.status.value,
        "errors": list(dict.fromkeys([*view.errors, *_errors([*gates, *steps])])),
        "project": str(view.root),
        "attempt": view.attempt,
        "phases": {phase.phase: _phase(phase) for phase in view.phases},
        "gates": [_item(item, view) for item in gates],
        "setup": [_item(item, view) | {"phase": None} for item in steps],
        "checks": [_item(item, view) for item in view.items if item.kind == "check"],
        "workers": _workers(view),
        "design": _design(view),
        "launches": [_launch(launch, view) for launch in view.launches],
        "damaged_launches": list(view.damaged_launches),
    }


def launch_report(view: RunView, cause: str | None, *, is_held: bool = False) -> dict[str, Any]:
    """`cause` says why nothing was launched."""
    return report(view) | {"launched": not cause, "held": is_held, "cause": cause}


def report_of_all(views: Iterable[RunView]) -> dict[str, Any]:
    return {"schema": SCHEMA, "projects": list(map(report, views))}


def _phase(phase: PhaseView) -> dict[str, Any]:
    return {
        "status": phase.status.value,
        "errors": _errors(phase.items),
        "receipt": str(phase.receipt) if phase.receipt else None,
        "staled_by": phase.staled_by.id if phase.staled_by else None,
    }


def _errors(items: Sequence[Item]) -> list[str]:
    """What blocks the gates among the items, and then the setup steps."""
    of_gates = [blocker.reason for item in items if item.kind == "gate" for blocker in item.blockers]
    of_steps = [f"setup step {item.name}: {blocker.reason}" for item in items if item.step for blocker in item.blockers]
    return of_gates + of_steps


def _item(item: Item, view: RunView) -> dict[str, Any]:
    return {
        "id": item.name,
        "phase": item.phase,
        **({"execution": item.check.execution, "copy": item.check.copy} if item.check else {}),
        "status": item.status.value,
        "reused": item.is_reused,
        "age_seconds": item.age,
        "stopped_by": item.stopped_by,
        "ran_because": item.ran_because,
        "changed_since": list(item.changed),
        "kind": item.blockers[0].kind.value if item.blockers else None,
        "reason": item.reason or ("not run" if item.status is Status.PENDING else None),
        "key_line": item.key_line or None,
        "recovery": item.check.recovery if item.check else "\n".join(item.recoveries),
        "next_steps": item.recoveries,
        "summary": "; ".join(filter(None, (result.summary for result in item.results))),
        "hints": list(map(str, item.hints)),
        "warnings": item.warnings,
        "probes": [
            {
                "context": probe.context,
                "role": result.role,
                "status": probe.status.value,
                "exit_code": probe.exit_code,
                "timed_out": probe.timed_out,
                "key_line": probe.key_line or None,
                "duration_seconds": probe.duration,
                "log": str(view.folder / probe.log),
                "argv": list(probe.argv),
            }
            for result, probe in item.probes
        ],
        "withheld": view.withheld(item),
    }


def _launch(launch: Launch, view: RunView) -> dict[str, Any]:
    recording, log = launch.recording or Recording(launch.pid, launch.born), view.log_of(launch)
    own_items = [item for item in view.rows if item.launch == launch and item.kind != "launch"]
    return {
        "id": launch.id,
        "role": launch.worker.role,
        "phase": launch.worker.phase,
        "provider": launch.worker.provider,
        "pid": launch.pid,
        "status": launch.state,
        "cause": launch.cause,
        "errors": [blocker.reason for blocker in launch.blockers],
        "warnings": list(launch.warnings),
        "checks": [_item(item, view) for item in own_items],
        "started": launch.started,
        "ended": recording.ended,
        "outcome": launch.outcome,
        "exit_code": recording.exit_code,
        "signal": recording.signal,
        "timed_out": recording.timed_out,
        "head_before": recording.head_before,
        "head_after": recording.head_after,
        "changed_files": None if recording.changed_files is None else list(recording.changed_files),
        "changed_count": recording.changed_count,
        "log": str(log) if log else None,
        "notes": list(recording.all_notes),
        "debrief": debrief_report(recording.debrief) if recording.debrief else None,
    }


def _workers(view: RunView) -> list[dict[str, Any]]:
    ran = [(result, probe) for item in view.rows for result, probe in item.probes if probe.has_run]
    # That an agent starts, and what it is given, say nothing of its permissions.
    probes = [
        (result.worker, probe) for result, probe in ran if result.kind != "gate" or result.name == DESIGN_READS_GATE
    ]
    probed = {worker_id for worker_id, _ in probes}
    shown = {worker.id for phase in view.phases for worker in phase.workers} | {result.worker for result, _ in ran}
    inventories = {each.worker: each.inventory for item in view.rows for each in item.results if each.inventory}
    return [
        {
            "role": facts.role,
            "provider": facts.provider,
            "probe": facts.method,
            "model": facts.model,
            "sandbox": facts.sandbox,
            "withheld": list(facts.withheld),
            "permissions_checked": worker_id in probed,
            "sandbox_attested": _is_attested(facts, [probe for own, probe in probes if own == worker_id]),
            "given": inventory_report(inventories[worker_id]) if worker_id in inventories else None,
        }
        for worker_id, facts in view.facts.items()
        if worker_id and worker_id in shown
    ]


def _is_attested(facts: Facts, probes: list[Probe]) -> bool:
    """A rehearsal goes by what its commands found, since a rule may let one out of the sandbox."""
    if facts.is_rehearsed:
        return {probe.was_sandboxed for probe in probes} - {None} == {True}
    return bool(probes) and facts.has_os_sandbox


def _design(view: RunView) -> list[dict[str, Any]]:
    cases = next((phase.design for phase in view.phases if phase.design), [])
    return [case.data() for case in cases]
