"""A stand-in for Copilot CLI's home folder, with the user's configuration but no history and no login."""

import json
import os
import re
import shutil
from pathlib import Path

from preflight_tui.common.errors import BlockedError
from preflight_tui.common.files import write_atomically
from preflight_tui.common.nested import dig, merged
from preflight_tui.common.text import shown
from preflight_tui.providers.copilot.settings import LOGINS, STATE, Settings, read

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
            f"Copilot CLI's configuration can't be copied: {shown(str(error))}",
            f"Make everything in {shown(str(settings.home))} readable.",
        ) from None
    state = {key: value for key, value in settings.state.items() if not LOGINS.fullmatch(key)}
    (folder / STATE).write_text(json.dumps(state))
    if settings.has_sandbox:
        _let_sandbox_read(folder / "settings.json", folder.parent)


def _let_sandbox_read(path: Path, folder: Path) -> None:
    """The sandbox would hide the rehearsal's folder, with the scripts that start a probe."""
    own = read(path)
    readable = dig(own, list, "sandbox", "userPolicy", "filesystem", "readonlyPaths") or []
    added = {"sandbox": {"userPolicy": {"filesystem": {"readonlyPaths": [*readable, str(folder)]}}}}
    write_atomically(path, json.dumps(merged([own, added])).encode())
