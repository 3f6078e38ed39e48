"""Any other program. It can be launched, but nothing is known of its sandbox, so nothing can be probed."""

from collections.abc import Mapping
from pathlib import Path
from typing import NoReturn

from preflight_tui.agents.base import Agent, AgentConfig, Invocation, Job, WorkerProber, agent_titles
from preflight_tui.agents.command_line import Grammar, Parsed
from preflight_tui.agents.credentials import Credentials
from preflight_tui.common.blockers import BlockedError, Kind
from preflight_tui.common.text import shown
from preflight_tui.process.command import Sink
from preflight_tui.process.supervisor import Supervisor


class CommandProber(WorkerProber):
    def __init__(self, invocation: Invocation) -> None:
        super().__init__(AgentConfig(invocation, invocation.unscrubbed), invocation.scrubbed(Credentials()))

    def started(self, supervisor: Supervisor) -> NoReturn:
        self._refuse()

    def probe(self, job: Job, supervisor: Supervisor, sink: Sink) -> NoReturn:
        self._refuse()

    def by_hand(self, job: Job) -> NoReturn:
        self._refuse()

    def read(self, files: Mapping[str, Path], supervisor: Supervisor, jobs: int) -> NoReturn:
        self._refuse()

    def _refuse(self) -> NoReturn:
        raise BlockedError(
            Kind.CANNOT_PROBE,
            f"{shown(self.worker.executable)} is a command provider, whose sandbox can't be probed",
            f"Launch {agent_titles()}. If it is one of them under another name, set the role's `provider` in "
            "the settings. If it has no sandbox, give the checks `execution: runner`; "
            "a visual task, though, always needs an agent.",
        )


AGENT = Agent(
    title="A command",
    grammar=Grammar("", "", ""),
    parse_arguments=lambda grammar, arguments: Parsed(),
    configure=AgentConfig,
    helper=CommandProber,
)
