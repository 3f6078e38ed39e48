"""Finding the project, its state and its manifest."""

import os
from functools import cached_property
from pathlib import Path

from preflight_tui.common.errors import UnusableError
from preflight_tui.common.files import real_path
from preflight_tui.common.record import Record
from preflight_tui.manifest.definition import Definition
from preflight_tui.state.approval import Approval, has_approval, inheritable, read_approval
from preflight_tui.state.checkout import Checkout
from preflight_tui.state.steps import StepStore
from preflight_tui.state.store import DamagedError, Store
from preflight_tui.workspace.project import Project, Repository

DEFAULT_MANIFESTS = [
    f"{folder}preflight.{suffix}" for folder in ("qualification/", "") for suffix in ("json", "yaml", "yml")
]


class Approvals(Record):
    """The approvals that a run may use, newest first. Only a linked worktree can have more than one."""

    usable: tuple[Approval, ...] = ()
    are_inherited: bool = False
    damage: str | None = None
    """Why there is none, unless there has never been one."""


class Run(Record):
    project: Project
    state_dir: Path
    named_manifest: str | None = None

    @property
    def root(self) -> Path:
        return self.project.root

    @property
    def store(self) -> Store:
        return self.stores[0]

    @cached_property
    def checkouts(self) -> list[Checkout]:
        """Its own and, in a linked worktree, its main checkout."""
        project, repository = self.project, self.project.repository
        own = Checkout(project.root, project.prefix, repository.identity, self.state_dir, project.main_root)
        if not project.main_root:
            return [own]
        return [own, Checkout(project.main_root, project.prefix, repository.main_identity, self.state_dir)]

    @property
    def stores(self) -> list[Store]:
        return [checkout.store for checkout in self.checkouts]

    @property
    def step_store(self) -> StepStore:
        own = self.checkouts[0]
        return StepStore(own.current_store, own.identity)

    @property
    def launch_store(self) -> Store:
        """After a move, the launches stay in the former store until the project is next written to."""
        return self.checkouts[0].current_store

    def approvals(self) -> Approvals:
        own, main = self.checkouts[0], self.checkouts[-1]
        try:
            approval = read_approval(own.approval_store)
            is_own = own is main or (approval and self._was_given_in_this_worktree(approval))
            if not is_own and (inherited := inheritable(main.approval_store, own.current_store, own.identity)):
                return Approvals(tuple(inherited), are_inherited=True)
        except DamagedError as error:
            return Approvals(damage=str(error))
        return Approvals((approval,) if approval else ())

    def _was_given_in_this_worktree(self, approval: Approval) -> bool:
        """Otherwise it belongs to a removed worktree that had the same path."""
        repository = self.project.repository
        if approval.checkout is None:  # 0.2.0 stored it, so its time is all that there is to go by
            return approval.at >= repository.worktree_made
        return approval.checkout == repository.identity

    def paused_in(self) -> Path | None:
        """The checkout whose pause holds this run."""
        return next((checkout.root for checkout in self.checkouts if checkout.is_paused()), None)

    def is_gone(self) -> bool:
        """Whether the checkout has been deleted or moved since the run was found."""
        return self.project.repository.is_gone()

    def manifest_path(self, approved: Definition | None = None) -> str | None:
        """A caller that has read the approval can pass it, to save reading it again."""
        if self.named_manifest:
            return self.named_manifest
        approved = approved or next((approval.definition for approval in self.approvals().usable), None)
        if approved and os.path.lexists(self.root / approved.manifest_path):
            return approved.manifest_path
        # If it was renamed, that shows as a change to approve, and not as a dead end.
        return self.default_manifest() or (approved.manifest_path if approved else None)

    def default_manifest(self) -> str | None:
        return next((name for name in DEFAULT_MANIFESTS if os.path.lexists(self.root / name)), None)

    def exists(self) -> bool:
        return bool(self.default_manifest()) or any(has_approval(each.approval_store) for each in self.checkouts)


def find_run(directory: Path | None = None, manifest: Path | None = None, state_dir: Path | None = None) -> Run:
    start = real_path(directory or Path())
    if not start.is_dir():
        raise UnusableError(f"{start} is not a folder. Give -C the project's folder.")
    state_dir = find_state_dir(state_dir)
    run = Run(Project(start, Repository.around(start)), state_dir, _name(manifest, start) if manifest else None)
    if not directory and not manifest:
        run = _nearest(run)
    if state_dir.is_relative_to(run.project.repository.top):
        raise UnusableError(
            f"The state directory {state_dir} is inside the project's repository, where an agent could rewrite its "
            "own approval. Give --state-dir a folder outside."
        )
    return run


def find_state_dir(named: Path | None = None) -> Path:
    folder = named or os.environ.get("PREFLIGHT_STATE_DIR") or _user_state_dir()
    return real_path(Path(os.path.expanduser(folder)))


def _user_state_dir() -> str:
    from platformdirs import user_state_dir

    return user_state_dir("preflight")


def _name(manifest: Path, root: Path) -> str:
    """A relative path is the project's, as with `git -C`, unless only the current folder has it."""
    path = manifest.absolute() if manifest.exists() and not (root / manifest).exists() else root / manifest
    path = real_path(path.parent) / path.name
    return str(path.relative_to(root) if path.is_relative_to(root) else path)


def _nearest(here: Run) -> Run:
    repository = here.project.repository
    for folder in (here.root, *here.root.parents):
        if not folder.is_relative_to(repository.top):
            # A submodule may belong to the project around it, but a worktree is a project of its own.
            if repository.main_checkout or not any((f / ".git").exists() for f in (folder, *folder.parents)):
                break
            try:
                repository = Repository.around(folder)
            except UnusableError:
                break
        if (run := Run(Project(folder, repository), here.state_dir)).exists():
            return run
    return here
