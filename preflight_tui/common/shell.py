"""Finding the commands in a line of shell, since agents judge each command of a list or a pipeline by itself."""

import re

_SINGLE_QUOTED = r"'[^']*'"
_DOUBLE_QUOTED = r'"(?:\\.|[^"\\])*"'
_SUBSTITUTION = r"\$\([^()]*\)"
_COMMAND = re.compile(rf"(?:{_SINGLE_QUOTED}|{_DOUBLE_QUOTED}|{_SUBSTITUTION}|\\.|[<>]&|[^|;&()\n])+", re.DOTALL)
_KEYWORDS = re.compile(r"^(?:(?:if|then|elif|else|fi|while|until|do|done|[!{}])(?:\s+|$))*(?:(?:for |#).*)?")


def commands_in(line: str) -> list[str]:
    """The split is rough. It serves to name or to propose a rule, and no verdict may rest on it."""
    commands = []
    for text in _COMMAND.findall(line):
        if command := _KEYWORDS.sub("", text.strip()):
            commands.append(command)
            expanded = re.sub(f"({_DOUBLE_QUOTED})|{_SINGLE_QUOTED}", r"\1", command)
            for substitution in re.findall(_SUBSTITUTION, expanded):
                commands += commands_in(substitution[2:-1])
    return commands


def has_pipeline(line: str) -> bool:
    return "|" in _COMMAND.sub(" ", line).replace("||", "")
