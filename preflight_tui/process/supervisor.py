"""Runs an attempt's commands."""

import itertools
import os
import select
import subprocess
import time
from collections.abc import Callable
from contextlib import ExitStack

import psutil

from preflight_tui.common.files import token
from preflight_tui.common.text import shown
from preflight_tui.process.command import Command, Exit, Sink, StartError, StoppedError
from preflight_tui.process.tree import Tree
from preflight_tui.process.watchdog import Watchdog

_TICK = 0.05


class Supervisor:
    def __init__(self, lock: int, stopped: Callable[[], bool]) -> None:
        # The attempt is in the name, so that a Preflight inside a probe adds its marker and replaces none.
        self._marker = f"PREFLIGHT_PROBE_{token().upper()}"
        self._numbers = itertools.count(1)
        self._stopped = stopped
        self._watchdog = Watchdog(self._marker, lock)

    def close(self) -> None:
        self._watchdog.dismiss()

    def run(self, command: Command, sink: Sink) -> Exit:
        if self._stopped():
            raise StoppedError
        number = str(next(self._numbers))
        older, started = psutil.pids(), time.monotonic()
        with ExitStack() as stack:
            process, reader = self._start(command, number, stack)
            self._watchdog.watch(process.pid)
            output = _Output(reader, sink)
            try:
                ending = self._follow(process, output, started + command.timeout)
            finally:
                # In time, the ids of older processes are handed out again.
                strangers = older if time.monotonic() - started < 1 else ()
                Tree([process.pid], self._marker, number, strangers).end(lambda: output.pump(0.01))
                process.poll()
                self._watchdog.forget(process.pid)
                output.drain()
        return ending

    def _start(self, command: Command, number: str, stack: ExitStack) -> tuple[subprocess.Popen[bytes], int]:
        if command.fifo:
            os.mkfifo(command.fifo, 0o600)
            reader = os.open(command.fifo, os.O_RDWR)  # as a writer too, so that it never reads as ended
            writer = os.dup(reader)
        else:
            reader, writer = os.pipe()
        stack.callback(os.close, reader)
        try:
            process = subprocess.Popen(
                command.argv,
                cwd=command.folder,
                env={**command.environment, "PWD": str(command.folder), self._marker: number},
                stdin=subprocess.DEVNULL,
                stdout=command.stdout or writer,
                stderr=command.stderr or writer,
                start_new_session=True,
            )
        except OSError as error:
            name = shown(os.fsdecode(error.filename or command.argv[0]))
            cause = "not found" if isinstance(error, FileNotFoundError) else error.strerror
            raise StartError(f"could not start {name} ({cause})") from None
        finally:
            os.close(writer)
        return process, reader

    def _follow(self, process: subprocess.Popen[bytes], output: "_Output", deadline: float) -> Exit:
        pause = 0.0005
        while (code := process.poll()) is None:
            if self._stopped():
                raise StoppedError
            if (left := deadline - time.monotonic()) <= 0:
                return Exit(timed_out=True)
            if output.is_open:
                output.pump(min(left, _TICK))
            else:  # its exit usually follows at once
                time.sleep(pause := min(pause * 2, left, _TICK))
        return Exit(code if code >= 0 else 128 - code)


class _Output:
    def __init__(self, descriptor: int, sink: Sink) -> None:
        self._descriptor, self._sink = descriptor, sink
        self._poll = select.poll()
        self._poll.register(descriptor, select.POLLIN)
        self._failure: OSError | None = None
        self.is_open = True

    def pump(self, wait: float) -> bool:
        """Pass on what has come, waiting that long for some."""
        if not self._poll.poll(wait * 1000):
            return False
        chunk = os.read(self._descriptor, 1 << 16)
        if not chunk:
            self.is_open = False
            self._poll.unregister(self._descriptor)
        elif not self._failure:
            try:
                self._sink(chunk)
            except OSError as error:  # a full disk must not cut short the ending of the processes
                self._failure = error
        return bool(chunk)

    def drain(self) -> None:
        """Take what the pipe holds, but don't follow a writer that escaped."""
        for _ in range(64):
            if not self.pump(0):
                break
        if self._failure:
            raise self._failure
