"""The run as the console, `check`, `status` and the reports all draw it."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Literal

from msgspec import field

from preflight_tui.common.record import Record
from preflight_tui.common.status import Blocker, Phase, Status
from preflight_tui.manifest.manifest import Check
from preflight_tui.observe.review import Review
from preflight_tui.providers.worker import Facts, Worker
from preflight_tui.state.launches import Launch
from preflight_tui.state.results import Hint, Probe, Result


class Item(Record):
    """A gate, a check or a launch, with a result for each worker that it covers."""

    kind: Literal["gate", "check", "launch"]
    name: str
    phase: Phase
    status: Status
    results: tuple[Result, ...] = ()
    changed: tuple[str, ...] = ()
    """What is no longer as it was when the results were reached."""
    check: Check | None = None
    launch: Launch | None = None
    """The launch that it is, or that it shows under."""
    workers: tuple[Worker, ...] = ()

    @property
    def key(self) -> str:
        return f"{self.phase}/{self.launch.id if self.launch else ''}/{self.kind}/{self.name}"

    @property
    def blockers(self) -> list[Blocker]:
        if self.kind == "launch" and self.launch:
            return list(self.launch.blockers)
        if len(self.results) == 1:
            return list(self.results[0].blockers)
        return [b.but(reason=f"{r.role}: {b.reason}") for r in self.results for b in r.blockers]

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
    def ran_because(self) -> list[str]:
        return list(dict.fromkeys(why for result in self.results for why in result.ran_because))

    @property
    def is_reused(self) -> bool:
        return bool(self.results) and all(result.reused_from for result in self.results)

    @property
    def probes(self) -> list[tuple[Result, Probe]]:
        return [(result, probe) for result in self.results for probe in result.probes]

    @property
    def telling_probe(self) -> tuple[Result, Probe] | None:
        """The one to look at first: failed, else running, else the last."""
        for status in (Status.BLOCKED, Status.RUNNING):
            if found := [pair for pair in self.probes if pair[1].status is status]:
                return found[0]
        return self.probes[-1] if self.probes else None


class PhaseView(Record):
    phase: Phase
    status: Status
    items: tuple[Item, ...]
    launches: tuple[Item, ...] = ()
    """Each launch, followed by its own results where the phase's verdict does not cover its worker."""
    workers: tuple[Worker, ...] = ()
    is_attempted: bool = False
    receipt: Path | None = None

    @property
    def checks(self) -> list[Item]:
        return [item for item in self.items if item.kind == "check"]


class RunView(Record):
    root: Path
    folder: Path
    """Where the run's state is."""
    status: Status
    phases: tuple[PhaseView, ...] = ()
    review: Review | None = None
    errors: tuple[str, ...] = ()
    """Why the manifest or the settings can't be used."""
    paused_in: Path | None = None
    attempt: int = 0
    is_running: bool = False
    facts: Mapping[str, Facts] = field(default_factory=dict)
    launches: tuple[Launch, ...] = ()

    @property
    def items(self) -> Iterator[Item]:
        return (item for phase in self.phases for item in phase.items)

    @property
    def rows(self) -> list[Item]:
        return [item for phase in self.phases for item in (*phase.items, *phase.launches)]

    def withheld(self, item: Item) -> list[str]:
        """The names that were kept from the item's probes."""
        known = (self.facts[result.worker] for result in item.results if result.probes and result.worker in self.facts)
        return sorted({name for facts in known for name in facts.withheld})

    def phase(self, phase: Phase) -> PhaseView:
        return next(view for view in self.phases if view.phase == phase)
