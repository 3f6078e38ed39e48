"""Reading shell text: its words, its operators and its commands.

Nothing here raises or expands anything, and the time grows only with the length of the text. A quote that is never
closed counts as an ordinary character. The reading is rough, as it knows no here-documents and no `case`. So it serves
to find a file or to propose a rule, and never to show that a command is allowed.
"""

import re
from collections.abc import Iterator
from itertools import dropwhile, groupby
from typing import Literal, NamedTuple

_QUOTED = r"""(?P<single>'[^']*+')|(?P<double>"(?:\\.|[^"\\])*+")|(?P<escaped>\\.)"""
_SUBSTITUTION = r"\$\([^()]*+\)"
_KEYWORDS = ("if", "then", "elif", "else", "fi", "while", "until", "do", "done", "!", "{", "}")


def _tokenizer(word_part: str) -> re.Pattern[str]:
    return re.compile(
        r"(?P<ignored>#[^\n]*|\\\n)"
        r"|(?P<redirection>&>>?|\d*+(?:<<[<-]?|<[&>]?|>[>&|]?))"
        r"|(?P<separator>&&|\|[|&]?|[;&()\n])"
        rf"|(?P<word>(?:{word_part}|[^\s;&|()<>])+)",
        re.DOTALL,
    )


_TOKEN = _tokenizer(f"{_QUOTED}|{_SUBSTITUTION}")
_TOKEN_WITHIN_SUBSTITUTIONS = _tokenizer(_QUOTED)


class Token(NamedTuple):
    kind: Literal["word", "separator", "redirection"]
    """A separator ends a command, as `&&`, `|`, a parenthesis and a newline do. A redirection is such as `2>&`."""
    text: str
    """As it was typed, with its quotes."""
    start: int

    @property
    def end(self) -> int:
        return self.start + len(self.text)


def tokens_in(text: str, *, splits_substitutions: bool = False) -> list[Token]:
    """The words and operators, without the comments. An unquoted `$(...)` is part of a word, unless it is split."""
    return list(_scan(_TOKEN_WITHIN_SUBSTITUTIONS if splits_substitutions else _TOKEN, text))


def words_in(text: str) -> list[str]:
    """The words without their quotes, and the operators between them. An unquoted `$(...)` is split up too."""
    return [unquoted(token.text) for token in tokens_in(text, splits_substitutions=True)]


def tokens_by_command(text: str) -> Iterator[list[Token]]:
    """The tokens of each command of a list or a pipeline, without the keywords before it."""
    for is_separator, tokens in groupby(tokens_in(text), lambda token: token.kind == "separator"):
        if not is_separator and (own := list(dropwhile(lambda token: token.text in _KEYWORDS, tokens))):
            yield own


def commands_in(text: str) -> list[str]:
    """Each command of a list or a pipeline as it was typed, followed by those that it substitutes."""
    commands = []
    for own in tokens_by_command(text):
        command = text[own[0].start : own[-1].end]
        if own[0].text != "for":
            commands.append(command)
        for substitution in re.findall(_SUBSTITUTION, expandable(command)):
            commands += commands_in(substitution[2:-1])
    return commands


def has_pipeline(text: str) -> bool:
    return any(token.text in ("|", "|&") for token in tokens_in(text))


def unquoted(word: str) -> str:
    """A word as its program gets it, if it has nothing to expand."""

    def content(quoted: re.Match[str]) -> str:
        if quoted["double"]:
            return re.sub(r'\\(?:\n|([$`"\\]))', r"\1", quoted["double"][1:-1])
        if quoted["single"]:
            return quoted["single"][1:-1]
        return quoted["escaped"][1:].strip("\n")

    return re.sub(_QUOTED, content, word, flags=re.DOTALL)


def expandable(text: str) -> str:
    """The text without what single quotes, or a backslash outside quotes, keep the shell from expanding."""
    return re.sub(_QUOTED, r"\g<double>", text, flags=re.DOTALL)


def _scan(tokenizer: re.Pattern[str], text: str) -> Iterator[Token]:
    for found in tokenizer.finditer(text):
        if found["word"]:
            yield Token("word", found[0], found.start())
        elif found["separator"]:
            yield Token("separator", found[0], found.start())
        elif found["redirection"]:
            yield Token("redirection", found[0], found.start())
