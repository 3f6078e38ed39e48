"""What the operator does to a run's stored state: approve, pause, resume and clean."""

import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from preflight_tui.common.errors import UnusableError
from preflight_tui.common.waiting import never
from preflight_tui.manifest.definition import Definition
from preflight_tui.state import retention
from preflight_tui.state.approval import mark_inherited, write_approval, write_choices
from preflight_tui.state.caches import forget_validated, write_validated
from preflight_tui.state.checkout import was_left_behind
from preflight_tui.state.launches import read_launches
from preflight_tui.state.pause import write_pause
from preflight_tui.state.store import Store, attempt_lock
from preflight_tui.verdict.projects import known_projects, stores_in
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
    repository = run.project.repository
    with following_moves(run):
        write_approval(run.store, shown, repository.identity, repository.linked_worktrees())
    forget_validated(run.store)


def remember_review(run: Run, reviewed: Review) -> None:
    """Keep what a review found out about the approval. Usually that is nothing new, and nothing is written."""
    with following_moves(run):
        if reviewed.inherited and not reviewed.blockers:
            mark_inherited(run.store, run.project.repository.identity, reviewed.inherited)
        if reviewed.new_choices:
            write_choices(run.store, reviewed.new_choices)
        if reviewed.is_newly_validated:
            write_validated(run.store, reviewed.disk.definition)


def pause(run: Run) -> None:
    with following_moves(run):
        write_pause(run.store, paused=True)


def lift_pause(run: Run) -> None:
    """This also wakes held launches."""
    with following_moves(run):
        write_pause(run.store, paused=False)


@contextmanager
def following_moves(run: Run) -> Iterator[None]:
    """Write to the run's store in this block. A project that has moved first takes over what it had stored."""
    for checkout in run.checkouts:
        checkout.adopt()
    yield
    for checkout in run.checkouts:
        if checkout.store.folder.exists():
            checkout.register()


def clean(run: Run, on_wait: Callable[[str], object]) -> bool:
    """Returns whether the roles' caches were spared, because an agent that is running may be using them."""
    is_in_use = False
    if run.store.folder.exists():
        with attempt_lock(run.store, "preflight clean", never, on_wait):
            retention.clear(run.store, scratch.handoffs(run.root))
            is_in_use = any(launch.state == "running" for launch in read_launches(run.store))
            if not is_in_use:
                scratch.remove_cache(run.root)
    else:
        scratch.remove_cache(run.root)
    scratch.sweep(run.root)
    scratch.remove_kept_packages(run.root)
    return is_in_use and scratch.cache(run.root).exists()


def forget_gone(state_dir: Path) -> Iterator[tuple[Path, str | None]]:
    """Remove the stored state of projects that have gone. Yields each, with the reason if it had to be kept."""
    for store in filter(was_left_behind, stores_in(state_dir)):  # it has the logs from before its project moved
        with attempt_lock(store, "preflight clean", lambda: True) as lock:
            if lock.descriptor is not None:
                retention.clear(store, None)
    projects = known_projects(state_dir)
    gone = [project for project in projects if project.has_gone()]
    in_use = {project.main_root for project in projects if project not in gone}
    for project in gone:
        # Without its checkout's approval, a worktree's next check would approve whatever it found, as a first use.
        yield project.root, "a worktree still uses its approval" if project.root in in_use else _forget(project.store)


def _forget(store: Store) -> str | None:
    with attempt_lock(store, "preflight clean", lambda: True) as lock:
        if lock.descriptor is None:
            return "it is still being checked"
        if live := [launch for launch in read_launches(store) if launch.is_live]:
            return f"a launch is still {live[0].state} there, as process {live[0].pid}"
        shutil.rmtree(store.folder)
    return None
