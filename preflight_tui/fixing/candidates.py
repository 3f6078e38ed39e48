"""Gathering what might clear a block, from the stored results. Nothing is run."""

import os
import re
from collections.abc import Iterator, Mapping
from itertools import islice
from pathlib import Path

from preflight_tui.admission.explaining import failure_of
from preflight_tui.admission.planned_check import PlannedCheck
from preflight_tui.admission.probers import Probers
from preflight_tui.advice.failure import Failure
from preflight_tui.advice.grant import Grant, setting_variables
from preflight_tui.common.errors import BlockedError, UnusableError
from preflight_tui.common.status import Status
from preflight_tui.common.text import listed
from preflight_tui.fixing.limits import is_within_limits
from preflight_tui.fixing.proposal import Proposal, Target
from preflight_tui.manifest.settings import Settings
from preflight_tui.manifest.syntax import read_text
from preflight_tui.manifest.validation import validate
from preflight_tui.observe.items import AGENT, DESIGN_READS
from preflight_tui.observe.judge import judge_run
from preflight_tui.observe.observer import Observer
from preflight_tui.observe.review import Review
from preflight_tui.observe.run import Run
from preflight_tui.observe.snapshot import Snapshot
from preflight_tui.observe.verdict import Item
from preflight_tui.observe.view import view_of
from preflight_tui.providers.reading import configured_workers
from preflight_tui.providers.table import load_provider
from preflight_tui.providers.worker import Worker
from preflight_tui.reporting.log_tail import log_tail
from preflight_tui.state.results import Result
from preflight_tui.workspace.environment import secrets_among

_MOST_LINKS = 6


def require_nothing_waiting(reviewed: Review) -> None:
    """A fix approves its own change, and must not approve another along with it."""
    if not reviewed.approved:
        raise UnusableError(f"{reviewed.blockers[0].reason}, so no fix is tried. {reviewed.blockers[0].recovery}")
    if reviewed.changes or reviewed.blockers:
        raise UnusableError("A change is waiting for approval, so no fix is tried. Approve it or undo it first.")


def propose(run: Run, name: str | None, environment: Mapping[str, str]) -> Proposal:
    """The candidates for one blocked check or, with no name, for each."""
    observer = Observer(run)
    evidence = observer.evidence()
    require_nothing_waiting(evidence.review)
    snapshot, definition = observer.snapshot, evidence.review.definition
    assert snapshot
    known = [*(check.id for check in definition.manifest.checks), AGENT, DESIGN_READS]
    if name and name not in known:
        raise UnusableError(f"No check has the id {name!r}. There are: {listed(known[:-2], 20)}.")
    probers = Probers(run.project, run.store.folder, definition, environment)
    blocked = {
        result.key: (item, result)
        for item in view_of(judge_run(evidence)).rows
        if item.can_be_fixed and name in (None, item.name)
        for result in item.results
        if result.status is Status.BLOCKED
    }
    targets = [_target(item, result, run, snapshot, probers, environment) for item, result in blocked.values()]
    path = definition.settings_path
    return Proposal(definition, read_text(run.root / path, path) if definition.has_settings else "", tuple(targets))


def _target(
    item: Item, result: Result, run: Run, snapshot: Snapshot, probers: Probers, environment: Mapping[str, str]
) -> Target:
    definition = snapshot.definition
    worker = next((each for each in item.workers if each.id == result.worker), None)
    is_configured = any(each.id == result.worker for each in configured_workers(definition, item.phase))
    advice = [*filter(None, (blocker.recovery for blocker in result.blockers)), *map(str, result.hints)]
    target = Target(item.name, item.phase, worker, result.role if is_configured else None, ())
    try:
        grants = list(_grants(_failure(item, result, worker, run, snapshot, probers), worker))
    except BlockedError:  # the worker can't start in this project at all
        grants = []
    if worker and not is_configured and any(grant.change_role for grant in grants):
        advice.append(
            f"This launch gave its own command, which a fix can't change. Make it a role in {definition.settings_path}."
        )
    candidates = (
        grant
        for grant in grants
        if is_within_limits(grant, run, environment)
        and target.with_grants(definition.settings, [grant]) != definition.settings
    )
    return target.but(candidates=tuple(candidates), advice=tuple(dict.fromkeys(advice)))


def _failure(
    item: Item, result: Result, worker: Worker | None, run: Run, snapshot: Snapshot, probers: Probers
) -> Failure:
    adapter = probers.adapter(worker) if worker else None
    planned = PlannedCheck(result, item.check, adapter or probers.runner, adapter)
    logs = (run.store.folder / probe.log for probe in result.probes if probe.status is Status.BLOCKED)
    output = "\n".join(log_tail(path, 400) for path in logs)
    failure = failure_of(planned, result.blockers, output, None, snapshot, probers.toolchains)
    argv = probers.call(item.check, planned.prober).argv if item.check else ()
    return failure.but(
        name=item.name,
        argv=failure.argv or argv,
        workspace_argv=argv,
        copy_argv=probers.expected_in_copy(item.check) if item.check and planned.needs_copy else (),
        environment=planned.prober.environment.values,
    )


def _grants(failure: Failure, worker: Worker | None) -> Iterator[Grant]:
    """A trial drops the later ones first, so where two would do, the narrower is kept."""
    if failure.argv:
        yield from _private_caches(failure)
        yield from _links(failure)
    if worker:
        yield from load_provider(worker.provider).grants(failure, worker)
    if failure.argv:
        yield from _secrets(failure)


def _private_caches(failure: Failure) -> Iterator[Grant]:
    """A tool's real home is never offered, since it may hold credentials and start-up scripts."""
    for cache in failure.caches if failure.sandbox else ():
        is_blamed = cache.is_blamed_in(failure.text)
        if is_blamed or cache.is_likely:
            yield Grant(
                cache.variable,
                f"Keep {cache.title} in the project, where it can be written.",
                setting_variables({cache.variable: cache.private_value}),
                may_harm=not is_blamed,
            )


def _links(failure: Failure) -> Iterator[Grant]:
    """The ignored paths that the output mentions come first."""
    if not failure.is_only_in_copy:
        return
    project, text = failure.project, f"{failure.text} {' '.join(failure.argv)}"
    ignored = [entry.rstrip("/") for entry in project.repository.ignored() if entry.startswith(project.prefix)]
    paths = [
        path.removeprefix(project.prefix)
        for path in ignored
        if not any(f"{path}/".startswith(f"{link}/") for link in failure.links)
        and not re.search(r"(?:^|/)(?:\.preflight|__pycache__|\.\w+_cache)(?:/|$)", path)
    ]
    paths.sort(key=lambda path: os.path.basename(path) not in text)
    for path in islice((path for path in paths if _can_be_linked(path, project.root)), _MOST_LINKS):
        effect = f"Find {path} in the source copy, although Git ignores it and a clean checkout lacks it."
        yield Grant(f"link:{path}", effect, link=path, opens=(project.root / path,), may_harm=True)


def _can_be_linked(path: str, root: Path) -> bool:
    """A symlink may lead nowhere, and the settings can't hold every name that a file can have."""
    return os.path.exists(root / path) and validate(Settings, {"link": [path]})[0] is not None


def _secrets(failure: Failure) -> Iterator[Grant]:
    for name in sorted(secrets_among(failure.withheld), key=lambda name: name not in failure.text):
        effect = f"See the secret {name}. Every check and every worker would get it."
        yield Grant(name, effect, pass_env=name, needs_consent=True)
