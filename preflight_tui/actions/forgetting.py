"""Removing the stored state of projects that have gone."""

import shutil
from collections.abc import Iterator
from pathlib import Path

from preflight_tui.state import retention
from preflight_tui.state.checkout import was_left_behind
from preflight_tui.state.launches import read_launches
from preflight_tui.state.store import Store, attempt_lock
from preflight_tui.verdict.known_projects import KnownProject, known_projects, stores_in


def forget_gone(state_dir: Path) -> Iterator[tuple[Path, str | None]]:
    """Yields each project that has gone, with the reason if it had to be kept."""
    for store in filter(was_left_behind, stores_in(state_dir)):
        _clear_left_behind(store)
    projects = known_projects(state_dir)
    gone = [project for project in projects if project.has_gone()]
    in_use = {project.main_root for project in projects if project not in gone}
    for project in gone:
        # Without its checkout's approval, a worktree's next check would approve whatever it found, as a first use.
        yield project.root, "a worktree still uses its approval" if project.root in in_use else _forget(project)


def _clear_left_behind(store: Store) -> None:
    """It keeps the logs of the checks from before the move."""
    with attempt_lock(store, "preflight clean", lambda: True, lambda holder: None) as lock:
        if lock is not None:
            retention.clear(store, None)


def _forget(project: KnownProject) -> str | None:
    store = project.store
    with attempt_lock(store, "preflight clean", lambda: True, lambda holder: None) as lock:
        if lock is None:
            return "it is still being checked"
        if live := [launch for launch in read_launches(store) if launch.is_live]:
            return f"a launch is still {live[0].state} there, as process {live[0].pid}"
        shutil.rmtree(store.folder)
    return None
