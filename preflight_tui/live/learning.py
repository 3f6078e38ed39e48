"""Learning from a launch while an operator is in the middle of it, with no user interface."""

from collections.abc import Sequence

from preflight_tui.learning.lessons import Lesson
from preflight_tui.learning.offer import offer_from_launch
from preflight_tui.learning.writing import Amendment, amendment, require_writable
from preflight_tui.live.queue import AttemptQueue
from preflight_tui.manifest.difference import Change
from preflight_tui.verdict.run import Run


class Learning:
    _amendment: Amendment

    def __init__(self, run: Run, launch_id: str, attempts: AttemptQueue) -> None:
        self._run, self._attempts = run, attempts
        self.offer = offer_from_launch(run, launch_id, None, attempts.environment)
        require_writable(run, self.offer.teacher)

    def changes_for(self, picked: Sequence[Lesson]) -> Sequence[Change]:
        """What `accept` would then write."""
        self._amendment = amendment(self._run, self.offer.teacher, picked)
        return self._amendment.changes

    def accept(self) -> None:
        """Write and approve the change, and check again."""
        self._amendment.write(self._run)
        self._attempts.check_again(by_operator=False)  # the yes was to this change, and not to an agent's edits
