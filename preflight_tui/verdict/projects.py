"""The projects that have used a state directory, found by the notes in their stores."""

import os
from pathlib import Path

from preflight_tui.common.errors import UnusableError, problems_of
from preflight_tui.common.record import Record
from preflight_tui.common.status import Status
from preflight_tui.state.checkout import last_location, moved_worktree
from preflight_tui.state.launches import Launch, launches_if_readable
from preflight_tui.state.store import DamagedError, Store
from preflight_tui.verdict.judge import judge_run
from preflight_tui.verdict.observer import Observer
from preflight_tui.verdict.run import Run, find_run
from preflight_tui.verdict.view import RunView, view_of


class KnownProject(Record):
    store: Store
    root: Path
    """Where the project is, or last was. If that can't be read, it is the store's own folder."""
    main_root: Path | None = None
    """In a linked worktree, the same project in the main checkout."""
    damage: str | None = None
    """Why it is not known where the project is."""

    def has_gone(self) -> bool:
        """Whether its folder was removed or moved. One that merely can't be read has not gone."""
        try:
            # An attempt that was under way may have made the folder again, for its own files.
            return self.root.resolve() != self.root or set(os.listdir(self.root)) <= {".preflight"}
        except (FileNotFoundError, NotADirectoryError):
            return True
        except (OSError, RuntimeError):
            return False

    def find_run(self) -> Run:
        """Raises `UnusableError` if it is damaged or has gone."""
        if self.damage:
            raise UnusableError(self.damage)
        if self.has_gone():
            raise UnusableError(f"{self.root} has gone.")
        return find_run(self.root, state_dir=self.store.folder.parent)


def stores_in(state_dir: Path) -> list[Store]:
    try:
        return [Store(state_dir / name) for name in sorted(os.listdir(state_dir))]
    except FileNotFoundError:
        return []


def known_project(store: Store) -> KnownProject | None:
    """None if the folder has no note of where its project is."""
    try:
        location = last_location(store)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (DamagedError, OSError) as error:
        damage = f"Its state can't be read. Run `preflight check` in the project, or remove {store.folder}.\n{error}"
        return KnownProject(store, store.folder, damage=damage)
    if not location or Store.of(Path(location.root), store.folder.parent) != store:  # a copy of a store is not used
        return None
    project = KnownProject(store, Path(location.root), Path(location.main_root) if location.main_root else None)
    if project.has_gone() and (moved_to := moved_worktree(store, location)):
        return project.but(root=moved_to)
    return project


def known_projects(state_dir: Path) -> list[KnownProject]:
    return list(filter(None, map(known_project, stores_in(state_dir))))


def view_now(project: KnownProject) -> RunView:
    """The project as `status` would show it there."""
    try:
        return view_of(judge_run(Observer(project.find_run()).evidence()))
    except Exception as error:
        return unreadable(project, error)


def unreadable(project: KnownProject, error: Exception) -> RunView:
    """The view of a project that can't be judged, for whatever reason. Its launches are known all the same."""
    problems = problems_of(error) if isinstance(error, UnusableError | OSError) else (f"It can't be read: {error!r}",)
    launches = launches_if_readable(project.store)
    return RunView(project.root, project.store.folder, Status.BLOCKED, errors=problems, launches=launches)


def held_in_worktrees(run: Run) -> list[tuple[Path, Launch]]:
    """The held launches of a main checkout's worktrees, each with its worktree."""
    if not run.project.repository.linked_worktrees():
        return []
    return [
        (known.root, launch)
        for known in known_projects(run.state_dir)
        if known.main_root == run.root
        for launch in launches_if_readable(known.store)
        if launch.state == "held"
    ]
