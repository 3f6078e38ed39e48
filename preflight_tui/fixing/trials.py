"""Trying candidates. A trial is an attempt with a state folder of its own, which is thrown away.

So it leaves no receipt and no result, and nothing that it finds can release a launch.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import closing
from functools import partial

from preflight_tui.advice.grant import Grant
from preflight_tui.agents.roles import worker_in
from preflight_tui.attempt.base import Attempt, AttemptRequest, Listener, Stop
from preflight_tui.attempt.plan import Planner
from preflight_tui.attempt.probe import probe_all
from preflight_tui.attempt.probers import Probers
from preflight_tui.authoring.splicing import with_settings
from preflight_tui.common.files import token
from preflight_tui.common.record import Record
from preflight_tui.common.status import Status
from preflight_tui.fixing.candidates import Examiner, require_nothing_waiting
from preflight_tui.fixing.proposal import Finding, Proof, Proposal, Target, Trial, is_chosen
from preflight_tui.manifest.definition import Definition, OnDisk
from preflight_tui.manifest.settings import Settings
from preflight_tui.process.command import StoppedError
from preflight_tui.process.supervisor import Supervisor
from preflight_tui.state.caches import load_identities
from preflight_tui.state.journal import Journal, RunState
from preflight_tui.state.outputs import read_outputs
from preflight_tui.state.results import Result
from preflight_tui.state.store import Store, attempt_lock
from preflight_tui.verdict.review import Review, review
from preflight_tui.verdict.run import Run
from preflight_tui.verdict.snapshot import Snapshot
from preflight_tui.verdict.verdict import Scope
from preflight_tui.workspace import scratch

Grants = tuple[Grant, ...]


class TrialRequest(Record):
    proposal: Proposal
    allowed: Collection[str]
    """The names of the candidates that the operator has consented to."""
    environment: Mapping[str, str]


class TrialListener(Listener):
    def trial_changed(self, trial: Trial) -> None:
        """It is called as each trial starts, and again as it ends."""


def prove(run: Run, request: TrialRequest, listener: TrialListener, cancelled: Callable[[], bool]) -> Proof | None:
    """Find the smallest change for each target. Returns None after a cancellation or a pause."""
    stop = Stop(run, cancelled)
    with attempt_lock(run.store, "preflight fix", stop, lambda holder: listener.note(f"Waiting for {holder}.")) as lock:
        if lock.descriptor is None:
            return None
        require_nothing_waiting(review(run))
        try:
            with closing(Supervisor(lock.descriptor, stop)) as supervisor:
                return _Trials(run, request, listener, supervisor, stop).carry_out()
        except StoppedError:
            return None


class _Trials:
    _remaining: Target
    """The current target, as it failed in the fullest trial so far."""

    def __init__(
        self, run: Run, request: TrialRequest, listener: TrialListener, supervisor: Supervisor, stop: Stop
    ) -> None:
        self._run, self._request, self._listener, self._supervisor, self._stop = (
            run,
            request,
            listener,
            supervisor,
            stop,
        )
        self._definition = request.proposal.definition
        self._identities = load_identities(run.store)
        self._count = 0
        self._seen: dict[str, Grant] = {}
        """The grants for the current target so far, by name."""

    def carry_out(self) -> Proof:
        """What is proven for one target stays in place for the next, so that nothing is granted twice over."""
        proposal, settings, findings = self._request.proposal, self._definition.settings, []
        for target in proposal.targets:
            findings.append(finding := self._search(target, settings))
            settings = target.with_grants(settings, finding.proven or ())
        text = with_settings(proposal.text, self._definition.settings_path, self._definition.settings, settings)
        return Proof(proposal, tuple(findings), settings, text)

    def _search(self, target: Target, settings: Settings) -> Finding:
        """The command runs outside the agent only once all that its failures point to has been tried in vain."""
        allowed = self._request.allowed
        self._count, self._seen = 0, {grant.name: grant for grant in target.grants}
        self._remaining = target
        proven = self._follow_evidence(target, settings, allowed)
        passes_outside = None
        if proven is None and target.may_run_outside and self._remaining.may_run_outside:
            passes_outside = self._passes_outside(target, settings)
        guesses = [grant.name for grant in self._seen.values() if grant.is_guess and not grant.needs_consent]
        if passes_outside and guesses and not self._remaining.refused_write:
            proven = self._follow_evidence(target, settings, [*allowed, *guesses])
        waiting = (grant for grant in self._seen.values() if grant.needs_consent and not grant.is_guess)
        untried = tuple(grant for grant in waiting if grant.name not in allowed)
        return Finding(target, proven, self._count, untried, self._remaining, passes_outside)

    def _follow_evidence(self, target: Target, settings: Settings, allowed: Collection[str]) -> Grants | None:
        """One denial may hide the next, so the search starts again whenever a trial's failure points to more."""

        def chosen() -> list[Grant]:
            grants = (grant for grant in self._seen.values() if is_chosen(grant, allowed))
            return [grant for grant in grants if target.with_grants(settings, [grant]) != settings]

        # What was proven for an earlier target may be all that this one needs.
        tried: list[str] | None = [] if settings == self._definition.settings else None
        while (names := [grant.name for grant in chosen()]) != tried:
            grants, tried = chosen(), names
            if (proven := smallest(grants, partial(self._passes, target, settings, len(grants)))) is not None:
                return proven
        return None

    def _passes(self, target: Target, settings: Settings, most: int, grants: Grants) -> bool:
        """`most` is the number of grants in the fullest trial, whose failure is the one to learn from."""
        trial = self._begin(Trial(target, grants))
        results, failed = self._probe(target, self._definition.but(settings=target.with_grants(settings, grants)))
        if failed and len(grants) == most:
            self._remaining = failed
            self._seen |= {grant.name: grant for grant in failed.candidates}
        was_probed = any(result.name == target.name and result.probes for result in results)
        return self._end(trial, results, was_probed and all(result.status is Status.READY for result in results))

    def _passes_outside(self, target: Target, settings: Settings) -> bool:
        """Only its own probe counts, since a command that the sandbox kept from writing may now change the source."""
        trial, manifest = self._begin(Trial(target, (), is_outside=True)), self._definition.manifest
        checks = [check.but(execution="runner", copy=False) for check in manifest.checks if check.id == target.name]
        definition = self._definition.but(manifest=manifest.but(checks=checks), settings=settings)
        results, _ = self._probe(target.but(worker=None, role=None), definition)
        statuses = [probe.status for result in results if result.name == target.name for probe in result.probes]
        return self._end(trial, results, statuses == [Status.READY])

    def _begin(self, trial: Trial) -> Trial:
        if self._stop():
            raise StoppedError
        self._count += 1
        self._listener.trial_changed(trial)
        return trial

    def _end(self, trial: Trial, results: list[Result], passed: bool) -> bool:
        reasons = (blocker.reason for result in results for blocker in result.blockers)
        self._listener.trial_changed(trial.but(passed=passed, reason="" if passed else next(reasons, "")))
        return passed

    def _probe(self, target: Target, definition: Definition) -> tuple[list[Result], Target | None]:
        """The results and, if the target is still blocked, what its failure points to now."""
        run, worker = self._run, target.worker
        if target.role:
            worker = worker_in(definition, target.role, definition.settings.workers[target.role])
        environment = self._request.environment
        scope = Scope((target.phase,), (target.name,), runner_only=not worker)
        snapshot = Snapshot(run.project, definition, self._identities, partial(read_outputs, run.store))
        store = Store(run.store.folder / f"trial-{token()}.tmp")
        self._supervisor.remove_at_end(store.folder)
        attempt = Attempt(
            run,
            AttemptRequest("fix", scope, environment, force=True),
            Listener(),
            self._stop,
            review=Review(OnDisk(definition), definition),
            snapshot=snapshot,
            workers={target.phase: [worker] if worker else []},
            before=RunState(),
            journal=Journal(store, RunState(attempt=1)),
        )
        try:
            probers = Probers(run, definition, environment)
            probe_all(Planner(attempt, probers, is_set_up=True, is_mending=False), self._supervisor)
            results = list(attempt.results.values())
            examiner = Examiner(run, store.folder, snapshot, probers, environment)
            own = (result for result in results if result.name == target.name and result.blockers)
            return results, next((examiner.target(result, worker) for result in own), None)
        finally:
            attempt.close()
            scratch.remove(store.folder)


def smallest(candidates: Sequence[Grant], passes: Callable[[Grants], bool]) -> Grants | None:
    """A passing set from which nothing can be dropped, or None. That takes two more trials than grants, at most."""
    everything = tuple(candidates)
    if passes(everything):
        return _reduced(everything, passes)
    # One that takes something away may have spoiled the trial. So the others are tried without them, and then each
    # of them alone.
    harmless = tuple(grant for grant in everything if not grant.may_harm)
    if harmless == everything:
        return None
    if passes(harmless):
        return _reduced(harmless, passes)
    alone = ((grant,) for grant in everything if grant.may_harm and len(everything) > 1)
    return next(filter(passes, alone), None)


def _reduced(passing: Grants, passes: Callable[[Grants], bool]) -> Grants:
    for grant in reversed(passing):
        fewer = tuple(other for other in passing if other is not grant)
        if passes(fewer):
            passing = fewer
    return passing
