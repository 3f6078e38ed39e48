"""The hooks in an agent's settings, and the scripts that they name. Those bind its results."""

import os
import re
import shlex
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from preflight_tui.common.nested import dig
from preflight_tui.workspace.programs import resolve

_SCRIPT_SUFFIXES = (".sh", ".bash", ".zsh", ".py", ".js", ".mjs", ".cjs", ".ts", ".rb", ".pl", ".jq")
_TOP = "$(git rev-parse --show-toplevel)"


def hooks_in(settings: object) -> Iterator[object]:
    events = dig(settings, dict, "hooks") or {}
    for event in events:
        for group in dig(events, list, event) or ():
            yield from dig(group, list, "hooks") or ()


def scripts_named(lines: Iterable[str], variables: Mapping[str, str], root: Path, home: Path) -> Iterator[str]:
    """The programs in some command lines. Another file that they name may be a log."""
    for line in lines:
        known = {**variables, "preflight_top": str(_top_of(root))} if _TOP in line else variables
        with suppress(ValueError):
            words = shlex.split(line.replace(_TOP, "${preflight_top}"))
            if words and "/" not in words[0]:
                yield from filter(None, [resolve(words[0], root, variables)])
            for word in words:
                name = _expanded(word.rstrip(";"), known)
                path = str(home / name[2:] if name.startswith("~/") else root / name)
                if name.endswith(_SCRIPT_SUFFIXES) or (os.path.isfile(path) and os.access(path, os.X_OK)):
                    yield path


def _expanded(word: str, variables: Mapping[str, str]) -> str:
    return re.sub(r"\$\{?(\w+)\}?", lambda found: variables.get(found[1], ""), word)


def _top_of(root: Path) -> Path:
    return next((folder for folder in (root, *root.parents) if os.path.exists(folder / ".git")), root)
