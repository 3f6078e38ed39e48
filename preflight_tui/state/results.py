"""What became of a gate, a check and its probes."""

from typing import Literal

from preflight_tui.agents.inventory import Inventory
from preflight_tui.common.blockers import Blocker
from preflight_tui.common.record import Record
from preflight_tui.common.status import Context, Hint, Phase, Status, Table
from preflight_tui.contracts.design import Provenance
from preflight_tui.workspace.room import Room

ResultKind = Literal["gate", "step", "check"]
ADOPTED = "adopted"
"""The summary of a step that did not run, since what it creates was already there."""


class Probe(Record):
    context: Context
    argv: tuple[str, ...]
    log: str
    """Relative to the run's folder."""
    started: float
    timeout: float | None = None
    status: Status = Status.RUNNING
    exit_code: int | None = None
    timed_out: bool = False
    duration: float = 0.0
    table: Table | None = None
    was_sandboxed: bool | None = None
    """Whether it found itself in an operating-system sandbox. Only a rehearsal looks."""
    folder: str = ""
    """Where its command started."""
    key_line: str = ""
    """If its command failed, the line of output that says the most."""

    @property
    def has_run(self) -> bool:
        """Whether it went through its prober, as opposed to being refused or never starting."""
        return self.status is Status.READY or self.exit_code is not None or self.timed_out


class Result(Record):
    """A gate or a check in one phase, for one worker if it needs one. Or a setup step."""

    kind: ResultKind
    name: str
    phase: Phase
    status: Status
    worker: str = ""
    role: str | None = None
    attempt: int = 0
    reused_from: int | None = None
    summary: str = ""
    blockers: tuple[Blocker, ...] = ()
    hints: tuple[Hint, ...] = ()
    probes: tuple[Probe, ...] = ()
    design: tuple[Provenance, ...] = ()
    table: Table | None = None
    ran_because: tuple[str, ...] = ()
    bindings: dict[str, str] = {}
    """The digest of each fingerprint that it depends on, by name."""
    room: tuple[Room, ...] = ()
    """The free space that its probes needed."""
    warnings: tuple[str, ...] = ()
    """What the operator should know about it or its worker. They have no bearing on the status."""
    stopped_by: str | None = None
    """If it was not probed because its agent did not start, the gate that tells of that. It has the same blockers."""
    launch: str | None = None
    """The launch whose attempt reached it."""
    inventory: Inventory | None = None
    """For the agent gate, what the agent is given."""

    @property
    def ended(self) -> float | None:
        """When its last probe ended."""
        return max((probe.started + probe.duration for probe in self.probes), default=None)

    @property
    def key(self) -> str:
        return result_key(self.phase, self.kind, self.name, self.worker)

    def cut_short(self, status: Status) -> "Result":
        """As it stands when its attempt ends first. What had already failed has still failed."""
        if self.status not in (Status.RUNNING, Status.PENDING):
            return self
        probes = tuple(p.but(status=status) if p.status is Status.RUNNING else p for p in self.probes)
        return self.but(status=Status.BLOCKED if self.blockers else status, probes=probes)


def result_key(phase: Phase, kind: ResultKind, name: str, worker: str = "") -> str:
    if kind == "step":  # it has one result, which all phases share
        return f"step/{name}"
    return f"{phase}/{kind}/{name}/{worker}"
