"""One rehearsal's run of the agent, with its endpoint and its relay. A `Script` decides what to ask of it."""

import json
import math
import threading
import time
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress

from preflight_tui.agents.base import Invocation, load_agent
from preflight_tui.agents.rehearsal.conversation import BrokenError, Conversation
from preflight_tui.agents.rehearsal.hooks import HookFilter
from preflight_tui.agents.rehearsal.program import PATIENCE_SECONDS, AgentProgram, FinishedRun, Start, stream_text
from preflight_tui.agents.rehearsal.relay import Relay, restoring
from preflight_tui.agents.rehearsal.wires import Answer, Request, ToolCall
from preflight_tui.common.blockers import BlockedError, Kind
from preflight_tui.common.files import token
from preflight_tui.common.text import excerpt, listed, quoted, shown
from preflight_tui.common.waiting import wait_for
from preflight_tui.process.supervisor import Supervisor

_FAREWELL_SECONDS = 10
_MEND_IT = (
    "Mend the launch command or the agent's configuration. If the launch works without Preflight, "
    "try another release of"
)
_TIME_IS_UP = 124
"""The exit status of `timeout`."""


class Session:
    """Only one thread at a time may use it. Call `close` in any case."""

    def __init__(self, invocation: Invocation, program: AgentProgram, supervisor: Supervisor) -> None:
        from preflight_tui.agents.rehearsal.endpoint import Endpoint  # its HTTP server would slow `status` down

        self.agent = load_agent(invocation.worker.provider)
        self.project, self.supervisor = invocation.project, supervisor
        self.version = ""
        """The agent's release, once it is known."""
        self.folder = program.folder
        """A private place for hooks and temporary settings. It is removed afterwards, also after a kill."""
        self.state_directory = shown(str(invocation.state_folder.absolute().parent))
        """Where that lies, for advice."""
        self.environment = program.environment
        """What the real launch's agent would get."""
        self.relay = Relay(self.folder, program.root)
        self.hook_filter = HookFilter(self.folder)
        self.restore = ""
        """Shell that gives a probe the launch's own variables back, once the agent is running."""
        self._program, self._streams = program, self.folder / "streams"
        self._accepted = invocation.worker.rehearsal.accept
        self._accepted_hooks: dict[str, None] = {}
        self._deadline: float | None = None
        self._conversation = Conversation()
        self.endpoint = Endpoint(self._conversation)

    def close(self) -> None:
        self.endpoint.close()

    @contextmanager
    def running(self, start: Start, *, must_be_killed: bool) -> Iterator[Request]:
        """Start the agent, and yield its first request. It runs for as long as the block lasts."""
        is_over = threading.Event()

        def is_unwanted() -> bool:
            """An agent that was given up on must not carry out a call later, when nothing watches it."""
            return is_over.is_set() or self._conversation.is_broken

        self.restore = self._restoring(start)
        with ThreadPoolExecutor(1) as pool:
            self._run: Future[FinishedRun] = pool.submit(
                self._program.run,
                start,
                math.inf,
                streams=self._streams,
                is_unwanted=is_unwanted,
                must_be_killed=must_be_killed,
            )
            self._run.add_done_callback(lambda _: self._conversation.break_off("ended early"))
            try:
                with self._explaining():
                    request = self._conversation.first_request(PATIENCE_SECONDS + start.server_seconds)
                yield request
            finally:
                try:
                    if not must_be_killed:
                        self._conversation.end()
                        wait([self._run], _FAREWELL_SECONDS)
                finally:
                    is_over.set()
                    wait([self._run])
                    self._conversation.end()

    def consult(self, start: Start) -> FinishedRun:
        """Run the agent to its end, for something that needs no model. It must be given no prompt."""
        return self._program.run(start)

    @contextmanager
    def consulting(self, start: Start, sign: str) -> Iterator[None]:
        """Like `consult`, for an agent that answers as a server. The block begins once it has printed `sign`."""
        streams, is_unwanted = self.folder / token(), threading.Event()

        def has_begun() -> bool:
            return sign in stream_text(streams / "output") + stream_text(streams / "errors")

        with ThreadPoolExecutor(1) as pool:
            run = pool.submit(self._program.run, start, streams=streams, is_unwanted=is_unwanted.is_set)
            try:
                wait_for(lambda: has_begun() or run.done(), interval=0.01)
                if not has_begun():
                    raise self.did_not_start(run.result())
                yield
            finally:
                is_unwanted.set()
                run.result()  # after a pause, this raises `StoppedError`

    def errors(self) -> str:
        """What the running agent has written to its standard error so far."""
        return stream_text(self._streams / "errors")

    def events(self) -> list[object]:
        """The lines of JSON that the running agent has printed so far."""
        events = []
        for line in stream_text(self._streams / "output").split("\n"):
            with suppress(ValueError):
                events.append(json.loads(line))
        return events

    @property
    def latest_request(self) -> Request:
        assert self._conversation.latest
        return self._conversation.latest

    def hooks_run(self) -> list[str]:
        """The hooks that the filter has let through so far, and those that the role accepts."""
        return [*self.hook_filter.hooks_run(), *self._accepted_hooks]

    def require_accepted(self, hooks: Collection[str]) -> None:
        """For hooks that can't change the verdict, and can't be kept from running."""
        if names := tuple(dict.fromkeys(name for name in hooks if name not in self._accepted)):
            raise BlockedError(
                Kind.HOOK_NOT_ACCEPTED,
                f"a rehearsal would set off {self.agent.title}'s hook {listed(names)}, which it can't skip",
                f"If that does no harm, add `accept: {json.dumps(names, ensure_ascii=False)}` to the role. "
                "The hook gets PREFLIGHT_REHEARSAL=1, and can stand down.",
                subjects=names,
            )
        self._accepted_hooks |= dict.fromkeys(hooks)

    def ask(self, *calls: ToolCall) -> list[Answer]:
        """Have the agent make the calls, which it may do side by side, and wait for all their answers."""
        questions = self.endpoint.questions
        seconds = self._deadline - time.monotonic() if self._deadline else PATIENCE_SECONDS
        with self._explaining():
            answers = self._conversation.ask(calls, seconds)
        self.supervisor.raise_if_stopped()  # the answer may tell of a command that the pause has ended
        if self.endpoint.questions > questions:
            raise BlockedError(
                Kind.LEFT_TO_MODEL,
                f"{self.agent.title} left it to a model whether to allow this, so nothing can be proven",
                "Allow it with a rule, or launch without the setting or hook that has a model review tool calls.",
            )
        return answers

    def wait_until(self, condition: Callable[[], bool], seconds: float) -> None:
        """Give the agent up to that long for work that it would finish while a model thinks."""
        with self._explaining():
            wait_for(condition, seconds=seconds, interval=0.01, sleep=self._conversation.idle)

    @contextmanager
    def allowing(self, seconds: float) -> Iterator[None]:
        """All that is asked in the block shares this much time, in the place of the usual time for each call."""
        self._deadline = time.monotonic() + seconds
        try:
            yield
        finally:
            self._deadline = None

    def blocked(self, what_it_did: str, words: str = "") -> BlockedError:
        """An error for an agent that does not follow the rehearsal, with its release and its own words."""
        other_way = ", or set `probe: helper` on the role" if self.agent.helper else ""
        return BlockedError(
            Kind.AGENT_FAILED,
            self._sentence(what_it_did, words),
            f"{_MEND_IT} {self.agent.title}{other_way}.",
            quoted=excerpt(words),
        )

    def did_not_start(self, ended: FinishedRun) -> BlockedError:
        """An error for an agent that refuses its flags or its configuration, as it would in the launch."""
        words = self.agent.start_failure(f"{ended.output}\n{ended.errors}")
        if ended.exit.timed_out:
            return self.blocked("did not start in time", words)
        reason = self._sentence(f"did not start (exit {ended.exit.code})", words)
        return BlockedError(Kind.AGENT_FAILED, reason, f"{_MEND_IT} {self.agent.title}.", quoted=excerpt(words))

    def too_old(self, what_it_lacks: str) -> BlockedError:
        return BlockedError(
            Kind.AGENT_TOO_OLD, self._sentence(f"is too old: {what_it_lacks}"), f"Update {self.agent.title}."
        )

    def _sentence(self, what_it_did: str, words: str = "") -> str:
        self.version = self.version or self._program.version() or "(of an unknown release)"
        said = f": {quoted(words)}" if words.strip() else ""
        return f"{self.agent.title} {self.version} {what_it_did}{said}"

    def _restoring(self, start: Start) -> str:
        """Shell that gives a probe the launch's own variables back."""
        ours = self._program.variables_of(start)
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
            if ended.exit.code == _TIME_IS_UP and self._program.has_time_limit:
                raise BlockedError(
                    Kind.BAD_LAUNCH_COMMAND,
                    f"the launch's `timeout` ended {self.agent.title} before the probes were done",
                    "All of a worker's probes share one run of its agent. Raise that limit.",
                ) from None
            words = self.agent.start_failure(f"{ended.output}\n{ended.errors}")
            status = "" if ended.exit.code is None else f" (exit {ended.exit.code})"
            raise self.blocked(f"{error}{status}", words) from None
