"""The runner: probes outside any sandbox."""

from preflight_tui.agents.base import Job, Prober
from preflight_tui.agents.worker import Facts
from preflight_tui.manifest.settings import COMMAND
from preflight_tui.process.command import Command, Exit, Sink
from preflight_tui.process.supervisor import Supervisor
from preflight_tui.workspace.environment import Environment


class Runner(Prober):
    def __init__(self, environment: Environment) -> None:
        self.environment = environment.but(values={**environment.values, "CI": "1"})
        self.facts = Facts(role="runner", provider=COMMAND, withheld=environment.withheld)

    def by_hand(self, job: Job) -> Command:
        return Command(job.argv, job.folder, job.variables.applied_to(self.environment.values), job.timeout)

    def probe(self, job: Job, host: Supervisor, sink: Sink) -> Exit:
        return host.run(self.by_hand(job), sink)
