"""A stand-in for the home folder, with the operator's configuration but not their login or their history.

Gemini CLI has no flag for settings, and skips system settings that root does not own. So only a home of our own can
choose how it logs in. The rehearsal's conversation is saved there too, and goes with it.
"""

import json
import os
import shutil
from collections.abc import Collection
from pathlib import Path
from typing import Any

from preflight_tui.agents.gemini.settings import Settings
from preflight_tui.common.files import write_atomically
from preflight_tui.common.nested import merged

HARMLESS_LINE = "true preflight-rehearsal"
"""Gemini CLI runs nothing without a rule, so the stand-in has one for this line."""

_ALLOWING = f"""\
[[rule]]
toolName = "run_shell_command"
commandPrefix = "{HARMLESS_LINE}"
decision = "allow"
priority = 999
"""
_LOGIN = ("oauth_creds.json", "google_accounts.json")
_HISTORY = ("tmp", "history", "projects.json", "projects.json.lock")
_WRITTEN_AT_START = ("trusted_hooks.json", "state.json")


def make_home(home: Path, settings: Settings, overrides: dict[str, Any]) -> None:
    """The whole home folder is linked, because a `~` in a setting or a flag will stand for this one."""
    folder = home / ".gemini"
    folder.mkdir(parents=True)
    _link_entries(settings.home, home, [".gemini"])
    _link_entries(settings.folder, folder, ["settings.json", "policies", *_LOGIN, *_HISTORY, *_WRITTEN_AT_START])
    for name in _WRITTEN_AT_START:
        if os.access(settings.folder / name, os.R_OK):
            shutil.copyfile(settings.folder / name, folder / name)
    write_atomically(folder / "policies/preflight-harmless-line.toml", _ALLOWING.encode())
    for path in filter(os.path.isfile, settings.folder.glob("policies/*.toml")):
        shutil.copyfile(path, folder / "policies" / path.name)
    write_atomically(folder / "settings.json", json.dumps(merged([settings.user[1], overrides])).encode())


def _link_entries(source: Path, target: Path, left_out: Collection[str]) -> None:
    for name in os.listdir(source) if source.is_dir() else ():
        if name not in left_out:
            (target / name).symlink_to(source / name)
