"""Carrying out an attempt's probes: first all in the workspace, then all in the copy."""

import os
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from pathlib import Path

from preflight_tui.admission.change_detector import ChangeDetector
from preflight_tui.admission.probe import Outcome, outcome_of, probe_check, read_design
from preflight_tui.admission.probers import PlannedCheck, Probers
from preflight_tui.admission.recorder import Recorder
from preflight_tui.admission.schedule import side_by_side
from preflight_tui.common.errors import BlockedError
from preflight_tui.common.status import PLACES, Blocker, Context, Status, Table
from preflight_tui.observe.snapshot import Snapshot
from preflight_tui.process.command import Host, StoppedError
from preflight_tui.process.log import Log
from preflight_tui.process.redaction import Redactor
from preflight_tui.providers.protocol import Job
from preflight_tui.reporting.diagnostics import named_file
from preflight_tui.reporting.failure import Failure
from preflight_tui.reporting.hints import hints_for
from preflight_tui.state.journal import attempt_folder
from preflight_tui.state.receipts import save_receipt, withdraw_receipt
from preflight_tui.state.results import Probe
from preflight_tui.workspace import scratch
from preflight_tui.workspace.copy import Copy


@dataclass
class Probing:
    snapshot: Snapshot
    probers: Probers
    recorder: Recorder
    host: Host
    detector: ChangeDetector
    jobs: int
    stopped: Callable[[], bool]

    def carry_out(self, units: Sequence[PlannedCheck]) -> None:
        # One check's probes run one after another, since they may want the same port.
        tasks = [list(group) for _, group in groupby(units, lambda unit: (unit.result.phase, unit.result.name))]
        side_by_side(tasks, partial(self._task, None), self.jobs, self._is_alone)
        with scratch.claim(self.snapshot.project.root, "copy") as folder:
            copy = Copy(self.detector.latest.source, folder)
            try:
                self._require_copyable()
                copy.make(self.snapshot.links, self.stopped)
            except BlockedError as error:
                for unit in units:
                    self._update(unit, status=Status.BLOCKED, blockers=(*unit.result.blockers, error.blocker))
                return
            self.detector.begin_copy()
            side_by_side(tasks, partial(self._task, copy), self.jobs, self._is_alone)

    def _require_copyable(self) -> None:
        project = self.snapshot.project
        if os.pathsep in str(project.root):  # the workspace's editable install would answer for the copy
            raise BlockedError(
                f"the project's path has a '{os.pathsep}', which PATH and PYTHONPATH can't hold",
                "Rename that folder, or move the project.",
            )
        if project.prefix.rstrip("/") not in self.detector.latest.source.folders:
            raise BlockedError(
                f"the repository at {project.repository.top} ignores the whole project, so there is no source to copy",
                "Run `git init` in the project, or take it out of .gitignore.",
            )

    def _is_alone(self, task: list[PlannedCheck]) -> bool:
        check = task[0].check
        return not check or check.is_browser or check.id in self.snapshot.definition.settings.exclusive

    def _task(self, copy: Copy | None, task: list[PlannedCheck]) -> None:
        for unit in task:
            if self.stopped():
                raise StoppedError
            if not copy:
                withdraw_receipt(self.recorder.store, unit.result)
            with self.detector.running(unit.result.name):
                self._probe(unit, copy)
            if copy:
                self._finish(unit, copy)
            elif unit.check and (changed := self.detector.source_blockers(None)):
                self._update(unit, blockers=_joined(unit.result.blockers, changed))

    def _probe(self, unit: PlannedCheck, copy: Copy | None) -> None:
        project, definition, check = self.snapshot.project, self.snapshot.definition, unit.check
        context: Context = "copy" if copy else "workspace"
        folder = copy.top / project.prefix if copy else project.root
        argv = self.probers.argv(check, folder) if check else []
        stem = ".".join(filter(None, (unit.result.name, None if check else unit.result.phase, unit.result.role)))
        earlier, redactor = unit.result.probes, Redactor(unit.prober.environment.secrets)
        probe = Probe(
            context=context,
            argv=tuple(map(redactor.text, argv)),
            log=f"{attempt_folder(self.recorder.attempt)}/{stem}.{unit.result.worker[:6] or 'runner'}.{context}.log",
            started=time.time(),
            timeout=check.timeout_seconds if check else None,
        )
        began = time.monotonic()
        with closing(Log(self.recorder.store.folder / probe.log, redactor)) as log:
            self._update(unit, status=Status.RUNNING, probes=(*earlier, probe))
            if check:
                job = Job(argv, folder, check.timeout_seconds, copy.guard if copy else None)
                work = partial(probe_check, definition, check, unit.prober, job, self.host, log)
            else:
                assert unit.adapter
                progress = partial(self._progress, unit)
                work = partial(read_design, definition, unit.adapter, folder, self.host, self.jobs, log, progress)
            outcome = outcome_of(work).masked(redactor)
        probe = probe.but(
            status=Status.BLOCKED if outcome.blockers else Status.READY,
            exit_code=outcome.ending.code,
            timed_out=outcome.ending.timed_out,
            duration=round(time.monotonic() - began, 3),
            table=outcome.table,
        )
        unit.result = unit.result.but(probes=(*earlier, probe))
        if outcome.blockers:
            self._explain(unit, outcome, folder, bytes(log.tail[-(1 << 16) :]).decode(errors="replace"))
        self._update(unit)

    def _progress(self, unit: PlannedCheck, summary: str, table: Table) -> None:
        *earlier, running = unit.result.probes
        self._update(unit, summary=summary, probes=(*earlier, running.but(table=table)))

    def _explain(self, unit: PlannedCheck, outcome: Outcome, folder: Path, output: str) -> None:
        result, project = unit.result, self.snapshot.project
        failure = Failure(
            reason="\n".join(blocker.reason for blocker in outcome.blockers),
            output=output,
            probes=result.probes,
            facts=unit.adapter.facts if unit.adapter else None,
            withheld=unit.prober.environment.withheld,
            project=project,
            python=self.probers.python,
            links=self.snapshot.links,
        )
        file, line = named_file(output, folder, project.root)
        blockers = list(result.blockers)
        for blocker in outcome.blockers:
            in_workspace = f"{blocker.reason} in {PLACES['workspace']}"
            twin = next((index for index, other in enumerate(blockers) if other.reason == in_workspace), None)
            if twin is not None:
                blockers[twin] = blockers[twin].but(reason=f"{in_workspace} and {PLACES['copy']}")
            elif blocker.recovery:  # it is about the worker, and not about the place
                blockers.append(blocker)
            else:
                reason = f"{blocker.reason} in {PLACES[result.probes[-1].context]}"
                blockers.append(Blocker(reason=reason, file=file, line=line))
        unit.result = result.but(blockers=_joined(blockers), hints=result.hints or hints_for(failure))

    def _finish(self, unit: PlannedCheck, copy: Copy) -> None:
        changed = self.detector.source_blockers(copy.changes) or self.detector.binding_blockers(unit.result)
        blockers = _joined(unit.result.blockers, changed)
        unit.result = unit.result.but(status=Status.BLOCKED if blockers else Status.READY, blockers=blockers)
        if not blockers:
            save_receipt(self.recorder.store, unit.result)
        self._update(unit)

    def _update(self, unit: PlannedCheck, **changes: object) -> None:
        unit.result = self.recorder.report(unit.result.but(**changes))


def _joined(*groups: Sequence[Blocker]) -> tuple[Blocker, ...]:
    return tuple(dict.fromkeys(blocker for group in groups for blocker in group))
