"""Gives the terminal to the operator's editor or shell, and takes it back."""

import os
import shlex
import signal
import subprocess
import termios
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from textual.app import App, SuspendNotSupported

from preflight_tui.common.errors import UnusableError, problems_of
from preflight_tui.common.waiting import wait_for
from preflight_tui.process.command import Command

_TERMINAL = 0
_GRACE_SECONDS = 3.0
"""How long a program has to save its work after SIGHUP."""
_TAKES_PLUS_LINE = ("vi", "vim", "nvim", "nano", "emacs", "emacsclient", "micro", "kak", "joe", "mg")


def hand_over(
    app: App[object],
    argv: Sequence[str],
    folder: Path,
    environment: Mapping[str, str] | None = None,
    greeting: str = "",
) -> int:
    """Run a program in the terminal and return its exit code.

    If the terminal closes meanwhile, or Preflight is told to end, the program is ended and the app exits.
    """
    received: list[int] = []
    try:
        with _catching_signals(received), app.suspend():
            try:
                with _restoring_terminal():
                    print(greeting, flush=True)
                    return _wait(subprocess.Popen(argv, cwd=folder, env=environment), received)
            except OSError as error:  # if it left `suspend`, the screen would stay off
                problems = problems_of(error)
    except SuspendNotSupported:
        problems = ("This terminal can't be handed to another program.",)
    finally:
        if received:
            app.exit(return_code=128 + received[0])
    raise UnusableError(*problems)


@contextmanager
def _catching_signals(received: list[int]) -> Iterator[None]:
    """Collect SIGTERM and SIGHUP while the event loop is blocked. The keyboard's signals are left to the program."""
    with ExitStack() as undo:
        for number in (signal.SIGINT, signal.SIGQUIT):
            previous = signal.signal(number, lambda *_: None)
            undo.callback(signal.signal, number, previous)
        for number in (signal.SIGTERM, signal.SIGHUP):
            previous = signal.signal(number, lambda caught, _: received.append(caught))
            undo.callback(signal.signal, number, previous)
        # The event loop learns of signals through this descriptor, and would act on a ctrl+c afterwards.
        wakeup = signal.set_wakeup_fd(-1)
        undo.callback(signal.set_wakeup_fd, wakeup)
        yield


@contextmanager
def _restoring_terminal() -> Iterator[None]:
    """A program that is killed leaves the terminal in its own modes, and a shell leaves us in the background."""
    modes = None
    with suppress(termios.error):
        modes = termios.tcgetattr(_TERMINAL)
    try:
        yield
    finally:
        handler = signal.signal(signal.SIGTTOU, signal.SIG_IGN)  # it would stop a background process that does this
        with suppress(OSError):
            os.tcsetpgrp(_TERMINAL, os.getpgrp())
        if modes:
            with suppress(termios.error):
                termios.tcsetattr(_TERMINAL, termios.TCSANOW, modes)
        signal.signal(signal.SIGTTOU, handler)


def _wait(program: subprocess.Popen[bytes], received: list[int]) -> int:
    # A terminal that has closed is no longer one.
    wait_for(lambda: program.poll() is not None or received or not os.isatty(_TERMINAL))
    if program.returncode is None:
        _hang_up(program.pid)
    return program.wait()


def _hang_up(pid: int) -> None:
    """Send SIGHUP to a program and all that it started, and kill the program if it stays.

    A shell's jobs are in other process groups and are not killed, so one that was started with `nohup` lives on.
    """
    import psutil

    own_group = []
    with suppress(psutil.Error, OSError):
        program, group = psutil.Process(pid), os.getpgid(pid)
        for process in (program, *program.children(recursive=True)):
            with suppress(psutil.Error, OSError):
                if os.getpgid(process.pid) == group:
                    own_group.append(process)
                process.send_signal(signal.SIGHUP)
                process.resume()  # a stopped process would not act on the signal
    for process in psutil.wait_procs(own_group, _GRACE_SECONDS)[1]:
        with suppress(psutil.Error):
            process.kill()


def editor(file: Path, line: int | None) -> list[str]:
    """The command that opens a file. As in Git, a shell reads the editor's setting but never the file's name."""
    program = os.environ.get("VISUAL", "").strip() or os.environ.get("EDITOR", "").strip() or "vi"
    place = [f"+{line}"] if line and os.path.basename(program.split()[0]) in _TAKES_PLUS_LINE else []
    # With the trap, the shell lasts as long as the editor, which can then be found and ended through it.
    return ["/bin/sh", "-c", f'trap : HUP INT QUIT TERM; {program} "$@"', "editor", *place, str(file)]


def pasteable(command: Command) -> str:
    """The command as a line for a shell. It lists only how the environment differs, so it has no inherited secret."""
    unset = [word for name in sorted(os.environ.keys() - command.environment.keys()) for word in ("-u", name)]
    changed = [f"{name}={value}" for name, value in command.environment.items() if os.environ.get(name) != value]
    return f"(cd {shlex.quote(str(command.folder))} && {shlex.join(['env', *unset, *changed, *command.argv])})"
