"""The files that a shell reads as it starts. They decide what an agent's commands find."""

import glob
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import groupby
from pathlib import Path

from preflight_tui.common.shell import tokens_by_command
from preflight_tui.workspace.environment import home_of

_VARIABLE = re.compile(r"\$(\w+)|\$\{(\w+)(?::?-([^{}]*))?\}")
_GENERATED = re.compile(r"/\.?cache/|\.ssh/|ssh[-_.]?(?:agent|env)|\.keychain/|gpg-agent")
_LONGEST_PATH = 4096
_LARGEST = 32_000
"""A larger file is a program, such as nvm.sh. It is bound, but is not searched at every launch."""


def start_up_files(shell: str, environment: Mapping[str, str]) -> list[str]:
    home = home_of(environment)
    if os.path.basename(shell) == "zsh":
        folders = ("/etc/", "/etc/zsh/", f"{environment.get('ZDOTDIR') or home}/.")
        names = [folder + name for folder in folders for name in ("zshenv", "zprofile", "zshrc", "zlogin")]
    else:
        own = (".profile", ".bash_profile", ".bash_login", ".bashrc", ".bash_aliases")
        names = ["/etc/bash.bashrc", "/etc/bashrc", *(f"{home}/{name}" for name in own)]
        names += filter(os.path.isabs, [environment.get("BASH_ENV", "")])
    own_files = [name for name in names if not name.startswith("/etc/")]
    return [shell, "/etc/profile", "/etc/profile.d", *names, *sourced_by(own_files, environment)]


def sourced_by(files: Iterable[str], environment: Mapping[str, str]) -> list[str]:
    """Conditions are not weighed, and a name that only a command could work out is passed over."""
    variables = {"HOME": str(Path.home()), **environment}
    found = list(dict.fromkeys(files))
    given = len(found)
    for path in found:  # the list grows as it is read
        found += [name for name in dict.fromkeys(_named_in(_text_of(path), variables)) if name not in found]
    return found[given:]


def _named_in(text: str, variables: dict[str, str]) -> Iterator[str]:
    """Notes each assignment in `variables`. A file that the shell writes anew as it starts could never stay bound."""
    for name, word in _assigned_or_sourced(text):
        value = _expanded(word, variables)
        if name:
            variables[name] = value[:_LONGEST_PATH]
            if name == "ZDOTDIR" and os.path.isdir(value):
                yield from (f"{value}/{file}" for file in (".zprofile", ".zshrc", ".zlogin"))
        elif os.path.isabs(value) and not re.search(r"[$`\0]", value):
            is_written = _GENERATED.search(value) or re.search(rf">[|>!]?[ \t]*{re.escape(word)}", text)
            paths = sorted(glob.glob(value)) if "*" in value else [value]
            yield from (os.path.normpath(path) for path in paths if not is_written and not os.path.isdir(path))


def _assigned_or_sourced(text: str) -> Iterator[tuple[str | None, str]]:
    """Each variable that gets a value, with the word that it gets. A file that is sourced comes with no name."""
    for tokens in (tokens for line in text.splitlines() for tokens in tokens_by_command(line)):
        # These words may also follow a function's name or a test, with no separator.
        for _, words in groupby((token.text for token in tokens), lambda word: word in ("{", "then", "do", "else")):
            match list(words):
                case ["." | "\\." | "source", word, *_]:
                    yield None, word
                case ["for", name, "in", word, *_]:
                    yield name, word
                case ["export", first, *_] | [first, *_]:
                    if assignment := re.fullmatch(r"(\w+)=(.+)", first):
                        yield assignment[1], assignment[2]


def _expanded(word: str, variables: Mapping[str, str]) -> str:
    """A variable that is not known stays as it is."""
    word = re.sub(r"""["']""", "", word)
    for _ in range(2):  # a default may name a variable too
        word = _VARIABLE.sub(lambda found: variables.get(found[1] or found[2]) or found[3] or found[0], word)
    return variables["HOME"] + word[1:] if word.startswith("~/") else word


def _text_of(path: str) -> str:
    try:
        is_small = os.path.isfile(path) and os.path.getsize(path) <= _LARGEST
        return os.fsdecode(Path(path).read_bytes()) if is_small else ""
    except OSError:
        return ""
