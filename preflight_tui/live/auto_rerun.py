"""Decides when auto re-run should start an attempt."""

from preflight_tui.verdict.view import RunView


class AutoRerun:
    """Asks for an attempt whenever something that a result depends on has changed.

    A change made during an attempt earns one more attempt, but not a second in a row. The probes themselves may be
    making the change, and would then run for ever.
    """

    def __init__(self) -> None:
        self.is_on = False
        self._last_attempt: int | None = None
        self._last_changes: tuple[str, set[str]] | None = None
        self._has_retried = False

    def toggle(self) -> None:
        self.is_on = not self.is_on
        self._last_attempt = self._last_changes = None
        self._has_retried = False

    def is_due(self, view: RunView, source_digest: str) -> bool:
        """Call this with every view. The digest tells a second edit of a file from the first."""
        if not self.is_on or view.is_running or view.paused_in or not view.review or view.review.blockers:
            return False
        changes = {change for item in view.items for change in item.changed}
        has_just_ended = view.attempt != self._last_attempt
        if not has_just_ended and (source_digest, changes) == self._last_changes:
            return False
        self._last_attempt, self._last_changes = view.attempt, (source_digest, changes)
        if has_just_ended and changes and self._has_retried:
            return False
        self._has_retried = has_just_ended and bool(changes)
        return bool(changes)
