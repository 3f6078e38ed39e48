"""What admission asks of every provider."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Protocol

from preflight_tui.common.record import Record
from preflight_tui.process.command import Command, Exit, Host, Sink
from preflight_tui.providers.worker import Facts, Worker
from preflight_tui.workspace.environment import Environment

OnRead = Callable[[str, str | None], None]
"""Takes a path, and what went wrong in reading it, if anything did."""


class Job(Record):
    argv: Sequence[str]
    folder: Path
    timeout: float
    guard: Path | None = None
    """In the source copy, the folder that must be on `PYTHONPATH`."""


class Prober(Protocol):
    """Somewhere that a probe can run: the runner, or a worker."""

    environment: Environment

    def probe(self, job: Job, host: Host, sink: Sink) -> Exit:
        """Raises `BlockedError` if the job never got to run."""

    def by_hand(self, job: Job) -> Command:
        """The nearest that an operator can come to the probe from a terminal."""


class Adapter(Prober, Protocol):
    """A worker's provider. Making one starts no process, so that a full reuse makes no call."""

    worker: Worker
    facts: Facts

    def files(self) -> list[str]:
        """The binary and the configuration, also where there is none yet."""

    def prepare(self, host: Host) -> None:
        """Ask for its policy or usage, once in an attempt. Raises `BlockedError` if no probe can go through."""

    def read(self, files: Mapping[str, Path], host: Host, jobs: int, on_read: OnRead) -> None:
        """Have the worker read each file whole, and compare what it got."""
