"""What Preflight asks of every provider."""

import re
import shlex
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from msgspec import field

from preflight_tui.agents.command_line import Parsed
from preflight_tui.agents.credentials import Credentials
from preflight_tui.agents.worker import Facts, Worker
from preflight_tui.common.blockers import Blocker
from preflight_tui.common.record import Record
from preflight_tui.common.status import Hint
from preflight_tui.manifest.settings import AGENTS
from preflight_tui.process.command import Command, Exit, Sink
from preflight_tui.process.supervisor import Supervisor
from preflight_tui.workspace import scratch
from preflight_tui.workspace.environment import Environment, Variables
from preflight_tui.workspace.project import Project

if TYPE_CHECKING:
    from preflight_tui.advice.failure import Failure
    from preflight_tui.advice.grant import Grant
    from preflight_tui.advice.hints import Rule

OnRead = Callable[[str, str | None], None]
"""Takes a path, and what went wrong in reading it, if anything did."""


class Job(Record):
    """The command of one probe."""

    argv: Sequence[str]
    folder: Path
    timeout: float
    variables: Variables = field(default_factory=Variables)

    @property
    def line(self) -> str:
        """The command as a model would type it."""
        if len(self.argv) == 3 and list(self.argv[:2]) == ["sh", "-c"]:
            return self.argv[2]
        return self.quoted

    @property
    def quoted(self) -> str:
        """The words as one command, even if they are `sh -c` and a script."""
        program, *arguments = self.argv
        program = f"'{program}'" if re.fullmatch(r"\w+=[\w./-]*", program) else shlex.quote(program)
        return " ".join([program, *map(shlex.quote, arguments)])


class Invocation(Record):
    """All that decides how a worker would start."""

    worker: Worker
    command: Sequence[str]
    """The whole launch command. For a worker that is known only from an earlier launch, it has no prompt."""
    project: Project
    state_folder: Path
    inherited: Mapping[str, str]
    passed: Collection[str] = ()
    """The settings' `pass_env`."""
    is_launch: bool = False
    """Whether `command` is about to be launched. If not, a prompt may yet be added to it."""

    @property
    def role_env(self) -> dict[str, str]:
        cache = str(scratch.cache(self.project.root))
        return {name: value.replace("{cache}", cache) for name, value in self.worker.env.items()}

    @property
    def unscrubbed(self) -> dict[str, str]:
        """The environment with its secrets still in it, for working out the agent's configuration."""
        return {**self.inherited, **self.role_env}

    def scrubbed(self, credentials: Credentials | None = None) -> Environment:
        """The launch's environment, which keeps the agent's own credentials."""
        needs = credentials or Credentials()
        return needs.environment_of_launch(self.inherited, self.passed, self.role_env)


class Prober(Protocol):
    """Somewhere that a probe can run: the runner, or a worker's adapter."""

    environment: Environment
    facts: Facts

    def probe(self, job: Job, host: Supervisor, sink: Sink) -> Exit:
        """Run the job and pass its output to `sink`. Raises `BlockedError` if the job never got to run."""

    def by_hand(self, job: Job) -> Command:
        """The nearest that an operator can come to the probe from a terminal."""

    def turn(self) -> AbstractContextManager[object]:
        """Enter this around each probe. It waits, if this prober takes only one at a time."""
        return nullcontext()


class WorkerProber(Prober, Protocol):
    """Probes one worker during one attempt, and then supplies its launch's environment.

    Making an adapter starts no process, so an attempt that reuses every result never starts the agent.
    """

    worker: Worker
    start_up_edit: str = ""
    """If the agent edits the project's files as it starts, a clause that tells the operator so."""
    warnings: Sequence[str] = ()
    """What may still cut the agent's run short, but does not block. It is known once `started` has been entered."""
    must_run_alone: bool = False
    """Whether its probes disturb the project while they run. It is known once `started` has been entered."""
    hooks: Sequence[str] = ()
    """The agent's hooks that run during its probes, each by its event and command. The list grows as they run."""
    traits: Mapping[str, str] = {}
    """What binds its results, but is only a part of a file."""

    def files(self) -> list[str]:
        """The agent's programs and configuration files, also those that don't exist yet. They bind its results."""

    def started(self, host: Supervisor) -> AbstractContextManager[object]:
        """Enter this before the first probe, and leave it after the last.

        It holds whatever probes share, such as a process. Raises `BlockedError` if no probe can go through.
        """

    def require_permitted(self, job: Job, sink: Sink) -> None:
        """Ask the agent for the job, and intercept it before it starts. Raises `BlockedError` if it refuses.

        Only a rehearsal can ask.
        """
        return

    def read(self, files: Mapping[str, Path], host: Supervisor, jobs: int, on_read: OnRead) -> None:
        """Have the worker read each file whole, and compare what it got."""

    def setting_behind(self, name: str) -> Hint | None:
        """The setting by which the agent's shell has another value for a variable than its launch, or has none."""
        return None

    def launch_traits(self) -> dict[str, str]:
        """What binds the agent gate beyond the worker's other bindings. Only a rehearsed worker has that gate."""
        return {}

    def launch_faults(self, sink: Sink) -> Sequence[Blocker]:
        """Probe the agent gate, once the agent has started. `sink` is told what was found."""
        return ()


class Agent(Protocol):
    """All that Preflight knows about one agent. Its package has one of these as `PROVIDER`."""

    title: str
    package: str = ""
    """Its name on npm, by which it is recognised behind `npx`."""
    own_names: Sequence[str] = ()
    """The names of the files and folders that hold its configuration. `fix` never opens one."""
    has_helper: bool = False
    """Whether the helper method can probe it. If not, it is always rehearsed."""
    starter_command: Sequence[str] = ()
    """The plainest unattended launch."""
    demo_env: Mapping[str, str] = {}
    """The variables that spare the demo a login, such as a made-up key. With none, the demo does not use this agent."""
    starter_note: str = ""
    """What `init` tells the operator, if a stock set-up of the agent can't be READY."""
    network_fix: str = ""
    """A sentence on how to allow sockets in its sandbox."""

    def role_command(self, root: Path, jobs: Sequence[Job], *, may_edit: bool) -> Sequence[str]:
        """The launch command that `init` writes for a role, which must be able to run the jobs in that project."""
        return self.starter_command

    def without_login(self, home: Path, url: str) -> Mapping[str, str | None]:
        """Variables under which the agent finds no saved login and no address but `url`, whatever its arguments.

        `home` is an empty folder for its configuration. None unsets a variable.
        """
        return {}

    def read_arguments(self, arguments: Sequence[str]) -> Parsed:
        """Pick out the arguments of a launch command that bear on what the agent may do."""

    def waits_for_end_of_input(self, arguments: Sequence[str], *, has_data: bool) -> bool:
        """Whether it does no work until a pipe on its standard input is closed. `has_data` describes that pipe."""
        return False

    def prober(self, invocation: Invocation) -> WorkerProber:
        """Raises `BlockedError` if the worker would not start in this project as it is configured."""

    def grants(self, failure: "Failure", worker: Worker) -> Iterable["Grant"]:
        """The changes to the role that might clear the failure, from the narrowest to the widest.

        None may be full access, or may skip permissions.
        """
        return ()

    def hint_rules(self) -> Sequence["Rule"]:
        """Advice for the failures that this agent causes."""
        return ()

    def denials(self, facts: Facts) -> str:
        """A sentence on what this worker's commands can't do, for a failure that no rule explains."""
        if facts.has_os_sandbox:
            return f"{self.title}'s sandbox limits writes{'' if facts.has_network else ' and the network'}."
        return f"This {self.title} worker has no OS sandbox, but its shell and environment may differ from yours."


@cache
def load_agent(name: str) -> "Agent":
    provider: Agent = import_module(f"preflight_tui.agents.{name}").AGENT
    return provider


def agent_of_package(word: str) -> str | None:
    """The agent that npx would start for this word, which may have a version."""
    package = re.sub(r"(?<=.)@.*", "", word)
    return next((agent for agent in AGENTS if package in (agent, load_agent(agent).package)), None)


def agent_titles() -> str:
    """Every agent's name, for a sentence."""
    *others, last = (load_agent(name).title for name in AGENTS)
    return f"{', '.join(others)} or {last}"
