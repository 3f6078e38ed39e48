"""Which parts of a provider's command line bear on what the agent may do."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field

from preflight_tui.common.record import Record

Option = tuple[str, str]


class Grammar(Record):
    """Flags are written `--long|-s`, with a final `=` if they take a value. Any other flag is refused."""

    bearing: str
    """Flags that change what the agent may do."""
    harmless: str
    """The prompt's attachments, and the form of the output."""
    elsewhere: str
    """Subcommands whose agent does not run under this command line's policy."""
    switch_values: str = ""
    """Words that the provider takes as the value of a switch before them."""


@dataclass
class Parsed:
    options: list[Option] = field(default_factory=list)
    """The bearing flags, by their long names."""
    words: list[str] = field(default_factory=list)
    """What is not a flag: subcommands and the prompt."""
    refused: list[str] = field(default_factory=list)


def parse(grammar: Grammar, arguments: Sequence[str]) -> Parsed:
    known = {
        alias: (names[0], spelling.endswith("="), bears)
        for spellings, bears in ((grammar.bearing, True), (grammar.harmless, False))
        for spelling in spellings.split()
        for names in [spelling.removesuffix("=").split("|")]
        for alias in names
    }
    parsed, rest = Parsed(), deque(arguments)
    while rest:
        argument = rest.popleft()
        if argument == "--":
            break
        if not argument.startswith("-") or argument == "-":
            parsed.words.append(argument)
            continue
        flag, value = _split(argument)
        name, takes_value, bears = known.get(flag, ("", False, False))
        if not name or (value is not None and not takes_value):
            parsed.refused.append(argument[:40] if name else flag[:40])
            continue
        if takes_value and value is None:
            value = rest.popleft() if rest else ""
        elif bears and not takes_value and rest and rest[0] in grammar.switch_values.split():
            parsed.refused.append(f"{flag} {rest.popleft()}")
            continue
        if bears:
            parsed.options.append((name, value or ""))
    parsed.refused += [word for word in parsed.words[:1] if word in grammar.elsewhere.split()]
    return parsed


def _split(argument: str) -> tuple[str, str | None]:
    if argument.startswith("--"):
        flag, equals, value = argument.partition("=")
        return flag, value if equals else None
    return argument[:2], argument[2:].removeprefix("=") or None
