"""A rule turns one known kind of failure into a hint."""

import re
from collections.abc import Callable, Iterable, Mapping

from preflight_tui.advice.failure import Failure
from preflight_tui.common.record import Record
from preflight_tui.common.status import Hint
from preflight_tui.common.text import shown

# As the runner, dash, bash and zsh say it. A bare "not found" may be about anything.
PROGRAM_NOT_FOUND = (
    r"(?m)could not start (\S+) \(not found\)|\d: (?:exec: )?([^\s:]+): (?:not found|.*required file not found)$"
    r"|([^\s:]+): command not found$|command not found: (\S+)$|([^\s:]+): \S+: bad interpreter"
)


class Rule(Record):
    """It applies if `pattern` is found in the failure's text and `when` agrees.

    `when` gets the failure and what the pattern's group matched. In `cause` and `fix`, `{0}` stands for that
    match, or for the text that `when` returned in its place. Other names in braces come from `values`.
    """

    pattern: str
    cause: str
    fix: str
    when: Callable[[Failure, str], bool | str | None] = lambda failure, found: True
    values: Mapping[str, str] = {}

    def hint(self, failure: Failure) -> Hint | None:
        match = re.search(self.pattern, failure.text)
        if not match:
            return None
        found = next(filter(None, match.groups()), "")
        answer = self.when(failure, found)
        if not answer:
            return None
        subject = shown(answer if isinstance(answer, str) else found)
        return Hint(cause=self.cause.format(subject, **self.values), fix=self.fix.format(subject, **self.values))


def sandboxed_write(failure: Failure, _: str) -> str | None:
    """For a rule about a write that a sandbox refused: the path, as far as the output tells."""
    return str(failure.refused_write or "a path") if failure.sandbox else None


def first_hint(rules: Iterable[Rule], failure: Failure) -> Hint | None:
    return next(filter(None, (rule.hint(failure) for rule in rules)), None)
