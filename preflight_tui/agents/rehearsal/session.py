"""One rehearsal: the running agent, its endpoint and its relay."""

import json
import math
import threading
import time
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import closing, contextmanager
from importlib import import_module
from pathlib import Path

from preflight_tui.agents.base import Invocation, Job, load_agent
from preflight_tui.agents.rehearsal.endpoint import PROMPT, BrokenError, Conversation, Endpoint
from preflight_tui.agents.rehearsal.hooks import HookFilter
from preflight_tui.agents.rehearsal.launch_scripts import PATIENCE_SECONDS, Ended, Starter, text_of
from preflight_tui.agents.rehearsal.prober import AgentConfig
from preflight_tui.agents.rehearsal.relay import Relay, Watch, restoring
from preflight_tui.agents.rehearsal.script import Script, Start
from preflight_tui.agents.rehearsal.wires import Answer, Call
from preflight_tui.common.blockers import BlockedError, Blocker, Kind
from preflight_tui.common.files import token
from preflight_tui.common.text import listed, quoted, shown
from preflight_tui.process.command import Exit, Sink
from preflight_tui.process.supervisor import Supervisor

_FAREWELL_SECONDS = 10
_MEND_IT = (
    "Mend the launch command or the agent's configuration. If the launch works without Preflight, "
    "try another release of"
)
_RUN_IT = "Take `reuse: true` off the check, so that it is run and not only asked for."
_TIME_IS_UP = 124
"""The exit status of `timeout`."""


class LeftToModelError(BlockedError):
    """The agent asked a model whether to allow a call."""


class Session:
    """What a `Script` works with. Only one thread at a time may use it."""

    prompt = PROMPT
    """The agent must be started with this, and never with the operator's prompt."""
    script: Script
    url: str
    """The endpoint's address, which holds its token."""

    def __init__(self, agent: AgentConfig, invocation: Invocation, starter: Starter, host: Supervisor) -> None:
        assert invocation.worker.rehearsed
        self.project = invocation.project
        self.folder = starter.folder
        """A private place for hooks and temporary settings. It is removed afterwards, also after a kill."""
        self.state_directory = shown(str(invocation.state_folder.absolute().parent))
        """Where that lies, for advice."""
        self.environment = starter.environment
        """What the real launch's agent would get."""
        self.relay = Relay(self.folder, starter.root)
        self.hook_filter = HookFilter(self.folder)
        self._agent, self._starter, self._host = agent, starter, host
        self._accepted = invocation.worker.rehearsed.accept
        self._provider = load_agent(agent.facts.provider)
        self._conversation = Conversation()
        self._streams = self.folder / "streams"
        self._restore = ""
        self._accepted_hooks: dict[str, None] = {}
        self._deadline: float | None = None
        self._has_intercepted = False

    @contextmanager
    def running(self) -> Iterator[None]:
        """Start the agent, and wait for its first request."""
        is_over = threading.Event()

        def is_unwanted() -> bool:
            """An agent that was given up on must not carry out a call later, when nothing watches it."""
            return is_over.is_set() or self._conversation.is_broken

        with closing(Endpoint(self._conversation)) as self._endpoint, ThreadPoolExecutor(1) as pool:
            self.url = self._endpoint.url
            self.script = script = import_module(f"preflight_tui.agents.{self._agent.facts.provider}.script").SCRIPT(
                self, self._agent
            )
            self._endpoint.serve(script)
            start = script.start()
            self._restore = self._restoring(start)
            self._run: Future[Ended] = pool.submit(
                self._starter.run,
                start,
                math.inf,
                streams=self._streams,
                is_unwanted=is_unwanted,
                must_be_killed=script.must_be_killed,
            )
            self._run.add_done_callback(lambda _: self._conversation.break_off("ended early"))
            try:
                with self._explaining():
                    script.begin(self._conversation.first_request(PATIENCE_SECONDS))
                yield
            finally:
                try:
                    if not script.must_be_killed:
                        self._conversation.end()
                        wait([self._run], _FAREWELL_SECONDS)
                finally:
                    is_over.set()
                    wait([self._run])
                    self._conversation.end()

    def consult(self, start: Start) -> Ended:
        """Run the agent to its end, for something that needs no model. It must be given no prompt."""
        return self._starter.run(start)

    @contextmanager
    def consulting(self, start: Start, sign: str) -> Iterator[None]:
        """Like `consult`, for an agent that answers as a server. The block begins once it has printed `sign`."""
        streams, is_unwanted = self.folder / token(), threading.Event()
        with ThreadPoolExecutor(1) as pool:
            run = pool.submit(self._starter.run, start, streams=streams, is_unwanted=is_unwanted.is_set)
            try:
                while sign not in text_of(streams / "output") + text_of(streams / "errors"):
                    if wait([run], 0.01).done:
                        raise self.did_not_start(run.result())
                yield
            finally:
                is_unwanted.set()
                run.result()  # after a pause, this raises `StoppedError`

    def errors(self) -> str:
        """What the running agent has written to its standard error so far."""
        return text_of(self._streams / "errors")

    def hooks(self) -> list[str]:
        """The hooks that have run so far."""
        return [*self.script.hooks, *self.hook_filter.hooks_run(), *self._accepted_hooks]

    def require_accepted(self, hooks: Collection[str]) -> None:
        """For hooks that can't change the verdict, and can't be kept from running."""
        if names := tuple(dict.fromkeys(name for name in hooks if name not in self._accepted)):
            raise BlockedError(
                Kind.HOOK_NOT_ACCEPTED,
                f"a rehearsal would set off {self._provider.title}'s hook {listed(names)}, which it can't skip",
                f"If that does no harm, add `accept: {json.dumps(names, ensure_ascii=False)}` to the role. "
                "The hook gets PREFLIGHT_REHEARSAL=1, and can stand down.",
                subjects=names,
            )
        self._accepted_hooks |= dict.fromkeys(hooks)

    def ask(self, *calls: Call) -> list[Answer]:
        """Have the agent make the calls, which it may do side by side, and wait for all their answers."""
        self.require_accepted([name for call in calls for name in self.script.hooks_after(call)])
        questions = self._endpoint.questions
        seconds = self._deadline - time.monotonic() if self._deadline else PATIENCE_SECONDS
        with self._explaining():
            answers = self._conversation.ask(calls, seconds)
        self._host.raise_if_stopped()  # the answer may tell of a command that the pause has ended
        if self._endpoint.questions > questions:
            raise LeftToModelError(
                Kind.LEFT_TO_MODEL,
                f"{self._provider.title} left it to a model whether to allow this, so nothing can be proven",
                "Allow it with a rule, or launch without the setting or hook that has a model review tool calls.",
            )
        return answers

    def wait_until(self, condition: Callable[[], bool], seconds: float) -> None:
        """Give the agent up to that long for work that it would finish while a model thinks."""
        deadline = time.monotonic() + seconds
        with self._explaining():
            while not condition() and time.monotonic() < deadline:
                self._conversation.idle(0.01)

    def run(self, job: Job, sink: Sink) -> Exit:
        """Have the agent's shell tool run the job. Raises `BlockedError` without evidence of how it ended."""
        line = self.script.typed(job)
        watch, answer = self._send(line, line, job, sink, is_run=True)
        return self._ending(line, watch, answer, sink).but(environment=self.relay.environment)

    def require_permitted(self, job: Job, sink: Sink) -> None:
        """Ask for the job as `run` does, but have the shell end before the command begins."""
        self._require_interception(job)
        line = self.script.typed(job)
        watch, answer = self._send(line, line, job, len, is_run=False)
        if self._ending(line, watch, answer, sink).code != 0:
            raise BlockedError(
                Kind.SHELL_FAILED, f"{self._provider.title}'s shell failed before the command began", _RUN_IT
            )

    def _require_interception(self, job: Job) -> None:
        """A harmless line is sent while another is expected, as when a hook has rewritten it. It must not run."""
        if self._has_intercepted:
            return
        watch, answer = self._send(self.script.harmless_line, token(), job, len, is_run=False)
        if watch.other_line(answer.text) is None:
            raise BlockedError(
                Kind.CANNOT_PROBE,
                f"nothing shows that Preflight could stop a line before {self._provider.title}'s shell runs it, so it "
                f"did not ask for this one. For `{self.script.harmless_line}`, the agent said {quoted(answer.text)}",
                _RUN_IT,
            )
        self._has_intercepted = True

    def _send(self, line: str, expected: str, job: Job, sink: Sink, *, is_run: bool) -> tuple[Watch, Answer]:
        self._deadline = time.monotonic() + job.timeout + PATIENCE_SECONDS
        try:
            with self.relay.watching(expected, job, self._restore, sink, is_run=is_run) as watch:
                self.script.expect(expected)
                answer = self.script.run(line, job.timeout + PATIENCE_SECONDS / 2)
        finally:
            self._deadline = None
        return watch, answer.but(text=watch.whole(answer.text))

    def _ending(self, line: str, watch: Watch, answer: Answer, sink: Sink) -> Exit:
        if other := watch.other_line(answer.text):
            raise BlockedError(
                Kind.COMMAND_REWRITTEN,
                f"{self._provider.title} did not run this very command: its shell was given {quoted(other)}",
                "If a hook or a plugin rewrites commands, write the check as it would, "
                "or have it leave them alone while PREFLIGHT_REHEARSAL is set.",
            )
        if watch.began_elsewhere(answer.text):
            raise BlockedError(
                Kind.SHELL_FAILED,
                f"{self._provider.title}'s shell leaves the project's folder before it runs a command",
                "Look for `cd` in the shell's start-up files, such as ~/.profile or ~/.zshenv, "
                "and keep it to interactive shells.",
            )
        if ending := watch.ending(answer.text):
            return ending
        answer = answer.but(text=watch.without_marks(answer.text))
        if watch.has_begun:
            raise BlockedError(
                Kind.AGENT_FAILED,
                f"{self._provider.title} did not see the command to its end: {quoted(answer.text)}",
                "Check again. If the agent limits how long a command may take, raise that limit or shorten the check.",
            )
        blocker = self.script.refusal(answer, line)
        sink(f"{answer.text}\n".encode(errors="replace"))
        raise BlockedError.of(blocker)

    def try_edit(self, folder: Path) -> Blocker | None:
        """Have the agent's editing tool create a file in the folder, and remove it again."""
        path, content = folder / f"preflight-{token()}.txt", "Preflight tried whether the agent can edit here.\n"
        self._host.remove_at_end(path)
        try:
            answer = self.script.create(path, content)
            return None if path.is_file() else self.script.refusal(answer, None)
        finally:
            path.unlink(missing_ok=True)

    def blocked(self, what_it_did: str, words: str = "") -> BlockedError:
        """An error for an agent that does not follow the rehearsal, with its release and its own words."""
        provider = self._provider
        other_way = ", or set `probe: helper` on the role" if provider.has_helper else ""
        return BlockedError(
            Kind.AGENT_FAILED, self._sentence(what_it_did, words), f"{_MEND_IT} {provider.title}{other_way}."
        )

    def did_not_start(self, ended: Ended) -> BlockedError:
        """An error for an agent that refuses its flags or its configuration, as it would in the launch."""
        words = self.script.start_failure(f"{ended.output}\n{ended.errors}")
        if ended.exit.timed_out:
            return self.blocked("did not start in time", words)
        reason = self._sentence(f"did not start (exit {ended.exit.code})", words)
        return BlockedError(Kind.AGENT_FAILED, reason, f"{_MEND_IT} {self._provider.title}.")

    def too_old(self, what_it_lacks: str) -> BlockedError:
        return BlockedError(
            Kind.AGENT_TOO_OLD, self._sentence(f"is too old: {what_it_lacks}"), f"Update {self._provider.title}."
        )

    def _sentence(self, what_it_did: str, words: str = "") -> str:
        self.script.version = self.script.version or self._starter.version() or "(of an unknown release)"
        said = f": {quoted(words)}" if words.strip() else ""
        return f"{self._provider.title} {self.script.version} {what_it_did}{said}"

    def _restoring(self, start: Start) -> str:
        """Shell that gives a probe the launch's own variables back."""
        ours = self._starter.variables_of(start)
        visible = {name: value for name, value in ours.items() if name not in start.hidden}
        inherited = {name: self.environment[name] for name in start.originals if name in self.environment}
        return (
            restoring(visible, {**self.environment, **start.originals})
            + restoring(dict.fromkeys(start.originals), start.originals)
            + restoring(inherited, start.originals)
        )

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except BrokenError as error:
            ended = self._run.result()  # after a pause, this raises `StoppedError`
            if ended.exit.code == _TIME_IS_UP and self._starter.has_time_limit:
                raise BlockedError(
                    Kind.BAD_LAUNCH_COMMAND,
                    f"the launch's `timeout` ended {self._provider.title} before the probes were done",
                    "All of a worker's probes share one run of its agent. Raise that limit.",
                ) from None
            words = self.script.start_failure(f"{ended.output}\n{ended.errors}")
            status = "" if ended.exit.code is None else f" (exit {ended.exit.code})"
            raise self.blocked(f"{error}{status}", words) from None
