"""Whether an allow rule with a wildcard in it lets an agent run any code at all."""

import os
import re
from collections.abc import Sequence
from itertools import takewhile

from preflight_tui.agents.wrappers import unwrap
from preflight_tui.common.shell import tokens_by_command

_INTERPRETERS = (
    r"(?:ba|z|da|k)?sh|fish|python[\d.]*|node|deno|bun|ruby|perl|php|lua|awk|sed|find|xargs|sudo|eval|exec|npx|uvx|bunx"
    r"|git|make|docker|ssh"
)
"""Each runs whatever code its arguments name, unless a subcommand or a script comes first."""


def lets_any_code_run(line: str) -> bool:
    """Whether a rule for the line would have a wildcard in the place of the program or the script."""
    for tokens in tokens_by_command(line):
        words = [token.text for token in tokens]
        fixed = list(takewhile(lambda word: "*" not in word, words))
        if fixed != words:
            program, arguments = program_and_arguments(fixed)
            is_open = re.fullmatch(_INTERPRETERS, program) and all(word.startswith("-") for word in arguments[-1:])
            if not program or is_open or fixed[-1] in ("-c", "-e", "dlx", "run", "exec"):
                return True
    return False


def program_and_arguments(words: Sequence[str]) -> tuple[str, Sequence[str]]:
    """The program's file name is empty if the words end before it."""
    assignments = list(takewhile(lambda word: re.match(r"\w+=", word), words))
    parts = unwrap(words[len(assignments) :])
    return os.path.basename(parts.program[-1]) if parts.program else "", parts.arguments
