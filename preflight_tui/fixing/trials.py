"""Trying candidates. A trial is an attempt with a state folder of its own, which is thrown away.

So it leaves no receipt and no result, and nothing that it finds can release a launch.
"""

from collections.abc import Callable, Collection, Mapping
from contextlib import closing
from functools import partial

from preflight_tui.admission.planning import Planner
from preflight_tui.admission.probers import Probers
from preflight_tui.admission.probing import probe_all
from preflight_tui.admission.recorder import Recorder
from preflight_tui.admission.request import AttemptRequest, Stop
from preflight_tui.admission.reuse import Reuse
from preflight_tui.authoring.settings_text import with_settings
from preflight_tui.common.files import token
from preflight_tui.common.record import Record
from preflight_tui.common.status import Status
from preflight_tui.fixing.candidates import require_nothing_waiting
from preflight_tui.fixing.proposal import Finding, Proof, Proposal, Target, Trial, is_chosen
from preflight_tui.fixing.search import Grants, smallest
from preflight_tui.manifest.definition import Definition, OnDisk
from preflight_tui.manifest.settings import Settings
from preflight_tui.observe.review import Review, review
from preflight_tui.observe.run import Run
from preflight_tui.observe.scope import Scope
from preflight_tui.observe.snapshot import Snapshot
from preflight_tui.process.command import Host, StoppedError
from preflight_tui.process.supervisor import Supervisor
from preflight_tui.providers.reading import worker_in
from preflight_tui.state.hashes import load_identities
from preflight_tui.state.lock import attempt_lock
from preflight_tui.state.outputs import read_outputs
from preflight_tui.state.results import Result
from preflight_tui.state.run_state import RunState
from preflight_tui.state.store import Store
from preflight_tui.workspace import scratch


class TrialRequest(Record):
    proposal: Proposal
    allowed: Collection[str]
    """The names of the candidates that the operator has consented to."""
    environment: Mapping[str, str]
    on_trial: Callable[[Trial], object]
    """It is called as each trial starts, and again as it ends."""
    on_note: Callable[[str], object]


def prove(run: Run, request: TrialRequest, cancelled: Callable[[], bool]) -> Proof | None:
    """Find the smallest change for each target. Returns None after a cancellation or a pause."""
    stop = Stop(run, cancelled)
    with attempt_lock(
        run.store, "preflight fix", stop, lambda holder: request.on_note(f"Waiting for {holder}.")
    ) as lock:
        if lock is None:
            return None
        require_nothing_waiting(review(run))
        try:
            with closing(Supervisor(lock, stop)) as host:
                return _Trials(run, request, host, stop).carry_out()
        except StoppedError:
            return None


class _Trials:
    def __init__(self, run: Run, request: TrialRequest, host: Host, stop: Stop) -> None:
        self._run, self._request, self._host, self._stop = run, request, host, stop
        self._definition = request.proposal.definition
        self._identities = load_identities(run.store)
        self._count = 0

    def carry_out(self) -> Proof:
        """What is proven for one target stays in place for the next, so that nothing is granted twice over."""
        proposal, settings, findings = self._request.proposal, self._definition.settings, []
        for target in proposal.targets:
            findings.append(finding := self._search(target, settings))
            settings = target.with_grants(settings, finding.proven or ())
        text = with_settings(proposal.text, self._definition.settings_path, self._definition.settings, settings)
        return Proof(proposal, tuple(findings), settings, text)

    def _search(self, target: Target, settings: Settings) -> Finding:
        chosen = [grant for grant in target.candidates if is_chosen(grant, self._request.allowed)]
        untried = tuple(grant for grant in target.candidates if grant not in chosen)
        new = [grant for grant in chosen if target.with_grants(settings, [grant]) != settings]
        self._count = 0
        proven = smallest(new, partial(self._passes, target, settings)) if chosen else None
        return Finding(target, proven, self._count, untried)

    def _passes(self, target: Target, settings: Settings, grants: Grants) -> bool:
        if self._stop():
            raise StoppedError
        self._count += 1
        self._request.on_trial(trial := Trial(target, grants))
        results = self._probe(target, self._definition.but(settings=target.with_grants(settings, grants)))
        was_probed = any(result.name == target.name and result.probes for result in results)
        passed = was_probed and all(result.status is Status.READY for result in results)
        reason = next((blocker.reason for result in results for blocker in result.blockers), "")
        self._request.on_trial(trial.but(passed=passed, reason=reason))
        return passed

    def _probe(self, target: Target, definition: Definition) -> list[Result]:
        run, worker = self._run, target.worker
        if target.role:
            worker = worker_in(definition, target.role, definition.settings.workers[target.role])
        results: dict[str, Result] = {}
        store = Store(run.store.folder / f"trial-{token()}.tmp")
        self._host.remove_at_end(store.folder)
        recorder = Recorder(store, RunState(attempt=1), lambda result: results.update({result.key: result}))
        try:
            scope = Scope((target.phase,), (target.name,), runner_only=not worker)
            probers = Probers(run.project, run.store.folder, definition, self._request.environment)
            snapshot = Snapshot(run.project, definition, self._identities, partial(read_outputs, run.store))
            planner = Planner(
                review=Review(OnDisk(definition), definition),
                scope=scope,
                workers={target.phase: [worker] if worker else []},
                probers=probers,
                reuse=Reuse(run, RunState(), force=True),
                recorder=recorder,
                is_set_up=True,
            )
            if to_probe := planner.plan(snapshot):
                probe_all(to_probe, planner, snapshot, AttemptRequest("fix", scope), self._stop, self._host)
        finally:
            recorder.journal.close()
            scratch.remove(store.folder)
        return list(results.values())
