"""What holds Claude Code to the endpoint, keeps its late hooks from running, and hands its shell to the relay."""

import json
import os
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from preflight_tui.agents.claude.config import is_on, variables_in
from preflight_tui.agents.claude.login import CLOUDS, ONLY_THE_HOSTS_PROVIDER
from preflight_tui.agents.credentials import Layer
from preflight_tui.agents.rehearsal.hooks import Hook
from preflight_tui.agents.rehearsal.program import without_proxy_for_loopback
from preflight_tui.agents.rehearsal.session import Session
from preflight_tui.common.files import token, write_atomically
from preflight_tui.common.nested import dig, merged

PREFIX = "CLAUDE_CODE_SHELL_PREFIX"

_ALWAYS_CLEARED = (
    *CLOUDS,
    "ANTHROPIC_AUTH_TOKEN",
    "ANTHROPIC_CUSTOM_HEADERS",
    "ANTHROPIC_UNIX_SOCKET",
    "CLAUDE_CODE_ENABLE_TELEMETRY",
    "CLAUDE_CODE_MAX_TURNS",
)
_ROUTING = re.compile(r"ANTHROPIC_\w+|CLAUDE_CODE_\w*(?:OAUTH|_TOKEN(?!S)|_KEY|HOST_|GATEWAY|_PROXY|_REQUEST_BOD)\w*")
_MODEL = re.compile(r"ANTHROPIC_(?:\w+_)?MODEL\w*")
_NETWORK = re.compile(r"(?i:(?:https?|all)_proxy)|NODE_EXTRA_CA_CERTS|SSL_CERT_(?:FILE|DIR)|\w+_CA_BUNDLE")
_DROPPED_BY_HOST = re.compile(r"(?:ANTHROPIC|AWS|GOOGLE|GCLOUD|CLOUD_ML|VERTEX)_\w+")
_IGNORED_IN_SETTINGS = re.compile(r"(?ai)[a-z]\w*_(?:CERT|CA_?(?:INFO|FILE|PATH)|SSL|TLS|PROXY|MODEL)\w*")
"""The redirect also has Claude Code ignore what its settings say about other programs' certificates and proxies."""
_A_DAY_IN_MS = "86400000"


class Redirect:
    """Settings outrank variables, and managed settings outrank `--settings`. So the redirect is set three times.

    It is in the variables and in `--settings`, and a further variable tells Claude Code that its host chooses the
    provider. That one also has it ignore the settings' models, proxies and cloud variables, which `carry` makes good.
    """

    def __init__(self, session: Session, own: Layer, prefix: Path) -> None:
        self._path, self._own = session.folder / "settings.json", _anchored(*own)
        routing = (name for name in session.environment if _ROUTING.fullmatch(name) and not _MODEL.fullmatch(name))
        self.variables = dict.fromkeys([*_ALWAYS_CLEARED, *routing], "") | {
            "ANTHROPIC_BASE_URL": session.endpoint.url,
            "ANTHROPIC_API_KEY": f"preflight-{token()}",
            **ONLY_THE_HOSTS_PROVIDER,
            # This cancels a SessionEnd hook that the shell prefix can't skip, should Claude Code get that far.
            "CLAUDE_CODE_SESSIONEND_HOOKS_TIMEOUT_MS": "1",
            # The next call may be minutes away, while other checks run.
            "API_TIMEOUT_MS": _A_DAY_IN_MS,
            "CLAUDE_STREAM_IDLE_TIMEOUT_MS": _A_DAY_IN_MS,
            PREFIX: str(prefix),
        }

    def flags(self, *, has_hooks: bool) -> list[str]:
        """Only the last `--settings` counts, so ours includes the launch's."""
        settings = merged([self._own, {"apiKeyHelper": "", "env": self.variables}])
        if not has_hooks:
            settings["disableAllHooks"] = True
        write_atomically(self._path, json.dumps(settings).encode())
        return ["--no-session-persistence", "--settings", str(self._path)]

    def carry(self, real: Mapping[str, str]) -> None:
        """Keep the model and the network. `real` has the real launch's variables, with those of its settings."""
        self.variables |= {name: real[name] for name in real if _MODEL.fullmatch(name) or _NETWORK.fullmatch(name)}
        self.variables |= without_proxy_for_loopback(real)

    def originals(self, real: Mapping[str, str], settings: Mapping[str, Any]) -> dict[str, str]:
        """What the real launch would give a command, and the redirect would take from it."""
        names = {name for name in real if name in self.variables or _DROPPED_BY_HOST.fullmatch(name)}
        hidden_by_sandbox = dig(settings, dict, "sandbox", "credentials")
        if hidden_by_sandbox or is_on(real.get("CLAUDE_CODE_SUBPROCESS_ENV_SCRUB")):
            names = {name for name in names if not _DROPPED_BY_HOST.fullmatch(name)}
        else:
            names |= set(filter(_IGNORED_IN_SETTINGS.fullmatch, variables_in(settings))) & real.keys()
        # Claude Code keeps a login's token to itself.
        return {name: real[name] for name in names if not re.match(r"CLAUDE_CODE_\w*(OAUTH|_TOKEN(?!S))", name)}


def _anchored(path: Path | None, settings: dict[str, Any]) -> dict[str, Any]:
    """Some paths in a settings file start at its folder, and must mean the same in ours."""
    if not path:
        return settings
    folder = os.path.dirname(os.path.realpath(path))

    def rule(entry: object) -> object:
        found = re.fullmatch(r"(Read|Edit|Write|MultiEdit|NotebookEdit|Glob|Grep)\((/(?!/).*)\)", str(entry))
        return f"{found[1]}(/{folder}{found[2]})" if found else entry

    def place(entry: object) -> object:
        is_relative = isinstance(entry, str) and not entry.startswith(("/", "~"))
        return os.path.normpath(f"{folder}/{entry}") if is_relative else entry

    layers = [settings]
    for key in ("allow", "ask", "deny"):
        if rules := dig(settings, list, "permissions", key):
            layers.append({"permissions": {key: list(map(rule, rules))}})
    for key in ("allowRead", "allowWrite", "denyRead", "denyWrite"):
        if places := dig(settings, list, "sandbox", "filesystem", key):
            layers.append({"sandbox": {"filesystem": {key: list(map(place, places))}}})
    return merged(layers)


# What Claude Code reports when it is asked, with no prompt


_REQUESTS = ("initialize", "get_settings", "get_status", "get_hooks_listing", "reload_plugins", "list_permission_rules")

FLAGS = ("--input-format", "stream-json", "--output-format", "stream-json", "--verbose")
QUESTIONS = "".join(
    json.dumps({"type": "control_request", "request_id": name, "request": {"subtype": name}}) + "\n"
    for name in _REQUESTS
).encode()


class Report:
    def __init__(self, output: str) -> None:
        answers: dict[str | None, dict[str, Any] | None] = {}
        for line in output.split("\n"):
            with suppress(ValueError):
                response = dig(json.loads(line), dict, "response")
                answers[dig(response, str, "request_id")] = dig(response, dict, "response")
        session, settings, status, hooks, plugins, rules = (answers.get(name) for name in _REQUESTS)
        self.is_whole = session is not None and settings is not None
        self.version = dig(session, str, "claude_code_version") or ""
        self.account = dig(session, dict, "account") or {}
        self.agents = [dig(each, str, "name") for each in dig(session, list, "agents") or ()]
        self.mode = dig(session, str, "current_permission_mode")
        self.has_sandbox = dig(session, bool, "sandbox_enabled")
        """It is None for a release that does not say."""
        self.hooks = dig(hooks, list, "hooks")
        """Every hook, from settings and plugins alike. It is None for a release that does not list them."""
        self.plugin_folders = [dig(each, str, "path") or "" for each in dig(plugins, list, "plugins") or ()]
        self.rules = dig(rules, list, "state", "rules") or []
        """The permission rules that are in force, from every source."""
        self.commands = {dig(each, str, "name") for each in dig(session, list, "commands") or ()}
        """Its slash commands, which include the skills."""
        self.effective = dig(settings, dict, "effective") or {}
        sources = dig(settings, list, "sources") or []
        self.sources = {dig(each, str, "source"): dig(each, dict, "settings") or {} for each in sources}
        """Each layer of settings by its name, from the weakest."""
        sections: Sequence[object] = dig(status, list, "sections") or []
        rows = (row for section in sections for row in dig(section, list, "rows") or ())
        values = {dig(row, str, "label"): dig(row, str, "value") for row in rows}
        in_use = values.get("Anthropic base URL")
        self.session, self.folder = values.get("Session ID"), values.get("cwd")
        self.model = dig(settings, str, "applied", "model")
        # The settings' value is no more than a fallback, since it is listed even where Claude Code ignores it.
        self.base_url = in_use or dig(self.effective, str, "env", "ANTHROPIC_BASE_URL")


def agent_of(transcript: Path) -> str | None:
    """The `--agent` that a stored session keeps when it is resumed."""
    name = None
    with transcript.open("rb") as rows:
        for row in rows:
            if b'"agent-setting"' in row:
                with suppress(ValueError):
                    name = dig(json.loads(row), str, "agentSetting") or name
    return name


# Hooks


DECIDING = ("SessionStart", "Setup", "UserPromptSubmit", "UserPromptExpansion", "PreToolUse", "PermissionRequest")
AFTER_A_CALL = ("PostToolUse", "PostToolUseFailure", "PostToolBatch", "PermissionDenied")
CLOSING = ("Stop", "StopFailure", "SessionEnd", "MessageDisplay", "Notification")


def unskippable_hooks(report: Report) -> Iterator[Hook]:
    """Those that reach neither the shell prefix nor the endpoint: a URL, an MCP tool, or a program with `args`."""
    listed = [each for each in report.hooks or () if dig(each, str, "type") not in ("prompt", "agent")]
    in_shell = set(_shell_commands(report.sources))
    if any(dig(each, str, "pluginName") for each in listed):
        in_shell.update(_of_plugins(report))
    for each in listed:
        text = dig(each, str, "commandText") or ""
        if dig(each, str, "type") != "command" or text not in in_shell:
            yield Hook(dig(each, str, "event") or "", text, dig(each, str, "matcher") or "")


def _of_plugins(report: Report) -> Iterator[str]:
    """Claude Code's list does not tell a line of shell from a program with `args`, so their definitions must."""
    for folder in filter(Path.is_absolute, map(Path, report.plugin_folders)):
        for path in (*folder.glob("*.json"), *folder.glob("*/*.json")):
            with suppress(OSError, ValueError, RecursionError):
                yield from _shell_commands(json.loads(path.read_bytes()))


def _shell_commands(content: object) -> Iterator[str]:
    if isinstance(content, dict):
        if (command := dig(content, str, "command")) and "args" not in content:
            yield command
        content = list(content.values())
    if isinstance(content, list):
        for item in content:
            yield from _shell_commands(item)


# The shell


_PREFIX = """\
#!/bin/sh
case $1 in
*" && pwd -P >| "*)
    preflight_shell=${{SHELL:-/bin/bash}}
    for preflight_call in {calls}; do
        case $1 in
        *"$preflight_call"*)
            exec /bin/sh {relay} {run} "${{1%"$preflight_call"*}}"{replacement}"${{1##*"$preflight_call"}}"
            ;;
        esac
    done
    preflight_call=${{1#*" && eval "}}
    preflight_call=${{preflight_call%" && pwd -P >| "*}}
    preflight_other=${{preflight_call%" < /dev/null"}}
    preflight_other=${{preflight_other#"'"}}
    preflight_other=${{preflight_other%"'"}}
    preflight_before=${{1%%" && eval "*}}
    preflight_after=${{1##*" && pwd -P >| "}}
    {other_line}
    ;;
*)
    preflight_shell=/bin/sh
    if [ -n "${{CLAUDE_PID-}}" ]; then exec {hook_filter} "$1" {run} "$1"; fi
    ;;
esac
exec {run} "$1"
"""


class ShellPrefix:
    def __init__(self, session: Session) -> None:
        self.path, self._relay = session.folder / "prefix", session.relay
        self._hook_filter = session.hook_filter.letting_through(DECIDING)
        self.chain_to("")

    def chain_to(self, own: str) -> None:
        """Have everything go on through the operator's own prefix, which is a program and maybe some flags."""
        program, dash, flags = own.rpartition(" -") if " -" in own else (own, "", "")
        self._run = f"{shlex.quote(program)}{dash}{flags}" if own else '"$preflight_shell" -c'
        self._write([], "")

    def expect(self, line: str, root: Path) -> None:
        """Only this very line is taken for the probe."""
        # Claude Code leaves out a `cd` to where it already is, and quotes all but a single word.
        commands = (line, line.removeprefix(f"cd {root} && "))
        spellings = {spelling for command in commands for spelling in (command, shlex.quote(command), f"'{command}'")}
        calls = [f" && eval {spelling}{stdin} && pwd -P" for spelling in spellings for stdin in ("", " < /dev/null")]
        # In a subshell, the probe's folder does not become that of the next call.
        self._write(calls, f" && ( {self._relay.entering}eval {shlex.quote(line)} ) && pwd -P")

    def _write(self, calls: list[str], replacement: str) -> None:
        relay, entering = shlex.quote(str(self._relay.program)), shlex.quote(f" && ( {self._relay.entering}eval ")
        entered = f'"$preflight_before"{entering}"$preflight_call ) && pwd -P >| $preflight_after"'
        script = _PREFIX.format(
            calls=shlex.join(calls),
            relay=relay,
            run=self._run,
            replacement=shlex.quote(replacement),
            other_line=self._relay.taking_other_line(
                '"$preflight_other"', f"exec /bin/sh {relay} {self._run} {entered}"
            ),
            hook_filter=self._hook_filter,
        )
        write_atomically(self.path, os.fsencode(script), mode=0o700)
