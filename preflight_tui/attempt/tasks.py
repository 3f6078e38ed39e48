"""The kinds of thing that an attempt probes, and one probe of each, from its start to its verdict."""

import time
from collections.abc import Mapping, Sequence
from contextlib import closing
from pathlib import Path

from msgspec import field

from preflight_tui.agents.base import Job, Prober, WorkerProber
from preflight_tui.agents.inventory import Inventory
from preflight_tui.attempt.base import Attempt
from preflight_tui.common.blockers import BlockedError, Blocker, Kind
from preflight_tui.common.files import digest
from preflight_tui.common.record import Record
from preflight_tui.common.status import Context, Row, Status, Table
from preflight_tui.common.text import quoted, shown
from preflight_tui.contracts.design import Frame, frames
from preflight_tui.contracts.judge import judge
from preflight_tui.manifest.manifest import Check
from preflight_tui.manifest.settings import Need
from preflight_tui.process.command import Exit, StartError
from preflight_tui.process.log import Log
from preflight_tui.process.redaction import Redactor
from preflight_tui.process.supervisor import Supervisor
from preflight_tui.state.journal import attempt_folder
from preflight_tui.state.receipts import Fingerprint
from preflight_tui.state.results import Probe, Result
from preflight_tui.state.secret_marks import mark_secrets

_MOST_FAULTS = 50
_LONGEST_QUOTE = 2000


class Outcome(Record):
    """How a probe ended."""

    blockers: tuple[Blocker, ...] = ()
    ending: Exit = field(default_factory=Exit)
    table: Table | None = None
    warnings: tuple[str, ...] = ()
    inventory: Inventory | None = None

    def masked(self, redactor: Redactor) -> "Outcome":
        """A structured result is read unmasked, so what quotes it must be masked here."""

        def fit(text: str) -> str:
            return redactor.text(text)[:_LONGEST_QUOTE]

        blockers = tuple(blocker.masked(fit) for blocker in self.blockers)
        rows = tuple(row.but(cells=tuple(map(fit, row.cells))) for row in self.table.rows) if self.table else ()
        return self.but(
            blockers=blockers,
            table=self.table and self.table.but(rows=rows),
            warnings=tuple(map(fit, self.warnings)),
            inventory=self.inventory and self.inventory.masked(fit),
        )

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


class Site(Record):
    """Where one probe runs."""

    attempt: Attempt
    supervisor: Supervisor
    context: Context
    root: Path
    """The project's folder there."""
    job: Job | None
    """The command to run there. A gate has none."""


class FinishedProbe(Record):
    result: Result
    """It ends in this probe, and does not have this probe's blockers yet."""
    outcome: Outcome
    log: Log


class Task(Record):
    """One check, gate or setup step, for one worker or for the runner."""

    result: Result
    """As it was planned. The attempt has the latest."""
    prober: Prober
    fingerprints: Mapping[str, Fingerprint] = {}

    @property
    def worker_prober(self) -> WorkerProber | None:
        return self.prober if isinstance(self.prober, WorkerProber) else None

    @property
    def source_paths(self) -> list[str] | None:
        """The patterns for the source that must not change while it is probed. None is all of it."""
        return None

    @property
    def needs_copy(self) -> bool:
        return False

    def log_name(self, context: Context) -> str:
        result = self.result
        phase = result.phase if result.kind == "gate" else None
        return ".".join(
            filter(None, (self._name_in_log, phase, result.role, result.worker[:6] or "runner", context, "log"))
        )

    @property
    def _name_in_log(self) -> str:
        return self.result.name

    def run(self, site: Site, log: Log) -> Outcome:
        """Raises `BlockedError` or `StartError` if it never got to run."""
        raise NotImplementedError

    def probe(self, result: Result, site: Site) -> FinishedProbe:
        """Report that a probe has begun, and `run` it with a log that masks the prober's secrets."""
        attempt, job, secrets = site.attempt, site.job, self.prober.environment.secrets
        redactor = Redactor(secrets)
        mark_secrets(attempt.store, secrets)
        probe = Probe(
            context=site.context,
            argv=tuple(map(redactor.text, job.argv if job else ())),
            log=f"{attempt_folder(attempt.number)}/{self.log_name(site.context)}",
            started=time.time(),
            timeout=job.timeout if job else None,
            folder=str(job.folder) if job else "",
        )
        began = time.monotonic()
        with closing(Log(attempt.store.folder / probe.log, redactor)) as log:
            attempt.report(result.but(status=Status.RUNNING, probes=(*result.probes, probe)))
            try:
                outcome = self.run(site, log).masked(redactor)
            except (StartError, BlockedError) as error:
                outcome = Outcome((error.blocker,)).masked(redactor)
        probes = (*result.probes, outcome.applied_to(probe, time.monotonic() - began))
        latest, warnings = attempt.results[result.key], list(outcome.warnings)
        if line := outcome.ending.rewritten:
            warnings.append(f"A hook rewrote the command of {result.name}, so {quoted(redactor.text(line))} ran.")
        latest = latest.but(probes=probes, warnings=tuple(dict.fromkeys([*latest.warnings, *warnings])))
        return FinishedProbe(latest.but(inventory=outcome.inventory), outcome, log)

    def _run_command(self, site: Site, log: Log) -> Outcome:
        """Run the site's job, and judge it by its exit status alone."""
        assert site.job
        ending = self.prober.probe(site.job, site.supervisor, log.write)
        if ending.code is None:
            return Outcome((Blocker(Kind.TIMED_OUT, f"timed out after {site.job.timeout:g}s"),), ending)
        return Outcome((Blocker(Kind.COMMAND_FAILED, f"exit {ending.code}"),) if ending.code else (), ending)


class StepTask(Task):
    def log_name(self, context: Context) -> str:
        return f"{self.result.name}.setup.log"

    def run(self, site: Site, log: Log) -> Outcome:
        return self._run_command(site, log)


class CheckTask(Task, kw_only=True):
    check: Check
    receipt: Result | None = None
    """If it has one, its command is not run. The agent is only asked whether it would run it."""

    @property
    def source_paths(self) -> list[str] | None:
        return self.check.paths

    @property
    def needs_copy(self) -> bool:
        return self.check.copy

    def run(self, site: Site, log: Log) -> Outcome:
        if self.check.tool:
            assert self.worker_prober
            fault = self.worker_prober.call_fault(self.check.tool, self.check.timeout_seconds, log.write)
            return Outcome((fault,) if fault else ())
        outcome = self._run_command(site, log)
        if outcome.ending.code is None:
            return outcome
        judgement = judge(site.attempt.definition, self.check, outcome.ending.code, log.results())
        return Outcome(judgement.blockers[:_MOST_FAULTS], outcome.ending, judgement.table)


class AgentGateTask(Task):
    """Whether the agent, which has started by now, would get to work in the real launch."""

    prober: WorkerProber

    @property
    def source_paths(self) -> list[str]:
        return []

    def run(self, site: Site, log: Log) -> Outcome:
        found = self.prober.inspect(log.write)
        return Outcome(found.faults, warnings=found.warnings, inventory=found.inventory)


class NeedTask(Task, kw_only=True):
    """One entry of the role's `needs`."""

    prober: WorkerProber
    need: Need

    @property
    def source_paths(self) -> list[str]:
        return []

    @property
    def _name_in_log(self) -> str:
        """A need's own name may have any character in it."""
        return f"{self.need.kind}-{digest(self.need.name)[:12]}"

    def run(self, site: Site, log: Log) -> Outcome:
        fault = self.prober.need_fault(self.need, log.write)
        log.write(f"{f'FAILED: {fault.reason}' if fault else self.need.promise}\n".encode(errors="replace"))
        return Outcome((fault,) if fault else ())


class DesignReadsTask(Task):
    """Whether the worker can read every part, screenshot and asset of the design."""

    prober: WorkerProber

    @property
    def needs_copy(self) -> bool:
        return True

    def run(self, site: Site, log: Log) -> Outcome:
        attempt = site.attempt
        cases = frames(attempt.definition)
        files = {path: site.root / path for frame in cases for path in frame.readable}
        faults: dict[str, str | None] = {}
        jobs = attempt.request.jobs or attempt.definition.settings.jobs
        for path, fault in self.prober.read(files, site.supervisor, jobs):
            faults[path] = fault
            log.write(f"{'FAILED' if fault else 'read'} {shown(path)} {fault or ''}\n".encode(errors="replace"))
            if len(faults) % (len(files) // 50 + 1) == 0 or len(faults) == len(files):
                summary = f"{sum(not each for each in faults.values())} of {len(files)} files"
                self._report_progress(attempt, summary, _reads_table(cases, faults))
        blockers = [
            frame.blocker(
                name,
                f"{self.prober.worker.role} can't read {shown(path)}: {fault}",
                "Let this worker read the design's files whole, then check again.",
            ).but(kind=Kind.READ_REFUSED)
            for frame in cases
            for name, paths in frame.to_read.items()
            for path in paths
            if (fault := faults.get(path, "it was not read"))
        ]
        return Outcome(tuple(blockers[:_MOST_FAULTS]), table=_reads_table(cases, faults))

    def _report_progress(self, attempt: Attempt, summary: str, table: Table) -> None:
        result = attempt.results[self.result.key]
        *earlier, running = result.probes
        attempt.report(result.but(summary=summary, probes=(*earlier, running.but(table=table))))


def _reads_table(cases: Sequence[Frame], faults: Mapping[str, str | None]) -> Table:
    rows = []
    for frame in cases:
        read = sum(path in faults and not faults[path] for path in frame.readable)
        is_wrong = any(faults.get(path) for path in frame.readable)
        rows.append(Row(cells=(frame.case.id, f"{read} of {len(frame.readable)}"), wrong=(1,) if is_wrong else ()))
    return Table(columns=("case", "files read"), rows=tuple(rows))
