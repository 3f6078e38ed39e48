"""The prober of every rehearsed worker."""

import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, closing, contextmanager
from pathlib import Path
from typing import Any

from preflight_tui.agents.base import AgentConfig, Inspection, Invocation, Job, WorkerProber, load_agent
from preflight_tui.agents.credentials import asked_warnings
from preflight_tui.agents.instructions import files_behind
from preflight_tui.agents.inventory import Inventory
from preflight_tui.agents.rehearsal.conversation import PROMPT
from preflight_tui.agents.rehearsal.equipment import Equipment
from preflight_tui.agents.rehearsal.needs import NeedsJudge
from preflight_tui.agents.rehearsal.new_flags import with_accepted_flags
from preflight_tui.agents.rehearsal.program import reaching_agent
from preflight_tui.agents.rehearsal.script import Script
from preflight_tui.agents.rehearsal.session import Session
from preflight_tui.agents.roles import as_parsed
from preflight_tui.agents.worker import Worker, require_no_worktree, require_reproducible
from preflight_tui.agents.wrappers import secrets_in, unwrap, with_assignments, wrapper_files
from preflight_tui.common.blockers import Blocker, Kind
from preflight_tui.common.files import digest
from preflight_tui.common.status import Hint
from preflight_tui.common.text import shown
from preflight_tui.manifest.manifest import ToolUse
from preflight_tui.manifest.settings import Need
from preflight_tui.process.command import Command, Exit, Sink
from preflight_tui.process.supervisor import Supervisor
from preflight_tui.workspace.environment import scrub

_TWIN = "This interactive start was rehearsed as its headless twin, which can't show"


class Rehearsal(WorkerProber):
    _script: Script
    _equipment: Equipment[Any, Any]
    _judge: NeedsJudge

    def __init__(
        self,
        make_script: Callable[[Session, Any], Script],
        make_equipment: Callable[[Any, Any], Equipment[Any, Any]],
        invocation: Invocation,
    ) -> None:
        """The first takes a session and the second that script, each with the agent's own kind of `AgentConfig`."""
        self._make_equipment = make_equipment
        worker = invocation.worker
        self._make_script, self._invocation, self._root = make_script, invocation, invocation.project.root
        self._agent = agent = load_agent(worker.provider)
        config = agent.configure(invocation, with_assignments(worker.wrapper, invocation.unscrubbed))
        self._credentials = agent.credentials(config)
        environment = invocation.scrubbed(self._credentials)
        if environment.asked or environment.outranking:  # the agent must not count on a key that its launch won't have
            config = agent.configure(invocation, with_assignments(worker.wrapper, environment.values))
            self._credentials = agent.credentials(config)
        super().__init__(config, environment)
        self.facts = self.facts.but(is_rehearsed=True)
        self.start_up_edit = (
            config.start_up_edit or f"{agent.title}, or something that it runs, edits files as it starts"
        )
        self._config: AgentConfig = config
        """Once a wrapper or a script has been gone through, this is the configuration inside it."""
        self._rehearsed = worker.rehearsal
        self._note_secrets(secrets_in(worker.wrapper, worker.program, self._credentials.keys))
        self._note_secrets(scrub({}, extra=config.configured_variables).secrets)
        self._turn = threading.Lock()

    def files(self) -> list[str]:
        return [*super().files(), *wrapper_files(self.worker.wrapper, self._root, self.environment.values)]

    def turn(self) -> AbstractContextManager[object]:
        return self._turn

    @contextmanager
    def started(self, supervisor: Supervisor) -> Iterator[None]:
        invocation, command = self._invocation, self._command()
        with reaching_agent(invocation, command, self.environment.values, self._credentials, supervisor) as program:
            worker = self.worker if program.is_direct else self._as_started(command, program.arguments)
            require_no_worktree(worker, invocation.project)
            worker = with_accepted_flags(invocation.but(worker=worker, command=command), program)
            if not program.is_direct or worker != self.worker:
                invocation = invocation.but(worker=worker)
                self._adopt(invocation, program.environment)
            require_reproducible(worker)
            with closing(Session(invocation, program, supervisor)) as session:
                self._script = script = self._make_script(session, self._config)
                session.endpoint.serve(script.wire)
                self._equipment = equipment = self._make_equipment(script, self._config)
                self._judge = NeedsJudge(equipment, self.worker.needs)
                for declaration in equipment.declared.values():
                    self._note_secrets(declaration.secrets)
                start = equipment.revealing(script.start())
                with session.running(start, must_be_killed=script.must_be_killed) as first_request:
                    script.begin(first_request)
                    equipment.begin(first_request)
                    self.warnings, self.must_run_alone = script.warnings, script.must_run_alone
                    self.hooks = script.hooks_run()
                    self.direct_release = "" if program.has_script else session.version
                    yield

    def probe(self, job: Job, supervisor: Supervisor, sink: Sink) -> Exit:
        with self._noting_hooks():
            return self._script.probe(job, sink)

    def require_permitted(self, job: Job, sink: Sink) -> None:
        with self._noting_hooks():
            self._script.require_permitted(job, sink)

    def by_hand(self, job: Job) -> Command:
        """Only a helper can enter the agent's sandbox from a terminal."""
        if self._agent.helper and self.facts.sandbox:
            return self._agent.helper(self._invocation.but(worker=self.worker.but(wrapper=()))).by_hand(job)
        return super().by_hand(job)

    def read(self, files: Mapping[str, Path], supervisor: Supervisor, jobs: int) -> Iterator[tuple[str, str | None]]:
        """An agent that can't be asked for a file in the source copy reads the workspace's, which must be the same."""
        asked = [path if self._script.reads_ignored_files else self._root / name for name, path in files.items()]
        for (name, path), twin, fault in zip(files.items(), asked, self._script.read(asked), strict=True):
            is_same = path == twin or fault or (path.is_file() and path.read_bytes() == twin.read_bytes())
            yield name, fault if is_same else "the source copy lacks it, or has other content"

    def setting_behind(self, name: str) -> Hint | None:
        return self._config.setting_behind(name)

    def launch_traits(self) -> dict[str, str]:
        return {
            "launch command": digest([self._rehearsed.arguments, self._rehearsed.prompt_fault]),
            "edits": digest([(name, (self._root / name).is_dir()) for name in self._rehearsed.edits]),
            "needs": digest([self.worker.needs.servers, self.worker.needs.instructions]),
            "credential": "missing" if self._agent.missing_credential(self._bound_config) else "found",
            "saved logins": digest(sorted(self._agent.saved_logins(self._bound_config))),
        }

    def files_behind(self, need: Need) -> list[Path]:
        return files_behind(need, self._bound_config)

    def need_fault(self, need: Need, sink: Sink) -> Blocker | None:
        with self._noting_hooks():
            return self._judge.fault(need, sink)

    def call_fault(self, use: ToolUse, seconds: float, sink: Sink) -> Blocker | None:
        with self._noting_hooks():
            return self._judge.call(use, seconds, sink)

    def inspect(self, sink: Sink) -> Inspection:
        def say(text: str) -> None:
            sink(f"{text}\n".encode(errors="replace"))

        release = " ".join(filter(None, [self._agent.title, self._script.session.version]))
        say(f"{release} started with the launch's flags.")
        faults = list(self._script.launch_faults())
        if missing := self._agent.missing_credential(self._config):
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
        with self._noting_hooks():
            faults += self._judge.default_faults()
            warnings = list(dict.fromkeys(self._judge.warnings()))
        if self._script.twin_lacks:
            warnings.append(f"{_TWIN} {self._script.twin_lacks}.")
        for fault in faults:
            say(f"FAILED: {fault.reason}")
        has_credential = not any(fault.kind is Kind.NO_CREDENTIAL for fault in faults)
        return Inspection(tuple(faults), tuple(warnings), self._inventory(release, has_credential=has_credential))

    def _inventory(self, release: str, *, has_credential: bool) -> Inventory:
        equipment, environment = self._equipment, self._script.session.environment
        mode = self.facts.sandbox or ""
        keys = [name for name in self._agent.credentials(self._config).keys if environment.get(name)]
        return Inventory(
            release=release,
            model=equipment.model(),
            sandbox=mode if self.facts.has_os_sandbox else f"none{mode and f' (mode: {mode})'}",
            credential=(", ".join(keys) or "a saved login, or its own configuration") if has_credential else "none",
            instructions=tuple(self._judge.instructions),
            skills=tuple(equipment.skills()),
            servers=tuple(equipment.servers.values()),
            hooks=tuple(dict.fromkeys(hook.brief for hook in equipment.hooks())),
        )

    def _edit_fault(self, name: str) -> Blocker | None:
        if not (self._root / name).is_dir():
            return Blocker(Kind.BAD_PATH, f"edits: {shown(name)} is not a folder", "Create it, or correct `edits`.")
        with self._noting_hooks():
            fault = self._script.try_edit(self._root / name)
        return fault and fault.but(reason=f"it can't edit in {shown(name)}: {fault.reason}")

    def _command(self) -> Sequence[str]:
        """The launch's command. A script may need a prompt among its arguments, so `check` makes one up."""
        worker, command = self.worker, self._invocation.command
        if list(command) == worker.words and not worker.is_script:  # Of an earlier launch, no more is known.
            return [*worker.wrapper, *worker.agent_words, *self._rehearsed.arguments]
        parsed = self._agent.read_arguments(unwrap(command).arguments)
        return command if self._invocation.is_launch or parsed.has_prompt else [*command, PROMPT]

    def _as_started(self, command: Sequence[str], arguments: Sequence[str]) -> Worker:
        """The worker with the arguments that its wrappers and scripts give the agent."""
        if tuple(arguments) == unwrap(command).arguments:
            return self.worker
        parsed = self._agent.read_arguments([argument for argument in arguments if argument != PROMPT])
        return as_parsed(self.worker, parsed, ends_in_prompt=list(arguments[-1:]) == list(command[-1:]))

    def _adopt(self, invocation: Invocation, environment: Mapping[str, str]) -> None:
        """From now on, go by the agent as it is configured inside its wrappers and scripts."""
        self._rehearsed = invocation.worker.rehearsal
        self._config = config = self._agent.configure(invocation, environment)
        self.agent_environment = environment
        keys = self._agent.credentials(config).keys
        self._note_secrets(scrub({}, keys, {**environment, **config.configured_variables}).secrets)
        self.facts = config.facts.but(withheld=self.environment.withheld, is_rehearsed=True)

    @contextmanager
    def _noting_hooks(self) -> Iterator[None]:
        """The list is kept here, since it is wanted after the session's folder has gone."""
        try:
            yield
        finally:
            self.hooks = self._script.hooks_run()

    def _note_secrets(self, secrets: frozenset[str]) -> None:
        """A probe could print a secret that a wrapper or the agent supplies, so those are masked too."""
        self.environment = self.environment.but(secrets=self.environment.secrets | secrets)
