"""Why a launch was not admitted."""

from preflight_tui.common.errors import UnusableError, problems_of
from preflight_tui.common.record import Record
from preflight_tui.common.status import Blocker, Phase, Status
from preflight_tui.observe.verdict import Verdict
from preflight_tui.observe.view import RunView, view_of
from preflight_tui.reporting.report import unusable_view
from preflight_tui.reporting.wording import how_to_resume
from preflight_tui.state.launches import Cause

_LONGEST_REASON = 500


class Refusal(Record):
    cause: Cause
    blockers: tuple[Blocker, ...]
    view: RunView
    """What to show the operator."""

    @classmethod
    def of_verdict(cls, verdict: Verdict, phase: Phase) -> "Refusal":
        view = view_of(verdict)
        if verdict.status is Status.PAUSED:
            return cls("paused", (Blocker("the run is paused", how_to_resume(view)),), view)
        blockers = tuple(
            Blocker(
                reason=f"{item.label}: {item.reason or ', '.join(item.changed)}"[:_LONGEST_REASON],
                recovery="\n".join(item.recoveries),
            )
            for item in verdict.phase(phase).items
            if item.status in (Status.BLOCKED, Status.STALE)
        )
        return cls("blocked" if verdict.evidence.review.allows(phase) else "unapproved", blockers, view)

    @classmethod
    def of_lock(cls, verdict: Verdict, holder: str) -> "Refusal":
        blocker = Blocker(
            reason=f"{holder} still holds the attempt lock",
            recovery="If it was stopped with ctrl+z, continue it with `fg` or end it. Otherwise, wait longer.",
        )
        return cls("timeout", (blocker,), view_of(verdict).but(errors=(f"{blocker.reason}. {blocker.recovery}",)))

    @classmethod
    def of_error(cls, error: UnusableError | OSError) -> "Refusal":
        problems = problems_of(error)
        return cls("invalid", tuple(map(Blocker, problems)), unusable_view(problems))
