"""Approve, pause and clean."""

from collections.abc import Callable

from preflight_tui.attempt.decisions import store_approval, store_pause
from preflight_tui.common.errors import UnusableError
from preflight_tui.manifest.definition import Definition
from preflight_tui.state import retention
from preflight_tui.state.launches import read_launches
from preflight_tui.state.store import attempt_lock
from preflight_tui.verdict.review import Review
from preflight_tui.verdict.run import Run
from preflight_tui.workspace import scratch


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
    store_approval(run, shown)


def pause(run: Run) -> None:
    store_pause(run, paused=True)


def clean(run: Run, on_wait: Callable[[str], object]) -> bool:
    """Returns whether the roles' caches were spared, because an agent that is running may be using them."""
    is_in_use = False
    if run.store.folder.exists():
        with attempt_lock(run.store, "preflight clean", lambda: False, on_wait):
            retention.clear(run.store, scratch.handoffs(run.root))
            is_in_use = any(launch.state == "running" for launch in read_launches(run.store))
            if not is_in_use:
                scratch.remove_cache(run.root)
    else:
        scratch.remove_cache(run.root)
    scratch.sweep(run.root)
    scratch.remove_kept_packages(run.root)
    return is_in_use and scratch.cache(run.root).exists()
