"""Turning a failed probe into its check's blockers and hints."""

import os
from collections.abc import Sequence
from pathlib import Path

from preflight_tui.advice.failure import Failure, key_line, named_file
from preflight_tui.advice.hints import hints_for, unknown_cause
from preflight_tui.agents.base import load_agent
from preflight_tui.agents.worker import Worker
from preflight_tui.attempt.agent_shell import AgentShell
from preflight_tui.attempt.tasks import CheckTask, FinishedProbe, NeedTask, Task
from preflight_tui.common.blockers import Blocker
from preflight_tui.common.record import Record
from preflight_tui.common.status import PLACES, Context, Hint, Status
from preflight_tui.state.results import Result
from preflight_tui.toolchains.base import Toolchain
from preflight_tui.verdict.snapshot import Snapshot
from preflight_tui.workspace.project import Project


class Explainer(Record):
    snapshot: Snapshot
    toolchains: Sequence[Toolchain]
    can_be_fixed: bool = True
    """Whether the check is one of the operator's files, so that `fix` can take it further."""

    def explained(self, task: Task, finished: FinishedProbe, folder: Path, shell: AgentShell | None = None) -> Result:
        """The task's result after its latest probe has failed. `folder` is the project's, where that probe ran."""
        result, faults, output = finished.result, finished.outcome.blockers, finished.log.recent_text
        if isinstance(task, NeedTask):  # nothing has run, so there is no output to read and no place to name
            return result.but(blockers=faults)
        *earlier, probe = result.probes
        if probe.exit_code or probe.timed_out:  # a command that succeeded and broke its contract printed no error
            patterns = (each.error_patterns() for each in self.toolchains)
            probe = probe.but(key_line=key_line(finished.log.tail_text, folder, patterns))
        result = result.but(probes=(*earlier, probe))
        failure = self.failure(task, result, faults, output, folder)

        prefix, source = self.snapshot.project.prefix, self.snapshot.source.files
        place = named_file(output, folder, lambda path: os.path.normpath(prefix + path) in source, failure.cwd or ".")
        blockers = _with_faults(result.blockers, faults, probe.context, *place)

        # A cause that either probe reveals replaces the hint that knows of none.
        last_resort = last_resort_of(task) if self.can_be_fixed else ()
        hints = tuple(hint for hint in result.hints if hint not in last_resort) or self._hints(task, failure, shell)
        if not hints and any(each.has_run for each in result.probes) and not any(each.recovery for each in blockers):
            hints = last_resort
        return result.but(blockers=blockers, hints=hints)

    def failure(
        self, task: Task, result: Result, faults: Sequence[Blocker], output: str, folder: Path | None
    ) -> Failure:
        facts, environment = task.prober.facts, task.prober.environment
        lacks_network = facts.has_os_sandbox and not facts.has_network
        return Failure(
            project=self.snapshot.project,
            blockers=tuple(faults),
            output=output,
            key_line=result.probes[-1].key_line if result.probes else "",
            argv=result.probes[-1].argv if result.probes else (),
            cwd=task.check.cwd if isinstance(task, CheckTask) else "",
            is_only_in_copy=[probe.status for probe in result.probes] == [Status.READY, Status.BLOCKED],
            folder=folder,
            is_in_worker=bool(task.worker_prober),
            has_started=bool(result.probes),
            sandbox=facts.sandbox if facts.has_os_sandbox else None,
            has_network=facts.has_network,
            network_fix=load_agent(facts.provider).network_fix if lacks_network else "",
            withheld=environment.withheld,
            links=self.snapshot.links,
            caches=[cache for each in self.toolchains for cache in each.caches(environment.values, self.snapshot)],
        )

    def _hints(self, task: Task, failure: Failure, shell: AgentShell | None) -> tuple[Hint, ...]:
        """What the agent's shell is known to have had comes before a guess from the output, or replaces it."""
        if shell and (named := shell.named_in(failure.mentions)):
            return tuple(named)
        toolchain_rules = [rule for each in self.toolchains for rule in each.hint_rules(self.snapshot)]
        guesses = hints_for(failure, load_agent(task.prober.facts.provider).hint_rules, toolchain_rules)
        return (*shell.other_programs(), *(guesses or shell.configured_variables())) if shell else guesses


def hints_about_start(blocker: Blocker, worker: Worker, project: Project) -> tuple[Hint, ...]:
    """For an agent that did not start."""
    return hints_for(Failure(project, (blocker,)), load_agent(worker.provider).hint_rules, ())


def last_resort_of(task: Task) -> tuple[Hint, ...]:
    """The hint for a worker's check whose failure no rule explains."""
    if not (isinstance(task, CheckTask) and task.worker_prober) or task.check.tool:
        return ()
    facts = task.prober.facts
    agent = load_agent(facts.provider)
    if facts.has_os_sandbox:
        denials = f"{agent.title}'s sandbox limits writes{'' if facts.has_network else ' and the network'}."
    else:
        denials = f"This {agent.title} worker has no OS sandbox, but its shell and environment may differ from yours."
    return (unknown_cause(task.check.id, agent.denials(facts) or denials),)


def _with_faults(
    earlier: Sequence[Blocker], faults: Sequence[Blocker], context: Context, file: str | None, line: int | None
) -> tuple[Blocker, ...]:
    """Add a probe's faults to its check's blockers, each with its place. A fault of both places is told once."""
    blockers = list(earlier)
    for fault in faults:
        in_workspace = f"{fault.reason} in {PLACES['workspace']}"
        twin = next((index for index, other in enumerate(blockers) if other.reason == in_workspace), None)
        if twin is not None:
            blockers[twin] = blockers[twin].but(reason=f"{in_workspace} and {PLACES['copy']}")
        elif fault.recovery:  # it is about the worker, and not about the place
            blockers.append(fault)
        else:
            blockers.append(fault.but(reason=f"{fault.reason} in {PLACES[context]}", file=file, line=line))
    return tuple(dict.fromkeys(blockers))
