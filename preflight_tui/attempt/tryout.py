"""`preflight try`: an attempt for one worker that needs no manifest, in a state folder that is thrown away."""

import os
import shlex
import time
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress
from itertools import takewhile
from pathlib import Path

from msgspec import field

from preflight_tui.agents.base import agent_titles, load_agent
from preflight_tui.agents.binary import installed_agents
from preflight_tui.agents.roles import worker_in
from preflight_tui.attempt.base import Attempt, AttemptRequest, Listener, Stop
from preflight_tui.attempt.plan import Planner
from preflight_tui.attempt.probe import probe_all
from preflight_tui.attempt.probers import Probers
from preflight_tui.common.errors import UnusableError
from preflight_tui.common.files import token
from preflight_tui.common.record import Record
from preflight_tui.common.status import Status
from preflight_tui.common.text import listed, shown
from preflight_tui.manifest.definition import Definition, OnDisk
from preflight_tui.manifest.manifest import Check, Manifest
from preflight_tui.manifest.settings import COMMAND, Role, Settings
from preflight_tui.process.command import StoppedError
from preflight_tui.process.supervisor import Supervisor
from preflight_tui.state.journal import RAN_TO_END, Ended, Journal, PhaseProgress, RunState
from preflight_tui.state.receipts import Fingerprint
from preflight_tui.state.results import Result
from preflight_tui.state.store import Store, attempt_lock
from preflight_tui.toolchains.base import Binding
from preflight_tui.verdict.judge import judge_attempt
from preflight_tui.verdict.review import Review, review
from preflight_tui.verdict.run import DEFAULT_MANIFESTS, Run
from preflight_tui.verdict.snapshot import BindingChange, Snapshot
from preflight_tui.verdict.verdict import Evidence, Scope
from preflight_tui.verdict.view import RunView, view_of
from preflight_tui.workspace import scratch

TRIED = "try"
"""The id of the check that a command becomes."""
_SECONDS = 900


class TryRequest(Record):
    """At most one of the first three is given."""

    role: str | None = None
    agent: str | None = None
    launch: str | None = None
    """A whole command line."""
    command: tuple[str, ...] = ()
    """What the agent is to run. With none, it is only started."""
    environment: Mapping[str, str] = field(default_factory=lambda: dict(os.environ))


class _BindingNothing(Snapshot):
    """No result is kept, so neither the agent's program nor the source has to be hashed."""

    def start_listing(self) -> None:
        return

    def named(self, name: str) -> Fingerprint:
        return Fingerprint({})

    def of_binding(self, binding: Binding) -> Fingerprint:
        return Fingerprint({})

    def changes_since(self, result: Result, store: Store, ignoring: Collection[str] = ()) -> list[BindingChange]:
        return []


@contextmanager
def trying(run: Run, request: TryRequest, listener: Listener, interrupted: Callable[[], bool]) -> Iterator[RunView]:
    """Yields the verdict. Its logs last only as long as the block."""
    reviewed, name = _what_to_try(run, request)
    worker = worker_in(reviewed.definition, name, reviewed.definition.settings.workers[name])
    if worker.provider == COMMAND:
        raise UnusableError(f"{shown(worker.executable)} is not {agent_titles()}, so there is nothing to try.")
    scope, stop = Scope((worker.phase,), worker=worker), Stop(run, interrupted)
    snapshot = _BindingNothing.of(run, reviewed.definition)
    opening = RunState(attempt=1, started=time.time(), phases={worker.phase: PhaseProgress(1, Status.RUNNING)})
    with ExitStack() as stack:
        own_run = run.but(state_dir=stack.enter_context(_folder_for_now(run.state_dir)))
        lock = stack.enter_context(attempt_lock(own_run.store, "preflight try", stop))
        assert lock.descriptor is not None  # nobody else knows of this store
        supervisor = stack.enter_context(closing(Supervisor(lock.descriptor, stop)))
        supervisor.remove_at_end(own_run.state_dir)
        attempt = Attempt(
            own_run,
            AttemptRequest("try", scope, request.environment),
            listener,
            stop,
            review=reviewed,
            snapshot=snapshot,
            workers={worker.phase: [worker]},
            before=RunState(),
            journal=Journal(own_run.store, opening),
        )
        with closing(attempt):
            with suppress(StoppedError):
                probers = Probers(own_run, reviewed.definition, request.environment)
                probe_all(Planner(attempt, probers, is_set_up=True, is_mending=False), supervisor)
            state = attempt.journal.state_after(Ended(status=stop.status or RAN_TO_END))
        evidence = Evidence(own_run, state, reviewed, run.paused_in(), (), lambda result: (), lambda binding: "")
        yield view_of(judge_attempt(evidence, scope, stop.status))


def _what_to_try(run: Run, request: TryRequest) -> tuple[Review, str]:
    """What stands in for the operator's files, and the role in it. Files that await approval stay, and block."""
    settings, path = Settings(), DEFAULT_MANIFESTS[0]
    if request.role or (run.exists() and not request.agent and not request.launch):
        reviewed = review(run)
        settings, path = reviewed.definition.settings, reviewed.definition.manifest_path
        if name := _chosen_role(settings, request.role):
            if reviewed.blockers:
                return reviewed, name
            return _stand_in(path, settings, name, request.command), name
    name, command = _plain_launch(request)
    return _stand_in(path, Settings(workers={name: Role("build", command)}), name, request.command), name


def _chosen_role(settings: Settings, name: str | None) -> str | None:
    roles = settings.workers
    if name and name not in roles:
        raise UnusableError(
            f"--role: the approved settings have no role {name!r}. They have: {listed(roles, 20) or 'none'}."
        )
    if not name and len(roles) > 1:
        raise UnusableError(f"The settings have several roles: {listed(roles, 20)}. Pick one with --role.")
    return name or next(iter(roles), None)


def _plain_launch(request: TryRequest) -> tuple[str, list[str]]:
    """A name for a role, and its command."""
    if request.launch is not None:
        try:
            words = shlex.split(request.launch)
        except ValueError as error:
            raise UnusableError(f"--launch: {str(error).lower()}. Give a command line as a shell takes it.") from None
        if not words:
            raise UnusableError("--launch: give the agent's command line.")
        return "launch", words
    agents = [request.agent] if request.agent else installed_agents()
    if not agents:
        raise UnusableError(f"{agent_titles()} is not on PATH. Install one, or give its command line with --launch.")
    if len(agents) > 1:
        raise UnusableError(f"Several agents are installed: {listed(agents)}. Pick one with --agent.")
    return agents[0], list(load_agent(agents[0]).starter_command)


def _stand_in(path: str, settings: Settings, name: str, command: tuple[str, ...]) -> Review:
    """One role, and the command as its only check. The operator asked for that, so it may change the source."""
    role, checks = settings.workers[name], []
    if command:
        argv = ["sh", "-c", *command] if len(command) == 1 and " " in command[0] else list(command)
        check = Check(id=TRIED, phase=role.phase, argv=argv, recovery="", execution="worker", copy=False, paths=[])
        checks.append(check.but(timeout_seconds=_SECONDS))
    else:
        role = role.but(probe="rehearsal")  # nothing else sees what an agent is given
    kept = Settings(workers={name: role}, probe=settings.probe, pass_env=settings.pass_env, python=settings.python)
    definition = Definition(path, Manifest(version=2, checks=checks), kept, has_settings=True)
    return Review(OnDisk(definition), definition)


@contextmanager
def _folder_for_now(state_dir: Path) -> Iterator[Path]:
    """It lies in the state directory, since a sandbox may hide the temporary folder or let a command write there."""
    folder = state_dir / f"try-{token()}.tmp"
    made = list(takewhile(lambda path: not path.exists(), folder.parents))
    folder.mkdir(mode=0o700, parents=True)
    try:
        yield folder
    finally:
        scratch.remove(folder)
        with suppress(OSError):  # something else has been put there since
            for parent in made:
                parent.rmdir()
