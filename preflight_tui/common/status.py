"""Phases, contexts and statuses, and what is shown with a result."""

from collections.abc import Iterable
from enum import StrEnum
from typing import Literal

from preflight_tui.common.record import Record

Phase = Literal["planning", "build", "validate"]
PHASES: tuple[Phase, ...] = ("planning", "build", "validate")

GATES = ("approval", "plan", "inputs", "runtime-files", "design", "design-reads", "source", "worker", "agent")

Context = Literal["workspace", "copy"]
PLACES: dict[Context, str] = {"workspace": "the workspace", "copy": "the source copy"}


class Status(StrEnum):
    """In order of precedence: a whole has the first status that any of its parts has."""

    PAUSED = "PAUSED"
    RUNNING = "RUNNING"
    INTERRUPTED = "INTERRUPTED"
    BLOCKED = "BLOCKED"
    STALE = "STALE"
    PENDING = "PENDING"
    READY = "READY"


def overall(statuses: Iterable[Status]) -> Status:
    """The status of a whole. With no parts nothing has been established, so it is PENDING."""
    present = set(statuses)
    return next((status for status in Status if status in present), Status.PENDING)


class Hint(Record):
    """The likely cause of a failure, and its fix."""

    cause: str
    fix: str

    def __str__(self) -> str:
        return f"{self.cause} {self.fix}"


class Row(Record):
    cells: tuple[str, ...]
    wrong: tuple[int, ...] = ()
    """The positions of the cells that break the contract."""


class Table(Record):
    """What a contract expected beside what was observed."""

    columns: tuple[str, ...]
    rows: tuple[Row, ...]
