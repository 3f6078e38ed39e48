"""The adapter of every rehearsed worker. Each launch loads it, so the engine is imported only when it starts."""

import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from preflight_tui.agents.base import Invocation, Job, OnRead, WorkerProber, load_agent
from preflight_tui.agents.credentials import Credentials, asked_warnings
from preflight_tui.agents.roles import has_prompt, with_arguments
from preflight_tui.agents.worker import Facts, Worker, require_reproducible
from preflight_tui.agents.wrappers import secrets_in, unwrap, with_assignments, wrapper_files
from preflight_tui.common.blockers import Blocker, Kind
from preflight_tui.common.files import digest
from preflight_tui.common.status import Hint
from preflight_tui.common.text import shown
from preflight_tui.process.command import Command, Exit, Sink
from preflight_tui.process.supervisor import Supervisor
from preflight_tui.workspace.environment import scrub

if TYPE_CHECKING:
    from preflight_tui.agents.rehearsal.session import Session


class AgentConfig(Protocol):
    """An agent as one launch would find it configured. Every launch makes one, so it starts no process."""

    invocation: Invocation
    facts: Facts
    start_up_edit: str = ""
    """If it is known how the agent edits the project's files as it starts, a clause that tells the operator."""
    credentials: Credentials
    configured_variables: Mapping[str, str] = {}
    """What its own settings add to a command's environment. The secrets among them are masked."""
    traits: Mapping[str, str] = {}
    """What binds its results, but is only a part of a file."""

    def __init__(self, invocation: Invocation, environment: Mapping[str, str]) -> None:
        """`environment` is the agent's own, from inside any wrapper, with its secrets still in it."""

    def files(self) -> list[str]:
        """Its programs, configuration, rules, hooks and shell start-up files, also those that don't exist yet."""

    def missing_credential(self) -> Blocker | None:
        """Why the real launch would find no credential, as far as files and variables tell."""

    def logins(self) -> Sequence[str]:
        """The names of its saved logins, where only the running agent can tell which it needs. They bind the gate."""
        return ()

    def setting_behind(self, name: str) -> Hint | None:
        """The setting by which the agent's shell has another value for a variable than its launch, or has none."""
        return None

    def by_hand(self, job: Job) -> Command | None:
        """A way to run the job in the agent's sandbox from a terminal, if there is one."""
        return None


class Rehearsal(WorkerProber):
    _stage: "Session"

    def __init__(self, invocation: Invocation, agent_type: type[AgentConfig]) -> None:
        self.worker = worker = invocation.worker
        assert worker.rehearsed
        self._invocation, self._rehearsed, self._root = invocation, worker.rehearsed, invocation.project.root
        self._agent = agent_type(invocation, with_assignments(worker.wrapper, invocation.unscrubbed))
        self.environment = invocation.scrubbed(self._agent.credentials)
        # The agent must not count on a key that its launch won't have.
        if self.environment.asked or self.environment.outranking:
            self._agent = agent_type(invocation, with_assignments(worker.wrapper, self.environment.values))
        self._inner_agent = self._agent
        self._note_secrets(secrets_in(worker.wrapper, worker.program, self._agent.credentials.keys))
        self._note_secrets(scrub({}, extra=self._agent.configured_variables).secrets)
        self.traits = self._agent.traits
        self.facts = self._agent.facts.but(withheld=self.environment.withheld, is_rehearsed=True)
        self._title = load_agent(worker.provider).title
        unknown_edit = f"{self._title}, or something that it runs, edits files as it starts"
        self.start_up_edit = self._agent.start_up_edit or unknown_edit
        self._turn = threading.Lock()

    def files(self) -> list[str]:
        return [*self._agent.files(), *wrapper_files(self.worker.wrapper, self._root, self.environment.values)]

    def turn(self) -> AbstractContextManager[object]:
        return self._turn

    @contextmanager
    def started(self, host: Supervisor) -> Iterator[None]:
        from preflight_tui.agents.rehearsal.launch_scripts import reaching_agent
        from preflight_tui.agents.rehearsal.session import Session

        invocation, command = self._invocation, self._command()
        with reaching_agent(invocation, command, self.environment.values, self._agent.credentials, host) as starter:
            if not starter.is_direct:
                invocation = invocation.but(worker=self._as_started(command, starter.arguments))
                self._adopt(invocation, starter.environment)
            require_reproducible(invocation.worker)
            self._stage = Session(self._inner_agent, invocation, starter, host)
            with self._stage.running():
                self.warnings = self._stage.script.warnings
                self.must_run_alone = self._stage.script.must_run_alone
                self.hooks = self._stage.hooks()
                yield

    def probe(self, job: Job, host: Supervisor, sink: Sink) -> Exit:
        with self._noting_hooks():
            return self._stage.run(job, sink)

    def require_permitted(self, job: Job, sink: Sink) -> None:
        with self._noting_hooks():
            self._stage.require_permitted(job, sink)

    def by_hand(self, job: Job) -> Command:
        plain = Command(job.argv, job.folder, job.variables.applied_to(self.environment.values), job.timeout)
        return self._agent.by_hand(job) or plain

    def read(self, files: Mapping[str, Path], host: Supervisor, jobs: int, on_read: OnRead) -> None:
        """An agent that can't be asked for a file in the source copy reads the workspace's, which must be the same."""
        script = self._stage.script
        asked = [path if script.reads_ignored_files else self._root / name for name, path in files.items()]
        for (name, path), twin, fault in zip(files.items(), asked, script.read(asked), strict=True):
            is_same = path == twin or fault or (path.is_file() and path.read_bytes() == twin.read_bytes())
            on_read(name, fault if is_same else "the source copy lacks it, or has other content")

    def setting_behind(self, name: str) -> Hint | None:
        return self._inner_agent.setting_behind(name)

    def launch_traits(self) -> dict[str, str]:
        return {
            "launch command": digest([self._rehearsed.arguments, self._rehearsed.prompt_fault]),
            "edits": digest([(name, (self._root / name).is_dir()) for name in self._rehearsed.edits]),
            "credential": "missing" if self._agent.missing_credential() else "found",
            "saved logins": digest(sorted(self._agent.logins())),
        }

    def launch_faults(self, sink: Sink) -> Sequence[Blocker]:
        def say(text: str) -> None:
            sink(f"{text}\n".encode(errors="replace"))

        script = self._stage.script
        say(f"{' '.join(filter(None, [self._title, script.version]))} started with the launch's flags.")
        faults = list(script.launch_faults())
        if missing := self._inner_agent.missing_credential():
            faults.append(missing.but(recovery=" ".join(asked_warnings(self.environment)) or missing.recovery))
        if self._rehearsed.prompt_fault:
            faults.append(
                Blocker(Kind.BAD_LAUNCH_COMMAND, "the prompt would not reach the agent", self._rehearsed.prompt_fault)
            )
        for name in self._rehearsed.edits:
            if fault := self._edit_fault(name):
                faults.append(fault)
            else:
                say(f"It can edit in {shown(name)}")
        for fault in faults:
            say(f"FAILED: {fault.reason}")
        return faults

    def _edit_fault(self, name: str) -> Blocker | None:
        if not (self._root / name).is_dir():
            return Blocker(Kind.BAD_PATH, f"edits: {shown(name)} is not a folder", "Create it, or correct `edits`.")
        with self._noting_hooks():
            fault = self._stage.try_edit(self._root / name)
        return fault and fault.but(reason=f"it can't edit in {shown(name)}: {fault.reason}")

    def _command(self) -> Sequence[str]:
        """The launch's command. A script may need a prompt among its arguments, so `check` makes one up."""
        from preflight_tui.agents.rehearsal.endpoint import PROMPT

        worker, command = self.worker, self._invocation.command
        if list(command) == worker.words and not worker.is_script:  # Of an earlier launch, no more is known.
            return [*worker.wrapper, *worker.agent_words, *self._rehearsed.arguments]
        parsed = load_agent(worker.provider).read_arguments(unwrap(command).arguments)
        return command if self._invocation.is_launch or has_prompt(parsed) else [*command, PROMPT]

    def _as_started(self, command: Sequence[str], arguments: Sequence[str]) -> Worker:
        """The worker with the arguments that its wrappers and scripts give the agent."""
        from preflight_tui.agents.rehearsal.endpoint import PROMPT

        if tuple(arguments) == unwrap(command).arguments:
            return self.worker
        own = [argument for argument in arguments if argument != PROMPT]
        return with_arguments(self.worker, own, ends_in_prompt=list(arguments[-1:]) == list(command[-1:]))

    def _adopt(self, invocation: Invocation, environment: Mapping[str, str]) -> None:
        """From now on, go by the agent as it is configured inside its wrappers and scripts."""
        assert invocation.worker.rehearsed
        self._rehearsed = invocation.worker.rehearsed
        self._inner_agent = agent = type(self._agent)(invocation, environment)
        self._note_secrets(scrub({}, agent.credentials.keys, {**environment, **agent.configured_variables}).secrets)
        self.facts = agent.facts.but(withheld=self.environment.withheld, is_rehearsed=True)

    @contextmanager
    def _noting_hooks(self) -> Iterator[None]:
        try:
            yield
        finally:
            self.hooks = self._stage.hooks()

    def _note_secrets(self, secrets: frozenset[str]) -> None:
        """A probe could print a secret that a wrapper or the agent supplies, so those are masked too."""
        self.environment = self.environment.but(secrets=self.environment.secrets | secrets)
