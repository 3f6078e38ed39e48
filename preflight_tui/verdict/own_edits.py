"""Telling when a phase is STALE only because its own agent did its work."""

from preflight_tui.common.status import Status
from preflight_tui.state.launches import Launch, alongside
from preflight_tui.verdict.snapshot import GIT_BINDINGS
from preflight_tui.verdict.verdict import Evidence, PhaseVerdict

EDITABLE_BINDINGS = ("source", *GIT_BINDINGS)
"""The bindings that change when an agent edits, stages and commits."""

_EDITS = tuple(f"{name} changed" for name in EDITABLE_BINDINGS)


def staled_by(phase: PhaseVerdict, evidence: Evidence) -> Launch | None:
    """The phase's latest recorded launch, if all that made the phase STALE happened while that ran."""
    launches = [each for each in evidence.launches if each.recording and each.worker.phase == phase.phase]
    if phase.status is not Status.STALE or not launches:
        return None
    launch = launches[-1]
    assert launch.recording
    if alongside(launch, evidence.launches):  # the edits may be another agent's
        return None
    stale = [item for item in phase.items if item.status is Status.STALE]
    if not all(change.startswith(_EDITS) for item in stale for change in item.changed):
        return None
    admitted_in, before, left = max(launch.attempts or [0]), launch.recording.source_before, launch.recording.left
    results = (result for item in stale for result in item.results)
    held_at_start = all(result.attempt >= admitted_in or result.bindings.get("source") == before for result in results)
    is_as_left = bool(left) and all(evidence.digest_of(name) == digest for name, digest in left.items())
    return launch if held_at_start and (launch.state == "running" or is_as_left) else None
