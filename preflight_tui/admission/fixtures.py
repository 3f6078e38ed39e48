"""The bundled browser and proof helpers execute their fixtures, so those must be approved too."""

import json
import os
import shlex
from collections.abc import Iterator
from pathlib import Path

from preflight_tui.common.text import listed
from preflight_tui.common.verdict import Blocker
from preflight_tui.manifest.manifest import Check
from preflight_tui.observe.survey import Survey
from preflight_tui.workers.layers import dig


def fixture_blockers(check: Check, survey: Survey) -> Iterator[Blocker]:
    root = survey.project.root
    needed = [_relative(path, root) for path in _fixtures(check, survey)]
    pinned = {pin.path for pin in survey.definition.manifest.inputs} if needed else ()
    if loose := [path for path in dict.fromkeys(needed) if path not in pinned]:
        yield Blocker(
            reason=f"fixtures are not in inputs: {listed(loose)}",
            recovery=f"Run `{shlex.join(['preflight', 'pin', *loose])}`, then approve.",
        )


def _fixtures(check: Check, survey: Survey) -> Iterator[str]:
    root, prefix = survey.project.root, survey.project.prefix
    words = [part for word in check.argv for part in (word.split("=", 1) if word.startswith("--") else [word])]
    for index, word in enumerate(words[:-1]):
        following = words[index + 1 :]
        if word.endswith("/autocode_preflight_browser.cjs"):
            yield following[0]
            config = _read(root / _relative(following[0], root))
            fonts = (dig(font, str, "path") for font in dig(config, list, "fonts") or ())
            yield from filter(None, (dig(config, str, "fixture"), *fonts))
        elif word.endswith("/autocode_preflight_proof.py"):
            yield following[-1]
            inventory = _read(root / _relative(following[-1], root))
            folders = (dig(inventory, dict, "controls") or {}).values()
            inside = tuple(f"{prefix}{_relative(str(folder), root)}/" for folder in folders)
            yield from (path.removeprefix(prefix) for path in survey.source.files if path.startswith(inside))


def _relative(path: str, root: Path) -> str:
    return os.path.relpath(root / path.replace("{workspace}", str(root)), root)


def _read(path: Path) -> object:
    try:
        return json.loads(path.read_bytes()) if path.is_file() else None
    except (OSError, ValueError):
        return None  # the helper says what is wrong with it
