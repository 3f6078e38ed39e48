"""Staying as a command's parent, while the command behaves as if it had replaced this process."""

import math
import os
import resource
import select
import signal
import termios
import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

from preflight_tui.common.descriptors import start_process
from preflight_tui.common.record import Record
from preflight_tui.common.signals import ENDING_SIGNALS
from preflight_tui.recording.copier import Copier
from preflight_tui.recording.forwarding import Forwarding
from preflight_tui.recording.tee import OutputTee, output_streams, was_inherited
from preflight_tui.recording.terminal import is_in_foreground

if TYPE_CHECKING:
    from preflight_tui.recording.tree import LaunchTree

TIMED_OUT = 124
_CATCH_UP_SECONDS = 2.0
"""How long a reader who has stalled may delay a timeout or a stop. The copier still delivers the output."""
_LONGEST_WAIT_SECONDS = 3600.0


class Ending(Record):
    code: int
    """The command's exit status, or the negated number of the signal that ended it."""
    timed_out: bool = False

    @property
    def status(self) -> int:
        """As a shell would give it."""
        if self.timed_out:
            return TIMED_OUT
        return self.code if self.code >= 0 else 128 - self.code


class Parent:
    """It takes over this process's signals, streams and children, so it is for a program that does nothing else."""

    def __init__(self, log: Path, secrets: Collection[str], on_note: Callable[[str], object]) -> None:
        """`on_note` is told of each fault in the recording."""
        self._on_note = on_note
        self._null = _open_null_device()
        self._tees: list[OutputTee] = []
        self._copier: Copier | None = None
        try:
            tees = [OutputTee(streams) for streams in output_streams()]
            self._copier, self._tees = Copier(tees, log, secrets), tees
        except (OSError, termios.error) as error:
            on_note(f"Its output could not be kept: {error.args[-1]}.")
        for tee in self._tees:
            os.close(tee.reader)
        self._forwarding = Forwarding()
        self._terminal = next((stream for stream in (0, 2) if os.isatty(stream)), None)
        self._modes = None if self._terminal is None else termios.tcgetattr(self._terminal)
        self._deadline = math.inf
        self._tree: LaunchTree | None = None

    def limit(self, seconds: float, marker: str, value: str) -> None:
        """Call this just before `start`. Only the command's processes may have the variable `marker` with `value`."""
        from preflight_tui.recording.tree import LaunchTree  # It loads psutil.

        self._tree = LaunchTree(marker, value)
        self._deadline = time.monotonic() + seconds

    def end_now(self) -> None:
        """Bring the deadline of `limit` forward. Any thread may call this."""
        self._deadline = time.monotonic()
        os.kill(os.getpid(), signal.SIGCHLD)  # It wakes `wait`, and is not passed on.

    def start(
        self, executable: str, argv: Sequence[str], environment: Mapping[str, str], folder: Path, *, dies_with_us: bool
    ) -> int:
        def prepare() -> None:
            self._forwarding.ignore_as_before()
            if dies_with_us and self._copier:
                self._copier.tie_to_recorder()

        has_own_group = bool(self._tree and self._tree.needs_own_group)
        writers = {stream: tee.writer for tee in self._tees for stream in tee.streams}
        self._forwarding.forget_reports()
        self._command = start_process(
            argv,
            executable=executable,
            env=environment,
            cwd=folder,
            stdout=writers.get(1),
            stderr=writers.get(2),
            close_fds=False,
            preexec_fn=prepare,
            process_group=0 if has_own_group else None,
        )
        if self._tree:
            self._tree.begin(self._command.pid)
        if has_own_group:
            self._forwarding.stand_for_group(self._command.pid)
        for tee in self._tees:
            os.close(tee.writer)
        # If the command closes its input or its output, the process at the other end must see that.
        for stream in (0, 1):
            if was_inherited(stream) and stream != self._terminal:
                os.dup2(self._null, stream)
        return self._command.pid

    def wait(self) -> Ending:
        """Return once the command has ended and its output has been passed on."""
        code = self._wait_for_exit()
        timed_out = code is None
        if code is None:
            self._end_tree()
            code = -signal.SIGKILL
        self._command.returncode = code
        self._forwarding.dismiss_bystander()
        self._finish_output()
        if timed_out and self._terminal is not None and self._modes and is_in_foreground(self._terminal):
            with suppress(termios.error):  # a shell does this after a signal, but not after our status
                termios.tcsetattr(self._terminal, termios.TCSANOW, self._modes)
        return Ending(code, timed_out)

    def _wait_for_exit(self) -> int | None:
        """Returns None at the deadline."""
        pid, is_asked_to_stop = self._command.pid, False
        while True:
            for number in self._forwarding.forward(pid):
                if number in (signal.SIGTSTP, signal.SIGCONT):
                    is_asked_to_stop = number == signal.SIGTSTP
            for status in _changes_of(pid):
                if not os.WIFSTOPPED(status):
                    return os.waitstatus_to_exitcode(status)
                if is_asked_to_stop or self._has_keyboard():
                    self._stop_too()
            if time.monotonic() >= self._deadline:
                return None
            next_look = time.monotonic() + self._tree.keep_track() if self._tree else math.inf
            self._sleep(self._forwarding.descriptors, min(self._deadline, next_look))

    def _has_keyboard(self) -> bool:
        return self._terminal is not None and is_in_foreground(self._terminal)

    def _stop_too(self) -> None:
        """A shell takes its terminal back only when its own child stops."""
        import psutil

        if self._copier:
            self._copier.ask_to_catch_up()
            deadline = time.monotonic() + _CATCH_UP_SECONDS
            while self._copier.is_behind and time.monotonic() < deadline:
                self._sleep([], deadline)
        if psutil.Process(self._command.pid).status() != psutil.STATUS_STOPPED:
            return  # it was continued meanwhile
        handler = signal.signal(signal.SIGTSTP, signal.SIG_DFL)
        signal.raise_signal(signal.SIGTSTP)
        signal.signal(signal.SIGTSTP, handler)

    def _end_tree(self) -> None:
        assert self._tree
        for pid, name in self._tree.end(None) or ():
            self._on_note(f"Process {pid} ({name}) could not be ended.")

    def _finish_output(self) -> None:
        if self._copier:
            self._copier.ask_to_catch_up(close_log=True)
            deadline = max(self._deadline, time.monotonic() + _CATCH_UP_SECONDS)
            while self._copier.is_behind and time.monotonic() < deadline:
                self._sleep(self._forwarding.descriptors, deadline)
                if set(self._forwarding.received()) & set(ENDING_SIGNALS):
                    deadline = min(deadline, time.monotonic() + _CATCH_UP_SECONDS)

    def _sleep(self, descriptors: list[int], deadline: float) -> None:
        """Until one of the descriptors is readable, the copier has something to say, or the deadline comes."""
        copier = [self._copier.connection.fileno()] if self._copier and not self._copier.has_gone else []
        seconds = min(max(deadline - time.monotonic(), 0), _LONGEST_WAIT_SECONDS)
        ready, _, _ = select.select([*descriptors, *copier], [], [], seconds)
        if self._copier and self._copier.connection.fileno() in ready:
            for note in self._copier.receive():
                self._on_note(note)


def _changes_of(pid: int) -> Iterator[int]:
    """The child's wait statuses since the last look. The other children, which are helpers and orphans, are reaped."""
    while True:
        child, status = os.waitpid(-1, os.WNOHANG | os.WUNTRACED)
        if child == 0:
            return
        if child == pid:
            yield status


def _open_null_device() -> int:
    """It also fills each closed standard stream, since a pipe must not take such a number."""
    while True:
        descriptor = os.open(os.devnull, os.O_RDWR)
        if descriptor > 2:
            return descriptor


def die_by(number: int) -> NoReturn:
    """End this process by the signal that ended its command, but leave no core file of its own."""
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    if number != signal.SIGKILL:
        signal.signal(number, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [number])
    signal.raise_signal(number)
    os._exit(128 + number)  # a container's first process is immune to its own signals
