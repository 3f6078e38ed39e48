"""One probe, from its start to its verdict."""

from collections.abc import Callable
from pathlib import Path

from msgspec import field

from preflight_tui.agents.base import Job, Prober, WorkerProber
from preflight_tui.common.blockers import BlockedError, Blocker, Kind
from preflight_tui.common.record import Record
from preflight_tui.common.status import Row, Status, Table
from preflight_tui.common.text import shown
from preflight_tui.contracts.design import frames
from preflight_tui.contracts.judge import judge
from preflight_tui.manifest.definition import Definition
from preflight_tui.manifest.manifest import Check
from preflight_tui.process.command import Exit, StartError
from preflight_tui.process.log import Log
from preflight_tui.process.redaction import Redactor
from preflight_tui.process.supervisor import Supervisor
from preflight_tui.state.results import Probe

_MOST_FAULTS = 50
_LONGEST_QUOTE = 2000


class Outcome(Record):
    blockers: tuple[Blocker, ...] = ()
    ending: Exit = field(default_factory=Exit)
    table: Table | None = None

    def masked(self, redactor: Redactor) -> "Outcome":
        """A structured result is read unmasked, so what quotes it must be masked here."""

        def fit(text: str) -> str:
            return redactor.text(text)[:_LONGEST_QUOTE]

        blockers = tuple(blocker.masked(fit) for blocker in self.blockers)
        rows = tuple(row.but(cells=tuple(map(fit, row.cells))) for row in self.table.rows) if self.table else ()
        return self.but(blockers=blockers, table=self.table and self.table.but(rows=rows))

    def applied_to(self, probe: Probe, duration: float) -> Probe:
        """The probe's record, now that it has ended."""
        return probe.but(
            status=Status.BLOCKED if self.blockers else Status.READY,
            exit_code=self.ending.code,
            timed_out=self.ending.timed_out,
            was_sandboxed=self.ending.was_sandboxed,
            duration=round(duration, 3),
            table=self.table,
        )


def outcome_of(probe: Callable[[], Outcome]) -> Outcome:
    """A probe that never got to run has an outcome too."""
    try:
        return probe()
    except (StartError, BlockedError) as error:
        return Outcome((error.blocker,))


def probe_command(prober: Prober, job: Job, host: Supervisor, log: Log) -> Outcome:
    """Run a command that is judged by its exit status alone."""
    ending = prober.probe(job, host, log.write)
    if ending.code is None:
        return Outcome((Blocker(Kind.TIMED_OUT, f"timed out after {job.timeout:g}s"),), ending)
    return Outcome((Blocker(Kind.COMMAND_FAILED, f"exit {ending.code}"),) if ending.code else (), ending)


def probe_check(definition: Definition, check: Check, prober: Prober, job: Job, host: Supervisor, log: Log) -> Outcome:
    outcome = probe_command(prober, job, host, log)
    ending = outcome.ending
    if ending.code is None:
        return outcome
    judgement = judge(definition, check, ending.code, log.results())
    return Outcome(
        judgement.blockers[:_MOST_FAULTS],
        ending,
        judgement.table,
    )


def try_launch(adapter: WorkerProber, log: Log) -> Outcome:
    """The agent gate's probe."""
    return Outcome(tuple(adapter.launch_faults(log.write)))


def read_design(
    definition: Definition,
    adapter: WorkerProber,
    folder: Path,
    host: Supervisor,
    jobs: int,
    log: Log,
    on_progress: Callable[[str, Table], object],
) -> Outcome:
    """Have the worker read every part, screenshot and asset."""
    cases = frames(definition)
    files = {path: folder / path for frame in cases for path in frame.readable}
    faults: dict[str, str | None] = {}

    def table() -> Table:
        rows = []
        for frame in cases:
            read = sum(path in faults and not faults[path] for path in frame.readable)
            is_wrong = any(faults.get(path) for path in frame.readable)
            rows.append(Row(cells=(frame.case.id, f"{read} of {len(frame.readable)}"), wrong=(1,) if is_wrong else ()))
        return Table(columns=("case", "files read"), rows=tuple(rows))

    def on_read(path: str, fault: str | None) -> None:
        faults[path] = fault
        log.write(f"{'FAILED' if fault else 'read'} {shown(path)} {fault or ''}\n".encode(errors="replace"))
        if len(faults) % (len(files) // 50 + 1) == 0 or len(faults) == len(files):
            on_progress(f"{sum(not fault for fault in faults.values())} of {len(files)} files", table())

    adapter.read(files, host, jobs, on_read)
    blockers = [
        frame.blocker(
            name,
            f"{adapter.worker.role} can't read {shown(path)}: {fault}",
            "Let this worker read the design's files whole, then check again.",
        )
        for frame in cases
        for name, paths in frame.to_read.items()
        for path in paths
        if (fault := faults.get(path, "it was not read"))
    ]
    return Outcome(tuple(blockers[:_MOST_FAULTS]), table=table())
