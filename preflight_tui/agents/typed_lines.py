"""What a line of shell that an agent has typed is for, and what a rule for it would allow. The reading is rough."""

import os
import re
from collections.abc import Iterator, Sequence
from itertools import takewhile

from preflight_tui.agents.wrappers import unwrap
from preflight_tui.common.shell import tokens_by_command, tokens_in

_INCIDENTAL = r":|\[|cat|cd|cut|echo|grep|head|ls|nl|printf|pwd|rg|set|sleep|sort|tail|test|tr|true|uniq|wc|which"
"""They only look around, or prepare or filter for another command."""
_LOOKING = r"(?:find|sed|awk|jq|git (?:diff|grep|log|show|status|blame))\b"
"""These are nearly always used to look around too, but can do more."""
_INTERPRETERS = (
    r"(?:ba|z|da|k)?sh|fish|python[\d.]*|node|tsx|ts-node|deno|bun|ruby|perl|php|lua|source|npx|uvx|bunx|git|make"
)
"""Each runs whatever code its arguments name, unless a subcommand or a script comes first."""
_ALWAYS_OPEN = ("awk", "sed", "find", "xargs", "sudo", "eval", "docker", "podman", "ssh")
"""They can be made to run any code, whatever their first arguments are."""


def working_commands(line: str) -> list[list[str]]:
    """The words of each command that does some work, as they were typed, up to any redirection."""
    commands = (takewhile(lambda token: token.kind == "word", tokens) for tokens in tokens_by_command(line))
    found = ([token.text for token in tokens] for tokens in commands)
    return [words for words in found if words and not re.fullmatch(_INCIDENTAL, words[0])]


def only_looks_around(line: str) -> bool:
    return all(re.match(_LOOKING, " ".join(words)) for words in working_commands(line))


def may_hide_a_failure(line: str) -> bool:
    """Whether it may exit 0 although its work has failed, as `make | tail` does."""
    has_more = re.search(r"[|;\n]", line) and any(
        token.text in ("|", "|&", "||", ";", "\n") for token in tokens_in(line)
    )
    return bool(has_more) and not only_looks_around(line)


def program_and_arguments(words: Sequence[str]) -> tuple[str, Sequence[str]]:
    """The program's file name is empty if the words end before it. A leading `-C FOLDER` is no argument."""
    assignments = list(takewhile(lambda word: re.match(r"\w+=", word), words))
    parts = unwrap(words[len(assignments) :])
    arguments = parts.arguments[2:] if parts.arguments[:1] == ("-C",) else parts.arguments
    return os.path.basename(parts.program[-1]) if parts.program else "", arguments


def lets_any_code_run(line: str) -> bool:
    """Whether a rule for the line would have a wildcard where a program or a script can go. In doubt, it says yes."""
    return any(map(_is_open_after, _starts_of_wildcards(line)))


def _starts_of_wildcards(line: str) -> Iterator[list[str]]:
    for tokens in tokens_by_command(line):
        fixed = [token.text for token in takewhile(lambda token: "*" not in token.text, tokens)]
        if len(fixed) < len(tokens):
            yield fixed


def _is_open_after(words: Sequence[str]) -> bool:
    program, arguments = program_and_arguments(words)
    if not program or program in _ALWAYS_OPEN or words[-1] in ("-c", "-e", "dlx", "run", "exec"):
        return True
    names = [program, *arguments]
    places = (place for place, name in enumerate(names) if re.fullmatch(_INTERPRETERS, os.path.basename(name)))
    return any(not _names_its_code(names[place + 1 :]) for place in places)


def _names_its_code(arguments: Sequence[str]) -> bool:
    """After any other flag, a word may be that flag's value."""
    code = arguments[1:] if arguments and arguments[0] == "-m" else arguments
    return bool(code) and not code[0].startswith("-")
