"""The adapter of every rehearsed worker. Each launch loads it, so the engine is imported only when it starts."""

import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from preflight_tui.common.errors import BlockedError
from preflight_tui.common.files import digest, token
from preflight_tui.common.status import Blocker
from preflight_tui.common.text import listed, shown
from preflight_tui.process.command import Command, Exit, Host, Sink
from preflight_tui.providers.credentials import asked_warnings
from preflight_tui.providers.protocol import Adapter, Invocation, Job, OnRead
from preflight_tui.providers.rehearsal.agent import Agent
from preflight_tui.providers.requirements import require_reproducible
from preflight_tui.providers.table import load_provider
from preflight_tui.providers.wrappers import secrets_in, that_change_the_environment, with_assignments, wrapper_files
from preflight_tui.workspace import scratch
from preflight_tui.workspace.environment import scrub

if TYPE_CHECKING:
    from preflight_tui.providers.rehearsal.stage import Stage


class Rehearsal(Adapter):
    _stage: "Stage"

    def __init__(self, invocation: Invocation, agent_type: type[Agent]) -> None:
        self.worker = worker = invocation.worker
        assert worker.rehearsed
        self._invocation, self._rehearsed, self._root = invocation, worker.rehearsed, invocation.project.root
        self._agent = agent_type(invocation, with_assignments(worker.wrapper, invocation.unscrubbed))
        self.environment = invocation.scrubbed(self._agent.credentials)
        if self.environment.asked:  # The agent must not count on a key that its launch won't have.
            self._agent = agent_type(invocation, with_assignments(worker.wrapper, self.environment.values))
        self._note_secrets(secrets_in(worker.wrapper, worker.program, self._agent.credentials.keys))
        self._note_secrets(scrub({}, extra=self._agent.configured_variables).secrets)
        self.traits = self._agent.traits
        self.facts = self._agent.facts.but(withheld=self.environment.withheld, is_rehearsed=True)
        self._title = load_provider(worker.provider).title
        unknown_edit = f"{self._title}, or something that it runs, edits files as it starts"
        self.start_up_edit = self._agent.start_up_edit or unknown_edit
        self._turn = threading.Lock()

    def files(self) -> list[str]:
        return [*self._agent.files(), *wrapper_files(self.worker.wrapper, self._root, self.environment.values)]

    def turn(self) -> AbstractContextManager[object]:
        return self._turn

    @contextmanager
    def started(self, host: Host) -> Iterator[None]:
        from preflight_tui.providers.rehearsal.stage import Stage
        from preflight_tui.providers.rehearsal.starting import Starter

        require_reproducible(self.worker)
        folder = self._invocation.state_folder.absolute() / f"rehearsal-{token()}.tmp"
        host.remove_at_end(folder)
        folder.mkdir(mode=0o700)
        try:
            starter = Starter(self.worker, self._root, self.environment.values, folder, host)
            self._inner_agent = self._as_wrapped(starter.environment)
            self._stage = Stage(self._inner_agent, starter, folder, host)
            with self._stage.running():
                self.warnings = self._stage.script.warnings
                self.must_run_alone = self._stage.script.must_run_alone
                yield
        finally:
            scratch.remove(folder)

    def probe(self, job: Job, host: Host, sink: Sink) -> Exit:
        return self._stage.run(job, sink)

    def require_permitted(self, job: Job, sink: Sink) -> None:
        self._stage.run(job, sink)

    def by_hand(self, job: Job) -> Command:
        plain = Command(job.argv, job.folder, job.variables.applied_to(self.environment.values), job.timeout)
        return self._agent.by_hand(job) or plain

    def read(self, files: Mapping[str, Path], host: Host, jobs: int, on_read: OnRead) -> None:
        """An agent that can't be asked for a file in the source copy reads the workspace's, which must be the same."""
        script = self._stage.script
        asked = [path if script.reads_ignored_files else self._root / name for name, path in files.items()]
        for (name, path), twin, fault in zip(files.items(), asked, script.read(asked), strict=True):
            is_same = path == twin or fault or (path.is_file() and path.read_bytes() == twin.read_bytes())
            on_read(name, fault if is_same else "the source copy lacks it, or has other content")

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
            faults.append(Blocker(reason="the prompt would not reach the agent", recovery=self._rehearsed.prompt_fault))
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
            return Blocker(reason=f"edits: {shown(name)} is not a folder", recovery="Create it, or correct `edits`.")
        fault = self._stage.try_edit(self._root / name)
        return fault and fault.but(reason=f"it can't edit in {shown(name)}: {fault.reason}")

    def _as_wrapped(self, inner: Mapping[str, str]) -> Agent:
        """The agent as it is configured inside its wrappers, which must be what its results are bound to."""
        if not that_change_the_environment(self.worker.wrapper):
            return self._agent
        self._note_secrets(scrub({}, self._agent.credentials.keys, inner).secrets)
        expected = with_assignments(self.worker.wrapper, self.environment.values)
        agent = type(self._agent)(self._invocation, inner)
        # Which program runs is the wrapper's to choose, so the comparison leaves PATH as it was.
        with_same_path = type(self._agent)(self._invocation, {**inner, "PATH": expected.get("PATH", "")})
        if unbound := set(with_same_path.files()) - set(self._agent.files()):
            changed = [name for name in sorted({*inner, *expected}) if inner.get(name) != expected.get(name)]
            raise BlockedError(
                f"the launch's wrapper points {self._title} at other configuration, such as {shown(min(unbound))}",
                f"Preflight must know it without running anything. Set the variable that does so in the role's `env` "
                f"too. The wrapper changes {listed(changed, 12)}.",
            )
        return agent

    def _note_secrets(self, secrets: frozenset[str]) -> None:
        """A probe could print a secret that a wrapper or the agent supplies, so those are masked too."""
        self.environment = self.environment.but(secrets=self.environment.secrets | secrets)
