"""What holds Codex to the endpoint, keeps its late hooks from running, and hands its shell to the relay."""

import json
import os
import re
import shlex
import tomllib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from preflight_tui.agents.codex.config import SYSTEM, CodexConfig, login_shell
from preflight_tui.agents.codex.login import WORKLOAD_IDENTITY, with_dotenv
from preflight_tui.agents.config_files import read_layer
from preflight_tui.agents.rehearsal.hooks import Hook
from preflight_tui.agents.rehearsal.role_scripts import USE_HELPER
from preflight_tui.agents.rehearsal.session import Session
from preflight_tui.agents.worker import Worker
from preflight_tui.common.blockers import BlockedError, Kind
from preflight_tui.common.files import write_atomically
from preflight_tui.common.nested import dig, merged
from preflight_tui.common.record import Record
from preflight_tui.common.text import shown
from preflight_tui.workspace.project import Project


def overrides(provider: str, config: CodexConfig) -> dict[str, object]:
    settings: dict[str, object] = {
        "model_provider": provider,
        # Without these two, Codex refreshes a saved login and fetches plugins with it.
        "cli_auth_credentials_store": "ephemeral",
        "features.plugins": False,
        "notify": [],
        "analytics.enabled": False,
    }
    for exporter in ("exporter", "trace_exporter", "metrics_exporter"):
        if exporter in (dig(config.effective, dict, "otel") or {}):
            settings[f"otel.{exporter}"] = "none"
    for name, server in (dig(config.effective, dict, "mcp_servers") or {}).items():
        # A server gets only the variables that its entry names. An override can't spell a name with a dot.
        if dig(server, str, "command") and "." not in name:
            settings[f"mcp_servers.{name}.env.PREFLIGHT_REHEARSAL"] = "1"
    return settings


def hidden_tokens(environment: Mapping[str, str]) -> dict[str, str | None]:
    """Codex presents these to OpenAI as it starts, whatever its provider. It takes a blank for no access token."""
    hidden = {"CODEX_ACCESS_TOKEN": " ", **dict.fromkeys(WORKLOAD_IDENTITY)}
    return {name: value for name, value in hidden.items() if name in environment}


def require_redirectable(worker: Worker, config: CodexConfig, environment: Mapping[str, str]) -> None:
    if "review" in worker.rehearsal.arguments:
        raise BlockedError(
            Kind.CANNOT_REHEARSE,
            "a review runs in a thread of Codex's own making, which can't be rehearsed",
            f"Launch `codex exec PROMPT`. {USE_HELPER}",
        )
    if worker.has("--oss", "--local-provider"):
        raise BlockedError(
            Kind.CANNOT_REHEARSE,
            "--oss overrides the provider that a rehearsal sets, so it could reach a model",
            f"Name the local provider with `-c model_provider=NAME` instead. {USE_HELPER}",
        )
    _require_unmanaged(config)
    _require_no_proxy(config, environment)


def _require_unmanaged(config: CodexConfig) -> None:
    """These two files win over the command line."""
    for name, layer in (("managed_config.toml", config.managed), ("requirements.toml", config.requirements)):
        harms = {"model_provider": "it could reach a model", "notify": "it would run that program"}
        store = layer.get("cli_auth_credentials_store")
        if store in ("keyring", "auto") or (store == "file" and (config.home / "auth.json").exists()):
            harms["cli_auth_credentials_store"] = "it could use your login"
        for key, harm in harms.items():
            if layer.get(key):
                raise BlockedError(
                    Kind.CANNOT_REHEARSE,
                    f"{SYSTEM / name} overrides the `{key}` that a rehearsal sets, so {harm}",
                    f"Have `{key}` moved to {SYSTEM}/config.toml. {USE_HELPER}",
                )


def _require_no_proxy(config: CodexConfig, environment: Mapping[str, str]) -> None:
    """The `.env` file wins over the variable by which a rehearsal keeps clear of a proxy."""
    variables = with_dotenv(config.home, {**environment, "NO_PROXY": "127.0.0.1"})
    has_proxy = any(value and name.lower() in ("http_proxy", "all_proxy") for name, value in variables.items())
    if has_proxy and not {"127.0.0.1", "127.0.0.0/8"} & set(re.split(r"[,\s]+", variables["NO_PROXY"])):
        raise BlockedError(
            Kind.CANNOT_REHEARSE,
            f"NO_PROXY in {config.home / '.env'} would send a rehearsal's requests to your proxy",
            f"Add 127.0.0.1 to it. {USE_HELPER}",
            str(config.home / ".env"),
        )


# Hooks


_DECIDING = ("session_start", "user_prompt_submit", "pre_model_request", "pre_tool_use", "permission_request")
_FLAGS = "/<session-flags>/config.toml"
"""What stands for the file in the key of a hook from `-c`."""


class Hooks:
    def __init__(self, worker: Worker, config: CodexConfig, project: Project) -> None:
        self._state = dig(config.effective, dict, "hooks", "state") or {}
        self._are_all_trusted = worker.has("--dangerously-bypass-hook-trust")
        files = [*config.hook_files, *(path for path in config.settings_files if path.suffix == ".toml")]
        top, main = project.repository.top, project.repository.main_checkout
        if main:  # a worktree may take its hooks from there
            files += [main / path.relative_to(top) for path in files if path.is_relative_to(top)]
        self._own: dict[str, Hook] = {}
        self._managed: list[Hook] = []
        """These can't be disabled."""
        for path in files:
            content = _read(path)
            if path.is_relative_to(SYSTEM):
                self._managed += dict(_hooks_in(content, str(path))).values()
            else:
                for spelling in (str(path), os.path.realpath(path), f"{path.parent.resolve()}/{path.name}"):
                    self._own.update(_hooks_in(content, spelling))
        if any(value.startswith("hooks") for value in worker.values("--config")):
            self._own.update(_hooks_in(config.effective, _FLAGS))

    def overrides(self) -> dict[str, object]:
        keys = [key for key in (*self._own, *self._state) if not _is_deciding(key)]
        if not keys:
            return {}
        return {"hooks.state": merged([self._state, {key: {"enabled": False} for key in keys}])}

    def deciding(self) -> list[str]:
        """The names of the hooks that will run."""
        own = [hook for key, hook in self._own.items() if _is_deciding(key) and self._is_on(key)]
        managed = [hook for hook in self._managed if _key_of(hook.event) in _DECIDING]
        return list(dict.fromkeys(hook.name for hook in (*own, *managed)))

    def in_force(self) -> list[Hook]:
        """Those that the real launch runs, at any event."""
        return list(dict.fromkeys([*(hook for key, hook in self._own.items() if self._is_on(key)), *self._managed]))

    def untrusted(self) -> list[Hook]:
        """Those that the real launch skips without a word, although nobody has turned them off."""
        turned_off = [hook for key, hook in self._own.items() if dig(self._state, bool, key, "enabled") is False]
        return [hook for hook in dict.fromkeys(self._own.values()) if hook not in (*self.in_force(), *turned_off)]

    def has_managed_closing_hook(self) -> bool:
        return any(_key_of(hook.event) not in _DECIDING for hook in self._managed)

    def managed_after(self, tools: Sequence[str]) -> list[str]:
        late = (hook for hook in self._managed if hook.event in ("PostToolUse", "PostModelRequest"))
        return [hook.name for hook in late if hook.matches(tools)]

    def _is_on(self, key: str) -> bool:
        has_hash = bool(dig(self._state, str, key, "trusted_hash"))
        return (self._are_all_trusted or has_hash) and dig(self._state, bool, key, "enabled") is not False


def _hooks_in(content: object, file: str) -> Iterator[tuple[str, Hook]]:
    events = dig(content, dict, "hooks") or {}
    for event in events:
        for number, group in enumerate(dig(events, list, event) or ()):
            for index, hook in enumerate(dig(group, list, "hooks") or ()):
                key = f"{file}:{_key_of(event)}:{number}:{index}"
                line = dig(hook, str, "command")
                yield key, Hook(event, line or file, dig(group, str, "matcher") or "", is_command=bool(line))


def _key_of(event: str) -> str:
    return re.sub(r"(?<=.)([A-Z])", r"_\1", event).lower()


def _is_deciding(key: str) -> bool:
    return any(f":{event}:" in key for event in _DECIDING)


def _read(path: Path) -> object:
    with suppress(BlockedError):  # Codex passes over a file of hooks that it can't read.
        return read_layer(path, tomllib.loads if path.suffix == ".toml" else json.loads)
    return None


# The shell


IN_A_TOOL_CALL = "CODEX_THREAD_ID"
"""Codex gives this variable to a tool's shell, and not to that of a hook."""
_SAVED = "PREFLIGHT_SHELL_VARIABLE"
# Every shell under Codex reads this hook. The probe's own starts afresh under the relay, with the variables that the
# real launch would give it. So does a tool's shell with any other line. That is the one after the snapshot, or else
# the one that Codex starts; a `bash -c` in a profile is neither. The rest read the operator's own file, and then:
#
# - A login shell, such as the one that takes the snapshot, goes on as if there were no hook.
# - The rest pass the hook on. One of them loads the snapshot, which may have a value for our variable, and then starts
#   the probe's shell. The trap saves that value for the probe, and puts ours back.
_HOOK = """\
. {current}
if [ "${{{command}-}}" = "$preflight_line" ]; then {relaying}; fi
if [ -n "${{{in_a_tool_call}-}}" ] && [ -n "${{{command}-}}" ]; then
    case ${{PREFLIGHT_HAS_SNAPSHOT-no}}:${command} in
    yes:*) {other_line} ;;
    */shell_snapshots/"${in_a_tool_call}"*) ;;
    *) if {is_started_by_codex}; then {other_line}; fi ;;
    esac
fi
{restore}
if [ -r {own_hook} ]; then . {own_hook}; fi
{is_login} || export {variable}={ours}
case ${{{command}-}} in */shell_snapshots/*) export PREFLIGHT_HAS_SNAPSHOT=yes; trap {keep_ours} DEBUG ;; esac
"""
_RELAYING = """\
if {is_login}; then preflight_flags=-lc; else preflight_flags=-c; fi
exec /usr/bin/env -u {variable} {relay} /usr/bin/env -u {saved} -u PREFLIGHT_HAS_SNAPSHOT {original} \\
    ${{{saved}+"{variable}=${saved}"}} {shell} "$preflight_flags" {enter}"${command}"\
"""


class _Shell(Record):
    variable: str
    """The variable that leads the shell to a hook."""
    command: str
    """The variable that holds its command."""
    is_login: str
    own_hook: str
    """The file that it would read in the place of ours."""
    runs_relay: str


_SHELLS = {
    # Another shell between the two would drop the functions that bash exports.
    "bash": _Shell("BASH_ENV", "BASH_EXECUTION_STRING", "shopt -q login_shell", '"${BASH_ENV-}"', '"$BASH" --norc'),
    "zsh": _Shell("ZDOTDIR", "ZSH_EXECUTION_STRING", "[[ -o login ]]", '"${ZDOTDIR-$HOME}/.zshenv"', "/bin/sh"),
}


class ShellHook(Record):
    """What makes Codex's shell read the hook."""

    settings: Mapping[str, object] = {}
    variables: Mapping[str, str | None] = {}


def require_hookable_shell() -> None:
    if os.path.basename(shell := login_shell()) not in _SHELLS:
        raise BlockedError(
            Kind.CANNOT_PROBE,
            f"Codex runs commands in {shown(shell)}, your login shell, which reads no start-up hook",
            f"A rehearsal needs one. Make bash or zsh your login shell, as with `chsh -s /bin/bash`. {USE_HELPER}",
        )


def install_shell_hook(session: Session, config: Mapping[str, Any]) -> ShellHook:
    program, path = login_shell(), session.folder / ".zshenv"
    shell = _SHELLS.get(os.path.basename(program))
    if not shell:
        return ShellHook()
    # Below level 2, bash takes the sandbox for a remote login, and reads ~/.bashrc in place of BASH_ENV.
    # It expands that variable's value, so a `$` or a backquote in the path is escaped.
    for_bash = {"BASH_ENV": re.sub(r"[$`\\]", r"\\\g<0>", str(path)), "SHLVL": "1"}
    ours = for_bash if shell.variable in for_bash else {"ZDOTDIR": str(path.parent)}
    policy = dig(config, dict, "shell_environment_policy") or {}
    original = {name: _in_real_launch(name, policy, session.environment) for name in ours}
    unset = [word for name, value in original.items() if value is None for word in ("-u", name)]
    assigned = [f"{name}={value}" for name, value in original.items() if value is not None]
    variable, value, own_value = shell.variable, shlex.quote(ours[shell.variable]), original[shell.variable]
    save = f'[ "${{{variable}-}}" = {value} ] || export {_SAVED}="${{{variable}-}}" {variable}={value}'
    relaying = _RELAYING.format(
        command=shell.command,
        is_login=shell.is_login,
        variable=variable,
        relay=f"{shell.runs_relay} {shlex.quote(str(session.relay.program))}",
        saved=_SAVED,
        original=shlex.join([*unset, *assigned]),
        shell=shlex.quote(program),
        enter=shlex.quote(session.relay.entering),
    )
    script = _HOOK.format(
        current=shlex.quote(str(session.relay.current)),
        command=shell.command,
        is_login=shell.is_login,
        variable=variable,
        relaying=relaying,
        in_a_tool_call=IN_A_TOOL_CALL,
        is_started_by_codex="true" if config.get("allow_login_shell") is False else shell.is_login,
        other_line=session.relay.taking_other_line(f'"${shell.command}"', relaying),
        restore=f"unset {variable}" if own_value is None else f"export {variable}={shlex.quote(own_value)}",
        own_hook=shell.own_hook,
        ours=value,
        keep_ours=shlex.quote(save),
    )
    write_atomically(path, os.fsencode(script))
    # Codex leaves out of the snapshot whatever its policy sets, so our variable is inherited where it can be.
    is_inherited = _is_inherited(variable, policy) and not dig(policy, str, "set", variable)
    variables = {variable: ours.pop(variable)} if is_inherited else {}
    settings: dict[str, object] = {f"shell_environment_policy.set.{name}": value for name, value in ours.items()}
    if only := dig(policy, list, "include_only"):
        settings["shell_environment_policy.include_only"] = [*only, *ours]
    return ShellHook(settings, {**variables, IN_A_TOOL_CALL: None})


def _in_real_launch(name: str, policy: Mapping[str, Any], environment: Mapping[str, str]) -> str | None:
    """What Codex's environment policy would make of one of the variables that the hook takes over."""
    if not _is_included(name, policy):
        return None
    return dig(policy, str, "set", name) or (environment.get(name) if _is_inherited(name, policy) else None)


def _is_inherited(name: str, policy: Mapping[str, Any]) -> bool:
    is_excluded = _matches(name, dig(policy, list, "exclude") or ())
    return policy.get("inherit", "all") == "all" and not is_excluded and _is_included(name, policy)


def _is_included(name: str, policy: Mapping[str, Any]) -> bool:
    return _matches(name, dig(policy, list, "include_only") or ["*"])


def _matches(name: str, patterns: Iterable[object]) -> bool:
    return any(fnmatchcase(name, str(pattern).upper()) for pattern in patterns)
