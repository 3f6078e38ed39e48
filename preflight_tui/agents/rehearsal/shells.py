"""The files that a shell reads as it starts. They decide what an agent's commands find."""

import os
from collections.abc import Mapping
from pathlib import Path

from preflight_tui.agents.rehearsal.sourcing import sourced_by


def start_up_files(shell: str, environment: Mapping[str, str]) -> list[str]:
    home = environment.get("HOME") or str(Path.home())
    if os.path.basename(shell) == "zsh":
        folders = ("/etc/", "/etc/zsh/", f"{environment.get('ZDOTDIR') or home}/.")
        names = [folder + name for folder in folders for name in ("zshenv", "zprofile", "zshrc", "zlogin")]
    else:
        own = (".profile", ".bash_profile", ".bash_login", ".bashrc", ".bash_aliases")
        names = ["/etc/bash.bashrc", "/etc/bashrc", *(f"{home}/{name}" for name in own)]
        names += filter(os.path.isabs, [environment.get("BASH_ENV", "")])
    own_files = [name for name in names if not name.startswith("/etc/")]
    return [shell, "/etc/profile", "/etc/profile.d", *names, *sourced_by(own_files, environment)]
