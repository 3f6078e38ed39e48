"""A probe's environment: what is let through or masked, what toolchains add, and the programs on its PATH."""

import os
import re
import shlex
import shutil
from collections.abc import Collection, Iterable, Mapping
from functools import cached_property
from pathlib import Path

from preflight_tui.common.files import digest
from preflight_tui.common.record import Record
from preflight_tui.workspace.git import CONFIG_VARIABLE, LOCATION_VARIABLES, complete_config

_SECRET_WORD = re.compile(
    "KEY|AUTH|PAT|PRIVATE|COOKIE|.*(?:TOKEN|SECRETS?|PASSWORD|PASSWD|PASSPHRASE|CREDENTIALS?|APIKEY)"
)
_QUANTITY_WORDS = frozenset({"COUNT", "LIMIT", "MAX", "MIN", "NUM", "BUDGET", "LENGTH", "SIZE"})
URL_PASSWORD = re.compile(r"://[^/\s:@]*:([^/\s]+)@")
_PROXY = re.compile("(?:.*_)?(?:https?|ftp|all|no)_proxy|npm_config_proxy", re.IGNORECASE)
_PER_TERMINAL = """
    PWD OLDPWD SHLVL _ COLORTERM COLORFGBG COLUMNS LINES STY WINDOW WINDOWID GPG_TTY VTE_VERSION WT_SESSION
    XDG_SESSION_ID SECURITYSESSIONID PREFLIGHT_HANDOFF PREFLIGHT_STATE_DIR
    LS_COLORS TERM TERMCAP TERMINFO TERM_PROGRAM TERM_PROGRAM_VERSION TERM_SESSION_ID TMUX TMUX_PANE
    SSH_CLIENT SSH_CONNECTION SSH_TTY ITERM_PROFILE ITERM_SESSION_ID KITTY_PID KITTY_WINDOW_ID KITTY_LISTEN_ON
    WEZTERM_PANE WEZTERM_UNIX_SOCKET ALACRITTY_LOG ALACRITTY_SOCKET ALACRITTY_WINDOW_ID
    KONSOLE_DBUS_SERVICE KONSOLE_DBUS_SESSION KONSOLE_DBUS_WINDOW GNOME_TERMINAL_SCREEN GNOME_TERMINAL_SERVICE
    ZELLIJ ZELLIJ_PANE_ID ZELLIJ_SESSION_NAME VSCODE_GIT_IPC_HANDLE VSCODE_IPC_HOOK_CLI VSCODE_INJECTION
"""
"""Variables that differ between two terminals of one operator. They bind no result, so only exact names belong here."""


class Environment(Record):
    """The operator's variables, without the secrets that nobody asked for."""

    values: Mapping[str, str]
    withheld: tuple[str, ...]
    secrets: frozenset[str]
    """The values that must never be written down."""
    credentials: tuple[str, ...] = ()
    """The names of the variables that were let through although they look like secrets."""
    asked: tuple[str, ...] = ()
    """The withheld variables that the project's own configuration of the agent asks for."""
    outranking: tuple[str, ...] = ()
    """The keys that are withheld because they would be billed in the place of a subscription login."""

    @cached_property
    def binding(self) -> dict[str, str]:
        unbound = set(_PER_TERMINAL.split())
        return {name: digest(value) for name, value in self.values.items() if name not in unbound}


def scrub(
    inherited: Mapping[str, str],
    passed: Collection[str] = (),
    extra: Mapping[str, str] | None = None,
    needed: Collection[str] = (),
) -> Environment:
    """Drop secrets but for the names `passed` or `needed`, then add `extra`. What is `passed` is always masked."""
    allowed = {*passed, *(name.strip() for name in inherited.get("AUTOCODE_PASS_ENV", "").split(","))}
    git_config = complete_config(inherited)

    def is_kept(name: str, value: str) -> bool:
        if CONFIG_VARIABLE.fullmatch(name):
            return name in git_config
        if name in allowed or _PROXY.fullmatch(name):
            return True
        return name not in LOCATION_VARIABLES and (name in needed or not _is_secret(name, value))

    values = {name: value for name, value in inherited.items() if is_kept(name, value)} | dict(extra or {})
    secrets = {password for value in values.values() for password in URL_PASSWORD.findall(value)}
    for name, value in values.items():
        if name in git_config:
            if "_VALUE_" in name and inherited[name.replace("VALUE", "KEY")].lower().endswith("extraheader"):
                secrets.add(value)
        elif name in allowed or has_secret_name(name, value):
            secrets.add(value)
    credentials = (name for name, value in values.items() if name not in git_config and _is_secret(name, value))
    withheld = inherited.keys() - values.keys()
    return Environment(values, tuple(sorted(withheld)), frozenset(secrets), tuple(sorted(credentials)))


def secrets_among(withheld: Iterable[str]) -> list[str]:
    """The withheld names that an operator may want in `pass_env`. Git's own would only lead a probe astray."""
    return [name for name in withheld if name not in LOCATION_VARIABLES and not CONFIG_VARIABLE.fullmatch(name)]


def _is_secret(name: str, value: str) -> bool:
    return has_secret_name(name, value) or bool(URL_PASSWORD.search(value))


def has_secret_name(name: str, value: str) -> bool:
    words = name.upper().split("_")
    suspect = [word for word in words if _SECRET_WORD.fullmatch(word)]
    counts_tokens = suspect == ["TOKEN"] and value.isdigit() and not _QUANTITY_WORDS.isdisjoint(words)
    return bool(suspect) and not counts_tokens


class Variables(Record):
    """Variables to set, and folders to put first on search paths.

    They are kept as changes, because an agent may build a command's environment itself, and they must apply after that.
    """

    values: Mapping[str, str] = {}
    first: Mapping[str, tuple[str, ...]] = {}

    @classmethod
    def combined(cls, parts: Iterable["Variables"]) -> "Variables":
        """A later value wins, and an earlier folder comes first."""
        values: dict[str, str] = {}
        first: dict[str, tuple[str, ...]] = {}
        for part in parts:
            values |= part.values
            for name, folders in part.first.items():
                first[name] = (*first.get(name, ()), *folders)
        return cls(values, first)

    def applied_to(self, environment: Mapping[str, str]) -> dict[str, str]:
        changed = {**environment, **self.values}
        for name, folders in self.first.items():
            changed[name] = os.pathsep.join(filter(None, [*folders, changed.get(name)]))
        return changed

    def as_shell(self) -> str:
        """Commands that make the same changes in a POSIX shell."""
        commands = [f"export {name}={shlex.quote(value)}; " for name, value in self.values.items()]
        for name, folders in self.first.items():
            commands.append(f'export {name}={shlex.quote(os.pathsep.join(folders))}"${{{name}:+:${name}}}"; ')
        return "".join(commands)


def resolve(program: str, folder: Path, environment: Mapping[str, str]) -> str | None:
    """The file that `program` would start from `folder`. Symlinks stay unresolved."""
    if "/" in program:
        return str(folder / program) if os.path.exists(folder / program) else None
    search = (entry if entry.startswith("/") else str(folder / entry) for entry in os.get_exec_path(environment))
    return shutil.which(program, path=os.pathsep.join(search))


def home_of(environment: Mapping[str, str]) -> Path:
    return Path(environment.get("HOME") or Path.home())


def with_home(word: str, home: Path) -> str:
    """A shell's word for a path, with any leading `~` or `$HOME` spelled out."""
    return re.sub(r"^(?:~|\$HOME|\$\{HOME\})(?=/)", lambda _: str(home), word)
