"""Starting the agent through its launch's wrappers, with the rehearsal's variables set inside them."""

import os
import shlex
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path

from preflight_tui.common.errors import BlockedError
from preflight_tui.common.files import token, write_atomically
from preflight_tui.common.record import Record
from preflight_tui.common.text import plain, shown
from preflight_tui.process.command import Command, Exit, Host
from preflight_tui.providers.binary import locate, locate_agent
from preflight_tui.providers.rehearsal.agent import Start
from preflight_tui.providers.worker import Worker
from preflight_tui.providers.wrappers import that_change_the_environment, wrapper_names

PATIENCE_SECONDS = 90
"""How long the agent may take to start, or over its own part of a tool call."""


class Ended(Record):
    """A run of the agent that is over."""

    exit: Exit
    output: str
    errors: str


class Starter:
    def __init__(self, worker: Worker, root: Path, environment: Mapping[str, str], folder: Path, host: Host) -> None:
        self._worker, self.root, self._outer, self._folder, self._host = worker, root, environment, folder, host
        self._wrapper = [locate(worker, root, environment), *worker.wrapper[1:]] if worker.wrapper else []
        self.environment = self._inner_environment() if that_change_the_environment(worker.wrapper) else environment
        """What the agent would get from its wrappers."""
        self._program = [locate_agent(worker, root, self.environment), *worker.agent_words[1:]]

    @property
    def has_time_limit(self) -> bool:
        return "timeout" in wrapper_names(self._worker.wrapper)

    def command(self, start: Start, timeout: float) -> Command:
        script, given = self._folder / f"start-{token()}", self._folder / f"input-{token()}"
        lines = [
            f"unset {name}" if value is None else f"export {name}={shlex.quote(value)}"
            for name, value in start.variables.items()
        ]
        lines.append(f'exec "$@" <{shlex.quote(str(given))}\n')
        write_atomically(given, start.input)
        write_atomically(script, os.fsencode("\n".join(lines)))
        argv = [*self._wrapper, "/bin/sh", str(script), *self._program, *start.arguments]
        return Command(argv, self.root, self._outer, timeout)

    def run(self, command: Command, is_unwanted: Callable[[], bool] = bool, errors_to: Path | None = None) -> Ended:
        errors_to = errors_to or self._folder / f"errors-{token()}"
        # To a pipe, some agents cut a long answer short and still exit 0.
        with tempfile.TemporaryFile() as output, errors_to.open("a+b") as errors:
            ending = self._host.run(command.but(stdout=output, stderr=errors, is_unwanted=is_unwanted), len)
            output.seek(0)
            errors.seek(0)
            return Ended(ending, os.fsdecode(output.read()), plain(errors.read().decode(errors="replace")))

    def _inner_environment(self) -> dict[str, str]:
        """Only the wrappers know what they do, so they are run with a command that prints it."""
        mark = token()
        argv = [*self._wrapper, "/bin/sh", "-c", f"printf {mark}; exec /usr/bin/env -0"]
        ended = self.run(Command(argv, self.root, self._outer, PATIENCE_SECONDS))
        _, found, listing = ended.output.partition(mark)
        wrapper = shown(self._worker.executable)
        if ended.exit.code != 0 or not found:
            cause = "it took too long" if ended.exit.timed_out else " ".join(ended.errors.split())[-400:]
            raise BlockedError(
                f"{wrapper} did not start the {self._worker.role} worker's agent: {cause or 'it gave no reason'}",
                "Make the launch command's wrapper work in the project, with `true` in the agent's place.",
            )
        inner = dict(entry.split("=", 1) for entry in listing.split("\0") if "=" in entry)
        if Path(inner.get("PWD", self.root)).resolve() != self.root:
            raise BlockedError(
                f"{wrapper} starts the agent in {shown(inner['PWD'])}, not in this project",
                "Leave that out of the launch command, and use `preflight -C` to gate a launch there.",
            )
        return {name: value for name, value in inner.items() if name in self._outer or "PREFLIGHT_PROBE_" not in name}
