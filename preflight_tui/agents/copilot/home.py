"""A stand-in for Copilot CLI's home folder, with the user's configuration but no history and no login."""

import json
import os
import re
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from preflight_tui.agents.copilot.settings import LOGINS, STATE, Settings, read
from preflight_tui.common.blockers import BlockedError, Kind
from preflight_tui.common.files import write_atomically
from preflight_tui.common.nested import dig, merged
from preflight_tui.common.text import shown

_LEFT_OUT = re.compile(r"providers\.json|logs|ide|run|.*(?:session|history|oauth|secret|\.lock|\.db).*")


def make_home(settings: Settings, folder: Path) -> None:
    """Files are copied, since Copilot CLI rewrites some as it starts. Folders, such as that of plugins, are linked."""
    folder.mkdir()
    try:
        for name in os.listdir(settings.home) if settings.home.is_dir() else ():
            path = settings.home / name
            if name == STATE or _LEFT_OUT.fullmatch(name):
                continue
            if path.is_dir():
                (folder / name).symlink_to(path)
            elif path.is_file():
                shutil.copy(path, folder / name)
    except OSError as error:
        raise BlockedError(
            Kind.BAD_AGENT_CONFIG,
            f"Copilot CLI's configuration can't be copied: {shown(str(error))}",
            f"Make everything in {shown(str(settings.home))} readable.",
        ) from None
    state = {key: value for key, value in settings.state.items() if not LOGINS.fullmatch(key)}
    (folder / STATE).write_text(json.dumps(state))
    if settings.has_sandbox:  # it would hide the rehearsal's folder, with the scripts that start a probe
        _extend(folder, ["sandbox", "userPolicy", "filesystem", "readonlyPaths"], [str(folder.parent)])


def disable_hooks(folder: Path, keys: Sequence[str]) -> None:
    """Each key stands for one hook at one event."""
    if keys:
        _extend(folder, ["disabledHooks"], keys)


def _extend(folder: Path, place: Sequence[str], values: Sequence[str]) -> None:
    """Add to a list in the stand-in's settings."""
    own = read(folder / "settings.json")
    added: Any = [*(dig(own, list, *place) or ()), *values]
    for key in reversed(place):
        added = {key: added}
    write_atomically(folder / "settings.json", json.dumps(merged([own, added])).encode())
