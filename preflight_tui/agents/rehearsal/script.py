"""What the rehearsal engine asks of each agent."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from preflight_tui.agents.base import Job
from preflight_tui.common.blockers import Blocker
from preflight_tui.common.record import Record

if TYPE_CHECKING:
    from preflight_tui.agents.rehearsal.wires import Answer, Call, Request, Wire


class Start(Record):
    """How to start the agent so that it talks to the endpoint alone."""

    arguments: Sequence[str]
    """All that follows the agent's program."""
    variables: Mapping[str, str | None] = {}
    """They are set inside any wrapper, and None unsets one. A probe gets the launch's own values back."""
    input: bytes = b""
    originals: Mapping[str, str] = {}
    """Variables that a probe gets back although the agent drops them, or whose values come from its settings."""
    hidden: Sequence[str] = ()
    """Those of `variables` that the agent keeps from its commands in any case. A probe does not get them back."""


class Script(Protocol):
    """How to start one agent, and how to ask it for each kind of work."""

    wire: "Wire"
    version: str = ""
    """The agent's release, once it is known."""
    warnings: Sequence[str] = ()
    must_run_alone: bool = False
    """Whether the agent disturbs the project while a command runs, so that nothing else may be probed meanwhile."""
    must_be_killed: bool = False
    """Whether it has a hook for the end of a turn or a session that can't be skipped, so that it must not get there."""
    hooks: Sequence[str] = ()
    """The hooks that will run. Those that go through `stage.hook_filter` need not be listed."""
    harmless_line: str = "echo preflight"
    """A line that the agent runs without a rule of the operator's."""
    reads_ignored_files: bool = True
    """Whether its reading tool takes a file that Git ignores, as Git does all of the source copy."""

    def start(self) -> Start:
        """Raises `BlockedError` unless the redirect is shown to hold. It may use `stage.consult` once for that."""

    def begin(self, request: "Request") -> None:
        """Look at the agent's first request. Raises `BlockedError` if no probe can go through this agent."""

    def typed(self, job: Job) -> str:
        """The line by which the agent is asked for the job."""
        return job.line

    def expect(self, line: str) -> None:
        """Make this line the probe, for an agent whose shell can't compare its command with the relay's."""
        return

    def run(self, line: str, seconds: float) -> "Answer":
        """Have the shell tool run exactly this line, allowing it that long, and wait until it has ended.

        The agent's shell must start the line through `stage.relay`, which alone judges how it ended. While a line is
        expected, the shell must give any other to `stage.relay.refusing`.
        """

    def hooks_after(self, call: "Call") -> Sequence[str]:
        """The hooks that this call would set off once it is done, and that can't be skipped."""
        return ()

    def read(self, paths: Sequence[Path]) -> Iterator[str | None]:
        """Have the reading tool read each file whole. Yields, for each in turn, what went wrong."""

    def create(self, path: Path, content: str) -> "Answer":
        """Have the editing tool create a file."""

    def refusal(self, answer: "Answer", line: str | None) -> Blocker:
        """Why a line was not run or, without one, why a file was not created. It quotes the agent."""

    def launch_faults(self) -> Sequence[Blocker]:
        """What the running agent has shown to be wrong with the real launch, such as an unknown model."""
        return ()

    def start_failure(self, output: str) -> str:
        """The line that says why the agent ended, from its standard output and error."""
        return next((line for line in reversed(output.splitlines()) if line.strip()), "")

    def is_background_request(self, request: "Request") -> bool:
        """Whether a request that has the prompt and tools is nevertheless no part of the main conversation."""
        return False

    def answer_background_request(self, request: "Request") -> str | None:
        """The text for a request that decides nothing, such as one for a title.

        None means that the agent has left a decision to a model, which blocks the probe.
        """
        return None
