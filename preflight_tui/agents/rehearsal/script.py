"""How a rehearsed agent is asked for each kind of work. Each agent's package fills in what is particular to it."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from preflight_tui.agents.base import Job
from preflight_tui.agents.rehearsal.program import PATIENCE_SECONDS, Start
from preflight_tui.agents.rehearsal.relay import Watch
from preflight_tui.agents.rehearsal.session import Session
from preflight_tui.agents.rehearsal.wires import Answer, Request, ToolCall, Wire
from preflight_tui.common.blockers import BlockedError, Blocker, Kind
from preflight_tui.common.files import token
from preflight_tui.common.text import excerpt, quoted
from preflight_tui.process.command import Exit, Sink, discard

IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".gif", ".webp")
_RUN_IT = "Have it run, and not only asked for: take `reuse: true` off the check, or make the need a check."


def asking_for(line: str, root: Path) -> Job:
    """The job for a line of shell that is only asked for."""
    return Job(["sh", "-c", line], root, timeout=30)


def first_dialog(title: str, question: str, recovery: str) -> Blocker:
    """For a question that an interactive start puts before any work, and that its headless twin passes over."""
    return Blocker(Kind.WOULD_ASK, f"{title} would stop and ask {question}", recovery)


def session_picker(title: str, flags: str) -> BlockedError:
    """For an interactive start that resumes no session in particular. `flags` are those that would name one."""
    reason = f"{title} would stop and ask which session to resume"
    return BlockedError(Kind.CANNOT_REHEARSE, reason, f"Launch it with {flags}.")


class Script(ABC):
    wire: Wire
    warnings: Sequence[str] = ()
    must_run_alone = False
    """Whether the agent disturbs the project while a command runs, so that nothing else may be probed meanwhile."""
    must_be_killed = False
    """Whether it has a hook for the end of a turn or a session that can't be skipped, so that it must not get there."""
    hooks: Sequence[str] = ()
    """The hooks that will run. Those that go through the session's hook filter need not be listed."""
    harmless_line = "echo preflight"
    """A line that the agent runs without a rule of the operator's."""
    reads_ignored_files = True
    """Whether its reading tool takes a file that Git ignores, as Git does all of the source copy."""
    distrusts_output = False
    """Whether it asks before a command whose arguments it has seen in a tool's output."""
    twin_lacks = ""
    """For an interactive start, what its headless twin can't show of this agent. It is empty for any other."""

    def __init__(self, session: Session) -> None:
        self.session, self._title = session, session.agent.title
        self._has_intercepted = False

    # What each agent supplies

    @abstractmethod
    def start(self) -> Start:
        """Raises `BlockedError` unless the redirect is shown to hold. It may use `session.consult` once for that."""

    @abstractmethod
    def begin(self, request: Request) -> None:
        """Look at the agent's first request. Raises `BlockedError` if no probe can go through this agent."""

    @abstractmethod
    def launch_faults(self) -> Sequence[Blocker]:
        """What the running agent has shown to be wrong with the real launch, such as an unknown model."""

    def typed(self, job: Job) -> str:
        """The line by which the agent is asked for the job."""
        return job.line

    def expect(self, line: str) -> None:
        """Make this line the probe, for an agent whose shell can't compare its command with the relay's."""
        return

    @abstractmethod
    def run_line(self, line: str, seconds: float) -> Answer:
        """Have the shell tool run exactly this line, allowing it that long, and wait until it has ended.

        The agent's shell must start the line through the session's relay, which alone judges how it ended. While a
        line is expected, the shell must give any other to `Relay.taking_other_line`.
        """

    def ask_for_lines(self, lines: Sequence[str], seconds: float) -> list[Answer]:
        """As `run_line`, for lines that the shell will not run. An agent may take them all in one turn.

        None may still be on its way to the shell afterwards, when nothing would intercept it.
        """
        return [self.run_line(line, seconds) for line in lines]

    def is_question(self, answer: Answer) -> bool:
        """Whether a refusal stands for a question that nobody was there to answer."""
        return False

    def require_left_to_shell(self, line: str) -> None:
        """Raises `BlockedError` if the agent would carry the line out itself, where it can't be intercepted."""
        return

    @abstractmethod
    def refused_command(self, answer: Answer, line: str) -> Blocker:
        """Why the line was not run. It quotes the agent."""

    @abstractmethod
    def create(self, path: Path, content: str) -> Answer:
        """Have the editing tool create a file."""

    @abstractmethod
    def refused_edit(self, answer: Answer, path: Path) -> Blocker:
        """Why the file was not created. It quotes the agent."""

    def reading_fault(self, path: Path) -> str | None:
        """Have the reading tool read the file whole, and say what went wrong. An agent may replace `read` instead."""
        raise NotImplementedError

    def hooks_after(self, call: ToolCall) -> Sequence[str]:
        """The hooks that this call would set off once it is done, and that can't be skipped."""
        return ()

    # What is the same for every agent

    def ask(self, *calls: ToolCall) -> list[Answer]:
        """Have the agent make the calls, unless one would set off a hook that the role does not accept."""
        self.session.require_accepted([name for call in calls for name in self.hooks_after(call)])
        return self.session.ask(*calls)

    def hooks_run(self) -> list[str]:
        """The hooks that have run so far."""
        return [*self.hooks, *self.session.hooks_run()]

    def read(self, paths: Sequence[Path]) -> Iterator[str | None]:
        """Yields, for each file in turn, what went wrong in reading it."""
        for path in paths:
            try:
                yield self.reading_fault(path)
            except BlockedError as error:
                yield str(error.blocker)

    def probe(self, job: Job, sink: Sink) -> Exit:
        """Have the agent's shell tool run the job. Raises `BlockedError` without evidence of how it ended."""
        line = self.typed(job)
        watch, answer = self._send(line, line, job, sink, is_run=True)
        ending = self._ending(line, watch, answer, sink)
        return ending.but(environment=self.session.relay.environment, rewritten=watch.other_line(answer.text) or "")

    def require_permitted(self, job: Job, sink: Sink) -> None:
        """Ask for the job as `probe` does, but have the shell end before the command begins."""
        line = self.typed(job)
        self.require_left_to_shell(line)
        self._require_interception(job)
        watch, answer = self._send(line, line, job, discard, is_run=False)
        if (other := watch.other_line(answer.text)) is not None:
            sink(f"A hook rewrote the command to: {other}\n".encode(errors="replace"))
        elif self._ending(line, watch, answer, sink).code != 0:
            raise BlockedError(Kind.SHELL_FAILED, f"{self._title}'s shell failed before the command began", _RUN_IT)

    def permitted_among(self, lines: Sequence[str], job: Job) -> list[str]:
        """A quicker way to ask for many lines, none of which runs. `require_permitted` tells why one is left out."""
        if self.distrusts_output:  # The shell reports each of these lines in its answer.
            return []
        for line in lines:
            self.require_left_to_shell(line)
        self._require_interception(job)
        with self._expecting(token(), job, discard, is_run=False) as watch:
            answers = self.ask_for_lines(lines, job.timeout + PATIENCE_SECONDS / 2)
        return [line for line, answer in zip(lines, answers, strict=True) if watch.other_line(answer.text) is not None]

    def try_edit(self, folder: Path) -> Blocker | None:
        """Have the agent's editing tool create a file in the folder, and remove it again."""
        path, content = folder / f"preflight-{token()}.txt", "Preflight tried whether the agent can edit here.\n"
        self.session.supervisor.remove_at_end(path)
        try:
            answer = self.create(path, content)
            return None if path.is_file() else self._in_launch(self.refused_edit(answer, path), answer)
        finally:
            path.unlink(missing_ok=True)

    def _require_interception(self, job: Job) -> None:
        """A harmless line is sent while another is expected, as when a hook has rewritten it. It must not run."""
        if self._has_intercepted:
            return
        watch, answer = self._send(self.harmless_line, token(), job, discard, is_run=False)
        if watch.other_line(answer.text) is None:
            raise BlockedError(
                Kind.CANNOT_PROBE,
                f"nothing shows that Preflight could stop a line before {self._title}'s shell runs it, so it "
                f"did not ask for this one. For `{self.harmless_line}`, the agent said {quoted(answer.text)}",
                _RUN_IT,
            )
        self._has_intercepted = True

    def _send(self, line: str, expected: str, job: Job, sink: Sink, *, is_run: bool) -> tuple[Watch, Answer]:
        seconds = job.timeout + PATIENCE_SECONDS / 2
        with self._expecting(expected, job, sink, is_run=is_run) as watch:
            answer = self.run_line(line, seconds) if is_run else self.ask_for_lines([line], seconds)[0]
        return watch, answer.but(text=watch.whole(answer.text))

    @contextmanager
    def _expecting(self, line: str, job: Job, sink: Sink, *, is_run: bool) -> Iterator[Watch]:
        with (
            self.session.allowing(job.timeout + PATIENCE_SECONDS),
            self.session.relay.watching(line, job, self.session.restore, sink, is_run=is_run) as watch,
        ):
            self.expect(line)
            yield watch

    def _ending(self, line: str, watch: Watch, answer: Answer, sink: Sink) -> Exit:
        if watch.began_elsewhere(answer.text):
            raise BlockedError(
                Kind.SHELL_FAILED,
                f"{self._title}'s shell leaves the project's folder before it runs a command",
                "Look for `cd` in the shell's start-up files, such as ~/.profile or ~/.zshenv, "
                "and keep it to interactive shells.",
            )
        if ending := watch.ending(answer.text):
            return ending
        answer = answer.but(text=watch.without_marks(answer.text))
        if watch.has_begun:
            raise BlockedError(
                Kind.AGENT_FAILED,
                f"{self._title} did not see the command to its end: {quoted(answer.text)}",
                "Check again. If the agent limits how long a command may take, raise that limit or shorten the check.",
                quoted=excerpt(answer.text),
            )
        blocker = self._in_launch(self.refused_command(answer, line), answer)
        sink(f"{answer.text}\n".encode(errors="replace"))
        raise BlockedError.of(blocker)

    def _in_launch(self, refusal: Blocker, answer: Answer) -> Blocker:
        """Where the headless twin refuses for want of an answer, an interactive start waits for one."""
        if not (self.twin_lacks and self.is_question(answer)):
            return refusal
        return refusal.but(reason=f"{self._title} would stop and ask. Run headless, {refusal.reason}")
