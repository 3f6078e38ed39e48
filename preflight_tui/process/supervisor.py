"""Runs an attempt's commands, each through a reaper (see `keeper`)."""

import os
import select
import socket
import time
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path

from preflight_tui.common.blockers import BlockedError, Kind
from preflight_tui.common.files import token
from preflight_tui.common.text import listed, shown
from preflight_tui.process.channel import receive, send
from preflight_tui.process.command import Command, Exit, Sink, StartError, StoppedError
from preflight_tui.process.output import Output
from preflight_tui.process.reapers import Reapers

_TICK_SECONDS = 0.05


class Supervisor:
    """Any number of threads may call `run` at once. Call `close` after they have all returned."""

    def __init__(self, lock: int | None, stopped: Callable[[], bool]) -> None:
        """`lock` is the attempt lock, if the commands are part of an attempt."""
        self._stopped = stopped
        self._reapers = Reapers(lock)

    def close(self) -> None:
        self._reapers.close()

    def remove_at_end(self, path: Path) -> None:
        self._reapers.remove_at_end(path)

    def raise_if_stopped(self) -> None:
        if self._stopped():
            raise StoppedError

    def run(self, command: Command, sink: Sink) -> Exit:
        self.raise_if_stopped()
        with closing(Output(command.fifo, sink)) as output:
            reaper = self._reapers.take()
            running = _Running(command, reaper, output, self._stopped)
            try:
                running.follow()
            finally:
                if running.is_reaper_reusable:
                    self._reapers.give_back(reaper)
                else:
                    self._reapers.dismiss(reaper)
            output.finish()
        return running.result()


class _Running:
    """One command, from the request to start it to the reaper's last answer."""

    def __init__(self, command: Command, reaper: socket.socket, output: Output, stopped: Callable[[], bool]) -> None:
        self._command, self._reaper, self._output, self._stopped = command, reaper, output, stopped
        # Each command's marker has a name of its own, so a Preflight inside a probe adds one and replaces none.
        self._marker = f"PREFLIGHT_PROBE_{token().upper()}"
        self._pid: int | None = None
        self._code: int | None = None
        self._survivors: list[tuple[int, str]] | None = None
        self._deadline = float("inf")
        self._was_asked_to_end = False
        self._was_stopped = False
        self._was_reaper_lost = False
        self.is_reaper_reusable = False

    def follow(self) -> None:
        """Start the command, and pass on its output until its processes have been ended."""
        try:
            self._request()
            self._await_answers()
        except ConnectionError:
            from preflight_tui.process.marked_tree import MarkedTree

            self._was_reaper_lost = True
            self._survivors = MarkedTree(self._marker).end(self._pid)

    def result(self) -> Exit:
        if self._survivors is not None:
            raise survivors_error(self._survivors)
        if self._was_stopped:
            raise StoppedError
        if self._was_reaper_lost:
            raise BlockedError(
                Kind.PROCESS_LOST,
                f"the exit status of {shown(self._command.argv[0])} was not seen, "
                "because the process that Preflight started to watch it has died",
                "Check again. If it happens again, look for what kills Python processes, such as `pkill` in a check "
                "or a lack of memory.",
            )
        if self._code is None:
            return Exit(timed_out=True)
        return Exit(self._code if self._code >= 0 else 128 - self._code)

    def _request(self) -> None:
        command = self._command
        environment = {**command.environment, "PWD": str(command.folder), self._marker: "1"}
        request = {
            "argv": [os.fsencode(word) for word in command.argv],
            "folder": os.fsencode(command.folder.absolute()),
            "environment": {os.fsencode(name): os.fsencode(value) for name, value in environment.items() if name},
            "marker": self._marker,
            "includes_background": command.includes_background,
        }
        streams = [file.fileno() if file else self._output.writer for file in (command.stdout, command.stderr)]
        if command.stdin:
            streams.append(command.stdin.fileno())
        send(self._reaper, request, streams)

    def _await_answers(self) -> None:
        poll = select.poll()
        poll.register(self._output.reader, select.POLLIN)
        poll.register(self._reaper, select.POLLIN)
        while True:
            ready = dict(poll.poll(_TICK_SECONDS * 1000))
            if self._output.reader in ready:
                self._output.pass_on()
            if self._reaper.fileno() in ready and self._take_answer():
                return
            if not self._was_asked_to_end:
                self._was_stopped = self._stopped()
                if self._was_stopped or time.monotonic() >= self._deadline or self._command.is_unwanted():
                    self._was_asked_to_end = True
                    with suppress(OSError):  # If the reaper has died, the next read shows it.
                        self._reaper.shutdown(socket.SHUT_WR)

    def _take_answer(self) -> bool:
        """Read one answer from the reaper, and return whether it was the last."""
        answer, _ = receive(self._reaper)
        if "error" in answer:
            raise StartError(os.fsdecode(answer["file"] or self._command.argv[0]), answer["error"])
        if "pid" in answer:
            self._pid = answer["pid"]
            self._deadline = time.monotonic() + self._command.timeout
            return False
        self._code, self._survivors = answer["code"], answer["survivors"]
        self.is_reaper_reusable = self._survivors is None and not self._was_asked_to_end
        return True


def survivors_error(survivors: list[tuple[int, str]]) -> BlockedError:
    names = listed([f"{shown(program)} (process {pid})" for pid, program in survivors], 5)
    return BlockedError(
        Kind.PROCESS_LOST,
        f"the probe left {names or 'a hidden process'} running, and Preflight could not end it",
        "End it yourself, with `sudo kill -9` if it runs as another user. "
        "Then make the check stop what it starts, or start that service before checking.",
    )
