"""A verdict: where the run, each phase, and each gate and check stands."""

import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Literal

from preflight_tui.agents.worker import Worker
from preflight_tui.common.blockers import Blocker
from preflight_tui.common.record import Record
from preflight_tui.common.status import PHASES, Hint, Phase, Status
from preflight_tui.common.text import shown
from preflight_tui.contracts.design import Provenance
from preflight_tui.manifest.manifest import Check
from preflight_tui.manifest.settings import Need, Step
from preflight_tui.state.journal import RunState
from preflight_tui.state.launches import Launch
from preflight_tui.state.results import Probe, Result
from preflight_tui.verdict.review import Review
from preflight_tui.verdict.run import Run
from preflight_tui.verdict.snapshot import BindingChange

AGENT_GATE = "agent"
WORKER_GATE = "worker"
DESIGN_READS_GATE = "design-reads"


class Scope(Record):
    """What an attempt is asked to check."""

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
        """The design reads, the agent gate and the needs take a worker. Only the trials of a fix name one in `only`."""
        return (not self.only or name in self.only) and not self.runner_only


class Evidence(Record):
    """All that a verdict is judged from."""

    run: Run
    state: RunState
    review: Review
    paused_in: Path | None
    launches: Sequence[Launch]
    changes_since: Callable[[Result], Sequence[BindingChange]]
    """Says which of a result's bindings are no longer as they were."""
    digest_of: Callable[[str], str]
    """Gives the present digest of a binding that follows from the project alone."""


class Item(Record):
    """A gate, a setup step, a check or a launch, with a result for each worker that it covers."""

    kind: Literal["gate", "step", "check", "launch"]
    name: str
    phase: Phase
    status: Status
    results: tuple[Result, ...] = ()
    changes: tuple[BindingChange, ...] = ()
    """The bindings that have changed since the results were reached."""
    check: Check | None = None
    launch: Launch | None = None
    """The launch that this item stands for, or that it is shown under."""
    workers: tuple[Worker, ...] = ()
    step: Step | None = None
    need: Need | None = None

    @property
    def key(self) -> str:
        return f"{self.phase}/{self.launch.id if self.launch else ''}/{self.kind}/{self.name}"

    @property
    def changed(self) -> tuple[str, ...]:
        return tuple(change.text for change in self.changes)

    @property
    def label(self) -> str:
        """Its name in a list, where a step could be taken for a check."""
        if self.need:
            return f"{self.need.kind} {shown(self.need.name)}"
        return f"setup {self.name}" if self.step else self.name

    @property
    def is_probed_gate(self) -> bool:
        """Whether it is a gate that is proven through a worker."""
        return bool(self.need) or (self.kind == "gate" and self.name in (AGENT_GATE, DESIGN_READS_GATE))

    def is_for(self, result: Result) -> bool:
        """Whether the result, from any attempt and worker, belongs to this row."""
        return (result.kind, result.name) == (self.kind, self.name) and bool(self.step or result.phase == self.phase)

    @property
    def command(self) -> Check | Step | None:
        """What it runs, if the operator wrote that."""
        return self.check or self.step

    @property
    def blockers(self) -> list[Blocker]:
        if self.kind == "launch" and self.launch:
            return list(self.launch.blockers)
        own = [result for result in self.results if not result.stopped_by]
        if len(self.results) == 1:
            return [blocker for result in own for blocker in result.blockers]
        return [each.but(reason=f"{result.role}: {each.reason}") for result in own for each in result.blockers]

    @property
    def stopped_by(self) -> str | None:
        """The gate that tells why it was not probed."""
        return next((result.stopped_by for result in self.results if result.stopped_by), None)

    @property
    def needs_attention(self) -> bool:
        """Whether it is a launch that ended badly or was denied something. That blocks nothing."""
        return self.kind == "launch" and bool(self.launch and self.launch.needs_attention)

    @property
    def reason(self) -> str:
        return "; ".join(blocker.reason for blocker in self.blockers)

    @property
    def recoveries(self) -> list[str]:
        """The operator's own text comes first."""
        texts = [self.check.recovery if self.check else "", *(blocker.recovery for blocker in self.blockers)]
        return list(dict.fromkeys(filter(None, texts)))

    @property
    def hints(self) -> list[Hint]:
        return list(dict.fromkeys(hint for result in self.results for hint in result.hints))

    @property
    def warnings(self) -> list[str]:
        if self.kind == "launch" and self.launch:
            return list(self.launch.warnings)
        if len(self.results) == 1:
            return list(self.results[0].warnings)
        return [f"{result.role}: {warning}" for result in self.results for warning in result.warnings]

    @property
    def ran_because(self) -> list[str]:
        return list(dict.fromkeys(why for result in self.results for why in result.ran_because))

    @property
    def can_be_fixed(self) -> bool:
        """Whether it is blocked or its agent did not start, and is something that the trials of a fix can probe."""
        is_probed = self.kind == "check" or self.is_probed_gate
        return is_probed and (self.status is Status.BLOCKED or bool(self.stopped_by))

    @property
    def is_reused(self) -> bool:
        return bool(self.results) and all(result.reused_from for result in self.results)

    @property
    def age(self) -> int | None:
        """The seconds since the oldest of its reused results was reached."""
        ends = [result.ended for result in self.results if result.reused_from and result.ended]
        return max(int(time.time() - min(ends)), 0) if ends else None

    @property
    def is_workspace_only(self) -> bool:
        return bool(self.check and not self.check.copy)

    @property
    def probes(self) -> list[tuple[Result, Probe]]:
        return [(result, probe) for result in self.results for probe in result.probes]

    @property
    def key_line(self) -> str:
        """The line of output that says the most about why it blocks."""
        return next((probe.key_line for _, probe in self.probes if probe.key_line), "")

    @property
    def most_relevant_probe(self) -> tuple[Result, Probe] | None:
        """The probe to look at first: one that failed, else one that is running, else the last."""
        for status in (Status.BLOCKED, Status.RUNNING):
            if found := [pair for pair in self.probes if pair[1].status is status]:
                return found[0]
        return self.probes[-1] if self.probes else None


class PhaseVerdict(Record):
    phase: Phase
    status: Status
    items: tuple[Item, ...]
    """Its gates and the setup steps, and then its checks."""
    workers: tuple[Worker, ...]
    is_attempted: bool
    receipt: Path | None

    @property
    def checks(self) -> list[Item]:
        return [item for item in self.items if item.kind == "check"]

    @property
    def is_idly_ready(self) -> bool:
        """Whether it is READY only because it has nothing to check, which is not shown as a success."""
        has_checks = any(item.check or item.need or item.name == DESIGN_READS_GATE for item in self.items)
        return self.status is Status.READY and not has_checks

    @property
    def design(self) -> list[Provenance]:
        """The design cases that were found intact, unless their files have changed since."""
        return [case for item in self.items if not item.changes for result in item.results for case in result.design]


class Verdict(Record):
    """Only `verdict.judge` makes one, and nothing alters it. Launches, exit codes and views all follow from it."""

    status: Status
    phases: tuple[PhaseVerdict, ...]
    evidence: Evidence

    def phase(self, phase: Phase) -> PhaseVerdict:
        return next(verdict for verdict in self.phases if verdict.phase == phase)
