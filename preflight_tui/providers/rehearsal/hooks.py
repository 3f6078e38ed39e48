"""The hooks in an agent's settings, and the scripts that they name. Those bind its results."""

import os
import re
import shlex
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from preflight_tui.common.nested import dig

_SCRIPT_SUFFIXES = (".sh", ".bash", ".zsh", ".py", ".js", ".mjs", ".cjs", ".ts", ".rb", ".pl", ".jq")


def hooks_in(settings: object) -> Iterator[object]:
    events = dig(settings, dict, "hooks") or {}
    for event in events:
        for group in dig(events, list, event) or ():
            yield from dig(group, list, "hooks") or ()


def scripts_named(lines: Iterable[str], variables: Mapping[str, str], root: Path, home: Path) -> Iterator[str]:
    """The programs in some command lines. Another file that they name may be a log."""
    for line in lines:
        with suppress(ValueError):
            for word in shlex.split(line):
                name = re.sub(r"\$\{?(\w+)\}?", lambda found: variables.get(found[1], ""), word.rstrip(";"))
                path = str(home / name[2:] if name.startswith("~/") else root / name)
                if name.endswith(_SCRIPT_SUFFIXES) or (os.path.isfile(path) and os.access(path, os.X_OK)):
                    yield path
