"""Handing the terminal to the operator's editor or shell, and spelling a probe for pasting."""

import os
import shlex
from pathlib import Path

from preflight_tui.process.command import Command

_TAKES_PLUS_LINE = ("vi", "vim", "nvim", "nano", "emacs", "emacsclient", "micro", "kak", "joe", "mg")


def editor(file: Path, line: int | None) -> list[str]:
    """As Git does, leave the editor's own words to the shell, and pass the file apart from them."""
    program = os.environ.get("VISUAL") or os.environ.get("EDITOR") or "vi"
    place = [f"+{line}"] if line and os.path.basename(program.split()[0]) in _TAKES_PLUS_LINE else []
    return ["/bin/sh", "-c", f'{program} "$@"', "editor", *place, str(file)]


def pasteable(command: Command) -> str:
    """It names only how the environment differs from this terminal's, so it holds no inherited secret."""
    unset = [word for name in sorted(os.environ.keys() - command.environment.keys()) for word in ("-u", name)]
    changed = [f"{name}={value}" for name, value in command.environment.items() if os.environ.get(name) != value]
    return f"(cd {shlex.quote(str(command.folder))} && {shlex.join(['env', *unset, *changed, *command.argv])})"
