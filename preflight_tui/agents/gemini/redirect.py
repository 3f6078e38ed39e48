"""Pointing Gemini CLI at the endpoint, unless a setting would override that."""

import json
import os
import shutil
from collections.abc import Collection
from pathlib import Path
from typing import Any

from preflight_tui.agents.gemini.credentials import API_KEY, GATEWAY, VERTEX, login_type
from preflight_tui.agents.gemini.settings import Settings, is_on
from preflight_tui.agents.rehearsal.session import Session
from preflight_tui.agents.worker import Worker
from preflight_tui.common.blockers import BlockedError, Kind
from preflight_tui.common.files import token, write_atomically
from preflight_tui.common.nested import dig, merged
from preflight_tui.common.text import shown

_REDIRECTABLE = (API_KEY, VERTEX, GATEWAY)
_USE_RUNNER = "give the checks `execution: runner`, and leave out the role's `edits`"


class Redirect:
    def __init__(self, stage: Session, settings: Settings) -> None:
        self._stage, self._settings = stage, settings
        key = f"rehearsal-{token()}"
        # Some are empty rather than unset, since a `.env` file would fill in an unset one.
        self.variables = {
            "GEMINI_CLI_HOME": str(stage.folder / "home"),
            "GOOGLE_GEMINI_BASE_URL": stage.url,
            "GOOGLE_VERTEX_BASE_URL": stage.url,
            "GEMINI_API_KEY": key,
            "GOOGLE_API_KEY": key,
            "GEMINI_CLI_CUSTOM_HEADERS": "",
            "GEMINI_CLI_AUTH_OVERRIDE": "",
            "GOOGLE_GENAI_USE_GCA": "",
            "GEMINI_TELEMETRY_ENABLED": "false",
        }

    def prepare(self, worker: Worker) -> None:
        """Raises `BlockedError` for a setting that outranks the user's, and so ours."""
        self._require_no_container(worker)
        settings = self._settings
        kind = VERTEX if login_type(settings) == VERTEX else API_KEY
        overrides = {
            "security": {"auth": {"selectedType": kind, "enforcedType": ""}},
            "privacy": {"usageStatisticsEnabled": False},
            "telemetry": {"enabled": False},  # its extension manager does not heed the variable
            "experimental": {"gemmaModelRouter": {"enabled": False, "autoStartServer": False}},
            "model": {"maxSessionTurns": -1},
        }
        for path, content in (settings.project, settings.system):
            if fault := _outranking_fault(content):
                raise BlockedError(
                    Kind.CANNOT_REHEARSE,
                    f"{shown(str(path))} {fault}, which a rehearsal can't override, so it could reach a model",
                    f"Move that to {shown(str(settings.user[0]))}. If it must stay, {_USE_RUNNER}.",
                    str(path),
                )
        for path, content in settings.layers:
            if '"httpOptions"' in json.dumps(content.get("modelConfigs")):
                raise BlockedError(
                    Kind.CANNOT_REHEARSE,
                    f"{shown(str(path))} has `httpOptions` in `modelConfigs`, so a rehearsal could reach a model",
                    "Set the address in GOOGLE_GEMINI_BASE_URL, and headers in GEMINI_CLI_CUSTOM_HEADERS.",
                    str(path),
                )
        try:
            make_home(self._stage.folder / "home", settings, overrides)
        except OSError as error:
            raise BlockedError(
                Kind.BAD_AGENT_CONFIG, f"Gemini CLI's configuration can't be read: {error}", "Make it readable."
            ) from None

    def _require_no_container(self, worker: Worker) -> None:
        variables, has_flag = self._settings.variables, worker.has("--sandbox")
        choices = [dig(content, object, "tools", "sandbox") for _, content in self._settings.layers]
        # Gemini CLI may pass over the project's file and the system's, so neither is relied on to turn it off.
        is_set = any(is_on(each.get("enabled") if isinstance(each, dict) else each) for each in choices)
        is_asked = has_flag or is_on(variables.get("GEMINI_SANDBOX", "").strip() or is_set)
        if is_asked and not variables.get("SANDBOX"):
            raise BlockedError(
                Kind.CANNOT_REHEARSE,
                "the launch starts all of Gemini CLI in a sandbox or a container, where a rehearsal can't follow it",
                "Use `security.toolSandboxing` in place of `--sandbox`, GEMINI_SANDBOX or `tools.sandbox`. "
                f"Or {_USE_RUNNER}.",
            )


def _outranking_fault(content: dict[str, Any]) -> str | None:
    auth = dig(content, dict, "security", "auth") or {}
    if auth.get("selectedType", API_KEY) not in _REDIRECTABLE:
        return f"sets `security.auth.selectedType` to {shown(str(auth['selectedType']))}"
    if (auth.get("enforcedType") or API_KEY) not in _REDIRECTABLE:
        return f"sets `security.auth.enforcedType` to {shown(str(auth['enforcedType']))}"
    if is_on(dig(content, object, "experimental", "gemmaModelRouter", "enabled")):
        return "turns on `experimental.gemmaModelRouter`"
    return None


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
