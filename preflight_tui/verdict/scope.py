"""What an attempt is asked to check."""

from preflight_tui.agents.worker import Worker
from preflight_tui.common.record import Record
from preflight_tui.common.status import PHASES, Phase
from preflight_tui.manifest.manifest import Check


class Scope(Record):
    phases: tuple[Phase, ...] = PHASES
    only: tuple[str, ...] = ()
    """The ids of some checks. If it is empty, every check of the phases is meant."""
    runner_only: bool = False
    worker: Worker | None = None
    """A launch's worker, which takes the place of the phase's own workers."""

    def selects(self, check: Check) -> bool:
        is_named = not self.only or check.id in self.only
        return check.phase in self.phases and is_named and not (self.runner_only and check.execution == "worker")

    def selects_worker_gate(self, name: str) -> bool:
        """The design reads and the agent gate need a worker. Only the trials of a fix name one in `only`."""
        return (not self.only or name in self.only) and not self.runner_only
