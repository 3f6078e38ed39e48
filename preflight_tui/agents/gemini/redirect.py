"""What holds Gemini CLI to the endpoint, keeps its late hooks from running, and hands its shell to the relay."""

import json
import os
import shlex
import shutil
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from preflight_tui.agents.gemini.config import GeminiConfig, is_on
from preflight_tui.agents.gemini.login import API_KEY, GATEWAY, VERTEX, login_type
from preflight_tui.agents.gemini.rules import unwrappings
from preflight_tui.agents.rehearsal.relay import restoring
from preflight_tui.agents.rehearsal.session import Session
from preflight_tui.agents.worker import Worker
from preflight_tui.common.blockers import BlockedError, Kind
from preflight_tui.common.files import token, write_atomically
from preflight_tui.common.nested import dig, merged
from preflight_tui.common.text import shown

_REDIRECTABLE = (API_KEY, VERTEX, GATEWAY)
_USE_RUNNER = "give the checks `execution: runner`, and leave out the role's `edits` and `needs`"


class Redirect:
    def __init__(self, session: Session, config: GeminiConfig) -> None:
        self._session, self._config = session, config
        key = f"rehearsal-{token()}"
        # Some are empty rather than unset, since a `.env` file would fill in an unset one.
        self.variables = {
            "GEMINI_CLI_HOME": str(session.folder / "home"),
            "GOOGLE_GEMINI_BASE_URL": session.endpoint.url,
            "GOOGLE_VERTEX_BASE_URL": session.endpoint.url,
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
        config = self._config
        kind = VERTEX if login_type(config) == VERTEX else API_KEY
        overrides = {
            "security": {"auth": {"selectedType": kind, "enforcedType": ""}},
            "privacy": {"usageStatisticsEnabled": False},
            "telemetry": {"enabled": False},  # its extension manager does not heed the variable
            "experimental": {"gemmaModelRouter": {"enabled": False, "autoStartServer": False}},
            "model": {"maxSessionTurns": -1},
        }
        for path, content in (config.local, config.system):
            if fault := _outranking_fault(content):
                raise BlockedError(
                    Kind.CANNOT_REHEARSE,
                    f"{shown(str(path))} {fault}, which a rehearsal can't override, so it could reach a model",
                    f"Move that to {shown(str(config.user[0]))}. If it must stay, {_USE_RUNNER}.",
                    str(path),
                )
        for path, content in config.layers:
            if '"httpOptions"' in json.dumps(content.get("modelConfigs")):
                raise BlockedError(
                    Kind.CANNOT_REHEARSE,
                    f"{shown(str(path))} has `httpOptions` in `modelConfigs`, so a rehearsal could reach a model",
                    "Set the address in GOOGLE_GEMINI_BASE_URL, and headers in GEMINI_CLI_CUSTOM_HEADERS.",
                    str(path),
                )
        try:
            make_home(self._session.folder / "home", config, overrides)
        except OSError as error:
            raise BlockedError(
                Kind.BAD_AGENT_CONFIG, f"Gemini CLI's configuration can't be read: {error}", "Make it readable."
            ) from None

    def _require_no_container(self, worker: Worker) -> None:
        variables, has_flag = self._config.variables, worker.has("--sandbox")
        choices = [dig(content, object, "tools", "sandbox") for _, content in self._config.layers]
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


# A home with no login


HARMLESS_LINE = "true preflight-rehearsal"
"""Gemini CLI runs nothing without a rule, so the rehearsal's home has one for this line."""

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


def make_home(home: Path, config: GeminiConfig, overrides: dict[str, Any]) -> None:
    """The whole home folder is linked, because a `~` in a setting or a flag will stand for this one."""
    folder = home / ".gemini"
    folder.mkdir(parents=True)
    _link_entries(config.home, home, [".gemini"])
    _link_entries(config.folder, folder, ["settings.json", "policies", *_LOGIN, *_HISTORY, *_WRITTEN_AT_START])
    for name in _WRITTEN_AT_START:
        if os.access(config.folder / name, os.R_OK):
            shutil.copyfile(config.folder / name, folder / name)
    write_atomically(folder / "policies/preflight-harmless-line.toml", _ALLOWING.encode())
    for path in filter(os.path.isfile, config.folder.glob("policies/*.toml")):
        shutil.copyfile(path, folder / "policies" / path.name)
    write_atomically(folder / "settings.json", json.dumps(merged([config.user[1], overrides])).encode())


def _link_entries(source: Path, target: Path, left_out: Collection[str]) -> None:
    for name in os.listdir(source) if source.is_dir() else ():
        if name not in left_out:
            (target / name).symlink_to(source / name)


# The shell


# Gemini CLI's own lines around a command only note its background jobs, so the probe runs without them.
# A hook comes this way too, with a variable that nothing else gets. What it starts in turn finds the real bash.
_SHELL = """\
#!/bin/sh
case ${{2-}} in
*"' EXIT
"*"
)
__code="*)
    preflight_given=${{2#*"' EXIT
"}}
    preflight_given=${{preflight_given%"
)
__code="*}}
    {restore}
    for preflight_command in {commands}; do
        if [ "$preflight_given" = "$preflight_command" ]; then {relaying}; fi
    done
    {other_line}
    ;;
*)
    if [ "${{1-}}" = -c ] && [ -n "${{GEMINI_PLANS_DIR+set}}" ]; then
        PATH={path} exec {hook_filter} "$2" {bash} "$@"
    fi
    ;;
esac
exec {bash} "$@"
"""
_DECIDING = ("SessionStart", "BeforeAgent", "BeforeModel", "BeforeToolSelection", "BeforeTool")


class Shell:
    def __init__(self, session: Session) -> None:
        self._relay, self._program = session.relay, session.folder / "bin/bash"
        self._own_path = session.environment.get("PATH", os.defpath)
        self.path = f"{self._program.parent}{os.pathsep}{self._own_path}"
        """The rehearsal's PATH."""
        self._bash, self._restore = _bash_on(self._own_path), ""
        self._hook_filter = session.hook_filter.letting_through(_DECIDING)
        self._write([])
        if shutil.which("bash", path=self.path) != str(self._program):
            raise BlockedError(
                Kind.CANNOT_REHEARSE,
                "Gemini CLI would not find the `bash` by which a rehearsal sees how a command ends",
                "The state directory must allow programs, and have no colon in its path.",
            )

    def restore_for_probes(self, redirected: Mapping[str, str], launch: Mapping[str, str]) -> None:
        """Have a probe get the launch's variables back, before its shell reads BASH_ENV."""
        self._restore = restoring({**redirected, "PATH": self.path}, {**launch, "PATH": self._own_path})

    def expect(self, line: str) -> None:
        """Only this very line is taken for the probe."""
        self._write(unwrappings(line))

    def _write(self, commands: list[str]) -> None:
        relay = shlex.join([str(self._relay.program), self._bash, "-c", self._relay.entering])
        relaying = f'exec /bin/sh {relay}"$preflight_given"'
        script = _SHELL.format(
            commands=shlex.join(commands),
            restore=self._restore,
            bash=shlex.quote(self._bash),
            relaying=relaying,
            other_line=self._relay.taking_other_line('"$preflight_given"', relaying),
            path=shlex.quote(self._own_path),
            hook_filter=self._hook_filter,
        )
        self._program.parent.mkdir(exist_ok=True)
        write_atomically(self._program, os.fsencode(script), mode=0o700)


def _bash_on(path: str) -> str:
    if found := shutil.which("bash", path=path):
        return os.path.abspath(found)
    raise BlockedError(
        Kind.SHELL_FAILED, "Gemini CLI runs commands with `bash`, which is not on PATH", "Install it, or correct PATH."
    )
