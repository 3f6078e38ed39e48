"""Gathering what might clear a block, from the stored results. Nothing is run."""

import os
from collections.abc import Iterator, Mapping
from functools import partial
from itertools import islice
from pathlib import Path

from preflight_tui.advice.failure import Failure, is_about_a_credential, missing_in_copy, named_among, secrets_named
from preflight_tui.advice.grant import Grant, setting_variables
from preflight_tui.agents.base import load_agent
from preflight_tui.agents.roles import configured_workers
from preflight_tui.agents.worker import Worker
from preflight_tui.attempt.explain import Explainer, last_resort_of
from preflight_tui.attempt.probers import Probers
from preflight_tui.attempt.tasks import CheckTask, Task
from preflight_tui.common.blockers import BlockedError, Kind
from preflight_tui.common.errors import UnusableError
from preflight_tui.common.files import real_path
from preflight_tui.common.record import Record
from preflight_tui.common.status import Status
from preflight_tui.common.text import listed
from preflight_tui.fixing.proposal import Proposal, Target
from preflight_tui.manifest.parsing import read_text
from preflight_tui.manifest.settings import AGENTS, Role, Settings
from preflight_tui.manifest.validation import validate
from preflight_tui.reporting.log_tail import log_tail
from preflight_tui.state.results import Result
from preflight_tui.verdict.judge import judge_run
from preflight_tui.verdict.observer import Observer
from preflight_tui.verdict.review import Review
from preflight_tui.verdict.run import Run
from preflight_tui.verdict.snapshot import Snapshot
from preflight_tui.verdict.verdict import AGENT_GATE, DESIGN_READS_GATE
from preflight_tui.verdict.view import view_of
from preflight_tui.workspace.environment import home_of, secrets_among

_MOST_LINKS = 6
_ABOUT_WHAT_IS_GIVEN = (
    Kind.UNKNOWN_NAME,
    Kind.SERVER_FAILED,
    Kind.TOOL_REFUSED,
    Kind.TOOL_FAILED,
    Kind.INSTRUCTIONS_LOST,
    Kind.UNPROVABLE,
)
_ACCEPTANCES = {
    Kind.HOOK_NOT_ACCEPTED: (
        "Be rehearsed although that sets off the hook {}.",
        "The hook really runs, in the trials and then at every check.",
    ),
    Kind.FLAG_NOT_ACCEPTED: (
        "Be rehearsed with {}, which Preflight does not know.",
        "Whatever the flag does is really done, in the trials and then at every check.",
    ),
}
"""What a role may name under `accept`, with the effect of that and its warning."""


def require_nothing_waiting(reviewed: Review, consequence: str = "no fix is tried") -> None:
    """A fix approves its own change, and must not approve another along with it."""
    if not reviewed.approved:
        raise UnusableError(f"{reviewed.blockers[0].reason}, so {consequence}. {reviewed.blockers[0].recovery}")
    if reviewed.changes or reviewed.blockers:
        raise UnusableError(f"A change is waiting for approval, so {consequence}. Approve it or undo it first.")


def propose(run: Run, name: str | None, environment: Mapping[str, str]) -> Proposal:
    """The candidates for one blocked check or, with no name, for each."""
    observer = Observer(run)
    evidence = observer.evidence()
    require_nothing_waiting(evidence.review)
    snapshot, definition = observer.snapshot, evidence.review.definition
    assert snapshot
    needs = dict.fromkeys(need.gate for role in definition.settings.workers.values() for need in role.needs.entries)
    known = [*(check.id for check in definition.manifest.checks), *needs]
    if name and name not in (*known, AGENT_GATE, DESIGN_READS_GATE):
        raise UnusableError(f"No check has the id {name!r}. There are: {listed(known, 20)}.")
    probers = Probers(run, definition, environment)
    examiner = Examiner(run, run.store.folder, snapshot, probers, environment)
    blocked = {
        result.key: (item, result)
        for item in view_of(judge_run(evidence)).rows
        if item.can_be_fixed and name in (None, item.name)
        for result in item.results
        if result.status is Status.BLOCKED and (name or result.stopped_by != AGENT_GATE)  # the gate stands for those
        if not any(each.kind is Kind.UNKNOWN for each in result.blockers)  # only a new attempt can tell its kind
    }
    targets = [
        examiner.target(result, next((each for each in item.workers if each.id == result.worker), None))
        for item, result in blocked.values()
    ]
    path = definition.settings_path
    return Proposal(definition, read_text(run.root / path, path) if definition.has_settings else "", tuple(targets))


class Examiner(Record):
    """Finds what a blocked result points to. The result is a stored one, or a trial's."""

    run: Run
    log_folder: Path
    snapshot: Snapshot
    probers: Probers
    environment: Mapping[str, str]

    def target(self, result: Result, worker: Worker | None) -> Target:
        definition = self.snapshot.definition
        is_configured = any(each.id == result.worker for each in configured_workers(definition, result.phase))
        target = Target(result.name, result.phase, worker, result.role if is_configured else None)
        advice = [f"Blocked: {each.reason}. {each.recovery}" for each in result.blockers if each.recovery]
        check = next((each for each in definition.manifest.checks if each.id == result.name), None)
        try:
            prober = self.probers.of_worker(worker) if worker else self.probers.runner
        except BlockedError:  # the worker can't start in this project at all
            return target.but(advice=tuple(advice))
        task = CheckTask(result, prober, check=check) if check else Task(result, prober)
        failure = self._failure(task)
        grants = list(_acceptances(result)) or list(_grants(failure, worker))  # those stop it before all else
        advice += (str(hint) for hint in result.hints if hint not in last_resort_of(task))
        if worker and not is_configured and any(grant.change_role and not grant.is_guess for grant in grants):
            path = definition.settings_path
            advice.append(f"This launch gave its own command, which a fix can't change. Make it a role in {path}.")
        usable = (
            grant
            for grant in grants
            if _is_within_limits(grant, self.run, self.environment)
            and target.with_grants(definition.settings, [grant]) != definition.settings
        )
        has_failed = any(probe.has_run and probe.status is Status.BLOCKED for probe in result.probes[:1])
        return target.but(
            grants=tuple(usable),
            advice=tuple(dict.fromkeys(advice)),
            may_run_outside=bool(check and not check.learned and worker and has_failed),
            sandbox=failure.sandbox,
            refused_write=failure.refused_write if failure.sandbox else None,
        )

    def _failure(self, task: Task) -> Failure:
        result, probers = task.result, self.probers
        logs = (self.log_folder / probe.log for probe in result.probes if probe.status is Status.BLOCKED)
        output = "\n".join(log_tail(path, 400) for path in logs)
        failure = Explainer(self.snapshot, probers.toolchains).failure(task, result, result.blockers, output, None)
        failure = failure.but(name=result.name, environment=self.environment)
        needs = task.worker_prober.worker.needs.entries if task.worker_prober else ()
        if lines := [need.name for need in needs if need.gate == result.name and need.kind == "command"]:
            return failure.but(argv=["sh", "-c", *lines], workspace_argv=["sh", "-c", *lines])
        if not isinstance(task, CheckTask) or task.check.tool:
            return failure
        argv = probers.call(task.check, task.prober).argv
        copy_argv = probers.expected_in_copy(task.check) if task.needs_copy else ()
        return failure.but(argv=failure.argv or argv, workspace_argv=argv, copy_argv=copy_argv)


def _acceptances(result: Result) -> Iterator[Grant]:
    """A trial would set the hook off, or start the agent with the flag, so it needs consent."""
    for kind, (effect, warning) in _ACCEPTANCES.items():
        names = (name for blocker in result.blockers if blocker.kind is kind for name in blocker.subjects)
        for name in dict.fromkeys(names):
            change = partial(_accepting, name)
            yield Grant(f"accept:{name}", effect.format(name), change, needs_consent=True, warning=warning)


def _accepting(name: str, role: Role) -> Role:
    return role if name in role.accept else role.but(accept=[*role.accept, name])


def _grants(failure: Failure, worker: Worker | None) -> Iterator[Grant]:
    """A trial drops the later ones first, so where two would do, the narrower is kept."""
    if worker and failure.blockers and all(blocker.kind in _ABOUT_WHAT_IS_GIVEN for blocker in failure.blockers):
        yield from load_agent(worker.provider).need_grants(failure)
        return
    if failure.argv:
        yield from _private_caches(failure)
        yield from _links(failure)
    if worker:
        yield from load_agent(worker.provider).grants(failure, worker)
    if failure.argv:
        yield from _secrets(failure)


def _private_caches(failure: Failure) -> Iterator[Grant]:
    """A tool's real home is never offered, since it may hold credentials and start-up scripts."""
    for cache in failure.caches if failure.sandbox else ():
        if cache.is_blamed_in(failure.text):
            effect = f"Keep {cache.title} in the project, where it can be written."
            yield Grant(cache.variable, effect, setting_variables({cache.variable: cache.private_value}))


def _links(failure: Failure) -> Iterator[Grant]:
    """The check fails only without the ignored paths. If it names some, the others are left out."""
    root = failure.project.root
    missing = missing_in_copy(failure)
    named = [path for path in named_among(missing, failure) if _can_be_linked(path, root)]
    for path in islice(named or (path for path in missing if _can_be_linked(path, root)), _MOST_LINKS):
        effect = f"Find {path} in the source copy, although Git ignores it and a clean checkout lacks it."
        yield Grant(f"link:{path}", effect, link=path, opens=(root / path,), may_harm=not named)


def _can_be_linked(path: str, root: Path) -> bool:
    """A symlink may lead nowhere, and the settings can't hold every name that a file can have."""
    is_inside = not path.startswith("../")
    return is_inside and os.path.exists(root / path) and validate(Settings, {"link": [path]})[0] is not None


def _secrets(failure: Failure) -> Iterator[Grant]:
    """The evidence for one is its name in the output or the command or, failing that, an error about a credential."""
    withheld = secrets_among(failure.withheld)
    named = secrets_named(failure, f"{failure.mentions} {' '.join(failure.argv)}")
    evident = named or (withheld if is_about_a_credential(failure) else [])
    for name in withheld:
        effect = f"See the secret {name}. Every check and every worker would get it."
        yield Grant(name, effect, pass_env=name, needs_consent=True, is_guess=name not in evident)


# What a fix never opens, whoever suggests it


_CREDENTIALS = frozenset(
    {".ssh", ".gnupg", ".aws", ".azure", ".gcloud", ".kube", ".docker", ".netrc", ".git-credentials", ".password-store"}
)


def _is_within_limits(grant: Grant, run: Run, environment: Mapping[str, str]) -> bool:
    return all(_may_open(path, run, environment) for path in grant.opens)


def _may_open(path: Path, run: Run, environment: Mapping[str, str]) -> bool:
    real, state = real_path(path), run.state_dir
    home = real_path(home_of(environment))
    if home.is_relative_to(real) or state.is_relative_to(real) or real.is_relative_to(state):
        return False
    repository = run.project.repository
    if real in (repository.git_dir, repository.common_dir):
        return True
    # Through a symlink, a path in the project could lead to anything, such as a tool's real home.
    if not real.is_relative_to(repository.top):
        return False
    barred = {*_CREDENTIALS, *(name for agent in AGENTS for name in load_agent(agent).own_names)}
    return barred.isdisjoint([path.name, *real.relative_to(repository.top).parts])
