"""What is on disk beside what was approved."""

from functools import cache, cached_property

from preflight_tui.common.blockers import Blocker, Kind
from preflight_tui.common.errors import UnusableError
from preflight_tui.common.record import Record
from preflight_tui.common.status import Phase, Status
from preflight_tui.common.text import listed
from preflight_tui.contracts.proof import plan_blockers
from preflight_tui.manifest.definition import Definition, OnDisk, read_definition
from preflight_tui.manifest.difference import Change, changes
from preflight_tui.manifest.manifest import ProofContract
from preflight_tui.manifest.settings import Plan
from preflight_tui.manifest.upgrade import choices_in, proven_choices, with_choices
from preflight_tui.state.approval import Approval, Choices, read_choices
from preflight_tui.state.caches import read_validated
from preflight_tui.state.results import Result
from preflight_tui.verdict.run import Run

APPROVE = "Review it with A in the console, or run `preflight approve`."


class Review(Record):
    disk: OnDisk
    approved: Definition | None
    damage: str | None = None
    inherited: int | None = None
    """The approval's number, if a worktree has it from its main checkout."""
    is_newly_validated: bool = False
    """Whether the files had to be parsed, and would be again unless the result is kept."""
    new_choices: Choices | None = None
    """What the files have shown about an approval from before 0.4.0, if that is not kept yet."""

    @property
    def definition(self) -> Definition:
        """What attempts execute. Before any approval, it is only what there is to show."""
        return self.approved or self.disk.definition

    @property
    def is_first_use(self) -> bool:
        return not self.approved and not self.damage

    @cached_property
    def changes(self) -> tuple[Change, ...]:
        return changes(self.approved, self.disk.definition)

    @cached_property
    def blockers(self) -> tuple[Blocker, ...]:
        """What stops every phase."""
        path = self.disk.definition.manifest_path
        if self.damage:
            return (Blocker(Kind.UNAPPROVED, f"the approval can't be read: {self.damage}", APPROVE, file=path),)
        if not self.approved:
            return (Blocker(Kind.UNAPPROVED, f"{path} has not been approved", APPROVE, file=path),)
        documents = dict.fromkeys(change.document for change in self.changes_behind("approval"))
        if not documents:
            return ()
        recovery = f"{APPROVE} If the change is not yours, undo it instead."
        faults = (
            Blocker(Kind.BAD_DESIGN, problem, "Restore or mend the export.") for problem in self.disk.export_problems
        )
        files = {"settings": self.disk.definition.settings_path, "export": self.disk.definition.export_path}
        changed = (Blocker(Kind.UNAPPROVED, self._unapproved(n), recovery, file=files.get(n, path)) for n in documents)
        return (*changed, *faults)

    def changes_behind(self, gate: str) -> list[Change]:
        """The plan has a gate of its own, and the approval gate answers for every other document."""
        return [change for change in self.changes if _gate_of(change) == gate]

    def _unapproved(self, document: str) -> str:
        places = [change.place for change in self.changes if change.document == document]
        detail = f": {listed(places)}" if all(places) else ""
        return f"a change to the {document} is not approved{detail}"

    def plan_faults(self, phase: Phase) -> tuple[Blocker, ...]:
        """Returns blockers for a missing, faulty or unapproved plan. Planning writes the plan, so it gets none."""
        path = self.definition.settings.plan
        if phase == "planning" or not path:
            return ()
        approve = "run `preflight approve --only plan`, or press A in the console."
        if self.disk.plan_problems:
            recovery = f"Finish or mend the plan, then {approve}"
            return tuple(
                Blocker(Kind.BAD_PLAN, f"plan: {text}", recovery, file=path) for text in self.disk.plan_problems
            )
        if self.approved and self.changes_behind("plan"):
            return (Blocker(Kind.UNAPPROVED, self._unapproved("plan"), f"Read it, then {approve}", file=path),)
        return ()

    def allows(self, phase: Phase) -> bool:
        return not self.blockers and not self.plan_faults(phase)

    def gates(self, phase: Phase) -> list[Result]:
        """Judges the approval and plan gates. They depend only on the files, so they are never out of date."""
        gates = [gate("approval", phase, self.blockers, "approved")]
        if not self.definition.settings.plan:
            return gates
        plan, checks = self.definition.plan, self.definition.manifest.checks
        proofs = [c.contract for c in checks if c.phase == phase and isinstance(c.contract, ProofContract)]
        # Planning needs no plan, but once one is approved, its proof checks must cover it like any other phase's.
        if phase != "planning" or (self.approved and plan and proofs):
            blockers = self.plan_faults(phase)
            if plan and not blockers:
                blockers = tuple(plan_blockers(Plan.from_data(plan), proofs))
            gates.append(gate("plan", phase, blockers, "approved"))
        return gates


def _gate_of(change: Change) -> str:
    return "plan" if change.document == "plan" else "approval"


def gate(name: str, phase: Phase, blockers: tuple[Blocker, ...], summary: str = "") -> Result:
    status = Status.BLOCKED if blockers else Status.READY
    return Result(
        kind="gate", name=name, phase=phase, status=status, blockers=blockers, summary="" if blockers else summary
    )


def review(run: Run) -> Review:
    """Raises `UnusableError` if the manifest or the settings can't be used."""
    approvals = run.approvals()
    if not approvals.usable:
        return Review(read_definition(run.root, _manifest_path(run, None)), None, approvals.damage)
    known = [approval.definition for approval in approvals.usable]
    if validated := read_validated(run.store):
        known.append(validated)
    on_disk = cache(lambda path: read_definition(run.root, path, *known))
    reviews = []
    for approval in approvals.usable:
        disk = on_disk(_manifest_path(run, approval.definition))
        approved, new_choices = _as_meant(approval, disk, run)
        reviewed = Review(
            disk,
            approved,
            inherited=approval.number if approvals.are_inherited else None,
            is_newly_validated=all(disk.definition.texts != each.texts for each in known),
            new_choices=new_choices,
        )
        if not reviewed.changes:
            return _with_current_texts(reviewed)
        reviews.append(reviewed)
    # Of equally close ones the oldest is taken, since using an approval rules out those before it.
    return min(reversed(reviews), key=lambda each: (bool(each.blockers), len(each.changes)))


def _as_meant(approval: Approval, disk: OnDisk, run: Run) -> tuple[Definition, Choices | None]:
    """What was approved, by today's defaults, and anything about that which is yet to be kept."""
    approved = approval.definition
    if approval.release:
        return approved, None
    kept = read_choices(run.stores, approval.at)
    validated = list(filter(None, map(read_validated, run.stores)))
    made = kept | (proven_choices(approved, approval.at, disk, run.root, validated) & choices_in(approved))
    return with_choices(approved, made), None if made == kept else Choices(approval.at, tuple(sorted(made)))


def _manifest_path(run: Run, approved: Definition | None) -> str:
    if path := run.manifest_path(approved):
        return path
    raise UnusableError(
        f"{run.root} has no manifest. Run `preflight init` to write one, or name yours with --task-preflight."
    )


def _with_current_texts(unchanged: Review) -> Review:
    """The files mean what was approved, so whoever reads one again need not parse it."""
    texts = unchanged.disk.definition.texts
    if unchanged.definition.texts == texts:
        return unchanged
    return unchanged.but(approved=unchanged.definition.but(texts=texts))
