"""Which parts of a provider's command line bear on what the agent may do."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field

from preflight_tui.common.record import Record

Option = tuple[str, str]


class Grammar(Record):
    """Flags are written `--long|-s`, with a final `=` if they take a value. Any other flag is refused."""

    bearing: str
    harmless: str
    """The prompt's attachments, and the form of the output."""
    elsewhere: str
    """Subcommands whose agent does not run under this command line's policy."""
    switch_values: str = ""
    """Words that the provider takes as the value of a switch before them."""


@dataclass
class Parsed:
    options: list[Option] = field(default_factory=list)
    words: list[str] = field(default_factory=list)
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


CODEX = Grammar(
    bearing="""
        --config|-c= --enable= --disable= --model|-m= --oss --local-provider= --profile|-p= --sandbox|-s=
        --approve-for-me --full-auto --dangerously-bypass-approvals-and-sandbox|--yolo --cd|-C= --add-dir=
        --ask-for-approval|-a= --ignore-rules --dangerously-bypass-hook-trust
    """,
    harmless="""
        --image|-i= --json --experimental-json --color= --output-last-message|-o= --output-schema= --ephemeral
        --skip-git-repo-check --strict-config --thread-source= --search --no-alt-screen --no-daemon --last --all
        --uncommitted --base= --commit= --title= --cyber-access-program=
    """,
    elsewhere="agents app-server cloud exec-server mcp-server queue remote-control sandbox",
)

OPENCODE = Grammar(
    bearing="--model|-m= --agent= --dir= --pure --auto --continue|-c --session|-s=",
    harmless="""
        --format= --file|-f= --title= --variant= --thinking --print-logs --log-level= --fork --interactive|-i
        --prompt= --mini --no-replay --replay-limit=
    """,
    elsewhere="acp attach github pr serve web",
    switch_values="true false",
)
