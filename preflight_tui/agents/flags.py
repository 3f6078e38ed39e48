"""Which parts of a provider's command line bear on what the agent may do."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field

from preflight_tui.common.record import Record

Option = tuple[str, str]


class Grammar(Record):
    """Flags are written `--long|-s`, with a final `=` if they take a value, `=?` if they may, or `=*` for several.

    Any other flag is refused.
    """

    bearing: str
    """Flags that change what the agent may do."""
    harmless: str
    """The prompt's attachments, and the form of the output."""
    elsewhere: str
    """Subcommands whose agent does not run under this command line's policy."""
    switch_values: str = ""
    """Words that the provider takes as the value of a switch before them."""
    left_out: str = ""
    """The long names of the flags that a rehearsal leaves out or replaces, such as those that carry a prompt."""
    shown_once: str = ""
    """Those of `left_out` that a start with no prompt is given all the same, so that the agent judges their values."""
    texts: str = ""
    """Those of `shown_once` whose value is a part of the prompt. It is never stored, so a word takes its place."""
    headless: str = ""
    """The subcommands that start an unattended run, if the agent has any. A rehearsal keeps them."""


@dataclass
class Parsed:
    options: list[Option] = field(default_factory=list)
    """The bearing flags, by their long names."""
    words: list[str] = field(default_factory=list)
    """What is not a flag: subcommands and the prompt."""
    refused: list[str] = field(default_factory=list)
    kept: list[str] = field(default_factory=list)
    """The arguments that a rehearsal passes on, as they were typed."""
    left_out: list[Option] = field(default_factory=list)
    """The flags of `Grammar.shown_once`, by their long names."""
    literal: list[str] = field(default_factory=list)
    """The words after `--`."""
    open_flag: str = ""
    """A flag at the end, which would take an added argument as its value."""
    prompt_fault: str = ""
    """Why the agent would refuse the prompt as it is given."""


class _Flag(Record):
    name: str
    takes_value: bool
    takes_several: bool
    may_lack_value: bool
    bears: bool


def parse(grammar: Grammar, arguments: Sequence[str]) -> Parsed:
    known = _flags(grammar)
    parsed, rest = Parsed(), deque(arguments)
    while rest:
        argument, parsed.open_flag = rest.popleft(), ""
        if argument == "--":
            parsed.literal = list(rest)
            break
        if not _is_flag(argument):
            if not parsed.words and argument in grammar.headless.split():
                parsed.kept.append(argument)
            parsed.words.append(argument)
            continue
        alias, attached = _split(argument)
        flag = known.get(alias)
        if not flag or (attached is not None and not flag.takes_value):
            parsed.refused.append(argument[:40] if flag else alias[:40])
            continue
        if flag.bears and not flag.takes_value and rest and rest[0] in grammar.switch_values.split():
            parsed.refused.append(f"{alias} {rest.popleft()}")
            continue
        following = []
        if flag.takes_value and attached is None:
            following = _take_values(flag, rest)
            if flag.takes_several or not following:
                parsed.open_flag = alias
        if flag.bears:
            parsed.options += [(flag.name, value) for value in following or [attached or ""]]
        if flag.name not in grammar.left_out.split():
            parsed.kept += [argument, *following]
        elif flag.name in grammar.shown_once.split():
            values = ["text"] if flag.name in grammar.texts.split() else following or [attached or ""]
            parsed.left_out += [(flag.name, value) for value in values]
    parsed.refused += [word for word in parsed.words[:1] if word in grammar.elsewhere.split()]
    return parsed


def _flags(grammar: Grammar) -> dict[str, _Flag]:
    """Each flag under each of its names."""
    known: dict[str, _Flag] = {}
    for spellings, bears in ((grammar.bearing, True), (grammar.harmless, False)):
        for spelling in spellings.split():
            names, equals, count = spelling.partition("=")
            aliases = names.split("|")
            known |= dict.fromkeys(aliases, _Flag(aliases[0], bool(equals), count == "*", count == "?", bears))
    return known


def _is_flag(argument: str) -> bool:
    return argument.startswith("-") and argument != "-"


def _take_values(flag: _Flag, rest: deque[str]) -> list[str]:
    values = [rest.popleft()] if rest and not (flag.may_lack_value and _is_flag(rest[0])) else []
    while flag.takes_several and rest and not _is_flag(rest[0]):
        values.append(rest.popleft())
    return values


def _split(argument: str) -> tuple[str, str | None]:
    if argument.startswith("--"):
        flag, equals, value = argument.partition("=")
        return flag, value if equals else None
    return argument[:2], argument[2:].removeprefix("=") or None
