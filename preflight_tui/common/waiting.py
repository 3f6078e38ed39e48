"""The one polling loop."""

import time

TYPE_CHECKING = False  # `process.keeper` loads this module, and importing `typing` would slow its start.
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import TypeVar

    Value = TypeVar("Value")


def wait_for(
    look: "Callable[[], Value]",
    *,
    seconds: float = float("inf"),
    interval: float = 0.05,
    sleep: "Callable[[float], object]" = time.sleep,
) -> "Value":
    """Call `look` until it returns something true or the time is up, and return what it returned last.

    With an event's `wait` as `sleep`, another thread can have it look at once.
    """
    deadline = time.monotonic() + seconds
    while not (value := look()) and (left := deadline - time.monotonic()) > 0:
        sleep(min(interval, left))
    return value


def never() -> bool:
    """A condition, for a caller that has none."""
    return False
