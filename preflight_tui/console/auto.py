"""When auto re-run should start an attempt."""

from preflight_tui.observe.view import RunView


class AutoRerun:
    """A save during an attempt earns another, but only once in a row: the probes may be what writes."""

    def __init__(self) -> None:
        self.is_on = False
        self._settled: tuple[int, object] = (-1, None)
        self._has_retried = False

    def toggle(self) -> None:
        self.is_on, self._settled, self._has_retried = not self.is_on, (-1, None), False

    def wants(self, view: RunView, source: str) -> bool:
        if not self.is_on or view.is_running or view.paused_in or not view.review or view.review.blockers:
            return False
        changes = {change for item in view.items for change in item.changed}
        last, self._settled = self._settled, (view.attempt, (source, changes))
        if last == self._settled:
            return False
        has_just_ended = last[0] != view.attempt
        if has_just_ended and changes and self._has_retried:
            return False
        self._has_retried = has_just_ended and bool(changes)
        return bool(changes)
