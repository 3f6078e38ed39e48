"""The start-up hook by which Codex's shell hands a probe to the relay.

A redirection or an assignment in the command itself would stop Codex's rules from matching it.
"""

import os
import re
import shlex
from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase
from typing import Any

from preflight_tui.agents.codex.refusals import USE_HELPER
from preflight_tui.agents.codex.shell import login_shell
from preflight_tui.agents.rehearsal.stage import Session
from preflight_tui.common.blockers import BlockedError, Kind
from preflight_tui.common.files import write_atomically
from preflight_tui.common.nested import dig
from preflight_tui.common.record import Record
from preflight_tui.common.text import shown

IN_A_TOOL_CALL = "CODEX_THREAD_ID"
"""Codex gives this variable to a tool's shell, and not to that of a hook."""

_SAVED = "PREFLIGHT_SHELL_VARIABLE"

# Every shell under Codex reads this hook. The probe's own starts afresh under the relay, with the variables that the
# real launch would give it. A tool's shell with any other line is ended. That is the one after the snapshot, or else
# the one that Codex starts; a `bash -c` in a profile is neither. The rest read the operator's own file, and then:
#
# - A login shell, such as the one that takes the snapshot, goes on as if there were no hook.
# - The rest pass the hook on. One of them loads the snapshot, which may have a value for our variable, and then starts
#   the probe's shell. The trap saves that value for the probe, and puts ours back.
_HOOK = """\
. {current}
if [ "${{{command}-}}" = "$preflight_line" ]; then
    if {is_login}; then preflight_flags=-lc; else preflight_flags=-c; fi
    exec /usr/bin/env -u {variable} {relay} /usr/bin/env -u {saved} -u PREFLIGHT_HAS_SNAPSHOT {original} \\
        ${{{saved}+"{variable}=${saved}"}} {shell} "$preflight_flags" {enter}"$preflight_line"
fi
if [ -n "${{{in_a_tool_call}-}}" ] && [ -n "${{{command}-}}" ]; then
    case ${{PREFLIGHT_HAS_SNAPSHOT-no}}:${command} in
    yes:*) {refusing} ;;
    */shell_snapshots/"${in_a_tool_call}"*) ;;
    *) if {is_started_by_codex}; then {refusing}; fi ;;
    esac
fi
{restore}
if [ -r {own_hook} ]; then . {own_hook}; fi
{is_login} || export {variable}={ours}
case ${{{command}-}} in */shell_snapshots/*) export PREFLIGHT_HAS_SNAPSHOT=yes; trap {keep_ours} DEBUG ;; esac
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


class Hook(Record):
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


def install_hook(stage: Session, config: Mapping[str, Any]) -> Hook:
    program, path = login_shell(), stage.folder / ".zshenv"
    shell = _SHELLS.get(os.path.basename(program))
    if not shell:
        return Hook()
    # Below level 2, bash takes the sandbox for a remote login, and reads ~/.bashrc in place of BASH_ENV.
    # It expands that variable's value, so a `$` or a backquote in the path is escaped.
    for_bash = {"BASH_ENV": re.sub(r"[$`\\]", r"\\\g<0>", str(path)), "SHLVL": "1"}
    ours = for_bash if shell.variable in for_bash else {"ZDOTDIR": str(path.parent)}
    policy = dig(config, dict, "shell_environment_policy") or {}
    original = {name: _in_real_launch(name, policy, stage.environment) for name in ours}
    unset = [word for name, value in original.items() if value is None for word in ("-u", name)]
    assigned = [f"{name}={value}" for name, value in original.items() if value is not None]
    variable, value, own_value = shell.variable, shlex.quote(ours[shell.variable]), original[shell.variable]
    save = f'[ "${{{variable}-}}" = {value} ] || export {_SAVED}="${{{variable}-}}" {variable}={value}'
    script = _HOOK.format(
        current=shlex.quote(str(stage.relay.current)),
        command=shell.command,
        is_login=shell.is_login,
        variable=variable,
        relay=f"{shell.runs_relay} {shlex.quote(str(stage.relay.program))}",
        saved=_SAVED,
        original=shlex.join([*unset, *assigned]),
        shell=shlex.quote(program),
        enter=shlex.quote(stage.relay.entering),
        in_a_tool_call=IN_A_TOOL_CALL,
        is_started_by_codex="true" if config.get("allow_login_shell") is False else shell.is_login,
        refusing=stage.relay.refusing(f'"${shell.command}"'),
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
    return Hook(settings, {**variables, IN_A_TOOL_CALL: None})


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
