"""All that an attempt writes down, apart from its logs."""

import time
from collections.abc import Callable, Mapping, Sequence

from preflight_tui.agents.roles import configured_workers
from preflight_tui.agents.worker import Worker
from preflight_tui.attempt.request import AttemptRequest
from preflight_tui.common.status import PHASES, Phase, Status
from preflight_tui.manifest.definition import Definition
from preflight_tui.state.journal import (
    INCIDENTS,
    Journal,
    PhaseReceipt,
    Progress,
    Reported,
    RunState,
    phase_receipt_name,
)
from preflight_tui.state.launches import Launch
from preflight_tui.state.receipts import Fingerprint, save_fingerprint
from preflight_tui.state.results import Result
from preflight_tui.state.secret_marks import SecretMarks
from preflight_tui.state.store import Store
from preflight_tui.verdict.verdict import PhaseVerdict


def opening_state(
    request: AttemptRequest,
    definition: Definition,
    before: RunState,
    workers: Mapping[Phase, Sequence[Worker]],
    launches: Sequence[Launch],
) -> RunState:
    """The state that the next journal starts with. It keeps the earlier results whose check and worker still exist."""
    known = {worker.id for phase in PHASES for worker in configured_workers(definition, phase)}
    known |= {"", *(launch.worker.id for launch in launches)}
    attempted = {"", *(worker.id for own in workers.values() for worker in own)}
    names = {(check.phase, check.id) for check in definition.manifest.checks}

    def is_kept(result: Result) -> bool:
        if result.kind == "gate" and result.name in INCIDENTS:  # dropped if this attempt will test it again
            is_skipped = result.name == "worker" and request.scope.runner_only
            return is_skipped or not (result.phase in workers and result.worker in attempted)
        if result.kind == "step":
            return any(step.id == result.name for step in definition.settings.setup)
        return result.kind == "gate" or (result.phase, result.name) in names

    number = before.attempt + 1
    return RunState(
        attempt=number,
        started=time.time(),
        trigger=request.trigger,
        phases=before.phases | dict.fromkeys(workers, Progress(attempt=number, status=Status.RUNNING)),
        results={key: result for key, result in before.results.items() if result.worker in known and is_kept(result)},
        workers={key: facts for key, facts in before.workers.items() if key in known},
    )


def _masked(result: Result, marks: SecretMarks) -> Result:
    """These may name files, and a probe or an agent may have named one after a secret."""
    return result.but(
        blockers=tuple(blocker.masked(marks.masked) for blocker in result.blockers),
        warnings=tuple(map(marks.masked, result.warnings)),
        ran_because=tuple(map(marks.masked, result.ran_because)),
    )


class Recorder:
    def __init__(
        self, store: Store, opening: RunState, on_result: Callable[[Result], object], launch_id: str | None = None
    ) -> None:
        self.store, self.attempt, self._on_result, self._launch_id = store, opening.attempt, on_result, launch_id
        self.results: dict[str, Result] = {}
        """This attempt's own, by key."""
        self._saved: set[str] = set()
        self.journal = Journal(store, opening)

    def report(self, result: Result) -> Result:
        result = _masked(result, SecretMarks.of(self.store))
        result = self.results[result.key] = result.but(attempt=self.attempt, launch=self._launch_id)
        self.journal.append(Reported(result=result))
        self._on_result(result)
        return result

    def keep(self, fingerprints: Mapping[str, Fingerprint]) -> dict[str, str]:
        """Store the fingerprints, and return them as bindings."""
        for fingerprint in fingerprints.values():
            if fingerprint.digest not in self._saved:
                save_fingerprint(self.store, fingerprint)
                self._saved.add(fingerprint.digest)
        return {name: fingerprint.digest for name, fingerprint in fingerprints.items()}

    def write_phase_receipt(self, phase: PhaseVerdict) -> None:
        receipt = PhaseReceipt(
            phase=phase.phase,
            status=phase.status,
            blockers=tuple(blocker for item in phase.items for blocker in item.blockers),
            results=tuple(result for item in phase.items for result in item.results),
        )
        self.store.write(phase_receipt_name(self.attempt, phase.phase), receipt)
