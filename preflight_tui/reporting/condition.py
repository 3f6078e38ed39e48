"""How pressing a project or a launch is, and how the overview marks that."""

from enum import IntEnum

from preflight_tui.common.status import Status


class Condition(IntEnum):
    """What there is to know about a project or a launch, with the most pressing first."""

    FAILED = 1
    HELD = 2
    BLOCKED = 3
    DAMAGED = 4
    PAUSED = 5
    RUNNING = 6
    FINISHED = 7
    IDLE = 8
    GONE = 9

    @property
    def needs_attention(self) -> bool:
        return self <= Condition.DAMAGED

    @property
    def symbol(self) -> str:
        return _APPEARANCES[self][0]

    @property
    def status(self) -> Status:
        """The status whose colour it is shown in."""
        return _APPEARANCES[self][1]


_APPEARANCES = {
    Condition.FAILED: ("✗", Status.BLOCKED),
    Condition.HELD: ("‖", Status.PAUSED),
    Condition.BLOCKED: ("✗", Status.BLOCKED),
    Condition.DAMAGED: ("!", Status.INTERRUPTED),
    Condition.PAUSED: ("‖", Status.PAUSED),
    Condition.RUNNING: ("▸", Status.RUNNING),
    Condition.FINISHED: ("✓", Status.READY),
    Condition.IDLE: ("·", Status.PENDING),
    Condition.GONE: ("-", Status.PENDING),
}
