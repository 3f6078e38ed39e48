"""Any other program. It can be launched, but nothing is known of its sandbox, so nothing can be probed."""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import NoReturn

from preflight_tui.common.errors import BlockedError
from preflight_tui.common.text import shown
from preflight_tui.process.command import Command, Exit, Host, Sink
from preflight_tui.providers.protocol import Job, OnRead
from preflight_tui.providers.worker import Facts, Worker
from preflight_tui.workspace.environment import scrub
from preflight_tui.workspace.project import Project


class CommandProvider:
    def __init__(self, worker: Worker, _: Project, inherited: Mapping[str, str], passed: Collection[str]) -> None:
        self.worker = worker
        self.environment = scrub(inherited, passed, worker.env)
        self.facts = Facts(role=worker.role, provider="command", withheld=self.environment.withheld)

    def files(self) -> list[str]:
        return []

    def prepare(self, host: Host) -> None:
        self._refuse()

    def probe(self, job: Job, host: Host, sink: Sink) -> Exit:
        self._refuse()

    def by_hand(self, job: Job) -> Command:
        self._refuse()

    def read(self, files: Mapping[str, Path], host: Host, jobs: int, on_read: OnRead) -> None:
        self._refuse()

    def _refuse(self) -> NoReturn:
        raise BlockedError(
            f"{shown(self.worker.executable)} is a command provider, whose sandbox can't be probed",
            "Launch codex or opencode. If it is one of them under another name, set the role's `provider` in "
            "the settings. If it has no sandbox, give the checks `execution: runner`; "
            "a visual task, though, always needs one of the two.",
        )
