"""One rehearsal: the running agent, its endpoint and its relay."""

import math
import re
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import closing, contextmanager
from pathlib import Path

from preflight_tui.common.errors import BlockedError
from preflight_tui.common.files import token
from preflight_tui.common.status import Blocker
from preflight_tui.common.text import plain, shown
from preflight_tui.process.command import Exit, Host, Sink
from preflight_tui.providers.protocol import Job
from preflight_tui.providers.rehearsal.agent import Agent, Script, Start
from preflight_tui.providers.rehearsal.conversation import BrokenError, Conversation
from preflight_tui.providers.rehearsal.endpoint import PROMPT, Endpoint
from preflight_tui.providers.rehearsal.relay import Relay, restoring
from preflight_tui.providers.rehearsal.starting import PATIENCE_SECONDS, Ended, Starter
from preflight_tui.providers.rehearsal.wire import Answer, Call
from preflight_tui.providers.table import load_provider

_FAREWELL_SECONDS = 10
_LONGEST_QUOTE = 600
_TIME_IS_UP = 124
"""The exit status of `timeout`."""


class LeftToModelError(BlockedError):
    """The agent asked a model whether to allow a call."""


class Stage:
    """What a `Script` works with. Only one thread at a time may use it."""

    prompt = PROMPT
    """The agent must be started with this, and never with the operator's prompt."""
    script: Script
    url: str
    """The endpoint's address, which holds its token."""

    def __init__(self, agent: Agent, starter: Starter, folder: Path, host: Host) -> None:
        self.folder = folder
        """A private place for hooks and temporary settings. It is removed afterwards, also after a kill."""
        self.environment = starter.environment
        """What the real launch's agent would get."""
        self.relay = Relay(folder, starter.root)
        self._agent, self._starter, self._host = agent, starter, host
        self._provider = load_provider(agent.facts.provider)
        self._conversation = Conversation()
        self._errors = folder / "errors"
        self._restore = ""
        self._deadline: float | None = None

    @contextmanager
    def running(self) -> Iterator[None]:
        """Start the agent, and wait for its first request."""
        is_over = threading.Event()

        def is_unwanted() -> bool:
            """An agent that was given up on must not carry out a call later, when nothing watches it."""
            return is_over.is_set() or self._conversation.is_broken

        with closing(Endpoint(self._conversation)) as self._endpoint, ThreadPoolExecutor(1) as pool:
            self.url = self._endpoint.url
            self.script = self._agent.script(self)
            self._endpoint.serve(self.script)
            start = self._as_rehearsal(self.script.start())
            visible = {name: value for name, value in start.variables.items() if name not in start.hidden}
            self._restore = restoring(visible, {**self.environment, **start.originals})
            self._restore += restoring(dict.fromkeys(start.originals), start.originals)
            inherited = {name: self.environment[name] for name in start.originals if name in self.environment}
            self._restore += restoring(inherited, start.originals)
            command = self._starter.command(start, math.inf)
            self._run: Future[Ended] = pool.submit(self._starter.run, command, is_unwanted, self._errors)
            self._run.add_done_callback(lambda _: self._conversation.break_off("ended early"))
            try:
                with self._explaining():
                    self.script.begin(self._conversation.first_request(PATIENCE_SECONDS))
                yield
            finally:
                self._conversation.end()
                try:
                    wait([self._run], _FAREWELL_SECONDS)
                finally:
                    is_over.set()

    def consult(self, start: Start) -> Ended:
        """Run the agent to its end, for something that needs no model. It must be given no prompt."""
        return self._starter.run(self._starter.command(self._as_rehearsal(start), PATIENCE_SECONDS))

    @contextmanager
    def consulting(self, start: Start, sign: str) -> Iterator[None]:
        """Like `consult`, for an agent that answers as a server. The block begins once it has printed `sign`."""
        output, has_news, is_unwanted = bytearray(), threading.Event(), threading.Event()

        def take(chunk: bytes) -> None:
            output.extend(chunk)
            if sign.encode() in output:
                has_news.set()

        command = self._starter.command(self._as_rehearsal(start), PATIENCE_SECONDS)
        with ThreadPoolExecutor(1) as pool:
            run = pool.submit(self._host.run, command.but(is_unwanted=is_unwanted.is_set), take)
            run.add_done_callback(lambda _: has_news.set())
            try:
                has_news.wait()
                if run.done():
                    what_it_did = "did not start in time" if run.result().timed_out else "did not start"
                    raise self.blocked(what_it_did, self.script.start_failure(plain(output.decode(errors="replace"))))
                yield
            finally:
                is_unwanted.set()
                run.result()  # after a pause, this raises `StoppedError`

    def errors(self) -> str:
        """What the running agent has written to its standard error so far."""
        return plain(self._errors.read_bytes().decode(errors="replace"))

    def ask(self, *calls: Call) -> list[Answer]:
        """Have the agent make the calls, which it may do side by side, and wait for all their answers."""
        questions = self._endpoint.questions
        seconds = self._deadline - time.monotonic() if self._deadline else PATIENCE_SECONDS
        with self._explaining():
            answers = self._conversation.ask(calls, seconds)
        self._host.raise_if_stopped()  # the answer may tell of a command that the pause has ended
        if self._endpoint.questions > questions:
            raise LeftToModelError(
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
        self._deadline = time.monotonic() + job.timeout + PATIENCE_SECONDS
        try:
            with self.relay.watching(line, job, self._restore, sink) as watch:
                answer = self.script.run(line, job.timeout + PATIENCE_SECONDS / 2)
        finally:
            self._deadline = None
        if watch.began_elsewhere(answer.text):
            raise BlockedError(
                f"{self._provider.title}'s shell leaves the project's folder before it runs a command",
                "Look for `cd` in the shell's start-up files, such as ~/.profile or ~/.zshenv, "
                "and keep it to interactive shells.",
            )
        if ending := watch.ending(answer.text):
            return ending
        answer = answer.but(text=watch.without_marks(answer.text))
        if watch.has_begun:
            raise BlockedError(
                f"{self._provider.title} did not see the command to its end: {quoted(answer.text)}",
                "Check again. If the agent limits how long a command may take, raise that limit or shorten the check.",
            )
        blocker = self.script.refusal(answer, line)
        sink(f"{answer.text}\n".encode(errors="replace"))
        raise BlockedError(blocker.reason, blocker.recovery, blocker.file)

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
        """An error for an agent that can't be rehearsed, with its release and its own words."""
        provider = self._provider
        agent = " ".join(filter(None, [provider.title, self.script.version or self._version()]))
        other_way = ", or set `probe: helper` on the role" if provider.has_helper else ""
        return BlockedError(
            f"{agent} {what_it_did}{f': {quoted(words)}' if words.strip() else ''}",
            "Mend the launch command or the agent's configuration. If the launch works without Preflight, "
            f"try another release of {provider.title}{other_way}.",
        )

    def _version(self) -> str:
        ended = self._starter.run(self._starter.command(Start(["--version"]), 10))
        found = re.search(r"\d+\.\d+\S*\w", ended.output)
        self.script.version = shown(found[0]) if found else "(of an unknown release)"
        return self.script.version

    def _as_rehearsal(self, start: Start) -> Start:
        """Hooks are told that this is a rehearsal, and no proxy gets to see the requests to the endpoint."""
        listed = self.environment.get("no_proxy") or self.environment.get("NO_PROXY")
        direct = listed if listed == "*" else ",".join(filter(None, [listed, "127.0.0.1"]))
        ours = {"PREFLIGHT_REHEARSAL": "1", "NO_PROXY": direct, "no_proxy": direct}
        return start.but(variables={**ours, **start.variables})

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except BrokenError as error:
            ended = self._run.result()  # after a pause, this raises `StoppedError`
            words = self.script.start_failure(f"{plain(ended.output)}\n{ended.errors}")
            if ended.exit.code == _TIME_IS_UP and self._starter.has_time_limit:
                raise BlockedError(
                    f"the launch's `timeout` ended {self._provider.title} before the probes were done",
                    "All of a worker's probes share one run of its agent. Raise that limit.",
                ) from None
            status = "" if ended.exit.code is None else f" (exit {ended.exit.code})"
            raise self.blocked(f"{error}{status}", words) from None


def quoted(words: str) -> str:
    """An agent's own words, on one line and of a length that fits in a reason."""
    text = " ".join(plain(words).split())
    return f"“{text[:_LONGEST_QUOTE]}{'…' if len(text) > _LONGEST_QUOTE else ''}”"
