"""The shell in which Codex runs a command."""

import os
import pwd
import shlex
from collections.abc import Mapping
from typing import Any

from preflight_tui.common.nested import dig

_RC_FILES = {"bash": '"$HOME/.bashrc"', "zsh": '"${ZDOTDIR:-$HOME}/.zshrc"'}


def login_shell() -> str:
    """Codex runs commands in the account's shell, whatever SHELL says, and in bash if it does not know that one."""
    try:
        shell = pwd.getpwuid(os.getuid()).pw_shell
    except KeyError:
        shell = ""
    return shell if os.path.basename(shell) in ("bash", "zsh", "sh") and os.path.isfile(shell) else "/bin/bash"


def takes_snapshot(config: Mapping[str, Any]) -> bool:
    """Whether Codex starts one login shell that also reads its rc file, and gives each command what that exported."""
    return config.get("allow_login_shell") is not False and dig(config, bool, "features", "shell_snapshot") is not False


def in_login_shell(script: str, config: Mapping[str, Any]) -> list[str]:
    """A command that runs a POSIX script with the variables that Codex's shell would give it.

    The script's arguments may follow. What the start-up files print goes to standard error, and they get no input.
    """
    shell, steps = login_shell(), []
    if takes_snapshot(config):
        if rc_file := _RC_FILES.get(os.path.basename(shell)):
            steps.append(f"[ -r {rc_file} ] && . {rc_file}")
        # Codex sets these again after the snapshot.
        fixed = dig(config, dict, "shell_environment_policy", "set") or {}
        steps += (f"export {name}={shlex.quote(str(value))}" for name, value in fixed.items() if name.isidentifier())
    steps.append('exec /bin/sh -c "$0" preflight "$@" <&8 >&7 7>&- 8<&-')
    flags = "-c" if config.get("allow_login_shell") is False else "-lc"
    return ["/bin/sh", "-c", 'exec "$@" 7>&1 8<&0 >&2 </dev/null', "preflight", shell, flags, "; ".join(steps), script]
