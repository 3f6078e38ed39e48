"""Why a launch was not admitted."""

from collections.abc import Sequence

from preflight_tui.common.blockers import Blocker, Kind
from preflight_tui.common.errors import UnusableError, problems_of
from preflight_tui.common.record import Record
from preflight_tui.common.status import Phase, Status
from preflight_tui.reporting.report import unusable_view
from preflight_tui.reporting.wording import how_to_resume
from preflight_tui.state.launches import Cause, Launch
from preflight_tui.verdict.run import Run
from preflight_tui.verdict.verdict import Item, Verdict
from preflight_tui.verdict.view import RunView, view_of, view_with_launches

_LONGEST_REASON = 500


class Refusal(Record):
    cause: Cause
    blockers: tuple[Blocker, ...]
    view: RunView
    """What to show the operator."""
    signature: tuple[str, ...] = ()
    """Two refusals that share it failed in the same way, even if their reasons quote other output or files."""
    verdict: Verdict | None = None

    @classmethod
    def of_verdict(cls, verdict: Verdict, phase: Phase) -> "Refusal":
        view = view_of(verdict)
        if verdict.status is Status.PAUSED:
            return cls(
                "paused", (Blocker(Kind.PAUSED, "the run is paused", how_to_resume(view)),), view, ("paused",), verdict
            )
        items = [item for item in verdict.phase(phase).items if item.status in (Status.BLOCKED, Status.STALE)]
        blockers = tuple(
            Blocker(
                Kind.INVALID,
                f"{item.label}: {item.reason or ', '.join(item.changed)}"[:_LONGEST_REASON],
                "\n".join(item.recoveries),
            )
            for item in items
        )
        cause: Cause = "blocked" if verdict.evidence.review.allows(phase) else "unapproved"
        return cls(cause, blockers, view, tuple(map(_way_of_failing, items)), verdict)

    @classmethod
    def of_lock(cls, verdict: Verdict, holder: str) -> "Refusal":
        blocker = Blocker(
            Kind.LOCKED,
            f"{holder} still holds the attempt lock",
            "If it was stopped with ctrl+z, continue it with `fg` or end it. Otherwise, wait longer.",
        )
        return cls("timeout", (blocker,), view_of(verdict).but(errors=(str(blocker),)))

    @classmethod
    def of_error(cls, error: UnusableError | OSError) -> "Refusal":
        problems = problems_of(error)
        signature = (str(error.errno),) if isinstance(error, OSError) else problems  # the file differs each time
        return cls(
            "invalid", tuple(Blocker(Kind.INVALID, each) for each in problems), unusable_view(problems), signature
        )

    @classmethod
    def of_gone(cls, run: Run) -> "Refusal":
        problem = f"{run.project.repository.top} was deleted or moved, so there is nowhere to launch."
        return cls("invalid", (Blocker(Kind.INVALID, problem),), unusable_view((problem,)).but(root=run.root))

    def with_launches(self, launches: Sequence[Launch]) -> "Refusal":
        """With the launches as they are now. In the verdict, this one was still being checked."""
        if not self.verdict:
            return self.but(view=self.view.but(launches=tuple(launches)))
        return self.but(view=view_with_launches(self.verdict, launches))


def _way_of_failing(item: Item) -> str:
    failed = [probe for _, probe in item.probes if probe.status is Status.BLOCKED]
    if item.command and failed:
        return f"{item.label}: {failed[0].context}, exit {failed[0].exit_code}"
    return f"{item.label}: {item.reason.partition(':')[0]}"
