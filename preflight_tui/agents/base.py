"""What Preflight asks of every agent, and of every place where a probe can run."""

import os
import re
import shlex
import signal
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any, Generic, TypeVar

from msgspec import field

from preflight_tui.advice.failure import Failure
from preflight_tui.advice.grant import Grant
from preflight_tui.advice.hints import HintRule
from preflight_tui.agents.command_line import Grammar, Parsed, parse
from preflight_tui.agents.credentials import Credentials
from preflight_tui.agents.inventory import Inventory
from preflight_tui.agents.transcripts import Transcripts
from preflight_tui.agents.worker import Facts, Worker
from preflight_tui.common.blockers import BlockedError, Blocker, Kind
from preflight_tui.common.record import Record
from preflight_tui.common.status import Hint
from preflight_tui.common.text import shown
from preflight_tui.manifest.manifest import ToolUse
from preflight_tui.manifest.settings import AGENTS, Need
from preflight_tui.process.command import Command, Exit, Sink
from preflight_tui.process.supervisor import Supervisor
from preflight_tui.workspace import scratch
from preflight_tui.workspace.environment import Environment, Variables, home_of
from preflight_tui.workspace.project import Project


class Job(Record):
    """The command of one probe."""

    argv: Sequence[str]
    folder: Path
    timeout: float
    variables: Variables = field(default_factory=Variables)

    @property
    def is_shell_line(self) -> bool:
        return len(self.argv) == 3 and list(self.argv[:2]) == ["sh", "-c"]

    @property
    def line(self) -> str:
        """The command as a model would type it."""
        return self.argv[2] if self.is_shell_line else self.quoted

    @property
    def quoted(self) -> str:
        """The words as one command, even if they are `sh -c` and a script."""
        program, *arguments = self.argv
        program = f"'{program}'" if re.fullmatch(r"\w+=[\w./-]*", program) else shlex.quote(program)
        return " ".join([program, *map(shlex.quote, arguments)])


class Spellings(Record):
    """A project's usual commands, for which `init` writes rules. They are plain words, maybe after `cd FOLDER &&`."""

    starts: Sequence[str] = ()
    """To be allowed with any further arguments."""
    alone: Sequence[str] = ()
    """To be allowed only without arguments, if a rule can say that."""
    barred: Sequence[str] = ()
    """To be denied, if a rule for another command would allow them."""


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

    def may_have_terminal(self, descriptor: int) -> bool:
        """Whether that standard stream of the agent's may be a terminal. Only a launch can tell that it is not."""
        return not self.is_launch or os.isatty(descriptor)

    def scrubbed(self, credentials: Credentials) -> Environment:
        """The launch's environment, which keeps the agent's own credentials."""
        return credentials.environment_of_launch(self.inherited, self.passed, self.role_env)


class AgentConfig:
    """An agent as one launch would find it configured. It is read from files and variables, and starts no process."""

    start_up_edit = ""
    """If it is known how the agent edits the project's files as it starts, a clause that tells the operator."""
    configured_variables: Mapping[str, str] = {}
    """What its own settings add to a command's environment. The secrets among them are masked."""
    traits: Mapping[str, str] = {}
    """What binds its results, but is only a part of a file."""

    def __init__(self, invocation: Invocation, environment: Mapping[str, str]) -> None:
        """`environment` is the agent's own, from inside any wrapper, with its secrets still in it.

        Raises `BlockedError` if the worker would not start in this project as it is configured.
        """
        self.invocation, self.environment = invocation, environment
        self.worker, self.project, self.root = invocation.worker, invocation.project, invocation.project.root
        self.user_home = home_of(environment)
        self.facts = Facts(role=self.worker.role, provider=self.worker.provider)

    def files(self) -> list[str]:
        """Its programs, configuration, rules, hooks and shell start-up files, also those that don't exist yet."""
        return []

    def name_of(self, path: Path) -> str:
        """A file's name for the operator: from the project's folder or their home, if it lies there."""
        if path.is_relative_to(self.project.repository.top):
            return shown(os.path.relpath(path, self.root))
        return shown(f"~/{path.relative_to(self.user_home)}" if path.is_relative_to(self.user_home) else str(path))

    def setting_behind(self, name: str) -> Hint | None:
        """The setting by which the agent's shell has another value for a variable than its launch, or has none."""
        return None


class Inspection(Record):
    """What the agent gate has found."""

    faults: tuple[Blocker, ...]
    warnings: tuple[str, ...]
    inventory: Inventory


class Prober(ABC):
    """Somewhere that a probe can run: the runner, or a worker."""

    environment: Environment
    facts: Facts

    @abstractmethod
    def probe(self, job: Job, supervisor: Supervisor, sink: Sink) -> Exit:
        """Run the job and pass its output to `sink`. Raises `BlockedError` if the job never got to run."""

    def by_hand(self, job: Job) -> Command:
        """The nearest that an operator can come to the probe from a terminal."""
        return Command(job.argv, job.folder, job.variables.applied_to(self.environment.values), job.timeout)

    def turn(self) -> AbstractContextManager[object]:
        """Enter this around each probe. It waits, if this prober takes only one at a time."""
        return nullcontext()


class WorkerProber(Prober):
    """Probes one worker during one attempt, and then supplies its launch's environment.

    Making one starts no process, so an attempt that reuses every result never starts the agent.
    """

    warnings: Sequence[str] = ()
    """What may still cut the agent's run short, but does not block. It is known once `started` has been entered."""
    must_run_alone = False
    """Whether its probes disturb the project while they run. It is known once `started` has been entered."""
    hooks: Sequence[str] = ()
    """The agent's hooks that run during its probes, each by its event and command. The list grows as they run."""
    direct_release = ""
    """The agent's release, once a rehearsal has seen that no script stands between it and the launch's arguments."""

    def __init__(self, config: AgentConfig, environment: Environment) -> None:
        """`environment` is the launch's, without the secrets that it may not have."""
        self._bound_config, self.environment = config, environment
        self.worker, self.traits, self.start_up_edit = config.worker, config.traits, config.start_up_edit
        self.facts = config.facts.but(withheld=environment.withheld)
        self.agent_environment = config.environment
        """The agent's own variables, as far as they are known. They tell where it keeps its transcripts."""

    def files(self) -> list[str]:
        """The files that bind its results."""
        return self._bound_config.files()

    @abstractmethod
    def started(self, supervisor: Supervisor) -> AbstractContextManager[object]:
        """Enter this before the first probe, and leave it after the last.

        It holds whatever probes share, such as a process. Raises `BlockedError` if no probe can go through.
        """

    @abstractmethod
    def read(self, files: Mapping[str, Path], supervisor: Supervisor, jobs: int) -> Iterator[tuple[str, str | None]]:
        """Have the worker read each file whole. Yields each name, with what went wrong if anything did."""

    def require_permitted(self, job: Job, sink: Sink) -> None:
        """Ask the agent for the job, and intercept it before it starts. Raises `BlockedError` if it refuses.

        Only a rehearsal can ask.
        """
        return

    def setting_behind(self, name: str) -> Hint | None:
        """As `AgentConfig.setting_behind`. Only a rehearsal sees the variables of the agent's shell."""
        return None

    def files_behind(self, need: Need) -> list[Path]:
        """What binds a need beyond what binds the agent gate."""
        return []

    def launch_traits(self) -> dict[str, str]:
        """What binds the agent gate beyond the worker's other bindings. Only a rehearsed worker has that gate."""
        return {}

    def inspect(self, sink: Sink) -> Inspection:
        """Probe the agent gate, once the agent has started. `sink` is told what was found."""
        raise NotImplementedError

    def need_fault(self, need: Need, sink: Sink) -> Blocker | None:
        """Why the agent would not have what its role needs. Only a rehearsal can see that."""
        raise NotImplementedError

    def call_fault(self, use: ToolUse, seconds: float, sink: Sink) -> Blocker | None:
        """Have the agent call an MCP tool, and pass the answer to `sink`. Only a rehearsal can ask for that."""
        raise NotImplementedError


def error_line(output: str, pattern: str = r"(?i)error\b") -> str:
    """The first line that starts with the pattern, or else the last one."""
    lines = [line for line in output.splitlines() if line.strip()]
    return next((line for line in lines if re.match(pattern, line)), lines[-1] if lines else "")


Config = TypeVar("Config", bound=AgentConfig)


class Agent(Record, Generic[Config], kw_only=True):
    """All that Preflight knows about one agent. Its package makes one, as `AGENT`, from the parts in its files."""

    title: str
    package: str = ""
    """Its name on npm, by which it is recognised behind `npx`."""
    own_names: Sequence[str] = ()
    """The names of the files and folders that hold its configuration. `fix` never opens one."""
    instruction_names: Sequence[Sequence[str]] = ()
    """The instruction files that it looks for in a folder. It loads the first group of which any file is there."""
    has_imports: bool = False
    """Whether `@path` in one of those brings in that file."""

    # Its command line
    grammar: Grammar
    parse_arguments: Callable[[Grammar, Sequence[str]], Parsed] = parse
    """Picks out the arguments of a launch command that bear on what the agent may do."""
    waits_for_end_of_input: Callable[[Sequence[str], bool], bool] = lambda arguments, has_data: False
    """Whether it does no work until a pipe on its standard input is closed, given whether that pipe has data."""

    # Its configuration and its login
    configure: Callable[[Invocation, Mapping[str, str]], Config]
    credentials: Callable[[Config], Credentials] = lambda config: Credentials()
    missing_credential: Callable[[Config], Blocker | None] = lambda config: None
    """Why the real launch would find no credential, as far as files and variables tell."""
    saved_logins: Callable[[Config], Iterable[str]] = lambda config: ()
    """Their names, where only the running agent can tell which one it needs. They bind the agent gate."""
    without_login: Callable[[Path, str], Mapping[str, str | None]] = lambda home, url: {}
    """Variables under which it finds no saved login and no address but the given one, whatever its arguments.

    It gets an empty folder for its configuration. None unsets a variable.
    """

    # How it is probed
    rehearsal: Callable[[Invocation], WorkerProber] | None = None
    helper: Callable[[Invocation], WorkerProber] | None = None
    """The prober for a worker that is not rehearsed."""
    ending_signal: int = signal.SIGTERM
    """What cuts a rehearsal short, so that the agent's sandbox still removes what it put in the project."""

    # What it stores of a real launch
    transcripts: type[Transcripts] | None = None

    # Advice
    start_failure: Callable[[str], str] = error_line
    """Finds the line that says why the agent ended, in its standard output and error."""
    hint_rules: Sequence[HintRule] = ()
    grants: Callable[[Failure, Worker], Iterable[Grant]] = lambda failure, worker: ()
    """The changes to the role that might clear a failure, from the narrowest to the widest.

    None may be full access, or may skip permissions.
    """
    need_grants: Callable[[Failure], Iterable[Grant]] = lambda failure: ()
    """The same, for a tool, a skill or an instruction file."""
    denials: Callable[[Facts], str | None] = lambda facts: None
    """A sentence on what a worker's commands can't do, if more is known than whether it has a sandbox."""
    network_fix: str = ""
    """A sentence on how to allow sockets in its sandbox."""

    # What `init` and `demo` write
    starter_command: Sequence[str] = ()
    """The plainest unattended launch."""
    role_command: Callable[[Path, Sequence[Job], Spellings, bool], Sequence[str]] | None = None
    """A launch that may run these jobs and commands there, and edit if told so. It is None if the plainest may."""
    starter_note: str = ""
    """What `init` tells the operator about this agent, also as a comment in the settings."""
    demo_env: Mapping[str, str] = {}
    """The variables that spare the demo a login, such as a made-up key. With none, the demo does not use this agent."""

    def read_arguments(self, arguments: Sequence[str]) -> Parsed:
        return self.parse_arguments(self.grammar, arguments)

    def instruction_files(self, folder: Path) -> list[str]:
        """The names of those that it would load from the folder, under its stock settings."""
        present = ([name for name in group if (folder / name).is_file()] for group in self.instruction_names)
        return next(filter(None, present), [])

    def command_for_role(self, root: Path, jobs: Sequence[Job], usual: Spellings, *, may_edit: bool) -> Sequence[str]:
        return self.role_command(root, jobs, usual, may_edit) if self.role_command else self.starter_command

    def prober(self, invocation: Invocation) -> WorkerProber:
        """Raises `BlockedError` if the worker would not start in this project as it is configured."""
        if make := self.rehearsal if invocation.worker.rehearsed else self.helper:
            return make(invocation)
        raise BlockedError(
            Kind.CANNOT_PROBE,
            f"the {invocation.worker.role} worker has `probe: helper`, and {self.title} has no helper",
            "Set `probe: rehearsal` on the role.",
        )


@cache
def load_agent(name: str) -> Agent[Any]:
    """A project with no agent imports no agent's package."""
    agent: Agent[Any] = import_module(f"preflight_tui.agents.{name}").AGENT
    return agent


def agent_of_package(word: str) -> str | None:
    """The agent that npx would start for this word, which may have a version."""
    package = re.sub(r"(?<=.)@.*", "", word)
    return next((agent for agent in AGENTS if package in (agent, load_agent(agent).package)), None)


def agent_titles() -> str:
    """Every agent's name, for a sentence."""
    *others, last = (load_agent(name).title for name in AGENTS)
    return f"{', '.join(others)} or {last}"
