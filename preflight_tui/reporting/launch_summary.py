"""A launch in the few words that the overview has room for."""

import time
from pathlib import Path

from preflight_tui.common.record import Record
from preflight_tui.common.text import shown
from preflight_tui.reporting.condition import Condition
from preflight_tui.reporting.launches import launch_word, result_sentence
from preflight_tui.state.launches import Launch

_LAUNCH_CONDITIONS = {
    "failed": Condition.FAILED,
    "timed out": Condition.FAILED,
    "lost": Condition.FAILED,
    "held": Condition.HELD,
    "refused": Condition.BLOCKED,
    "checking": Condition.RUNNING,
    "running": Condition.RUNNING,
    "succeeded": Condition.FINISHED,
    "unknown": Condition.IDLE,
}


class LaunchSummary(Record):
    launch: Launch
    log: Path | None

    @property
    def condition(self) -> Condition:
        launch = self.launch
        if launch.state == "checking" and launch.blockers:  # it is only trying again, so it keeps its place
            return Condition.HELD
        return Condition.IDLE if launch.cause == "cancelled" else _LAUNCH_CONDITIONS[launch.outcome or launch.state]

    @property
    def label(self) -> str:
        word = "cancelled" if self.launch.cause == "cancelled" else launch_word(self.launch)
        return f"{shown(self.launch.worker.role)} {'lost' if self.launch.outcome == 'lost' else word}"

    @property
    def when(self) -> str:
        """How long it has been as it is, if that is known."""
        launch = self.launch
        if launch.is_live:
            return f"for {_roughly(time.time() - (launch.started or launch.at))}"
        ended = launch.recording and launch.recording.ended
        return f"{_roughly(time.time() - ended)} ago" if ended else ""

    @property
    def result(self) -> str:
        """How it ended, or how it stands if it has not."""
        return result_sentence(self.launch, shown(self.launch.worker.role)) if self.launch.outcome else self.label


def _roughly(seconds: float) -> str:
    for unit, length in (("d", 86_400), ("h", 3_600), ("m", 60)):
        if seconds >= length:
            return f"{seconds // length:.0f}{unit}"
    return "<1m"
