"""The start-up hook by which Codex's shell hands a probe to the relay.

A redirection or an assignment in the command itself would stop Codex's rules from matching it.
"""

import os
import re
import shlex
from collections.abc import Mapping
from fnmatch import fnmatchcase
from typing import Any

from preflight_tui.common.files import write_atomically
from preflight_tui.common.nested import dig
from preflight_tui.providers.rehearsal.stage import Stage

# Codex starts other shells too, such as the one that loads its snapshot of the login environment. Those only get the
# operator's own hook. For the probe, the shell starts afresh with the variables that the real launch would give it.
_BASH = """\
. {current}
if [ "${{BASH_EXECUTION_STRING-}}" = "$preflight_line" ]; then
    if shopt -q login_shell; then preflight_flags=-lc; else preflight_flags=-c; fi
    exec /usr/bin/env {original} {relay} "$BASH" "$preflight_flags" {enter}"$preflight_line"
fi
{own_hook}
"""


def install_hook(stage: Stage, config: Mapping[str, Any]) -> dict[str, object]:
    """Write the hook, and return the settings that make Codex's shell read it."""
    policy, path = dig(config, dict, "shell_environment_policy") or {}, stage.folder / "hook"
    # Below level 2, bash takes the sandbox for a remote login, and reads ~/.bashrc in place of BASH_ENV.
    # It expands that variable's value, so a `$` or a backquote in the path is escaped.
    ours = {"BASH_ENV": re.sub(r"[$`\\]", r"\\\g<0>", str(path)), "SHLVL": "1"}
    original = {name: _in_real_launch(name, policy, stage.environment) for name in ours}
    unset = [word for name, value in original.items() if value is None for word in ("-u", name)]
    assigned = [f"{name}={value}" for name, value in original.items() if value is not None]
    own_hook = shlex.quote(original["BASH_ENV"] or "")
    script = _BASH.format(
        current=shlex.quote(str(stage.relay.current)),
        original=shlex.join([*unset, *assigned]),
        relay=shlex.join(["/bin/sh", str(stage.relay.program)]),
        enter=shlex.quote(f". {shlex.quote(str(stage.relay.enter))}; "),
        own_hook=f"if [ -r {own_hook} ]; then . {own_hook}; fi",
    )
    write_atomically(path, os.fsencode(script))
    settings: dict[str, object] = {f"shell_environment_policy.set.{name}": value for name, value in ours.items()}
    if only := dig(policy, list, "include_only"):
        settings["shell_environment_policy.include_only"] = [*only, *ours]
    return settings


def _in_real_launch(name: str, policy: Mapping[str, Any], environment: Mapping[str, str]) -> str | None:
    """What Codex's environment policy would make of one of the two variables that the hook takes over."""

    def is_in(key: str) -> bool:
        return any(fnmatchcase(name, str(pattern).upper()) for pattern in dig(policy, list, key) or ())

    if policy.get("include_only") and not is_in("include_only"):
        return None
    is_inherited = policy.get("inherit", "all") == "all" and not is_in("exclude")
    return dig(policy, str, "set", name) or (environment.get(name) if is_inherited else None)
