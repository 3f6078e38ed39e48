"""Command lines for what the operator does by hand: editing a file, and running a probe in another terminal."""

import os
import shlex
from pathlib import Path

from preflight_tui.process.command import Command

_TAKES_PLUS_LINE = ("vi", "vim", "nvim", "nano", "emacs", "emacsclient", "micro", "kak", "joe", "mg")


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
