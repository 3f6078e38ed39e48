"""A fix that an operator is in the middle of, with no user interface."""

from collections.abc import Callable, Collection
from typing import Literal

from preflight_tui.common.errors import UnusableError, problems_of
from preflight_tui.fixing.applying import apply
from preflight_tui.fixing.candidates import propose
from preflight_tui.fixing.proposal import Proof, Trial
from preflight_tui.fixing.trials import TrialListener, TrialRequest, prove
from preflight_tui.live.queue import AttemptQueue
from preflight_tui.live.watched_project import Follower
from preflight_tui.verdict.run import Run


class Fixing(TrialListener):
    """It goes from choosing to trying to proven. It may stop on the way."""

    def __init__(self, run: Run, name: str | None, attempts: AttemptQueue) -> None:
        self._run, self._attempts = run, attempts
        self._follower = Follower()
        self._is_cancelled = False
        self.proposal = propose(run, name, attempts.environment)
        if not self.proposal.targets:  # an earlier release has stored the block, with no kind
            raise UnusableError("Nothing is known yet of what might help. Press r to check again.")
        self.stage: Literal["choosing", "trying", "proven", "stopped"] = "choosing"
        self.trials: list[Trial] = []
        self.proof: Proof | None = None
        self.message = ""
        """What it is waiting for, or why it stopped."""

    def try_candidates(self, allowed: Collection[str], follower: Follower) -> None:
        """`allowed` has the names of the candidates that needed the operator's consent, and got it."""
        self.stage, self._follower = "trying", follower
        request = TrialRequest(self.proposal, allowed, self._attempts.environment)
        self._attempts.run_alone(lambda interrupted: self._prove(request, interrupted))

    def cancel(self) -> None:
        self._is_cancelled = True

    def accept(self) -> None:
        """Write and approve the proven change, if there is one, and check again."""
        assert self.proof
        if self.proof.grants:
            apply(self._run, self.proof)
        self._attempts.check_again(by_operator=False)  # the yes was to the settings, and not to an agent's edits

    def _prove(self, request: TrialRequest, interrupted: Callable[[], bool]) -> None:
        why = "The run was paused."
        try:
            self.proof = prove(self._run, request, self, lambda: self._is_cancelled or interrupted())
        except (UnusableError, OSError) as error:
            why = problems_of(error)[0]
        self.stage = "proven" if self.proof else "stopped"
        self.note("" if self.proof else f"{why} The settings are as they were.")

    def trial_changed(self, trial: Trial) -> None:
        self.trials = [*(each for each in self.trials if each.passed is not None), trial]
        self.note("")

    def note(self, text: str) -> None:
        self.message = text
        self._follower.changed()
