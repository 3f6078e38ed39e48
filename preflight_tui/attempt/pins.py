"""The project's files that checks and setup steps execute. An agent could edit one that is not pinned."""

import json
import os
import shlex
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from preflight_tui.common.blockers import Blocker, Kind
from preflight_tui.common.nested import dig
from preflight_tui.common.shell import words_in
from preflight_tui.common.text import listed, shown
from preflight_tui.manifest.manifest import Check
from preflight_tui.manifest.settings import Step
from preflight_tui.verdict.snapshot import Snapshot

_SCRIPT_SUFFIXES = (".sh", ".bash", ".zsh", ".py", ".js", ".cjs", ".mjs", ".ts", ".mts", ".rb", ".pl", ".php", ".lua")
_SHELLS = ("sh", "bash", "dash", "zsh", ".", "source")
_BROWSER, _PROOF = "autocode_preflight_browser.cjs", "autocode_preflight_proof.py"
_MOST_NAMES = 20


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
    for word in words_of_command(argv):
        path = os.path.join(folder, word.replace("{workspace}", str(root)))
        if os.path.isfile(path) and (os.path.basename(previous) in _SHELLS or _looks_like_a_script(path)):
            yield os.path.realpath(path)
        previous = word


def words_of_command(argv: Sequence[str]) -> Iterator[str]:
    """Each argument, and then the words and option values in it, since it may be a shell line."""
    for argument in argv:
        yield argument
        for word in words_in(argument):
            yield word
            if "=" in word:
                yield word.partition("=")[2]


def _looks_like_a_script(path: str) -> bool:
    if path.endswith(_SCRIPT_SUFFIXES) or os.access(path, os.X_OK):
        return True
    try:
        with open(path, "rb") as file:
            return file.read(2) == b"#!"
    except OSError:
        return False


class _Fixture(NamedTuple):
    field: str
    path: str
    is_folder: bool = False


def pin_command(paths: Iterable[str]) -> str:
    return shlex.join(["preflight", "pin", *(f"./{path}" if path.startswith("-") else path for path in paths)])


def fixture_blockers(check: Check, snapshot: Snapshot) -> Iterator[Blocker]:
    """The bundled browser and proof helpers execute their fixtures, so those must be approved too."""
    root, definition = snapshot.project.root, snapshot.definition
    folder = Path(os.path.realpath(root / check.cwd))
    if not (fixtures := list(_fixtures(check, root, folder))):
        return
    approved = {pin.path for pin in definition.manifest.inputs} | {definition.manifest_path, definition.settings_path}
    loose: dict[str, None] = {}
    to_pin: dict[str, None] = {}
    for fixture in fixtures:
        name = os.path.relpath(folder / fixture.path, root)
        files = _source_in(name, snapshot) if fixture.is_folder else [name]
        if fault := _unpinnable(fixture, files, root, folder):
            yield Blocker(
                Kind.NOT_PINNED,
                f"{fixture.field}: {fault}, so it can't be pinned",
                "Keep each fixture in the project as an unignored file, with no symlink in its path, "
                "and name it in full from where the check starts. Then run `preflight pin` on it and approve.",
            )
        elif missing := [file for file in files if file not in approved]:
            loose |= dict.fromkeys(missing)
            to_pin |= dict.fromkeys(missing if len(missing) <= _MOST_NAMES else [name])
    if loose:
        yield Blocker(
            Kind.NOT_PINNED,
            f"fixtures are not in inputs: {listed(loose)}",
            f"Run `{pin_command(to_pin)}`, then approve.",
        )


def _fixtures(check: Check, root: Path, folder: Path) -> Iterator[_Fixture]:
    """The helpers read every path from `folder`, where they start."""
    words = [word.replace("{workspace}", str(root)) for word in _words(check.argv)]
    for index, (word, following) in enumerate(pairwise(words)):
        if os.path.basename(word) == _BROWSER and not following.startswith("-"):
            yield _Fixture("config", following)
            config = _read(folder / following)
            named = {"fixture": dig(config, str, "fixture")}
            for number, font in enumerate(dig(config, list, "fonts") or ()):
                named[f"fonts[{number}].path"] = dig(font, str, "path")
            yield from (_Fixture(field, path) for field, path in named.items() if path and _is_path(path))
        elif os.path.basename(word) == _PROOF:
            for inventory in (value for flag, value in pairwise(words[index:]) if flag == "--inventory"):
                yield _Fixture("inventory", inventory)
                controls = dig(_read(folder / inventory), dict, "controls") or {}
                yield from (_Fixture(f"controls.{shown(k)}", v, True) for k, v in controls.items() if _is_path(v))


def _words(argv: Sequence[str]) -> Iterator[str]:
    """The arguments, and the words of any shell line among them that calls a helper."""
    for word in argv:
        if word.startswith("--inventory="):
            yield from word.split("=", 1)
        elif (_BROWSER in word or _PROOF in word) and os.path.basename(word) not in (_BROWSER, _PROOF):
            inner = words_in(word)
            yield from _words(inner) if len(inner) > 1 else inner
        else:
            yield word


def _is_path(value: object) -> bool:
    """The helper refuses anything else, and says why."""
    return isinstance(value, str) and value != "" and "\0" not in value


def _source_in(folder: str, snapshot: Snapshot) -> list[str]:
    prefix = snapshot.project.prefix
    inside = f"{prefix}{folder}/"
    return [path.removeprefix(prefix) for path in snapshot.source.files if path.startswith(inside)]


def _unpinnable(fixture: _Fixture, files: Sequence[str], root: Path, folder: Path) -> str | None:
    path, name = folder / fixture.path, shown(fixture.path)
    plainly = Path(os.path.normpath(path))
    if not (os.path.isdir if fixture.is_folder else os.path.isfile)(path):
        return f"{name} is not a {'folder' if fixture.is_folder else 'file'}"
    if root not in plainly.parents:
        return f"{name} is not inside the project"
    if path.resolve() != plainly:
        return f"{name} has a symlink in its path"
    if not files:
        return f"{name} has no files that Git would keep"
    return next((f"{shown(file)} is a symlink" for file in files if os.path.islink(root / file)), None)


def _read(path: Path) -> object:
    try:
        return json.loads(path.read_bytes()) if path.is_file() else None
    except (OSError, ValueError, RecursionError):
        return None  # the helper says what is wrong with it
