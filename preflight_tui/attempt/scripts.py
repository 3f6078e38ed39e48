"""Finding the project's scripts that checks and set-up steps run. An agent could edit one that is not pinned."""

import os
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path

from preflight_tui.manifest.manifest import Check
from preflight_tui.manifest.settings import Step
from preflight_tui.verdict.snapshot import Snapshot

_SCRIPT_SUFFIXES = (".sh", ".bash", ".zsh", ".py", ".js", ".cjs", ".mjs", ".ts", ".mts", ".rb", ".pl", ".php", ".lua")
_SHELLS = ("sh", "bash", "dash", "zsh", ".", "source")
_LONGEST_SHELL_LINE = 20_000


def unpinned_scripts(snapshot: Snapshot) -> dict[str, list[str]]:
    """Each script, relative to the project, with the ids of the checks and steps that name it."""
    project, definition = snapshot.project, snapshot.definition
    approved = {definition.manifest_path, definition.settings_path, *(pin.path for pin in definition.manifest.inputs)}
    found: dict[str, list[str]] = {}
    commands: list[Step | Check] = [*definition.settings.setup, *definition.manifest.checks]
    for command in commands:
        for script in dict.fromkeys(_scripts(command.argv, project.root, project.root / (command.cwd or "."))):
            name = os.path.relpath(script, project.root)
            if name not in approved and project.prefix + name in snapshot.source.files:
                found.setdefault(name, []).append(command.id)
    return found


def _scripts(argv: Sequence[str], root: Path, folder: Path) -> Iterator[str]:
    previous = ""
    for word in words_in(argv):
        path = os.path.join(folder, word.replace("{workspace}", str(root)))
        if os.path.isfile(path) and (os.path.basename(previous) in _SHELLS or _looks_like_a_script(path)):
            yield os.path.realpath(path)
        previous = word


def words_in(argv: Sequence[str]) -> Iterator[str]:
    """Each argument, and then the words and option values in it, since it may be a shell line."""
    for argument in argv:
        yield argument
        for word in _split(argument):
            yield word
            if "=" in word:
                yield word.partition("=")[2]


def _split(line: str) -> list[str]:
    if len(line) > _LONGEST_SHELL_LINE:  # shlex would take quadratic time
        return line.split()
    lexer = shlex.shlex(line, posix=True, punctuation_chars=True)
    lexer.whitespace_split, lexer.commenters = True, ""
    try:
        return list(lexer)
    except ValueError:
        return line.split()


def _looks_like_a_script(path: str) -> bool:
    if path.endswith(_SCRIPT_SUFFIXES) or os.access(path, os.X_OK):
        return True
    try:
        with open(path, "rb") as file:
            return file.read(2) == b"#!"
    except OSError:
        return False
