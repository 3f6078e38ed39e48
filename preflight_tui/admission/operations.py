"""Approve, pause, resume and clean."""

from collections.abc import Callable

from preflight_tui.admission.attempt import attempt
from preflight_tui.admission.request import AttemptRequest
from preflight_tui.common.errors import UnusableError
from preflight_tui.common.status import PHASES, Status
from preflight_tui.manifest.definition import Definition
from preflight_tui.observe.judge import judge_run
from preflight_tui.observe.observer import Observer
from preflight_tui.observe.review import Review
from preflight_tui.observe.run import Run
from preflight_tui.observe.scope import Scope
from preflight_tui.observe.verdict import Verdict
from preflight_tui.state import retention
from preflight_tui.state.approval import write_approval
from preflight_tui.state.lock import attempt_lock
from preflight_tui.state.pause import write_pause
from preflight_tui.workspace import scratch

NOTHING_WAITS = "The launch that was refused is not waiting. Start it again."


def to_approve(reviewed: Review, *, only_plan: bool = False) -> Definition:
    disk = reviewed.disk
    if not only_plan:
        return disk.definition
    if not reviewed.approved:
        raise UnusableError("The manifest is not approved, so a plan can't be. Run `preflight approve`.")
    if not reviewed.approved.settings.plan:
        raise UnusableError("The approved settings name no plan. Set `plan` and run `preflight approve`.")
    if disk.definition.settings.plan != reviewed.approved.settings.plan:
        raise UnusableError("The settings now name another plan. Review that with `preflight approve`.")
    if disk.plan_problems:
        raise UnusableError(*disk.plan_problems)
    return reviewed.approved.with_plan_of(disk.definition)


def approve(run: Run, shown: Definition) -> None:
    """Store exactly what the operator was shown, whatever is on disk by now."""
    write_approval(run.store, shown)


def pause(run: Run) -> None:
    write_pause(run.store, paused=True)


def lift_pause(run: Run) -> None:
    """It also wakes held launches."""
    write_pause(run.store, paused=False)


def check_what_is_left(run: Run, request: AttemptRequest, interrupted: Callable[[], bool]) -> Verdict:
    """An attempt over the attempted phases that are not READY, or over all if none has been attempted."""
    before = judge_run(Observer(run).evidence())
    attempted = [phase for phase in before.phases if phase.is_attempted]
    left = tuple(phase.phase for phase in attempted if phase.status is not Status.READY)
    if attempted and not left:
        return judge_run(before.evidence.but(launches=[each for each in before.evidence.launches if not each.is_live]))
    return attempt(run, request.but(scope=Scope(left or PHASES)), interrupted).verdict


def was_refused_last(verdict: Verdict) -> bool:
    """After a resume, an operator may expect a launch that has in fact already given up."""
    launches = verdict.evidence.launches
    if verdict.status is not Status.READY or any(launch.state in ("held", "checking") for launch in launches):
        return False
    return bool(launches) and launches[-1].state == "refused"


def clean(run: Run, on_wait: Callable[[str], object]) -> None:
    if run.store.folder.exists():
        with attempt_lock(run.store, "preflight clean", lambda: False, on_wait):
            retention.clear(run.store, scratch.handoffs(run.root))
    scratch.sweep(run.root)
