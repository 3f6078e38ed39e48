"""Which lines of shell are spellings of one command, and the narrowest patterns that fit them all."""

import re
from collections.abc import Iterable, Sequence
from itertools import pairwise, takewhile

from preflight_tui.agents.grants import LAUNCHERS
from preflight_tui.agents.typed_lines import lets_any_code_run, program_and_arguments, working_commands
from preflight_tui.common.shell import tokens_in

_HIDING_AT_THE_END = (
    r"""(?: +2>&1)?(?: *(?:\| *(?:tail|head|cat)|(?:;|\|\|) *(?:echo|true))\b(?:"[^"]*"|[^|;&'"`])*+)+$"""
)


def name_of(line: str) -> str:
    """What spellings share: the names of the commands that do the work. A line that writes a file stands alone."""
    names = map(_name_of_command, working_commands(line))
    return line if _writes_a_file(line) else " && ".join(names) or line


def _name_of_command(words: Sequence[str]) -> str:
    """Its program and its subcommand or script, with whatever comes before them."""
    arguments = program_and_arguments(words)[1]
    name = list(words[: len(words) - len(arguments)])
    for word in arguments:
        is_script = not word.startswith("-") and lets_any_code_run(" ".join([*name, "*"]))
        if not (word == "-m" or is_script or re.fullmatch(r"[A-Za-z][\w:-]*", word)):
            break
        name.append(word)
        if word not in ("-m", *LAUNCHERS):
            break
    return " ".join(name)


def _writes_a_file(line: str) -> bool:
    pairs = pairwise(tokens_in(line))
    return any(sign.kind == "redirection" and sign.text[-1] == ">" and to.text != "/dev/null" for sign, to in pairs)


def patterns_for(lines: Iterable[str]) -> list[str]:
    """For each command whose arguments differ among the spellings, their common words and a `*`."""
    patterns = []
    for commands in zip(*map(working_commands, lines), strict=False):
        columns = takewhile(lambda column: len(set(column)) == 1, zip(*commands, strict=False))
        if len(set(map(tuple, commands))) > 1:
            patterns.append(" ".join([*(column[0] for column in columns), "*"]))
    return patterns


def without_hiding(line: str) -> str:
    """Without a filter or an `echo` at its end, which would hide that it has failed."""
    return re.sub(_HIDING_AT_THE_END, "", line)
