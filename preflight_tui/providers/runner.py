"""Probes outside any sandbox."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from preflight_tui.process.command import Command, Exit, Host, Sink
from preflight_tui.providers.protocol import Job
from preflight_tui.providers.worker import Facts
from preflight_tui.workspace.environment import PYTHON_VARIABLES, Environment
from preflight_tui.workspace.tools import activated


def python_variables(values: Mapping[str, str], first: Sequence[Path | None]) -> dict[str, str]:
    """The environment with every probe's Python variables, and `first` ahead on `PYTHONPATH`."""
    ahead = [str(folder) for folder in first if folder]
    path = {"PYTHONPATH": os.pathsep.join(filter(None, [*ahead, values.get("PYTHONPATH")]))} if ahead else {}
    return {**values, **PYTHON_VARIABLES, **path}


class Runner:
    def __init__(self, environment: Environment, python: str) -> None:
        self.environment = environment.but(values=activated(python, environment.values) | {"CI": "1"})
        self.facts = Facts(role="runner", provider="command", withheld=environment.withheld)

    def by_hand(self, job: Job) -> Command:
        own = [folder for folder in (job.folder / "src", job.folder) if folder.is_dir()]
        # The project's own sitecustomize would displace the guard, which runs that one after itself.
        would_displace = any(any(folder.glob("sitecustomize*")) for folder in own)
        values = python_variables(self.environment.values, [job.guard, *own] if would_displace else [*own, job.guard])
        return Command(job.argv, job.folder, values, job.timeout)

    def probe(self, job: Job, host: Host, sink: Sink) -> Exit:
        return host.run(self.by_hand(job), sink)
