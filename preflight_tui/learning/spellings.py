"""Which lines of shell are spellings of one command, and the narrowest pattern that fits them all."""

import re
from collections.abc import Iterable, Sequence
from itertools import takewhile

from preflight_tui.agents.grants import LAUNCHERS
from preflight_tui.agents.wildcards import lets_any_code_run, program_and_arguments
from preflight_tui.common.shell import tokens_by_command

_INCIDENTAL = """
    . : [ cat cd cut echo export find grep head ls nl printf pwd rg sed set sleep sort source tail test tr true uniq wc
    which
"""
"""They look around, or only prepare or filter for another command."""
_FILTERS_AT_THE_END = r"""(?: +2>&1)?(?: *\| *(?:tail|head|cat)\b[^|;&'"`$]*)+$"""


def main_words(line: str) -> list[str]:
    """The words of the line's first command that does some work, as they were typed, up to any redirection."""
    commands = (list(takewhile(lambda token: token.kind == "word", tokens)) for tokens in tokens_by_command(line))
    found = [[token.text for token in tokens] for tokens in commands if tokens]
    return next((words for words in found if not _is_incidental(words)), found[0] if found else [line])


def only_looks_around(line: str) -> bool:
    return _is_incidental(main_words(line))


def _is_incidental(words: Sequence[str]) -> bool:
    return words[0] in _INCIDENTAL.split()


def name_of(line: str) -> str:
    """What the spellings of one command share: its program and subcommand or script, and what comes before them."""
    words = main_words(line)
    arguments = program_and_arguments(words)[1]
    name = words[: len(words) - len(arguments)]
    for word in arguments:
        is_script = not word.startswith("-") and lets_any_code_run(" ".join([*name, "*"]))
        if not (word == "-m" or is_script or re.fullmatch(r"[A-Za-z][\w:-]*", word)):
            break
        name.append(word)
        if word not in ("-m", *LAUNCHERS):
            break
    return " ".join(name)


def pattern_for(lines: Iterable[str]) -> str | None:
    """Their common words and a `*`. There is none if the lines differ only in what is around their main command."""
    spellings = {tuple(main_words(line)) for line in lines}
    columns = takewhile(lambda column: len(set(column)) == 1, zip(*spellings, strict=False))
    return " ".join([*(column[0] for column in columns), "*"]) if len(spellings) > 1 else None


def without_filters(line: str) -> str:
    """A filter at the end of a pipeline would hide that the command has failed."""
    return re.sub(_FILTERS_AT_THE_END, "", line)
