"""Handing the terminal to the operator's editor or shell, and spelling a probe for pasting."""

import os
import shlex
import signal
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

from textual.app import App, SuspendNotSupported

from preflight_tui.common.errors import UnusableError, problems_of
from preflight_tui.process.command import Command

_TAKES_PLUS_LINE = ("vi", "vim", "nvim", "nano", "emacs", "emacsclient", "micro", "kak", "joe", "mg")


def editor(file: Path, line: int | None) -> list[str]:
    """As Git does, leave the editor's own words to the shell, and pass the file apart from them."""
    program = os.environ.get("VISUAL") or os.environ.get("EDITOR") or "vi"
    place = [f"+{line}"] if line and os.path.basename(program.split()[0]) in _TAKES_PLUS_LINE else []
    return ["/bin/sh", "-c", f'{program} "$@"', "editor", *place, str(file)]


def hand_over(
    app: App[object],
    argv: Sequence[str],
    folder: Path,
    environment: Mapping[str, str] | None = None,
    greeting: str = "",
) -> int:
    """Give the terminal to a program until it ends, and return its exit code."""
    # Meanwhile ctrl+c belongs to the child, and must not close the console.
    handler = signal.signal(signal.SIGINT, lambda *_: None)
    wakeup = signal.set_wakeup_fd(-1)
    try:
        with app.suspend():
            print(greeting, flush=True)
            try:
                return subprocess.run(argv, cwd=folder, env=environment, check=False).returncode
            except OSError as error:  # raised inside `suspend`, it would leave the screen off
                problems = problems_of(error)
    except SuspendNotSupported:
        problems = ("This terminal can't be handed to another program.",)
    finally:
        signal.set_wakeup_fd(wakeup)
        signal.signal(signal.SIGINT, handler)
    raise UnusableError(*problems)


def pasteable(command: Command) -> str:
    """It names only how the environment differs from this terminal's, so it holds no inherited secret."""
    unset = [word for name in sorted(os.environ.keys() - command.environment.keys()) for word in ("-u", name)]
    changed = [f"{name}={value}" for name, value in command.environment.items() if os.environ.get(name) != value]
    return f"(cd {shlex.quote(str(command.folder))} && {shlex.join(['env', *unset, *changed, *command.argv])})"
