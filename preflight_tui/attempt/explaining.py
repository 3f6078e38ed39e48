"""Turning a failed probe into its check's blockers and hints."""

import os
from collections.abc import Sequence
from pathlib import Path

from preflight_tui.advice.failure import Failure, key_line, named_file
from preflight_tui.advice.hints import Rule, hints_for, unknown_cause
from preflight_tui.agents.base import load_agent
from preflight_tui.attempt.differences import Comparison
from preflight_tui.attempt.planned_check import PlannedCheck
from preflight_tui.common.blockers import Blocker
from preflight_tui.common.status import PLACES, Hint, Status
from preflight_tui.process.log import Log
from preflight_tui.state.results import Result
from preflight_tui.toolchains.base import Toolchain
from preflight_tui.verdict.snapshot import Snapshot


def explained(
    planned: PlannedCheck,
    faults: Sequence[Blocker],
    log: Log,
    folder: Path,
    snapshot: Snapshot,
    toolchains: Sequence[Toolchain],
    comparison: Comparison | None = None,
) -> Result:
    """The check's result after its latest probe, which ran in `folder`, has failed."""
    result, output = planned.result, log.recent_text
    *earlier, probe = result.probes
    if probe.exit_code or probe.timed_out:  # a command that succeeded and broke its contract printed no error
        probe = probe.but(key_line=key_line(log.tail_text, folder, (each.error_patterns() for each in toolchains)))
    failure = failure_of(planned, faults, output, folder, snapshot, toolchains).but(key_line=probe.key_line)
    prefix, source = snapshot.project.prefix, snapshot.source.files
    cwd = planned.check.cwd if planned.check else "."
    file, line = named_file(output, folder, lambda path: os.path.normpath(prefix + path) in source, cwd)
    blockers = list(result.blockers)
    for fault in faults:
        in_workspace = f"{fault.reason} in {PLACES['workspace']}"
        twin = next((index for index, other in enumerate(blockers) if other.reason == in_workspace), None)
        if twin is not None:
            blockers[twin] = blockers[twin].but(reason=f"{in_workspace} and {PLACES['copy']}")
        elif fault.recovery:  # it is about the worker, and not about the place
            blockers.append(fault)
        else:
            reason = f"{fault.reason} in {PLACES[probe.context]}"
            blockers.append(fault.but(reason=reason, file=file, line=line))
    # A cause that either probe reveals replaces the hint that knows of none.
    last_resort = last_resort_of(planned)
    hints = tuple(hint for hint in result.hints if hint not in last_resort)
    if not hints:
        guesses = hints_about(failure, planned, [rule for each in toolchains for rule in each.hint_rules(snapshot)])
        hints = _after_differences(guesses, comparison, failure) if comparison else guesses
    if not hints and any(each.has_run for each in result.probes) and not any(each.recovery for each in blockers):
        hints = last_resort
    return result.but(blockers=tuple(dict.fromkeys(blockers)), hints=hints, probes=(*earlier, probe))


def _after_differences(guesses: tuple[Hint, ...], comparison: Comparison, failure: Failure) -> tuple[Hint, ...]:
    """What the agent's shell is known to have had comes before a guess from the output's wording, or replaces it."""
    if named := comparison.named_in(failure.text):
        return tuple(named)
    return (*comparison.other_programs(), *(guesses or comparison.configured_variables()))


def with_program_warnings(result: Result, comparison: Comparison | None) -> Result:
    """A check may pass in the agent with another release of a tool than the operator means."""
    others = comparison.other_programs() if comparison else ()
    return result.but(warnings=(*result.warnings, *map(str, others)))


def last_resort_of(planned: PlannedCheck) -> tuple[Hint, ...]:
    if not (planned.check and planned.adapter):
        return ()
    facts = planned.prober.facts
    return (unknown_cause(planned.check.id, load_agent(facts.provider).denials(facts)),)


def failure_of(
    planned: PlannedCheck,
    faults: Sequence[Blocker],
    output: str,
    folder: Path | None,
    snapshot: Snapshot,
    toolchains: Sequence[Toolchain],
) -> Failure:
    result, facts = planned.result, planned.prober.facts
    return Failure(
        reason="\n".join(fault.reason for fault in faults),
        project=snapshot.project,
        blockers=tuple(faults),
        output=output,
        key_line=result.probes[-1].key_line if result.probes else "",
        argv=result.probes[-1].argv if result.probes else (),
        cwd=planned.check.cwd if planned.check else "",
        is_only_in_copy=[probe.status for probe in result.probes] == [Status.READY, Status.BLOCKED],
        folder=folder,
        is_in_worker=bool(planned.adapter),
        has_started=bool(result.probes),
        sandbox=facts.sandbox if facts.has_os_sandbox else None,
        has_network=facts.has_network,
        network_fix=load_agent(facts.provider).network_fix if facts.has_os_sandbox and not facts.has_network else "",
        withheld=planned.prober.environment.withheld,
        links=snapshot.links,
        caches=[cache for each in toolchains for cache in each.caches(planned.prober.environment.values, snapshot)],
    )


def hints_about(failure: Failure, planned: PlannedCheck, toolchain_rules: Sequence[Rule] = ()) -> tuple[Hint, ...]:
    provider_rules = load_agent(planned.prober.facts.provider).hint_rules()
    return hints_for(failure, provider_rules, toolchain_rules)
