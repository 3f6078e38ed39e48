"""Reading an agent's arguments: which of them bear on what it may do, and which a rehearsal passes on."""

from collections import deque
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from preflight_tui.common.record import Record

Option = tuple[str, str]
"""A flag and its value. A switch has an empty value."""


class Grammar(Record):
    """An agent's flags and subcommands. Each field is a list of words.

    The first two declare every flag, as `--long|-s`, with a final `=` if it takes a value, `=?` if it may, or `=*`
    for several. Any other flag is refused or unknown. The later fields refer to a flag by its long name.
    """

    permission_flags: str
    """They change what the agent may do."""
    other_flags: str
    """The prompt's attachments, and the form of the output."""
    unsupported_subcommands: str
    """Their agent does not run under this command line's policy."""
    refused_flags: str = ""
    """They take the agent elsewhere, or do what a rehearsal must not. No role can accept one. Each is a bare name."""
    unattended_subcommands: str = ""
    """They start an unattended run, if the agent needs a subcommand for that. A rehearsal keeps them."""
    switch_values: str = ""
    """Words that the agent takes as the value of a switch before them."""
    left_out_flags: str = ""
    """A rehearsal leaves these out or replaces them, as it does one that carries a prompt."""
    checked_flags: str = ""
    """The left-out flags that a start with no prompt is given all the same, so that the agent judges their values."""
    prompt_text_flags: str = ""
    """The checked flags whose value is a part of the prompt. It is never stored, so a word takes its place."""

    @property
    def names(self) -> list[str]:
        """Every flag that it knows, under each of its names."""
        return [*_flags(self), *self.refused_flags.split()]


class Given(Record):
    """A known flag or a word, and the arguments that spell it."""

    name: str
    """A flag's long name. A word has none."""
    value: str
    start: int
    end: int


@dataclass
class Parsed:
    given: list[Given] = field(default_factory=list)
    """Every known flag and every word before `--`, in order."""
    options: list[Option] = field(default_factory=list)
    """The permission flags, by their long names."""
    words: list[str] = field(default_factory=list)
    """What is not a flag: subcommands and the prompt."""
    literal: list[str] = field(default_factory=list)
    """The words after `--`."""
    refused: list[str] = field(default_factory=list)
    """The flags and subcommands that a probe can't reproduce."""
    unknown: list[str] = field(default_factory=list)
    """Those of the refused flags that the grammar does not know. What follows one may be its value, or the prompt."""
    kept: list[str] = field(default_factory=list)
    """The arguments that a rehearsal passes on, as they were typed."""
    left_out: list[Option] = field(default_factory=list)
    """The flags of `Grammar.checked_flags`, by their long names."""
    open_flag: str = ""
    """A flag at the end, which would take an added argument as its value."""
    prompt_fault: str = ""
    """Why the agent would refuse the prompt as it is given."""
    needs_prompt: bool = True
    """An interactive start needs none."""
    before_prompt: str = "--"
    """What a role's command should end in, so that an added argument is taken for the prompt."""

    @property
    def has_prompt(self) -> bool:
        return any(word not in self.kept for word in self.words)

    @property
    def values(self) -> dict[str, str]:
        """The last value of every flag, also of those that don't bear on permissions."""
        return dict(self.options) | {each.name: each.value for each in self.given if each.name}

    def without(self, flags: Collection[str], arguments: Sequence[str]) -> list[str]:
        """The arguments that were parsed, without those flags and their values."""
        dropped = {place for each in self.given if each.name in flags for place in range(each.start, each.end)}
        return [argument for place, argument in enumerate(arguments) if place not in dropped]

    def drop_values(self, flag: str) -> list[str]:
        """Keep only the presence of the flag that carries the prompt, which is never stored. Returns its values."""
        values = [value for name, value in self.options if name == flag]
        if values:
            self.options = [*(option for option in self.options if option[0] != flag), (flag, "")]
        return values


class _Flag(Record):
    name: str
    takes_value: bool
    takes_several: bool
    may_lack_value: bool
    changes_permissions: bool


def parse(grammar: Grammar, arguments: Sequence[str]) -> Parsed:
    known = _flags(grammar)
    parsed, rest = Parsed(), deque(arguments)
    while rest:
        start = len(arguments) - len(rest)
        argument, parsed.open_flag = rest.popleft(), ""
        if argument == "--":
            parsed.literal = list(rest)
            break
        if not _is_flag(argument):
            if not parsed.words and argument in grammar.unattended_subcommands.split():
                parsed.kept.append(argument)
            parsed.words.append(argument)
            parsed.given.append(Given("", argument, start, start + 1))
            continue
        alias, attached = _split(argument)
        flag = known.get(alias)
        if not flag or (attached is not None and not flag.takes_value):
            parsed.refused.append(argument[:40] if flag else alias[:40])
            if alias not in grammar.names:
                parsed.unknown.append(alias[:40])
            continue
        if flag.changes_permissions and not flag.takes_value and rest and rest[0] in grammar.switch_values.split():
            parsed.refused.append(f"{alias} {rest.popleft()}")
            continue
        following = []
        if flag.takes_value and attached is None:
            following = _take_values(flag, rest)
            if flag.takes_several or not following:
                parsed.open_flag = alias
        options = [(flag.name, value) for value in following or [attached or ""]]
        parsed.given.append(Given(*options[-1], start, len(arguments) - len(rest)))
        if flag.changes_permissions:
            parsed.options += options
        if flag.name not in grammar.left_out_flags.split():
            parsed.kept += [argument, *following]
        elif flag.name in grammar.prompt_text_flags.split():
            parsed.left_out.append((flag.name, "text"))
        elif flag.name in grammar.checked_flags.split():
            parsed.left_out += options
    parsed.refused += [word for word in parsed.words[:1] if word in grammar.unsupported_subcommands.split()]
    return parsed


def _flags(grammar: Grammar) -> dict[str, _Flag]:
    """Each flag under each of its names."""
    known: dict[str, _Flag] = {}
    for declarations, changes_permissions in ((grammar.permission_flags, True), (grammar.other_flags, False)):
        for declaration in declarations.split():
            names, equals, count = declaration.partition("=")
            aliases = names.split("|")
            flag = _Flag(aliases[0], bool(equals), count == "*", count == "?", changes_permissions)
            known |= dict.fromkeys(aliases, flag)
    return known


def _is_flag(argument: str) -> bool:
    return argument.startswith("-") and argument != "-"


def _take_values(flag: _Flag, rest: deque[str]) -> list[str]:
    values = [rest.popleft()] if rest and not (flag.may_lack_value and _is_flag(rest[0])) else []
    while flag.takes_several and rest and not _is_flag(rest[0]):
        values.append(rest.popleft())
    return values


def _split(argument: str) -> tuple[str, str | None]:
    """A flag's name, and the value that is attached to it, if one is."""
    if argument.startswith("--"):
        flag, equals, value = argument.partition("=")
        return flag, value if equals else None
    return argument[:2], argument[2:].removeprefix("=") or None
