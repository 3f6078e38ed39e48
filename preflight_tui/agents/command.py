"""Any other program. It can be launched, but nothing is known of its sandbox, so nothing can be probed."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NoReturn

from preflight_tui.agents.base import Agent, Invocation, Job, OnRead, WorkerProber, agent_titles
from preflight_tui.agents.command_line import Parsed
from preflight_tui.agents.worker import Facts
from preflight_tui.common.blockers import BlockedError, Kind
from preflight_tui.common.text import shown
from preflight_tui.manifest.settings import COMMAND
from preflight_tui.process.command import Sink
from preflight_tui.process.supervisor import Supervisor


class OtherCommand(Agent):
    title = "A command"

    def read_arguments(self, arguments: Sequence[str]) -> Parsed:
        return Parsed()

    def prober(self, invocation: Invocation) -> WorkerProber:
        return CommandProber(invocation)


class CommandProber(WorkerProber):
    def __init__(self, invocation: Invocation) -> None:
        self.worker = invocation.worker
        self.environment = invocation.scrubbed()
        self.facts = Facts(role=self.worker.role, provider=COMMAND, withheld=self.environment.withheld)

    def files(self) -> list[str]:
        return []

    def started(self, host: Supervisor) -> NoReturn:
        self._refuse()

    def probe(self, job: Job, host: Supervisor, sink: Sink) -> NoReturn:
        self._refuse()

    def by_hand(self, job: Job) -> NoReturn:
        self._refuse()

    def read(self, files: Mapping[str, Path], host: Supervisor, jobs: int, on_read: OnRead) -> NoReturn:
        self._refuse()

    def _refuse(self) -> NoReturn:
        raise BlockedError(
            Kind.CANNOT_PROBE,
            f"{shown(self.worker.executable)} is a command provider, whose sandbox can't be probed",
            f"Launch {agent_titles()}. If it is one of them under another name, set the role's `provider` in "
            "the settings. If it has no sandbox, give the checks `execution: runner`; "
            "a visual task, though, always needs an agent.",
        )


AGENT = OtherCommand()
